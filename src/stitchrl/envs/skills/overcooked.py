"""OverCooked: a body that moves one cell only when its four legs point the same way, and four corners to visit.

The rules are the original's, but an episode ends on its last real step. The artwork is ours.
"""

from typing import Any

import numpy as np
from numba import njit

from ..batched import Info, Measure, State, Stepped
from .base import SIDE, Choosing

CELLS, CELL, STRIP = 7, 11, 78  # A cell's side in pixels, and the row at which the lists begin.
WAYS = np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])  # Of a leg, as x and y: clear, right, left, down and up.
CORNERS = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])  # Of the kitchen and of the body, in the order of their numbers.
BODY, LEG, MARK = 70, 255, 90  # Shades.
SHAPES = (
    "01110 11111 11111 11111 01110",
    "00100 00100 01110 01110 11111",
    "10001 01010 00100 01010 10001",
    "11111 10001 10001 10001 11111",
)
GLYPHS = MARK * np.array(
    [[[int(x) for x in row] for row in shape.split()] for shape in ("00000 " * 5, *SHAPES)], np.uint8
)
# The original's cell, leg shift and leg spacing, in its units.
STEP, SHIFT, REACH = 9.583 / 67.2, 2.1 / 67.2, 6.3 / 67.2
FIELDS = {"body": 2, "legs": 8, "corners": 8, "wanted": 4, "picked": 4}


@njit(cache=True)
def _move(ids: np.ndarray, actions: np.ndarray, level: int, state: tuple) -> tuple[np.ndarray, np.ndarray]:
    body, legs, wanted, picked = state
    ended, won = np.zeros(len(ids), np.bool_), np.zeros(len(ids), np.bool_)
    for row, i in enumerate(ids):
        leg, way = divmod(actions[row] - 1, 4) if actions[row] else (0, -1)
        legs[i, leg] = way = way + 1
        if way == 0 or not legs[i, 0] == legs[i, 1] == legs[i, 2] == legs[i, 3]:
            continue
        legs[i] = 0
        x = body[i, 0] = min(max(body[i, 0] + WAYS[way, 0], 0), CELLS - 1)
        y = body[i, 1] = min(max(body[i, 1] + WAYS[way, 1], 0), CELLS - 1)
        if level == 0:
            ended[row] = won[row] = way == 1
        elif x % (CELLS - 1) == 0 and y % (CELLS - 1) == 0:
            corner, count = 1 + (x > 0) + 2 * (y > 0), np.count_nonzero(picked[i])
            if not (picked[i] == corner).any():
                picked[i, count] = corner
                ended[row] = level == 1 or count == 3
                won[row] = ended[row] and (wanted[i, 0] == 0 or (wanted[i] == picked[i]).all())
    return ended, won


@njit(cache=True)
def _vectors(ids: np.ndarray, state: tuple) -> np.ndarray:
    body, legs, wanted, picked = state
    seen = np.empty((len(ids), 26), np.float32)
    for row, i in enumerate(ids):
        for k in range(4):
            seen[row, 18 + k], seen[row, 22 + k] = wanted[i, k] / 4, picked[i, k] / 4
            for axis in range(2):
                seen[row, axis] = place = body[i, axis] * STEP
                seen[row, 2 + 2 * k + axis] = place + CORNERS[k, axis] * REACH + WAYS[legs[i, k], axis] * SHIFT
                seen[row, 10 + 2 * k + axis] = CORNERS[k, axis] * (CELLS - 1) * STEP
    return seen


@njit(cache=True)
def _stamp(picture: np.ndarray, top: int, left: int, glyph: int) -> None:
    for y in range(5 * (glyph > 0)):
        for x in range(5):
            picture[top + y, left + x] = GLYPHS[glyph, y, x]


def _pictures(ids: np.ndarray, state: tuple) -> np.ndarray:
    _draw(pictures := np.empty((len(ids), SIDE, SIDE), np.uint8), ids, state)
    return pictures


@njit(cache=True)
def _draw(pictures: np.ndarray, ids: np.ndarray, state: tuple) -> None:
    """Under the kitchen: the wanted list on the left, and the picked one on the right. The next wanted one is last."""
    body, legs, wanted, picked = state
    for row, i in enumerate(ids):
        picture, count = pictures[row], 0
        picture[:] = 0
        for k in range(4):
            _stamp(picture, 3 + CORNERS[k, 1] * CELL * (CELLS - 1), 3 + CORNERS[k, 0] * CELL * (CELLS - 1), k + 1)
            _stamp(picture, STRIP, 1 + 7 * k, wanted[i, k])
            _stamp(picture, STRIP, 38 + 7 * k, picked[i, k])
            count += picked[i, k] > 0
        _stamp(picture, STRIP, STRIP, wanted[i, count] if count < 4 and wanted[i, 1] else 0)
        left, top = CELL * body[i, 0], CELL * body[i, 1]
        picture[top + 4 : top + 7, left + 4 : left + 7] = BODY
        for k in range(4):
            x = left + 2 + 5 * CORNERS[k, 0] + 2 * WAYS[legs[i, k], 0]
            y = top + 2 + 5 * CORNERS[k, 1] + 2 * WAYS[legs[i, k], 1]
            picture[y : y + 2, x : x + 2] = LEG


class OverCooked(Choosing):
    measure = Measure("success", "per cent success", 100)

    def __init__(self, num_envs: int, level: int, goal: str, pixels: bool = False, **arguments: Any) -> None:
        self.level, self.goal_kind, self._observe = level, goal, _pictures if pixels else _vectors
        self._parts = tuple(np.zeros((num_envs, size), np.int64) for size in (2, 4, 4, 4))
        super().__init__(num_envs, 17, None if pixels else FIELDS, **arguments)

    def _state(self) -> State:
        return dict(zip(("body", "legs", "wanted", "picked"), self._parts, strict=True))

    def _reset(self, ids: np.ndarray, options: dict[str, Any]) -> tuple[np.ndarray, Info]:
        (body, legs, wanted, picked), count = self._parts, (0, 1, 4)[self.level] * (self.goal_kind != "any")
        body[ids], legs[ids], picked[ids] = CELLS // 2, 0, 0
        orders = np.array([self.rngs[i].permutation(4) for i in ids]) if self.goal_kind == "random" else np.arange(4)
        wanted[ids, :count] = 1 + orders[..., :count]
        return self._observe(ids, self._parts), {}

    def _step(self, ids: np.ndarray, actions: np.ndarray) -> Stepped:
        ended, won = _move(ids, actions, self.level, self._parts)
        return self._observe(ids, self._parts), won * 1.0, ended, {"success": won * 1.0}

    def frames(self, ids: np.ndarray) -> np.ndarray:
        return self._enlarged(_pictures(ids, self._parts))
