"""What the planners share: every few steps, they give the policy a nearer goal in place of the real one."""

import numpy as np

from ..data.spaces import ActionSpace, Fields, width
from .base import Extras, Memory, Policy, View
from .learned import LearnedPolicy


class Planned(Policy):
    unplanned: LearnedPolicy
    every: int

    needs_goal = True

    @property
    def fields(self) -> Fields:
        return self.unplanned.fields

    @property
    def actions(self) -> ActionSpace:
        return self.unplanned.actions

    def own_memory(self, count: int) -> Memory:
        raise NotImplementedError

    def choose(self, own: Memory, obs: np.ndarray, goal: np.ndarray, rows: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Where these `rows` of the episodes should aim. It updates them in `own`. Some have a `new` goal."""
        raise NotImplementedError

    def start(self, count: int) -> Memory:
        unknown = np.full((count, width(self.fields)), np.nan, np.float32)
        own = {"age": np.zeros(count, int), "goal": unknown, "aim": np.zeros_like(unknown)} | self.own_memory(count)
        return self.unplanned.start(count) | {f"planner.{name}": array for name, array in own.items()}

    def step(self, memory: Memory, view: View, keys: np.ndarray) -> tuple[np.ndarray, Memory, Extras]:
        obs = self.vectors(view.obs)
        goal = np.array(np.broadcast_to(self.vectors(view.goal, "goals"), obs.shape))
        own = {name[8:]: array.copy() for name, array in memory.items() if name.startswith("planner.")}
        new = (own["goal"] != goal).any(1)
        own["goal"], own["age"][new] = goal, 0
        if len(due := np.flatnonzero(own["age"] % self.every == 0)):
            own["aim"][due] = self.choose(own, obs[due], goal[due], due, new[due])
        own["age"] += 1
        inner = {name: array for name, array in memory.items() if not name.startswith("planner.")}
        actions, inner, extras = self.unplanned.step(inner, view._replace(goal=own["aim"]), keys)
        return actions, inner | {f"planner.{name}": x for name, x in own.items()}, extras | {"aim": own["aim"]}


def spread(pool: np.ndarray, count: int, columns: tuple[int, ...] = ()) -> np.ndarray:
    """Up to `count` states that cover the pool evenly, in all its columns or in these, however unevenly it was visited.

    Farthest-point sampling divides the pool into cells. Its own picks are outliers, such as states pressed against a
    wall, so each cell gives its most central state.
    """
    scaled = (pool - pool.mean(0)) / (pool.std(0) + 1e-3)
    scaled = scaled[:, columns] if columns else scaled
    gaps, cells = np.full(len(pool), np.inf), np.zeros(len(pool), int)
    for cell in range(min(count, len(pool))):
        new_gaps = np.square(scaled - scaled[gaps.argmax()]).sum(1)
        cells[new_gaps < gaps] = cell
        gaps = np.minimum(gaps, new_gaps)
    members = (np.flatnonzero(cells == cell) for cell in np.unique(cells))
    return pool[[rows[np.square(scaled[rows] - scaled[rows].mean(0)).sum(1).argmin()] for rows in members]]
