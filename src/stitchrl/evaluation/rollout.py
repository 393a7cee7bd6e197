"""Playing episodes, many at a time. An episode depends on its seed and task alone, and costs nothing once it ends."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..data.spaces import MASK, leaves, rows_of
from ..envs.batched import BatchedEnv
from ..envs.foreign import ForeignEnvs
from ..errors import DivergedError, UserError
from ..policies.base import Policy, View, make_keys

MAX_STEPS = 100_000


@dataclass
class Episodes:
    """One entry for each episode."""

    returns: np.ndarray
    lengths: np.ndarray
    success: np.ndarray  # At the last step. Or whatever else the environment's `measure` is.
    ever_succeeded: np.ndarray | None = None  # None where the environment does not say.


class Moment(NamedTuple):
    """One step of the episodes that are still going on."""

    actions: np.ndarray
    observations: Any
    rewards: np.ndarray
    terminated: np.ndarray
    ended: np.ndarray
    info: dict[str, np.ndarray]
    extras: dict[str, np.ndarray]  # What the policy gave beside its actions.


class Watcher:
    """Is shown the episodes as they are played."""

    wants_goal_picture = False

    def begin(self, ids: np.ndarray, view: View, info: dict[str, Any]) -> None:
        """`info` is from the reset."""

    def see(self, step: int, ids: np.ndarray, moment: Moment) -> None:
        """Episodes `ids` have just taken their step number `step`, from 1."""


def play(
    policy: Policy,
    envs: BatchedEnv | ForeignEnvs,
    seeds: np.ndarray,
    tasks: np.ndarray | None,
    watcher: Watcher | None = None,
) -> Episodes:
    """Play one episode for each seed, in the first `len(seeds)` environments."""
    count, watcher, measure = len(seeds), watcher or Watcher(), getattr(envs, "measure", None)
    options: dict[str, Any] = {} if tasks is None else {"task_id": np.resize(tasks, envs.num_envs)}
    if watcher.wants_goal_picture and (tasks is not None or bool(getattr(envs, "task_names", None))):
        options["render_goal"] = True
    observations, info = envs.reset(seed=np.resize(seeds, envs.num_envs).tolist(), options=options or None)
    ids = np.arange(count)
    view = View(
        rows_of(observations, ids),
        rows_of(info.get("goal"), ids),
        np.zeros(count, np.float32),
        rows_of(info.get(MASK), ids),
    )
    played, memory = Episodes(np.zeros(count), np.zeros(count, int), np.zeros(count)), policy.start(count)
    watcher.begin(ids, view, info)
    for step in range(MAX_STEPS):
        actions, memory, extras = policy.step(memory, view, make_keys(seeds[ids], step))
        if not np.isfinite(actions).all():
            raise DivergedError(f"The policy gave a non-finite action at step {step} of an episode.")
        observations, rewards, terminated, truncated, info = envs.advance(ids, actions)
        if not all(x.dtype.kind != "f" or np.isfinite(x).all() for x in (rewards, *leaves(observations).values())):
            raise DivergedError(f"The environment gave a non-finite observation or reward at step {step}.")
        played.returns[ids] += rewards
        played.lengths[ids] += 1
        played.success[ids] = info.get(measure.key if measure else "success", 0)
        if "success" in info:
            played.ever_succeeded = np.zeros(count, bool) if played.ever_succeeded is None else played.ever_succeeded
            played.ever_succeeded[ids] |= info["success"] > 0
        view = View(observations, view.goal, rewards, info.get(MASK))
        going = ~(terminated | truncated)
        watcher.see(step + 1, ids, Moment(actions, observations, rewards, terminated, ~going, info, extras))
        if not going.any():
            break
        if not going.all():
            ids, view, memory = ids[going], View(*(rows_of(part, going) for part in view)), rows_of(memory, going)
    else:
        raise UserError(f"An episode ran for {MAX_STEPS:,} steps. Give the environment a TimeLimit.")
    return played
