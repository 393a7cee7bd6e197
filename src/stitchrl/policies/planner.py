"""Following shortest paths through dataset states. The planner sees observations and the dataset, and nothing else.

A learned distance is good nearby and poor far away. So only short hops between states are trusted, and the policy is
always aimed at a state within reach.
"""

import bisect
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy  # It loads each of its parts at first use.

from ..data.dataset import Dataset
from ..errors import DivergedError, UserError
from ..nn.registry import saveable
from . import chores, routes
from .base import Memory
from .learned import LearnedPolicy
from .planned import Planned, spread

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
    # "moves" is in `routes`, and "auto" uses it wherever it can. "changes" is in `chores`.
    graph: Literal["auto", "learned", "moves", "changes"] = "auto"
    ahead: int = 10  # With "moves": it aims as far off as the data gets in this many steps.

    def maps(self, goal_columns: tuple[int, ...], width: int) -> bool:
        """Whether it goes by the data's own moves or changes, and so needs no learned distance."""
        fits = (len(goal_columns) or width) <= routes.MOST_COLUMNS
        if self.graph == "moves" and not fits:
            raise UserError(f"planner.graph moves takes goals of up to {routes.MOST_COLUMNS} columns. See slow_goals.")
        return self.graph == "changes" or (fits and self.graph != "learned")


@saveable
@dataclass(frozen=True, eq=False)
class PlannedPolicy(Planned):
    unplanned: LearnedPolicy
    states: np.ndarray  # [states, width]
    paths: np.ndarray  # [states, states]: the cost of the cheapest path.
    reach: float  # In steps.
    every: int

    def own_memory(self, count: int) -> Memory:
        return {"cost_left": np.zeros((count, len(self.states)), np.float32)}  # From each state to the goal.

    def choose(self, own: Memory, obs: np.ndarray, goal: np.ndarray, rows: np.ndarray, new: np.ndarray) -> np.ndarray:
        cost_left = own["cost_left"]
        if new.any():
            last_hops = hop_cost(self.unplanned.distances(self.states, goal[new]).T / self.reach)
            cost_left[rows[new]] = [(self.paths + hops).min(1) for hops in last_hops]
        direct = self.unplanned.distance(obs, goal)
        away = np.column_stack([self.unplanned.distances(obs, self.states), direct]) / self.reach
        # The way to a state counts for less than the way on from it, so the choice is as far along as is in reach.
        totals = np.pad(cost_left[rows], ((0, 0), (0, 1))) + 0.5 * away + 10 * BEYOND * np.maximum(away - 1, 0)
        via, aims = (best := totals.argmin(1)) < len(self.states), goal.copy()
        aims[via] = self.states[best[via]]
        cost_left[rows[via], best[via]] += RETRY
        return aims


def hop_cost(length: np.ndarray) -> np.ndarray:
    """It grows faster than the length, since longer hops are the likelier to be wrong."""
    length = np.maximum(length, 0) + HOP
    return length * (1 + length) + BEYOND * np.maximum(length - 1, 0)


def plan(policy: LearnedPolicy, dataset: Dataset, planner: Planner) -> Planned:
    if planner.graph == "changes":
        return chores.arrange(policy, dataset)
    rows = len(dataset.actions)
    drawn = np.random.default_rng(0).choice(rows, min(rows, CANDIDATES * planner.states), replace=False)
    pool = policy.vectors(dataset.vectors(np.sort(drawn)))
    if planner.maps(policy.goal_columns, pool.shape[1]):
        return routes.route(policy, dataset, pool, 2 * planner.states, planner.ahead, planner.every)
    states = spread(pool, planner.states, policy.goal_columns)
    steps = policy.distances(states, states)
    if not np.isfinite(steps).all():
        raise DivergedError("The learned distance is not finite, so there is no plan. It needs a discount below 1.")
    reach = max(planner.reach * least_joining(steps), planner.min_reach)
    # SciPy's Floyd-Warshall fails silently on other layouts.
    paths = scipy.sparse.csgraph.shortest_path(np.ascontiguousarray(hop_cost(steps / reach), float))
    return PlannedPolicy(policy, states, paths.astype(np.float32), reach, planner.every)


def least_joining(steps: np.ndarray) -> float:
    """The shortest limit on a hop with which nearly all states can reach one another."""

    def joins(limit: float) -> bool:
        parts = scipy.sparse.csgraph.connected_components(steps <= limit, connection="strong")[1]
        return bool(np.bincount(parts).max() >= CONNECTED * len(steps))

    limits = np.unique(steps)
    return float(limits[bisect.bisect_left(limits, True, key=joins)])
