"""GridWorld: a walled room with three cells of food that turn white when stepped on, and back. Nothing is rewarded.

With `distractors`, bright blocks also wander about whatever the agent does. They are not in the original.
"""

from typing import Any

import numpy as np
from numba import njit

from ..batched import Info, State, Stepped
from .base import SIDE, Choosing

CELLS, CELL, START = 14, 6, (7, 6)
FOOD = np.array([[1, 12], [5, 2], [10, 11]])
MOVES = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])  # Stay, up, down, left and right, as row and column.
WALL, UNEATEN, AGENT, EATEN, DISTRACTOR = 51, 102, 204, 255, 150
BLOCK, STRIDE = 2, 3  # A distractor's side, and the furthest that it moves in a step, in cells.
ROOM = np.pad(np.zeros((SIDE - 2 * CELL,) * 2, np.uint8), CELL, constant_values=WALL)


@njit(cache=True)
def _move(ids: np.ndarray, actions: np.ndarray, place: np.ndarray, eaten: np.ndarray) -> None:
    for row, i in enumerate(ids):
        y, x = place[i, 0] + MOVES[actions[row], 0], place[i, 1] + MOVES[actions[row], 1]
        if actions[row] and 0 < y < CELLS - 1 and 0 < x < CELLS - 1:
            place[i, 0], place[i, 1] = y, x
            for k in range(len(FOOD)):
                eaten[i, k] ^= FOOD[k, 0] == y and FOOD[k, 1] == x


@njit(cache=True)
def _paint(picture: np.ndarray, row: int, column: int, cells: int, shade: int) -> None:
    for y in range(CELL * row, CELL * (row + cells)):
        for x in range(CELL * column, CELL * (column + cells)):
            picture[y, x] = shade


@njit(cache=True)
def _draw(pictures: np.ndarray, ids: np.ndarray, place: np.ndarray, eaten: np.ndarray, blocks: np.ndarray) -> None:
    for row, i in enumerate(ids):
        for k in range(len(FOOD)):
            _paint(pictures[row], FOOD[k, 0], FOOD[k, 1], 1, EATEN if eaten[i, k] else UNEATEN)
        for k in range(blocks.shape[1]):
            _paint(pictures[row], blocks[i, k, 0], blocks[i, k, 1], BLOCK, DISTRACTOR)
        _paint(pictures[row], place[i, 0], place[i, 1], 1, AGENT)


class GridWorld(Choosing):
    def __init__(self, num_envs: int, distractors: int = 0, **arguments: Any) -> None:
        self.place, self.eaten = np.zeros((num_envs, 2), np.int64), np.zeros((num_envs, len(FOOD)), bool)
        self.blocks = np.zeros((num_envs, distractors, 2), np.int64)
        super().__init__(num_envs, len(MOVES), None, **arguments)

    def _state(self) -> State:
        return {"place": self.place, "eaten": self.eaten, "blocks": self.blocks}

    def _observe(self, ids: np.ndarray) -> np.ndarray:
        _draw(pictures := np.repeat(ROOM[None], len(ids), 0), ids, self.place, self.eaten, self.blocks)
        return pictures

    def _drawn(self, ids: np.ndarray, low: int, high: int) -> Any:
        return [self.rngs[i].integers(low, high + 1, self.blocks.shape[1:]) for i in ids] if self.blocks.size else 0

    def _reset(self, ids: np.ndarray, options: dict[str, Any]) -> tuple[np.ndarray, Info]:
        self.place[ids], self.eaten[ids], self.blocks[ids] = START, False, self._drawn(ids, 0, CELLS - BLOCK)
        return self._observe(ids), {}

    def _step(self, ids: np.ndarray, actions: np.ndarray) -> Stepped:
        _move(ids, actions, self.place, self.eaten)
        if self.blocks.size:
            self.blocks[ids] = (self.blocks[ids] + self._drawn(ids, -STRIDE, STRIDE)) % (CELLS - BLOCK + 1)
        return self._observe(ids), np.zeros(len(ids)), np.zeros(len(ids), bool), {"position": self.place[ids]}

    def frames(self, ids: np.ndarray) -> np.ndarray:
        return self._enlarged(self._observe(ids))
