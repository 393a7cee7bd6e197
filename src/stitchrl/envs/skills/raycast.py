"""Seeing a block world, one ray a pixel. Coordinates are those of the array, in which block (i, j, k) spans i to i + 1.

Most of the world is flat ground and far walls, where a ray's hit is a division. Only inside the box around the bricks,
and in holes, does it walk from block to block.
"""

import math

import numpy as np
from numba import njit

AIR, STONE, GRASS, BRICK = range(4)
WIDTH, HEIGHT, GROUND, WALL_TOP = 41, 24, 2, 6  # In blocks. The last two are the heights of the grass and the walls.
FIELD, FAR = math.tan(math.radians(65 / 2)), 1e9
COLOURS = np.array([[200, 220, 250], [130, 130, 138], [70, 140, 60], [225, 130, 90]], np.float32)
GREYS = np.array([[75], [100], [70], [255]], np.float32)  # Bricks stand out, and the horizon does not.
SHADES = np.array([0.8, 1.0, 0.62], np.float32)  # Of a face, by its axis.


@njit(cache=True, fastmath=True, error_model="numpy", forceinline=True)
def walk(world: np.ndarray, eye: tuple, ray: tuple, start: float, stop: float, axis: int) -> tuple:
    """The first block on the ray between two distances: its kind, its distance, its face's axis, and its place."""
    at = start + 1e-4
    i, j, k = math.floor(eye[0] + at * ray[0]), math.floor(eye[1] + at * ray[1]), math.floor(eye[2] + at * ray[2])
    dx, dy, dz = 1 / ray[0], 1 / ray[1], 1 / ray[2]
    tx, ty, tz = (i + (dx > 0) - eye[0]) * dx, (j + (dy > 0) - eye[1]) * dy, (k + (dz > 0) - eye[2]) * dz
    while start < stop and 0 <= i < WIDTH and 0 <= j < HEIGHT and 0 <= k < WIDTH:
        if world[i, j, k]:
            return np.int64(world[i, j, k]), start, axis, i, j, k
        if tx <= ty and tx <= tz:
            start, axis, i, tx = tx, 0, i + (1 if dx > 0 else -1), tx + abs(dx)
        elif ty <= tz:
            start, axis, j, ty = ty, 1, j + (1 if dy > 0 else -1), ty + abs(dy)
        else:
            start, axis, k, tz = tz, 2, k + (1 if dz > 0 else -1), tz + abs(dz)
    return AIR, stop, axis, i, j, k


@njit(cache=True, fastmath=True, error_model="numpy", forceinline=True)
def _hit(world: np.ndarray, box: np.ndarray, eye: tuple, ray: tuple) -> tuple:
    dx, dy, dz = 1 / ray[0], 1 / ray[1], 1 / ray[2]
    tx, tz = ((WIDTH - 1 if dx > 0 else 1) - eye[0]) * dx, ((WIDTH - 1 if dz > 0 else 1) - eye[2]) * dz
    ground, wall = (GROUND - eye[1]) * dy if dy < 0 else FAR, min(tx, tz)
    x0, x1 = (box[0, 0] - eye[0]) * dx, (box[1, 0] - eye[0]) * dx
    y0, y1 = (box[0, 1] - eye[1]) * dy, (box[1, 1] - eye[1]) * dy
    z0, z1 = (box[0, 2] - eye[2]) * dz, (box[1, 2] - eye[2]) * dz
    nx, ny, nz = min(x0, x1), min(y0, y1), min(z0, z1)
    enter, leave = max(nx, ny, nz, 0.0), min(max(x0, x1), max(y0, y1), max(z0, z1), ground)
    if box[1, 1] and enter < leave:
        face = (enter != nx) * (1 + (enter != ny))
        kind, distance, axis, _, _, _ = walk(world, eye, ray, enter, leave, face)
        if kind:
            return kind, distance, axis
    if ground < wall:
        top = world[math.floor(eye[0] + ground * ray[0]), GROUND - 1, math.floor(eye[2] + ground * ray[2])]
        if top:
            return np.int64(top), ground, 1
        below = walk(world, eye, ray, ground, FAR, 1)
        return below[0], below[1], below[2]
    return STONE if eye[1] + wall * ray[1] < WALL_TOP else AIR, wall, 0 if tx < tz else 2


@njit(cache=True, forceinline=True)
def axes(yaw: float, pitch: float) -> tuple:
    """Forward, right and up. At a yaw of 0, forward is along -z."""
    s, c, rise, level = math.sin(yaw), math.cos(yaw), math.sin(pitch), math.cos(pitch)
    return (s * level, rise, -c * level), (c, 0.0, s), (-s * rise, level, c * rise)


@njit(cache=True, fastmath=True, error_model="numpy")
def draw(picture: np.ndarray, world: np.ndarray, box: np.ndarray, pose: np.ndarray, palette: np.ndarray) -> None:
    """`pose` is the eye, which is inside the walls, its yaw and its pitch. `box` holds every brick."""
    height, width, channels = picture.shape
    eye = pose[0], pose[1], pose[2]
    ahead, right, up = axes(pose[3], pose[4])
    for row in range(height):
        v = FIELD * (1 - (2 * row + 1) / height)
        for column in range(width):
            u = FIELD * (2 * column + 1 - width) / height
            ray = (
                ahead[0] + u * right[0] + v * up[0] + 1e-9,
                ahead[1] + v * up[1] + 1e-9,
                ahead[2] + u * right[2] + v * up[2] + 1e-9,
            )
            kind, distance, axis = _hit(world, box, eye, ray)
            light = 1.0
            if kind:  # Blocks have darker borders, and alternate a little.
                a, b = eye[0] + distance * ray[0], eye[2] + distance * ray[2]
                if axis != 1:
                    a, b = a if axis else b, eye[1] + distance * ray[1]
                p, q = int(8 * a), int(8 * b)
                border = 7 * distance < height and (p & 7 == 0 or q & 7 == 0)
                light = (
                    SHADES[axis]
                    * (0.75 if border else 1 - 0.1 * ((p ^ q) >> 3 & 1))
                    * (1 if kind != STONE or axis != 1 else 0.3)
                )
            for channel in range(channels):
                picture[row, column, channel] = light * palette[kind, channel]


@njit(cache=True, nogil=True)
def draw_all(
    pictures: np.ndarray, ids: np.ndarray, worlds: np.ndarray, boxes: np.ndarray, poses: np.ndarray, palette: np.ndarray
) -> None:
    for row, i in enumerate(ids):
        draw(pictures[row], worlds[i], boxes[i], poses[row], palette)
