"""Planning a sequence of changes to things on a table, so that the policy is asked for one at a time.

The kinds of change come from the data: which things move together, and which switches flip together. A `Judge` says
which of them can be made from where.
"""

import heapq
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np
import scipy
from jax import Array

from ..data import things
from ..data.dataset import Dataset
from ..nn.registry import saveable
from .base import Memory
from .judge import Judge, fit_judge
from .learned import LearnedPolicy
from .planned import Planned

RARE = 0.005  # A kind with a smaller share of the changes is an accident.
PLACES = 8  # For each kind: where it may put things on the way, beside where the goal has them.
DOUBT, LEEWAY = 3.0, 1.0  # A change costs 1, and this much for each unit of the judge's logit below minus the leeway.
CLUMSY = 1.5  # Moving several things at once is mostly an accident, so it costs their number to this power.
GREED, EXPANSIONS = 1.2, 300  # The weight on the changes that are left, and the limit on one search.
PATIENCE = 20  # In steps.
MOST_SPARE = 8  # Of the flips that others add up to, only this many are tried as short cuts.


@saveable
@dataclass(frozen=True, eq=False)
class ArrangingPolicy(Planned):
    """A layout is the things' columns of an observation, less `centre`, over `unit`. A switch is then ±1."""

    unplanned: LearnedPolicy
    columns: tuple[int, ...]
    centre: np.ndarray  # [columns]
    unit: np.ndarray  # [columns]
    owner: np.ndarray  # [columns]
    switch: np.ndarray  # [columns]
    touches: np.ndarray  # [options, columns]: what each option changes.
    puts: np.ndarray  # [options, columns]: where it leaves what is no switch. NaN: where the goal has it.
    judge: Judge
    every: int = 1

    @cached_property
    def _logits(self) -> Callable[[np.ndarray, np.ndarray], Array]:
        return jax.jit(lambda before, after: self.judge(before, after))

    @cached_property
    def _flips_left(self) -> Callable[[np.ndarray], np.ndarray]:
        return flip_counter(np.unique(self.touches[:, self.switch], axis=0))

    @cached_property
    def _parts(self) -> np.ndarray:
        """[things, columns], for those that are no switches."""
        return np.unique(self.owner[~self.switch])[:, None] == self.owner

    def _layout(self, obs: np.ndarray) -> np.ndarray:
        return (obs[:, self.columns] - self.centre) / self.unit

    def _left(self, layouts: np.ndarray, goal: np.ndarray) -> np.ndarray:
        """The changes still needed, if nothing is in the way. A thing that is further off counts for a little more."""
        gaps = np.abs(layouts - goal)
        furthest = (gaps[:, None] * self._parts).max(2)
        moves = (furthest > things.MOVED) * (1 + 0.2 * np.tanh(furthest / 2))
        return moves.sum(1) + self._flips_left(gaps[:, self.switch] > 1)

    def next_layout(self, start: np.ndarray, goal: np.ndarray) -> np.ndarray:
        """The first on the cheapest way to the goal, by weighted A*, or on the best way found within the limit."""
        puts, left = np.where(np.isnan(self.puts), goal, self.puts), self._left(start[None], goal)[0]
        frontier, seen, count = [(0.0, 0, 0.0, left, start, goal)], set[bytes](), 0
        best, efforts = (np.inf, goal), np.maximum((self.touches @ self._parts.T).sum(1), 1) ** CLUMSY
        while frontier and len(seen) < EXPANSIONS:
            _, _, cost, left, layout, first = heapq.heappop(frontier)
            if not left:
                return first
            if (key := np.rint(layout / (2 * things.MOVED)).astype(int).tobytes()) in seen:
                continue
            best = (left, first) if seen and left < best[0] else best
            options = np.where(self.touches, np.where(self.switch, -layout, puts), layout).astype(np.float32)
            costs = cost + efforts + DOUBT * np.maximum(-np.asarray(self._logits(layout, options)) - LEEWAY, 0)
            for option, total, rest in zip(options, costs.tolist(), self._left(options, goal).tolist(), strict=True):
                count += 1
                heapq.heappush(frontier, (total + GREED * rest, count, total, rest, option, first if seen else option))
            seen.add(key)
        return best[1]

    def own_memory(self, count: int) -> Memory:
        shape = count, len(self.columns)
        layouts = {name: np.zeros(shape, np.float32) for name in ("origin", "target")}
        return layouts | {"anchors": np.zeros((count, 2, shape[1]), np.float32), "waits": np.zeros((count, 2), int)}

    def choose(self, own: Memory, obs: np.ndarray, goal: np.ndarray, rows: np.ndarray, new: np.ndarray) -> np.ndarray:
        """It plans again once things have changed, and then have either settled or got nowhere for a while."""
        now, wanted, anchors = self._layout(obs), self._layout(goal), own["anchors"][rows]
        stays = np.abs(now[:, None] - anchors).max(2) <= (things.AT_REST, things.MOVED / 2)
        own["anchors"][rows] = np.where((stays & (False, True))[..., None], anchors, now[:, None])
        own["waits"][rows] = waits = stays * (own["waits"][rows] + 1)
        changed = (np.abs(now - own["origin"][rows]) > things.MOVED).any(1)
        changed &= (waits >= (things.CALM_STEPS, PATIENCE)).any(1)
        for k in np.flatnonzero(new | changed):
            own["origin"][rows[k]], own["target"][rows[k]] = now[k], self.next_layout(now[k], wanted[k])
        aims = obs.copy()
        aims[:, self.columns] = self.centre + self.unit * own["target"][rows]
        return aims


