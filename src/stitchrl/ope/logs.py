"""What is to be estimated: the discounted sum of each signal, from the logs' own starts and over their horizon."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..data.checks import locate
from ..data.dataset import Dataset
from ..data.spaces import MASK, Box, Discrete, image_fields, options_taken
from ..data.tables.columns import matching
from ..data.tables.read import PROBABILITY
from ..errors import UserError
from ..policies.learned import Units

NEGLIGIBLE = 0.01  # A discount below this ends the future.
UNCUT = 0.5  # The horizon is as far as this share of the episodes would get before being cut off.


class Logs:
    """Arrays have an entry for each of the dataset's rows, unless they say otherwise."""

    def __init__(self, dataset: Dataset, discount: float, costs: Sequence[str] = ()) -> None:
        if dataset.rewards is None:
            raise UserError(f"{dataset.label} has no rewards, so there is no value to estimate. Name a --reward.")
        if image_fields(dataset.observations):
            raise UserError(f"Off-policy evaluation takes vectors, and {dataset.label} holds images.")
        self.dataset, self.discount, self.space = dataset, discount, dataset.action_space
        named = {name.removeprefix("costs/"): x for name, x in dataset.extras.items() if x.size == len(x)}
        self.costs = matching(tuple(costs), list(named), f"the extras of {dataset.label}")
        columns = [dataset.rewards, *(named[name].ravel() for name in self.costs)]
        self.signals = np.where(dataset.logged[:, None], np.column_stack(columns), 0).astype(np.float32)
        if not (finite := np.isfinite(self.signals).all(0)).all():
            raise UserError(f"The cost {self.costs[finite.argmin() - 1]!r} is not always a finite number.")
        sizes = dataset.ends - dataset.starts
        self.episode = np.repeat(np.arange(dataset.episodes), sizes)
        self.time = np.arange(len(self.episode)) - dataset.starts[self.episode]
        self.terminated = dataset.terminated[self.episode] & (self.time == dataset.lengths[self.episode] - 1)
        self.has_next = self.time < sizes[self.episode] - 1
        self.horizon, self.boost = self._horizon()
        self.obs = dataset.vectors(slice(None))
        mean, deviation = dataset.moments()
        deviation = np.where(np.isin(self.obs[:10_000], (0, 1)).all(0) | (deviation == 0), 1, deviation)
        self.units = Units(mean.astype(np.float32), (1 / deviation).astype(np.float32), self.space)  # type: ignore[arg-type]
        self.taken = self.encoded(dataset.actions)
        self.masks = None if isinstance(self.space, Box) else dataset.extras.get(MASK)

    def _horizon(self) -> tuple[int, np.ndarray]:
        """And for each step, how many episodes a logged one stands for, since others were cut (Kaplan and Meier)."""
        lengths = self.dataset.lengths
        ended, cut = np.bincount(lengths), np.bincount(lengths, ~self.dataset.terminated)
        uncut = np.cumprod(1 - cut / np.maximum(len(lengths) - np.cumsum(ended) + cut, 1))
        horizon = int(lengths.max())
        if uncut[-1] < UNCUT:
            horizon = int(np.argmax(uncut < UNCUT))
        elif self.discount < 1 and horizon > 1:  # Episodes end by themselves, and a better policy's may be longer.
            horizon = max(horizon, math.ceil(math.log(NEGLIGIBLE / 10) / math.log(self.discount)))
        return horizon, 1 / uncut[np.minimum(np.arange(horizon), len(uncut) - 1)]

    @cached_property
    def outcome_weight(self) -> np.ndarray:
        """How many steps each one stands for, where what followed matters.

        A step that was cut off with no next observation did not terminate. Dropping it alone would make terminations
        seem too common, so the others that went on at the same time take its place.
        """
        going = self.dataset.logged & ~self.terminated
        every, seen = (np.bincount(self.time, rows)[self.time] for rows in (going, going & self.has_next))
        own = going * self.has_next * every / np.maximum(seen, 1)
        return np.where(self.terminated, (seen > 0) | (every == 0), own).astype(np.float32)

    @property
    def endless(self) -> bool:
        """Whether the horizon is too far off to matter."""
        return self.discount**self.horizon < NEGLIGIBLE

    @property
    def span(self) -> float:
        """The value of a reward of 1 at every step."""
        return 1 / (1 - self.discount) if self.endless else float(np.sum(self.discount ** np.arange(self.horizon)))

    @property
    def by_option(self) -> bool:
        """With one discrete choice a step, a policy is known by its probabilities, and otherwise by a sample."""
        return isinstance(self.space, Discrete)

    @property
    def bounds_are_guessed(self) -> bool:
        """Whether the actions are continuous, and the data declares no finite bounds for them."""
        declared = self.dataset.metadata.get("action_space", {})
        bounds = np.append(declared.get("low", -np.inf), declared.get("high", np.inf)).astype(float)
        return isinstance(self.space, Box) and not np.isfinite(bounds).all()

    def encoded(self, actions: np.ndarray) -> np.ndarray:
        """Actions as vectors: within ±1, or with a 1 for each option taken."""
        actions = actions.reshape(len(actions), -1)
        if isinstance(self.space, Box):
            return np.asarray(self.units.action(actions), np.float32)  # type: ignore[arg-type]
        vectors = np.zeros((len(actions), self.space.size), np.float32)
        np.put_along_axis(vectors, options_taken(actions, self.space).clip(0, self.space.size - 1), 1, axis=1)
        return vectors

    def rows_in(self, episodes: np.ndarray) -> np.ndarray:
        """Their logged steps within the horizon."""
        chosen = np.zeros(self.dataset.episodes, bool)
        chosen[episodes] = True
        return np.flatnonzero(chosen[self.episode] & self.dataset.logged & (self.time < self.horizon))

    @cached_property
    def sample(self) -> np.ndarray:
        """Logged rows, for the checks."""
        rows = np.flatnonzero(self.dataset.logged)
        return np.sort(np.random.default_rng(0).choice(rows, min(len(rows), 20_000), replace=False))

    @cached_property
    def log_probability(self) -> np.ndarray | None:
        """Of the logged action, if that was logged. For continuous actions it is a density on the ±1 scale."""
        if (chances := self.dataset.extras.get(PROBABILITY)) is None:
            return None
        chances, continuous = np.where(self.dataset.logged, chances.ravel(), 1), isinstance(self.space, Box)
        if len(bad := np.flatnonzero(~((chances > 0) & (np.isfinite(chances) if continuous else chances <= 1)))):
            key, row = locate(self.dataset, PROBABILITY, int(bad[0]))
            rule = "a density must be above 0" if continuous else "a probability must be in (0, 1]"
            raise UserError(
                f"{self.dataset.label}: '{key}', row {row}, is {chances[bad[0]]:g}, and {rule}. Correct it."
            )
        return np.log(chances) + log_volume(self.space)


def log_volume(space: object) -> float:
    """What a log density gains when a box is mapped to ±1."""
    radius = np.subtract(space.high, space.low) / 2 if isinstance(space, Box) else np.ones(1)
    return float(np.log(radius[radius > 0]).sum())
