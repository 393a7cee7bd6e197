"""What the experts are shown. Everything is turned into the body's own heading, so a skill holds in any direction."""

import numpy as np

from ...envs.bodies.ant import BALL
from ...envs.maze.layouts import CELL, Layout, centres

BALL_VELOCITY = 14  # Where it is in `qvel`.
NEAR = 4.0  # The dribbler cannot tell greater distances apart.


def length(vectors: np.ndarray) -> np.ndarray:
    return np.hypot(vectors[:, :1], vectors[:, 1:2])


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (length(vectors) + 1e-6)


def in_heading(qpos: np.ndarray, *vectors: np.ndarray) -> np.ndarray:
    """Each vector with the torso's turn about the vertical undone, side by side. A third entry passes unchanged."""
    w, z = qpos[:, 3:4], qpos[:, 6:7]
    cos, sin = (w * w - z * z) / (size := w * w + z * z + 1e-12), 2 * w * z / size
    parts = [(cos * v[:, :1] + sin * v[:, 1:2], cos * v[:, 1:2] - sin * v[:, :1], v[:, 2:]) for v in vectors]
    return np.concatenate([column for part in parts for column in part], axis=1)


def vertical(qpos: np.ndarray) -> np.ndarray:
    """Which way is up, in the torso's frame."""
    w, x, y, z = qpos[:, 3:7].T
    return np.stack([2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)], axis=1)


def ant(qpos: np.ndarray, qvel: np.ndarray, *vectors: np.ndarray) -> np.ndarray:
    own = qpos[:, 2:3], vertical(qpos), qpos[:, 7:15], qvel[:, 3:14]
    return np.concatenate([*own, in_heading(qpos, qvel[:, :3], *vectors)], axis=1)


def humanoid(qpos: np.ndarray, observations: np.ndarray, direction: np.ndarray) -> np.ndarray:
    turned = in_heading(qpos, observations[:, 39:42], observations[:, 42:45], direction)
    return np.concatenate([qpos[:, 2:3], observations[:, 2:39], observations[:, 45:], turned], axis=1)


def dribbler(qpos: np.ndarray, qvel: np.ndarray, aim: np.ndarray, layout: Layout) -> np.ndarray:
    """`aim` is where the ball should go."""
    body, ball = qpos[:, :2], qpos[:, BALL : BALL + 2]
    gaps = ball - body, aim - ball
    seen = [form for gap in gaps for form in (unit(gap), gap * NEAR / np.maximum(length(gap), NEAR))]
    seen += [qvel[:, BALL_VELOCITY : BALL_VELOCITY + 3], away_from_walls(layout, ball), away_from_walls(layout, body)]
    return np.concatenate([ant(qpos, qvel, *seen), qpos[:, BALL + 2 : BALL + 3]], axis=1)


def away_from_walls(layout: Layout, places: np.ndarray) -> np.ndarray:
    """Of length 1 at a wall or a corner, and 0 half a cell from it."""
    cells = layout.inside(places)
    offsets = places - centres(cells)
    (row, column), (across, up) = cells.T, np.where(offsets < 0, -1, 1).T
    sides = np.stack([layout.walls[row, column + across], layout.walls[row + up, column]], axis=1)
    from_corner = offsets - np.sign(offsets) * CELL / 2
    juts = (layout.walls[row + up, column + across] & ~sides.any(1))[:, None]
    return juts * unit(from_corner) * np.maximum(1 - length(from_corner) / (CELL / 2), 0) - sides * offsets / (CELL / 2)
