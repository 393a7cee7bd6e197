"""MineCraft: walk, look, dig and build in a walled field, seen in the first person. Nothing is rewarded.

The figures are the original's. The pictures are our own, and need no OpenGL. Bricks and the player stay inside the
walls and under a height of 24.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit

from ... import files, machine
from ...errors import UserError
from ..batched import Info, Measure, State, Stepped
from .base import SIDE, Choosing
from .raycast import AIR, BRICK, COLOURS, GRASS, GREYS, GROUND, HEIGHT, STONE, WALL_TOP, WIDTH, axes, draw_all, walk

LEFT, FORWARD, BACK, RIGHT, PLACE, BREAK, LOOK_UP, TURN_LEFT, LOOK_DOWN, TURN_RIGHT, JUMP = range(11)
SUBSTEPS, SECONDS, STRIDE, TURN, GRAVITY, REACH = 8, 0.1, 0.2, math.radians(5), 20.0, 8.0
RADIUS, EYE, CROWN = 0.25, 1.25, 0.25  # The body's half width, and how far it reaches below and above the eye.
ORIGIN = np.array([WIDTH // 2, GROUND + 1, WIDTH // 2])  # The block that the original calls (0, 0, 0).
NAMES = {STONE: "stone", GRASS: "grass", BRICK: "brick"}
FIELD = np.pad(np.zeros((WIDTH - 2, HEIGHT, WIDTH - 2), np.uint8), ((1, 1), (0, 0), (1, 1)), constant_values=STONE)
FIELD[:, WALL_TOP:], FIELD[:, 0], FIELD[1:-1, GROUND - 1, 1:-1] = AIR, STONE, GRASS


@njit(cache=True)
def _blocked(world: np.ndarray, pose: np.ndarray) -> bool:
    if not (
        min(pose[0], pose[2]) >= 1 + RADIUS and max(pose[0], pose[2]) < WIDTH - 1 - RADIUS and pose[1] < HEIGHT - 1
    ):
        return True
    for i in range(int(pose[0] - RADIUS), int(pose[0] + RADIUS) + 1):
        for k in range(int(pose[2] - RADIUS), int(pose[2] + RADIUS) + 1):
            for j in range(int(pose[1] - EYE + 1e-6), int(pose[1] + CROWN) + 1):
                if world[i, j, k]:
                    return True
    return False


@njit(cache=True)
def _work(world: np.ndarray, box: np.ndarray, pose: np.ndarray, building: bool) -> int:
    """Place or break the block that is looked at, and return the change in the count of valid operations."""
    ahead = axes(pose[3], pose[4])[0]
    ray = ahead[0] + 1e-9, ahead[1] + 1e-9, ahead[2] + 1e-9
    kind, _, axis, i, j, k = walk(world, (pose[0], pose[1], pose[2]), ray, 0.0, REACH, 1)
    if kind == AIR or (kind == STONE and not building):
        return 0
    if not building:
        world[i, j, k] = AIR
        return 1 if kind == GRASS else -1
    place = np.array([i, j, k])
    place[axis] -= 1 if ray[axis] > 0 else -1
    if (
        not (0 < place[0] < WIDTH - 1 and 0 < place[2] < WIDTH - 1 and place[1] < HEIGHT)
        or world[place[0], place[1], place[2]]
    ):
        return 0
    world[place[0], place[1], place[2]] = BRICK
    if _blocked(world, pose):
        world[place[0], place[1], place[2]] = AIR
        return 0
    box[0], box[1] = np.minimum(box[0], place), np.maximum(box[1], place + 1)
    return 1


@njit(cache=True)
def _advance(ids: np.ndarray, actions: np.ndarray, state: tuple) -> None:
    """A pose is the eye's place, its yaw and pitch, and its speed upwards."""
    worlds, boxes, poses, operations = state
    for row, i in enumerate(ids):
        world, pose, action = worlds[i], poses[i], actions[row]
        if action in (PLACE, BREAK):
            operations[i] += _work(world, boxes[i], pose, action == PLACE)
        pose[3] += TURN * ((action == TURN_RIGHT) - (action == TURN_LEFT))
        pose[4] = min(max(pose[4] + TURN * ((action == LOOK_UP) - (action == LOOK_DOWN)), -math.pi / 2), math.pi / 2)
        if action == JUMP and pose[5] == 0:
            pose[5] = math.sqrt(2 * GRAVITY * 1.1)  # A little over one block, to get on top of it.
        heading, pace = pose[3] + math.pi / 2 * (-1, 0, 2, 1)[action % 4], STRIDE / SUBSTEPS * (action <= RIGHT)
        for _ in range(SUBSTEPS):
            pose[5] -= GRAVITY * SECONDS / SUBSTEPS
            for axis, change in enumerate(
                (pace * math.sin(heading), pose[5] * SECONDS / SUBSTEPS, -pace * math.cos(heading))
            ):
                before = pose[axis]
                pose[axis] += change
                if _blocked(world, pose):
                    pose[axis] = math.floor(before - EYE + 1e-6) + EYE if axis == 1 and change < 0 else before
                    if axis == 1:
                        pose[5] = 0 if change < 0 else -1e-9


