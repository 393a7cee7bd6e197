"""Planning on a map that is drawn from the dataset's own moves, where a goal is a place of at most three numbers.

The dataset is divided into cells, and two are linked if a logged step went from one to the other. So no link crosses a
wall, and no route depends on a network. A step that jumps far, as through a teleport, is a matter of chance.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy  # It loads each of its parts at first use.

from ..data.dataset import Dataset
from ..nn.registry import saveable
from .base import Memory
from .learned import LearnedPolicy
from .planned import Planned, spread

MOST_COLUMNS, MOST_ROWS = 3, 2_000_000
JUMP = 8  # Times the 99th percentile of a step's length.
CROWDING = 0.5  # A cell costs its share of the usual visits to minus this power, which keeps routes off the walls.
MARGIN = 0.3  # The share of a cell's chance of a jump that its neighbours are given.
BACKWARDS = 10  # Times the cost, for a step logged only the other way. A goal may lie where episodes only began.
LOST = 30  # The cost of never arriving, in widths of the map.
WAYS = (0, 0, 1, 1, 2, 2, 3)  # In turn, while it makes no progress: it looks as usual, nearer, further, and back.


@saveable
@dataclass(frozen=True, eq=False)
class RoutedPolicy(Planned):
    unplanned: LearnedPolicy
    states: np.ndarray  # [cells, width]
    scale: np.ndarray  # [width]: 0 for a column that is no part of a place. A length of 1 is how far ahead it aims.
    links: np.ndarray  # [cells, most]: the neighbours of each, padded with itself.
    costs: np.ndarray  # [cells, most]
    jumps: np.ndarray  # [3, pairs]: from where, to where, and the chance of that on entering the cell.
    wary: np.ndarray  # [cells]: it only borders on a jump, so its chance may count against it, and never for it.
    every: int
    patience: int  # Choices for each of the `WAYS`.

    @cached_property
    def _tree(self) -> "scipy.spatial.KDTree":
        return scipy.spatial.KDTree(self._places(self.states))

    @cached_property
    def _routes(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        return {}

    def _places(self, obs: np.ndarray) -> np.ndarray:
        return (obs * self.scale)[:, self.scale > 0]

    def _cost_left(self, goal: int, risk: np.ndarray) -> np.ndarray:
        """By value iteration, in expectation over the jumps."""
        (source, target), chance = self.jumps[:2].astype(int), self.jumps[2]
        left = np.full(len(self.states), lost := LOST * np.ptp(self._tree.data))
        for _ in range(4 * len(left)):
            walked = (self.costs + left[self.links]).min(1).clip(max=lost)
            new = (1 - risk) * walked + np.bincount(source, chance * left[target], len(left))
            new = np.minimum(np.where(self.wary, np.maximum(new, walked), new), left)
            new[goal] = 0
            if (left - new).max() < 1e-3:
                break
            left = new
        return left

    def route(self, goal: int) -> tuple[np.ndarray, np.ndarray]:
        """From each cell: the cost left, and the cell to aim at for each way of looking ahead."""
        if goal not in self._routes:
            cells, places = np.arange(len(self.states)), self._tree.data
            risk = np.bincount(self.jumps[0].astype(int), self.jumps[2], len(cells))
            totals = self.costs + (left := self._cost_left(goal, risk))[self.links]
            following = self.links[cells, totals.argmin(1)]
            following[goal] = goal
            near_risk, aims = (risk[self.links] > 0).any(1), []
            for reach in (1.0, 0.5, 1.5):
                aim, length = following, np.linalg.norm(places[following] - places, axis=1)
                for _ in range(64):  # It does not cut a corner where that could set off a jump.
                    step = np.linalg.norm(places[following[aim]] - places[aim], axis=1) * (1 + 2 * near_risk[aim])
                    going = (length + step / 2 < reach) & (risk[aim] < 0.5)
                    aim, length = np.where(going, following[aim], aim), length + going * step
                aims.append(aim)
            back = self.links[cells, np.where(risk[self.links] > 0, -1, left[self.links]).argmax(1)]
            self._routes[goal] = left, np.stack([*aims, back[back]])
        return self._routes[goal]

    def own_memory(self, count: int) -> Memory:
        return {"best": np.full(count, np.inf), "stalled": np.zeros(count, int)}

    def choose(self, own: Memory, obs: np.ndarray, goal: np.ndarray, rows: np.ndarray, new: np.ndarray) -> np.ndarray:
        here, there = (self._tree.query(self._places(x))[1] for x in (obs, goal))
        aims = goal.copy()
        for cell in np.unique(there):
            (left, ahead), own_rows = self.route(cell), there == cell
            at, ids = here[own_rows], rows[own_rows]
            best = np.where(
                new[own_rows] | (left[at] > own["best"][ids] + 3), np.inf, own["best"][ids]
            )  # It has jumped.
            own["stalled"][ids] = np.where(left[at] < best, 0, own["stalled"][ids] + 1)
            own["best"][ids] = np.minimum(best, left[at])
            aim = ahead[np.take(WAYS, own["stalled"][ids] // self.patience, mode="wrap"), at]
            aims[own_rows] = np.where((aim == cell)[:, None], goal[own_rows], self.states[aim])
        return aims


def route(
    policy: LearnedPolicy, dataset: Dataset, pool: np.ndarray, count: int, ahead: int, every: int
) -> RoutedPolicy:
    """`pool` holds the observations to choose states from."""
    columns = list(policy.goal_columns or range(pool.shape[1]))
    ends = dataset.ends[:: -(-len(dataset.actions) // MOST_ROWS)]
    starts = dataset.starts[:: -(-len(dataset.actions) // MOST_ROWS)]
    places = np.concatenate([dataset.vectors(slice(*span))[:, columns] for span in zip(starts, ends, strict=True)])
    last = np.repeat(np.cumsum(ends - starts) - 1, ends - starts)
    rows, scale = np.flatnonzero(last > np.arange(len(last))), np.zeros(pool.shape[1], np.float32)
    covered = np.abs(places[np.minimum(rows + ahead, last[rows])] - places[rows])
    scale[columns] = 1 / (np.quantile(covered, 0.9, axis=0) + 1e-6 * np.ptp(places, axis=0) + 1e-30)
    states, places = spread(pool, count, tuple(columns)), places * scale[columns]
    centres, size = (states * scale)[:, columns], len(states)
    cells = scipy.spatial.KDTree(centres).query(places)[1]
    lengths = np.linalg.norm(places[rows + 1] - places[rows], axis=1)
    source, target, far = cells[rows], cells[rows + 1], lengths > JUMP * np.quantile(lengths, 0.99)

    def counted(which: np.ndarray) -> np.ndarray:
        return scipy.sparse.coo_array((np.ones(which.sum()), (source[which], target[which])), (size, size)).toarray()

    moves, jumps = counted(~far & (source != target)), counted(far)
    linked, wary = moves + moves.T > 0, jumps.sum(1) == 0
    risk = jumps.sum(1) / np.maximum(moves.sum(1) + jumps.sum(1), 1)
    sites = scipy.sparse.csgraph.connected_components(linked & ~wary & ~wary[:, None], directed=False)[1]
    for site in np.unique(sites[~wary]):  # Neighbours pool their outcomes, since one cell's few may all be lucky.
        own = sites == site
        around, outcomes = linked[own].any(0) & wary, jumps[own].sum(0) / jumps[own].sum()
        jumps[own], jumps[around] = np.outer(risk[own], outcomes), MARGIN * risk[own].mean() * outcomes
    links = np.argsort(~linked, axis=1, kind="stable")[:, : max(1, linked.sum(1).max())]
    real, visits = np.take_along_axis(linked, links, 1), np.bincount(cells, minlength=size) + 1
    visits = np.where(wary, visits, visits.max())  # Nothing stays for long in a cell that it jumps from.
    costs = (
        np.linalg.norm(centres[links] - centres[:, None], axis=-1)
        * np.maximum(np.median(visits) / visits[links], 0.5) ** CROWDING
    )
    costs *= np.where(np.take_along_axis(moves, links, 1), 1, BACKWARDS)
    pairs = np.nonzero(jumps)
    links, costs = np.where(real, links, np.arange(size)[:, None]), np.where(real, costs, np.inf)
    return RoutedPolicy(
        policy, states, scale, links, costs, np.stack([*pairs, jumps[pairs]]), wary, every, -(-2 * ahead // every)
    )
