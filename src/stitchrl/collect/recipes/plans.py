"""The controller of the `play` datasets. It lays a chore out as keyframes, and follows them without looking."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ...envs.manipulation.kinematics import STRIDE, TURN
from .chores import Chore, Sight, nearest

BEAT = 8  # The steps in a keyframe's usual time, 0.4 seconds.
REACH = np.array([STRIDE, STRIDE, STRIDE, TURN, 1])  # What an action of 1 does.
UP = np.array([0, 0, 1])
Keyframe = tuple[float, np.ndarray, float, float]  # Beats since the last one, position, yaw and closure.


def _cube(chore: Chore, sight: Sight, rng: np.random.Generator) -> Iterator[Keyframe]:
    cube, yaw = chore.grip(sight)
    last_yaw = nearest(chore.wanted, yaw, math.pi / 2)
    over_cube, over_target = (place + rng.uniform(0.1, 0.2) * UP for place in (cube, chore.target))
    midway = np.append((cube + chore.target)[:2] / 2, sight.hand[2]) + rng.uniform((-0.1, -0.1, 0), (0.1, 0.1, 0.2))
    yield from ((1, over_cube, yaw, 0), (1.5, cube, yaw, 0), (1, cube, yaw, 1), (1, over_cube, yaw, 1))
    yield from ((1, midway, (yaw + last_yaw) / 2, 1), (1, over_target, last_yaw, 1), (1.5, chore.target, last_yaw, 1))
    yield from ((1, chore.target, last_yaw, 0), (1, over_target, last_yaw, 0), (1, chore.rest, chore.rest_yaw, 0))


def _button(chore: Chore, sight: Sight, rng: np.random.Generator) -> Iterator[Keyframe]:
    over, yaw = chore.target + 0.06 * UP, chore.target[0]  # The original takes the button's x for a yaw.
    yield from ((0.5 + 4 * math.dist(sight.hand, over), over, yaw, 1), (0.8, chore.target - 0.025 * UP, yaw, 1))
    yield from ((0.8, over, yaw, 1), (1.25, chore.rest, chore.rest_yaw, chore.shut))


def _slide(chore: Chore, sight: Sight, rng: np.random.Generator) -> Iterator[Keyframe]:
    (start, yaw), end, lift = chore.grip(sight), chore.target, UP * (0.12 if chore.thing == "drawer" else 0.06)
    yield from ((1, start + lift, yaw, 0), (0.5, start, yaw, 0), (0.5, start, yaw, 1), (0.5, end, yaw, 1))
    yield from ((0.5, end, yaw, 0), (0.5, end + lift, yaw, 0), (1, chore.rest, chore.rest_yaw, 0))


class Plan:
    def __init__(self, chore: Chore, sight: Sight, noise: float, rng: np.random.Generator) -> None:
        keyframes = {"cube": _cube, "button": _button}.get(chore.thing, _slide)(chore, sight, rng)
        table = np.array([(0, *sight.hand, sight.yaw, chore.shut), *((t, *xyz, *rest) for t, xyz, *rest in keyframes)])
        jitter = (0.2 if chore.thing == "cube" else 0.1) * rng.uniform(-1, 1, len(table) - 1)
        times, table[:, 4] = BEAT * (table[:, 0].cumsum() + np.append(0, jitter)), np.unwrap(table[:, 4])
        poses = np.column_stack([np.interp(np.arange(times[-1]), times, column) for column in table[:, 1:].T])
        poses[:, 3] = (poses[:, 3] + math.pi) % math.tau - math.pi  # So, as in the original, it never turns past ±π.
        self.poses = poses + gaussian_filter1d(noise * REACH * rng.standard_normal(poses.shape), 0.5, axis=0)

    def act(self, age: int, sight: Sight) -> tuple[np.ndarray, bool]:
        """The action `age` steps after the chore was set, and whether it is the last."""
        last = len(self.poses) - 1
        return (self.poses[min(age, last)] - (*sight.hand.tolist(), sight.yaw, sight.closure)) / REACH, age >= last