class MineCraft(Choosing):
    measure = Measure("valid_operations", "valid operations (grass missing and bricks standing at the end)")

    def __init__(self, num_envs: int, **arguments: Any) -> None:
        self.worlds, self.boxes = np.zeros((num_envs, *FIELD.shape), np.uint8), np.zeros((num_envs, 2, 3), np.int64)
        self.poses, self.operations = np.zeros((num_envs, 6)), np.zeros(num_envs)
        self._threads = ThreadPoolExecutor(machine.threads())
        super().__init__(num_envs, JUMP + 1, None, **arguments)

    def _state(self) -> State:
        return {"world": self.worlds, "box": self.boxes, "pose": self.poses, "operations": self.operations}

    def _seen(self, ids: np.ndarray, poses: np.ndarray, height: int, width: int, palette: np.ndarray) -> np.ndarray:
        pictures = np.empty((len(ids), height, width, palette.shape[1]), np.uint8)
        size = max(4, -(-len(ids) // machine.threads()))

        def draw(first: int) -> None:
            own = slice(first, first + size)
            draw_all(pictures[own], ids[own], self.worlds, self.boxes, poses[own], palette)

        list((map if len(ids) <= size else self._threads.map)(draw, range(0, len(ids), size)))
        return pictures

    def _observe(self, ids: np.ndarray) -> np.ndarray:
        return self._seen(ids, self.poses[ids], SIDE, SIDE, GREYS)[..., 0]

    def _reset(self, ids: np.ndarray, options: dict[str, Any]) -> tuple[np.ndarray, Info]:
        self.worlds[ids], self.boxes[ids], self.operations[ids] = FIELD, [[WIDTH] * 3, [0] * 3], 0
        self.poses[ids] = WIDTH / 2, GROUND + EYE, WIDTH / 2, 0, math.radians(-15), 0
        return self._observe(ids), {}

    def _step(self, ids: np.ndarray, actions: np.ndarray) -> Stepped:
        _advance(ids, actions, tuple(self._state().values()))
        return (
            self._observe(ids),
            np.zeros(len(ids)),
            np.zeros(len(ids), bool),
            {"valid_operations": self.operations[ids]},
        )

    def frames(self, ids: np.ndarray) -> np.ndarray:
        return self._seen(ids, self.poses[ids], self.height, self.width, COLOURS)

    def overview(self, index: int = 0, yaw: float = 0.6, side: int = 480) -> np.ndarray:
        """One world in the third person, from above whatever has been changed in it."""
        changed = np.argwhere(self.worlds[index] != FIELD)
        middle, size = (changed.mean(0), np.ptp(changed, axis=0).max()) if len(changed) else (ORIGIN, 0)
        eye = middle + 0.5 - (8 + size) * np.array(axes(yaw, -0.7)[0])
        eye[::2] = eye[::2].clip(1.5, WIDTH - 1.5)
        x, y, z = middle + 0.5 - eye
        pose = np.array([[*eye, math.atan2(x, -z), math.atan2(y, math.hypot(x, z))]])
        return self._seen(np.array([index]), pose, side, side, COLOURS)[0]

    def save_world(self, path: str | Path, index: int = 0) -> None:
        """A line for each block: x, y and z in the original's coordinates, and its kind."""
        files.refuse_existing(Path(path))
        blocks = ((*(place - ORIGIN), NAMES[self.worlds[index, *place]]) for place in np.argwhere(self.worlds[index]))
        files.write(Path(path), "".join(f"{x} {y} {z} {kind}\n" for x, y, z, kind in blocks))

    def load_world(self, path: str | Path, index: int = 0) -> None:
        """For looking at, with `overview`."""
        world, kinds = np.zeros_like(FIELD), {name: kind for kind, name in NAMES.items()}
        for number, line in enumerate(Path(path).read_text(encoding="utf-8-sig").lower().splitlines(), 1):
            try:
                if line.strip():
                    x, y, z, kind = line.split()
                    place = ORIGIN + np.array([x, y, z], int)
                    world.flat[np.ravel_multi_index(place, world.shape)] = kinds[kind]  # type: ignore[call-overload]
            except (ValueError, KeyError) as error:
                raise UserError(
                    f"{path}, line {number}, is not a block of this world, such as: 3 -1 0 brick"
                ) from error
        self.worlds[index], self.boxes[index] = world, [[1, GROUND, 1], [WIDTH - 1, HEIGHT, WIDTH - 1]]
        self.operations[index] = np.sum((FIELD == GRASS) & (world != GRASS)) + np.sum(world == BRICK)
