"""What evaluation sees of any policy: learned, planned, scripted or foreign."""

from typing import Any, NamedTuple

import numpy as np

from ..data.spaces import ActionSpace, Fields, compatible, describe, fields_of, flatten, from_leaves, leaves
from ..errors import UserError

Memory = dict[str, np.ndarray]  # Each array has one row for each episode.
Extras = dict[str, np.ndarray]


class View(NamedTuple):
    """What a policy is shown at one step, with one row for each episode."""

    obs: Any  # Raw observations: an array, or arrays by field name.
    goal: Any = None
    reward: Any = None  # For the last action, and 0 at the first step.
    mask: Any = None  # Which discrete actions are allowed.
    taken: Any = None  # In a log: the action that was taken here, for the policy to remember. NaN where there is none.


def make_keys(seeds: np.ndarray, step: int) -> np.ndarray:
    """A random key for each episode at one step, as two uint32."""
    return np.stack([seeds, np.full_like(seeds, step)], axis=1).astype(np.uint32)


class Policy:
    """Raw observations in, actions in the user's units out. A subclass implements `step`, and perhaps `start`."""

    needs_goal = False
    goal_columns: tuple[int, ...] = ()  # If any are named, it sees only these columns of a goal.

    @property
    def fields(self) -> Fields | None:
        """The observations that it expects, if it knows."""
        return None

    @property
    def actions(self) -> ActionSpace | None:
        """The actions that it gives, if it knows."""
        return None

    @property
    def is_random(self) -> bool:
        """If not, every row of a call gets the same key, so that its action does not depend on its place."""
        return True

    def start(self, count: int) -> Memory:
        """The memory with which `count` episodes begin."""
        return {}

    def step(self, memory: Memory, view: View, keys: np.ndarray) -> tuple[np.ndarray, Memory, Extras]:
        """One action for each episode, the new memory, and anything else worth recording."""
        raise NotImplementedError

    def __call__(self, obs: Any, goal: Any = None, *, mask: Any = None, seed: int = 0) -> np.ndarray:
        """Act as at the start of an episode, on one observation or on a batch of them."""
        shapes = {name: np.shape(array) for name, array in leaves(_as_arrays(obs)).items()}
        known = self.fields or {}
        single = shapes == known or (len(shapes.get("", ())) == 1 and known != {"": ()})

        def batch(tree: Any) -> Any:
            arrays = leaves(_as_arrays(tree))
            return from_leaves({name: array[None] if single else array for name, array in arrays.items()})

        view = View(batch(obs), None if goal is None else batch(goal), mask=None if mask is None else batch(mask))
        count = len(next(iter(leaves(view.obs).values())))
        keys = make_keys(np.arange(count) * self.is_random, seed)
        actions = self.step(self.start(count), view._replace(reward=np.zeros(count, np.float32)), keys)[0]
        return actions[0] if single else actions

    def vectors(self, observations: Any, what: str = "observations") -> np.ndarray:
        """A batch of observations or goals as `[rows, width]` float32, once it is known to fit."""
        if observations is None:
            raise UserError(f"This policy needs {what}, and was given none.")
        if self.fields and not compatible(given := fields_of(observations), self.fields):
            raise UserError(f"This policy takes {what} of shape {describe(self.fields)}, not {describe(given)}.")
        flat = flatten(observations)
        if not np.isfinite(flat).all():
            raise UserError(f"Row {np.argwhere(~np.isfinite(flat))[0, 0]} of the {what} is not finite.")
        return flat


def _as_arrays(tree: Any) -> Any:
    return from_leaves({name: np.asarray(value) for name, value in leaves(tree).items()})
