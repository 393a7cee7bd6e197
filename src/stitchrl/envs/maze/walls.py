"""Walls that follow a body around. It can touch only the four cells at its nearest corner, so only they are simulated.

A step then costs the same in a maze of any size.
"""

import math

import mujoco
import numpy as np
from numba import njit

from ..physics import Geom, Physics
from .layouts import CELL

HEIGHT = 2.0
BLOCK = {"type": Geom.mjGEOM_BOX, "size": (CELL / 2, CELL / 2, HEIGHT / 2)}
PARKED = 1000.0  # The height at which unused blocks wait.


def add_blocks(spec: mujoco.MjSpec, movers: int) -> None:
    for _ in range(4 * movers):
        spec.worldbody.add_body(mocap=True, pos=(0, 0, PARKED)).add_geom(**BLOCK)


class Walls:
    def __init__(self, physics: Physics, walls: np.ndarray, movers: dict[int, float]) -> None:
        columns, reaches = np.array(list(movers)), np.array(list(movers.values()))
        self._arguments = physics.qpos, physics.batch.bind("mocap_pos"), walls, columns, reaches

    def surround(self, ids: np.ndarray) -> np.ndarray:
        """Move the blocks into place. Returns each environment's distance from its nearest wall, if that is near."""
        return _surround(ids, *self._arguments)


@njit(cache=True)
def _surround(
    ids: np.ndarray, qpos: np.ndarray, blocks: np.ndarray, walls: np.ndarray, columns: np.ndarray, reaches: np.ndarray
) -> np.ndarray:
    nearest = np.full(len(ids), np.inf)
    for number, i in enumerate(ids):
        used = 0
        for mover, first in enumerate(columns):
            x, y = qpos[i, first], qpos[i, first + 1]
            for corner in range(4):
                row, column = math.floor(y / CELL) + 1 + corner // 2, math.floor(x / CELL) + 1 + corner % 2
                if not (0 <= row < walls.shape[0] and 0 <= column < walls.shape[1] and walls[row, column]):
                    continue
                wall_x, wall_y = CELL * (column - 1), CELL * (row - 1)
                gap = math.hypot(max(abs(x - wall_x) - CELL / 2, 0.0), max(abs(y - wall_y) - CELL / 2, 0.0))
                wanted = gap < reaches[mover]
                for other in range(used):
                    wanted &= blocks[i, other, 0] != wall_x or blocks[i, other, 1] != wall_y
                if wanted:
                    blocks[i, used, 0], blocks[i, used, 1], blocks[i, used, 2] = wall_x, wall_y, HEIGHT / 2
                    used, nearest[number] = used + 1, min(nearest[number], gap)
        for spare in range(used, blocks.shape[1]):
            blocks[i, spare, 2] = PARKED
    return nearest
