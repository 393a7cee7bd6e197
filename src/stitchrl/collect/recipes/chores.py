"""What there is to do on a table, and which of it comes next."""

import math
from typing import NamedTuple

import numpy as np

from ...envs.manipulation.env import RETURN
from ...envs.manipulation.kinematics import ROBOT
from ...envs.manipulation.objects import TRAVEL
from ...envs.manipulation.tables import Table
from ...envs.rotations import yaw_of

CUBE_AREAS = {"cube": ((0.3, -0.3, 0.02), (0.55, 0.3, 0.02)), "scene": RETURN}
CUBE_SIDE, IN_DRAWER = 0.04, (0.33, -0.24, 0.066)
BUTTON_TOP = 0.1254
# Where a handle is while its slide is at 0, which way the slide moves it, and its yaw.
HANDLES = {
    "drawer": (np.array([0.3303, -0.24, 0.08]), np.array([-0.0016, -1, 0]), 3.14),
    "window": (np.array([0.286, 0.225, 0.237]), np.array([1, 0, 0]), 1.57),
}


class Sight(NamedTuple):
    """One table, as its controller sees it."""

    hand: np.ndarray
    yaw: float
    closure: float
    contact: float
    qpos: np.ndarray
    buttons: np.ndarray


class Chore(NamedTuple):
    thing: str  # "cube", "button", "drawer" or "window".
    column: int  # In `qpos`, or for a button in the buttons' states.
    target: np.ndarray  # Where the thing should go. For a button, where its top is.
    wanted: float  # The cube's yaw, or the button's state.
    rest: np.ndarray  # Where the gripper goes afterwards.
    rest_yaw: float
    shut: bool  # The gripper stays shut throughout.

    def grip(self, sight: Sight) -> tuple[np.ndarray, float]:
        """Where to hold a cube or a handle, and the nearest yaw at which that can be done."""
        if self.thing == "cube":
            pose = sight.qpos[self.column : self.column + 7]
            return pose[:3], nearest(yaw_of(tuple(pose[3:].tolist())), sight.yaw, math.pi / 2)
        return handle(self.thing, sight.qpos[self.column]), nearest(HANDLES[self.thing][2], sight.yaw, math.pi)


def nearest(angle: float, to: float, period: float) -> float:
    return to + math.remainder(angle - to, period)


def handle(slide: str, position: float) -> np.ndarray:
    origin, direction, _ = HANDLES[slide]
    return origin + position * direction


def choose(table: Table, sight: Sight, stacking: float, rng: np.random.Generator) -> Chore:
    """`stacking` is the chance that a cube goes on top of another."""
    thing = _thing_in_scene(sight, rng) if table.slides else "cube" if table.cubes else "button"
    if thing == "cube":
        column, target = _cube_move(table, sight, stacking, rng)
        wanted = rng.uniform(-math.pi, math.pi)
    elif thing == "button":
        column = int(rng.integers(len(table.buttons)))
        target, wanted = np.append(table.buttons[column], BUTTON_TOP), 1 - sight.buttons[column]
    else:
        column, (low, high), wanted = list(TRAVEL).index(thing) - 2, TRAVEL[thing], 0
        target = handle(thing, low if sight.qpos[column] > (low + high) / 2 else high)
    rest = rng.uniform(*table.arm_starts)
    return Chore(thing, column, target, wanted, rest, rng.uniform(-math.pi, math.pi), table.family == "puzzle")


def _thing_in_scene(sight: Sight, rng: np.random.Generator) -> str:
    cube, front = sight.qpos[ROBOT : ROBOT + 3], handle("drawer", sight.qpos[-2])[1]
    put_away = np.all((cube >= (0.21, front - 0.27, 0)) & (cube <= (0.45, front - 0.07, 0.15)))
    weights = np.array([not put_away, 1, *np.where(sight.buttons, 1, 0.25)])  # A locked slide is tried less often.
    return ("cube", "button", *TRAVEL)[rng.choice(4, p=weights / weights.sum())]


def _cube_move(table: Table, sight: Sight, stacking: float, rng: np.random.Generator) -> tuple[int, np.ndarray]:
    places = sight.qpos[ROBOT : table.first_button].reshape(-1, 7)[:, :3]
    gaps = places - places[:, None]
    covered = ((gaps[..., 2] > 0) & (np.hypot(gaps[..., 0], gaps[..., 1]) < CUBE_SIDE / 2)).any(1)
    moved, *others = rng.permutation(np.flatnonzero(~covered)).tolist()
    target = rng.uniform(*CUBE_AREAS[table.family])
    if table.slides and sight.qpos[-2] < -0.12 and rng.random() < 0.3:
        target = IN_DRAWER + rng.uniform(-0.005, 0.005, 3) * (1, 1, 0)
    elif others and rng.random() < stacking:
        target = np.add(places[others[0]], (0, 0, CUBE_SIDE))
    return ROBOT + 7 * moved, target