def flip_counter(flips: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """For patterns of wrong switches: the fewest of `flips` that put them right, by elimination modulo 2."""
    count, width = flips.shape
    rows, pivots = np.hstack([flips, np.eye(count, dtype=bool)]), list[int]()
    for column in range(width):
        if len(below := len(pivots) + np.flatnonzero(rows[len(pivots) :, column])):
            rows[[len(pivots), below[0]]] = rows[[below[0], len(pivots)]]
            rows[rows[:, column] & (np.arange(count) != len(pivots))] ^= rows[len(pivots)]
            pivots.append(column)
    solving, spare = rows[: len(pivots)].astype(int), rows[len(pivots) :, width:][:MOST_SPARE]
    idle = (np.arange(2 ** len(spare))[:, None] >> np.arange(len(spare)) & 1) @ spare % 2  # These change nothing.

    def fewest(wrong: np.ndarray) -> np.ndarray:
        flipped, used = np.split(wrong[:, pivots] @ solving % 2, [width], axis=1)
        return (used[:, None] != idle).sum(2).min(1) + (flipped != wrong).any(1)

    return fewest


def arrange(policy: LearnedPolicy, dataset: Dataset) -> ArrangingPolicy:
    found, rng = things.required(dataset, "planner.graph changes"), np.random.default_rng(0)
    ends = np.stack([dataset.vectors(rows)[:, found.columns] for rows in things.changes(dataset, found)])
    low, high = ends.min((0, 1)), ends.max((0, 1))
    centre = np.where(found.switch, (low + high) / 2, ends.mean((0, 1))).astype(np.float32)
    unit = np.where(found.switch, (high - low) / 2, found.deviation).astype(np.float32)
    before, after = (ends - centre) / unit
    touched = (np.abs(after - before) > things.MOVED) @ (found.owner[:, None] == found.owner)
    kinds, kind_of, counts = np.unique(touched, axis=0, return_inverse=True, return_counts=True)
    touches, puts = [], []
    for kind in np.flatnonzero(counts >= np.minimum(RARE * len(after), counts.max())):
        places = _usual(after[kind_of == kind], kinds[kind] & ~found.switch, rng)
        puts += [np.full_like(centre, np.nan), *places]
        touches += [kinds[kind]] * (1 + len(places))
    judge = fit_judge(before, after, touched, found)
    parts = found.columns, centre, unit, found.owner, found.switch, np.array(touches), np.array(puts)
    return ArrangingPolicy(policy, *parts, judge)


def _usual(layouts: np.ndarray, columns: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A few of the layouts, which stand for the rest in these columns and are well apart."""
    if not columns.any():
        return layouts[:0]
    layouts = rng.permutation(layouts)[:2000]
    places = layouts[:, columns]
    means = scipy.cluster.vq.kmeans(places, rng.permutation(places)[:PLACES])[0]
    rows = scipy.cluster.vq.vq(means, places)[0]
    near = np.abs(places[rows][:, None] - places[rows]).max(2) < 2 * things.MOVED
    return layouts[rows[~np.tril(near, -1).any(1)]]
