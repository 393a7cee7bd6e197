"""The controller of the `noisy` datasets. At every step, what it sees decides which stage of the chore it is at."""

import math
from collections.abc import Sequence
from math import dist

import numpy as np

from .chores import Chore, Sight, nearest

PATIENCE = {"cube": 200, "button": 100, "drawer": 75, "window": 75}
CLEARANCE = {"cube": 0.16, "button": 0.16, "drawer": 0.18, "window": 0.28}  # Above this, the gripper is clear of it.
NEAR = 0.04
OPEN, SHUT = -1, 1
Move = tuple[Sequence[float], float, float]  # The point to make for, how far to turn, and the gripper's command.


def _over(place: Sequence[float], height: float) -> list[float]:
    return [place[0], place[1], place[2] + height]


class Feedback:
    def __init__(self, chore: Chore, sight: Sight, noise: float, rng: np.random.Generator) -> None:
        self.chore, self.rng, self.steps = chore, rng, 0
        self.target, self.rest = chore.target.tolist(), chore.rest.tolist()
        self.deviation = noise * np.array([1, 1, 1, 3, 10])
        if chore.thing == "window":  # It rests above the frame.
            self.rest[2] = rng.uniform(0.3, 0.35)

    def act(self, age: int, sight: Sight) -> tuple[np.ndarray, bool]:
        """The action `age` steps after the chore was set, and whether it is the last."""
        chore, hand = self.chore, sight.hand.tolist()
        stage = {"cube": self._cube, "button": self._button}.get(chore.thing, self._slide)
        (point, turn, command), done = stage(sight, hand)
        if not age:  # The original's first step still sees the last chore's target, and so heads for the new rest.
            (point, turn, command), done = self._withdraw(sight, hand, hand), False
        gap = dist(point, hand)
        gain = 5 * max(1, 0.4 / (gap + 1e-6))  # It never slows down as it gets near.
        action = [gain * (a - b) for a, b in zip(point, hand, strict=True)] + [3 * turn, command]
        self.steps += 1
        finished = (done and dist(hand, self.rest) <= NEAR) or self.steps == PATIENCE[chore.thing]
        return [min(max(x, -1), 1) for x in action] + self.deviation * self.rng.standard_normal(5), finished

    def _withdraw(self, sight: Sight, hand: list[float], place: list[float]) -> Move:
        clear = CLEARANCE[self.chore.thing]
        point = self.rest if hand[2] > clear else [*place[:2], 2 * clear]
        return point, self.chore.rest_yaw - sight.yaw, SHUT if self.chore.shut else OPEN

    def _cube(self, sight: Sight, hand: list[float]) -> tuple[Move, bool]:
        place, yaw = self.chore.grip(sight)
        cube, target = place.tolist(), self.target
        to_cube, to_target = yaw - sight.yaw, nearest(self.chore.wanted, sight.yaw, math.pi / 2) - yaw
        if dist(cube, target) <= 0.02:
            return (target, to_target, OPEN) if sight.contact >= 0.1 else self._withdraw(sight, hand, cube), True
        if dist(cube[:2], hand[:2]) > NEAR:
            return (_over(cube, 0.18), to_cube, OPEN), False
        if dist(cube, hand) > 0.02:
            return (cube, to_cube, OPEN), False
        if sight.contact <= 0.5:
            return (cube, to_cube, SHUT), False
        if dist(cube[:2], target[:2]) > NEAR:
            target = _over(target, 0.18) if hand[2] > CLEARANCE["cube"] else [*cube[:2], 0.36]
        return (target, to_target, SHUT), False

    def _button(self, sight: Sight, hand: list[float]) -> tuple[Move, bool]:
        if sight.buttons[self.chore.column] == self.chore.wanted:
            return self._withdraw(sight, hand, self.target), True
        return (_over(self.target, 0.06 if dist(self.target[:2], hand[:2]) > NEAR else -0.022), 0, SHUT), False

    def _slide(self, sight: Sight, hand: list[float]) -> tuple[Move, bool]:
        place, yaw = self.chore.grip(sight)
        grip, turn, is_drawer = place.tolist(), yaw - sight.yaw, self.chore.thing == "drawer"
        if dist(grip, self.target) <= 0.01:
            return self._withdraw(sight, hand, grip), True
        if dist(grip[:2], hand[:2]) > NEAR:
            return (_over(grip, 0.12 if is_drawer else 0.06), turn, OPEN), False
        if dist(grip, hand) > 0.03:
            return (grip, turn, OPEN), False
        return (self.target, turn, OPEN if is_drawer else SHUT), False  # An open finger hooks the drawer's handle.
