"""Each table's objects and tasks. The order in `qpos` is robot, cubes, buttons, drawer, window."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import mujoco
import numpy as np
import yaml

from ..goals import Criterion, Part, Tasks
from . import objects
from .kinematics import CENTRE, ROBOT
from .kit import Kit
from .robot import add_robot

NEAR = 0.04
SLIDE_SCALES = {"drawer": 18.0, "window": 15.0}


@cache
def _written() -> dict[str, dict[str, list[str]]]:
    return yaml.safe_load(Path(__file__).with_name("tasks.yaml").read_text())


@dataclass(frozen=True)
class Table:
    name: str

    @property
    def family(self) -> str:
        return self.name.partition("-")[0]

    @cached_property
    def cubes(self) -> int:
        return next(iter(_written()[self.name].values()))[0].count(",") // 2

    @cached_property
    def buttons(self) -> np.ndarray:
        """Where each stands."""
        if self.family != "puzzle":
            return np.array([(0.58, -0.05), (0.58, 0.05)] * (self.family == "scene")).reshape(-1, 2)
        shape = np.array(self.name.partition("-")[2].split("x"), int)
        return CENTRE[:2] + 0.1 * (np.argwhere(np.ones(shape)) - (shape - 1) / 2)

    @cached_property
    def toggles(self) -> np.ndarray:
        """`toggles[i, j]`: whether pressing button i flips button j."""
        gaps = np.linalg.norm(self.buttons[:, None] - self.buttons, axis=-1)
        return gaps < (0.11 if self.family == "puzzle" else 0.01)

    @property
    def slides(self) -> dict[str, float]:
        """The drawer and the window, with their scales in the observation. Button i locks slide i."""
        return SLIDE_SCALES if self.family == "scene" else {}

    @property
    def first_button(self) -> int:
        return ROBOT + 7 * self.cubes

    @property
    def arm_starts(self) -> np.ndarray:
        """The corners of the box in which the gripper starts."""
        side, top = {"cube": (0.35, 0.35), "scene": (0.2, 0.35), "puzzle": (0.2, 0.25)}[self.family]
        return np.array([(0.25, -side, 0.2), (0.6, side, top)])

    @property
    def fields(self) -> dict[str, int]:
        fields = {"joint_angles": 6, "joint_velocities": 6, "gripper_position": 3, "gripper_yaw": 2}
        fields |= {"gripper_closure": 1, "gripper_contact": 1}
        for i in range(self.cubes):
            fields |= {f"cube_{i}_position": 3, f"cube_{i}_orientation": 4, f"cube_{i}_yaw": 2}
        for i in range(len(self.buttons)):
            fields |= {f"button_{i}_state": 2, f"button_{i}_position": 1, f"button_{i}_velocity": 1}
        return fields | {f"{slide}_{what}": 1 for slide in self.slides for what in ("position", "velocity")}

    @cached_property
    def tasks(self) -> Tasks:
        first_slide = self.first_button + len(self.buttons)
        cubes = [Part(f"cube_{i}", ROBOT + 7 * i + np.arange(3), NEAR, 10, CENTRE) for i in range(self.cubes)]
        buttons = [Part(f"button_{i}", [first_slide + len(self.slides) + i], 0) for i in range(len(self.buttons))]
        slides = [Part(name, [first_slide + i], NEAR, scale) for i, (name, scale) in enumerate(self.slides.items())]
        written = _written()[self.name]
        starts, goals = np.array([[self._numbers(text) for text in task] for task in written.values()]).swapaxes(0, 1)
        criterion = Criterion(*cubes, *buttons, *slides, joints=first_slide + len(slides), buttons=len(buttons))
        return Tasks(criterion, starts, goals, tuple(written))

    def _numbers(self, text: str) -> list[float]:
        words = text.split()
        last = len(words) - len(self.slides)
        cubes = [number for word in words[: self.cubes] for number in word.split(",")]
        return [float(number) for number in (*cubes, *"".join(words[self.cubes : last]), *words[last:])]

    def build(self, display: bool) -> mujoco.MjSpec:
        kit = Kit(display)
        option = kit.spec.option
        option.integrator, option.impratio = mujoco.mjtIntegrator.mjINT_IMPLICITFAST, 10
        option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
        if self.cubes < 2:  # Solving each group of touching things apart pays only where there are several.
            option.disableflags |= mujoco.mjtDisableBit.mjDSBL_ISLAND.value
        objects.add_table(kit)
        add_robot(kit)
        for number in range(self.cubes):
            objects.add_cube(kit, number)
        for number, (x, y) in enumerate(self.buttons):
            objects.add_button(kit, number, x, y, lid="cabinet" if self.slides and number == 0 else "white")
        if self.slides:
            objects.add_drawer(kit)
            objects.add_window(kit)
        return kit.spec
