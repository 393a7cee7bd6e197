"""Values with their uncertainty, in a form in which differences between them stay paired."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

LEVEL = 0.95


@dataclass(frozen=True, eq=False)
class Estimate:
    """The last two axes of each array are policies and signals: the reward, and then any costs."""

    value: np.ndarray
    influence: np.ndarray  # [episodes, ...]: each one's share in the error. Its mean is about 0.
    # [members, ...]: how far each member's own value is from `value`. Each was fitted without one fold of the episodes.
    members: np.ndarray
    troubles: tuple[str, ...]  # For each policy: why its value has not converged, or "".

    @staticmethod
    def of(value: np.ndarray, influence: np.ndarray, members: np.ndarray | None = None) -> "Estimate":
        """`members` are their values."""
        apart = np.zeros((1, *value.shape)) if members is None else members - members.mean(0)
        return Estimate(value, influence, apart, ("",) * len(value))

    def troubled(self, which: Any, why: str) -> "Estimate":
        flags = np.broadcast_to(which, len(self.value))
        return replace(
            self, troubles=tuple(x or why * bool(flag) for x, flag in zip(self.troubles, flags, strict=True))
        )

    def only(self, policy: int) -> "Estimate":
        own = slice(policy, policy + 1)
        arrays = self.value[own], self.influence[:, own], self.members[:, own]
        return Estimate(*arrays, self.troubles[own])

    def __sub__(self, other: "Estimate") -> "Estimate":
        both = zip(*np.broadcast_arrays(self.troubles, other.troubles), strict=True)
        arrays = self.value - other.value, self.influence - other.influence, self.members - other.members
        return Estimate(*arrays, tuple(str(first or second) for first, second in both))

    def margin(self, among: int = 1) -> np.ndarray:
        """Half the width of the interval: Student's, with Welch's degrees of freedom. It is infinite for one episode.

        With `among`, its lower end holds for that many policies at once.
        """
        count, folds = len(self.influence), len(self.members)
        if count < 2:
            return np.full_like(self.value, np.inf)
        sampling, fitting = self.influence.var(0, ddof=1) / count, (folds - 1) * np.square(self.members).mean(0)
        total = sampling + fitting + 1e-100
        freedom = 1 / ((sampling / total) ** 2 / (count - 1) + (fitting / total) ** 2 / max(folds - 1, 1) + 1e-9)
        return np.maximum(stdtrit(freedom, (1 + LEVEL) / 2), -ndtri((1 - LEVEL) / among)) * np.sqrt(total)
