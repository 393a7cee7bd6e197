"""Cube, Scene and Puzzle. An action changes the gripper's x, y, z, yaw and closure."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from ...errors import UserError
from ..batched import State
from ..goals import GoalEnv, Tasks
from . import kinematics
from .kinematics import HIGH, HOME, LOW, ROBOT
from .objects import FREE_DAMPING, LOCKED_DAMPING, TRAVEL
from .servos import Servos
from .tables import Table

if TYPE_CHECKING:
    from ..rendering import View

JITTER = 0.01
ESCAPE = np.add(LOW, -0.2), np.add(HIGH, 0.2)
RETURN = (0.3, -0.07, 0.02), (0.45, 0.18, 0.02)  # Where Scene puts a cube that has escaped.


class Manipulation(GoalEnv):
    returns_cubes = True  # See `_return_escaped_cubes`. The datasets were collected without it.

    def __init__(self, num_envs: int, table: str, **arguments: Any) -> None:
        self.table = layout = Table(table)
        physics, buttons = Servos(layout.build(display=False), num_envs), len(layout.buttons)
        super().__init__(physics, layout.fields, 5, layout.tasks, **arguments)
        # In Cube, the original reads the gripper's pose from before the last substep, and the data has it so.
        self._lag = physics.model.opt.timestep if layout.family == "cube" else 0.0
        self._sensed = physics.batch.cfrc_ext[:, physics.model.body("right_pad").id]
        self._wrench, self._targets = np.zeros((num_envs, 6)), physics.targets
        self._heights = self.qpos[:, layout.first_button : layout.first_button + buttons]
        self._scales = np.array(list(layout.slides.values()))
        self._damping = physics.batch.expand("dof_damping")[:, -2:] if layout.slides else None
        if buttons:
            self.restored_from = (*self.restored_from, "button_states")

    @staticmethod
    def define(table: str, **_: Any) -> Tasks:
        return Table(table).tasks

    def _state(self) -> State:
        return super()._state() | {"button_states": self.buttons, "pad_wrench": self._wrench}

    def _restore(self, ids: np.ndarray, rows: State) -> np.ndarray:
        if not np.isin(rows.get("button_states", 0), (0, 1)).all():
            raise UserError("'button_states' must be 0 or 1.")
        self._wrench[ids] = 0  # It depends on the last action, and only the observation depends on it.
        return super()._restore(ids, rows)

    def _begin(self, ids: np.ndarray, starts: np.ndarray, goals: np.ndarray) -> None:
        cubes = self.table.cubes
        if not self.single_task:  # Any cube may play any part.
            for row, i in enumerate(ids):
                order = (3 * self.rngs[i].permutation(cubes)[:, None] + np.arange(3)).ravel()
                starts[row, : 3 * cubes], goals[row, : 3 * cubes] = starts[row, order], goals[row, order]
        self.goal[ids] = goals
        self._arrange(ids, starts)
        for i in ids:
            for first in range(ROBOT, self.table.first_button, 7):
                self._turn_cube(i, first)
                self.qpos[i, first : first + 2] += self.rngs[i].uniform(-JITTER, JITTER, 2)
            if self.table.slides:
                moved = self.qpos[i, -2:] + self.rngs[i].uniform(-JITTER, JITTER, 2)
                self.qpos[i, -2:] = moved.clip(*np.transpose(list(TRAVEL.values())))

    def _turn_cube(self, index: int, first: int) -> None:
        half = self.rngs[index].uniform(0, np.pi)
        self.qpos[index, first + 3 : first + 7] = np.cos(half), 0, 0, np.sin(half)

    def _arrange(self, ids: np.ndarray, places: np.ndarray) -> None:
        """Put the objects exactly here, and the open gripper anywhere above them."""
        self.physics.clear(ids)
        self._wrench[ids] = 0
        self.tasks.criterion.impose(ids, self.qpos, self.buttons, places)
        for i in ids:
            self.qpos[i, :6], rng = HOME, self.rngs[i]
            x, y, z = rng.uniform(*self.table.arm_starts)
            kinematics.reach(self.qpos[i], x, y, z, rng.uniform(-np.pi, np.pi))

    def _pose_goal(self, ids: np.ndarray) -> None:
        self._arrange(ids, self.goal[ids])
        puzzle = self.table.family == "puzzle"
        for _ in range(5 if puzzle else 2):
            actions = np.array([self.rngs[i].uniform(-1, 1, 5) for i in ids])
            if puzzle:  # Its data was made with the gripper shut.
                actions[:, 4] = 1
            self._act(ids, actions)

    def _act(self, ids: np.ndarray, actions: np.ndarray) -> None:
        rows = self._rows(ids)
        kinematics.aim(ids, np.ascontiguousarray(actions, float), self.qpos, self.qvel, self._targets, self._lag)
        if self._damping is not None:
            self._damping[rows] = np.where(self.buttons[rows], FREE_DAMPING, LOCKED_DAMPING)
        before = self._heights.take(ids, axis=0)
        self.physics.step(ids)
        self._wrench[rows] = self._sensed[rows]
        kinematics.press(ids, before, self._heights, self.table.toggles, self.buttons)
        if self._damping is not None and self.returns_cubes:
            self._return_escaped_cubes(ids)

    def _return_escaped_cubes(self, ids: np.ndarray) -> None:
        """Locking the drawer while it moves can fling the cube away. The published scores include this cure."""
        places = self.qpos[self._rows(ids), ROBOT : ROBOT + 3]
        for i in ids[((places <= ESCAPE[0]) | (places >= ESCAPE[1])).any(1)]:
            warnings.warn("Scene's cube was flung off the table, and was put back as OGBench does.", stacklevel=1)
            self.qpos[i, ROBOT : ROBOT + 3], self.qvel[i, ROBOT : ROBOT + 6] = self.rngs[i].uniform(*RETURN), 0
            self._turn_cube(i, ROBOT)

    def _readings(self, ids: np.ndarray) -> np.ndarray:
        state = self.qpos, self.qvel, self._wrench, self.buttons
        return kinematics.observe(ids, *state, self.table.cubes, self._scales, self._lag)

    def _view(self) -> "View":
        from .looks import TableView

        return TableView(self.table, self.pixels, max(self.width, self.height))

    def _dress(self, view: Any, index: int) -> None:
        view.show(self.buttons[index], self.goal[index], self._judge(np.array([index]))[0][0])
