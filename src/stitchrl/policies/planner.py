"""Following shortest paths through dataset states. The planner sees observations and the dataset, and nothing else.

A learned distance is good nearby and poor far away. So only short hops between states are trusted, and the policy is
always aimed at a state within reach.
"""

import bisect
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components, shortest_path

from ..data.dataset import Dataset
from ..data.spaces import ActionSpace, Fields
from ..errors import DivergedError
from ..nn.registry import saveable
from .base import Extras, Memory, Policy, View
from .learned import LearnedPolicy

CANDIDATES = 20  # States drawn for each one kept.
CONNECTED = 0.98  # The share of the states that hops within reach must join.
# Costs are in units of the reach.
HOP = 0.2  # For each hop, so that a chain of states that the network cannot tell apart is not free.
RETRY = 0.15  # For each time that a state has been aimed at, so that an agent that is stuck tries another way.
BEYOND = 100.0  # For each unit of a hop that is out of reach: a last resort, but better than no path.


@dataclass(frozen=True)
class Planner:
    states: int = 500  # How many dataset states the graph has.
    reach: float = 1.1  # The longest trusted hop, as a multiple of the least that joins the graph.
    min_reach: float = 15.0  # In steps. Aiming at states that are too near makes a policy slow and unsteady.
    every: int = 5  # Steps between choices of where to aim.


@saveable
@dataclass(frozen=True, eq=False)
class PlannedPolicy(Policy):
    unplanned: LearnedPolicy
    states: np.ndarray  # [states, width]
    paths: np.ndarray  # [states, states]: the cost of the cheapest path.
    reach: float  # In steps.
    every: int

    needs_goal = True

    @property
    def fields(self) -> Fields:
        return self.unplanned.fields

    @property
    def actions(self) -> ActionSpace:
        return self.unplanned.actions

    def start(self, count: int) -> Memory:
        own = {
            "age": np.zeros(count, int),
            "goal": np.full((count, self.states.shape[1]), np.nan, np.float32),
            "aim": np.zeros((count, self.states.shape[1]), np.float32),
            "cost_left": np.zeros((count, len(self.states)), np.float32),  # From each state to the goal.
        }
        return self.unplanned.start(count) | {f"planner.{name}": array for name, array in own.items()}

    def step(self, memory: Memory, view: View, keys: np.ndarray) -> tuple[np.ndarray, Memory, Extras]:
        obs = self.vectors(view.obs)
        goal = np.array(np.broadcast_to(self.vectors(view.goal, "goals"), obs.shape))
        own = {name: array.copy() for name, array in memory.items() if name.startswith("planner.")}
        age, known_goal, aim, cost_left = (own[f"planner.{name}"] for name in ("age", "goal", "aim", "cost_left"))
        if (new := (known_goal != goal).any(1)).any():
            last_hops = hop_cost(self.unplanned.distances(self.states, goal[new]).T / self.reach)
            cost_left[new] = [(self.paths + hops).min(1) for hops in last_hops]
            known_goal[new], age[new] = goal[new], 0
        if len(due := np.flatnonzero(age % self.every == 0)):
            direct = self.unplanned.distance(obs[due], goal[due])
            away = np.column_stack([self.unplanned.distances(obs[due], self.states), direct]) / self.reach
            # The way to a state counts for less than the way on from it, so the choice is as far along as is in reach.
            totals = np.pad(cost_left[due], ((0, 0), (0, 1))) + 0.5 * away + 10 * BEYOND * np.maximum(away - 1, 0)
            via = (best := totals.argmin(1)) < len(self.states)
            aim[due], aim[due[via]] = goal[due], self.states[best[via]]
            cost_left[due[via], best[via]] += RETRY
        age += 1
        inner = {name: array for name, array in memory.items() if name not in own}
        actions, inner, extras = self.unplanned.step(inner, view._replace(goal=aim), keys)
        return actions, inner | own, extras | {"aim": aim}


def hop_cost(length: np.ndarray) -> np.ndarray:
    """It grows faster than the length, since longer hops are the likelier to be wrong."""
    length = np.maximum(length, 0) + HOP
    return length * (1 + length) + BEYOND * np.maximum(length - 1, 0)


def plan(policy: LearnedPolicy, dataset: Dataset, planner: Planner) -> PlannedPolicy:
    rows = len(dataset.actions)
    drawn = np.random.default_rng(0).choice(rows, min(rows, CANDIDATES * planner.states), replace=False)
    states = spread(policy.vectors(dataset.vectors(np.sort(drawn))), planner.states, policy.goal_columns)
    steps = policy.distances(states, states)
    if not np.isfinite(steps).all():
        raise DivergedError("The learned distance is not finite, so there is no plan. It needs a discount below 1.")
    reach = max(planner.reach * least_joining(steps), planner.min_reach)
    costs = np.ascontiguousarray(
        hop_cost(steps / reach), float
    )  # SciPy's Floyd-Warshall fails silently on other layouts.
    return PlannedPolicy(policy, states, shortest_path(costs).astype(np.float32), reach, planner.every)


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


def least_joining(steps: np.ndarray) -> float:
    """The shortest limit on a hop with which nearly all states can reach one another."""

    def joins(limit: float) -> bool:
        parts = connected_components(steps <= limit, connection="strong")[1]
        return bool(np.bincount(parts).max() >= CONNECTED * len(steps))

    limits = np.unique(steps)
    return float(limits[bisect.bisect_left(limits, True, key=joins)])
