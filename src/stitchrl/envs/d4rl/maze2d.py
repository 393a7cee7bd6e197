"""Maze2D: a force pushes a small ball. Its x is a cell's row, and its y the column."""

import math
from typing import TYPE_CHECKING, Any

import mujoco
import numpy as np
from numba import njit

from ..batched import Info, State, Stepped
from ..physics import Geom, Joint, Physics
from ..simulated import SimulatedEnv
from .mazes import POINT

if TYPE_CHECKING:
    from ..rendering import View

RADIUS, MARGIN, GEAR, DAMPING, TIMESTEP, TOP_SPEED = 0.1, 0.002, 100.0, 1.0, 0.01, 5.0
MASS = 1000 * 4 / 3 * math.pi * RADIUS**3
OFFSET = 0.2  # The centre of cell (row, column) is at (row - 0.2, column - 0.2).
REACH = 0.5


class Maze2D(SimulatedEnv):
    """It starts in any cell and never terminates. Each step pays 1 near the goal, or if `dense`, exp(-distance)."""

    def __init__(self, num_envs: int, maze: str, dense: bool = False, **arguments: Any) -> None:
        self.plan, self.dense = POINT[maze], dense
        self.goal = np.tile(np.array(self.plan.tasks[0][1], float), (num_envs, 1))
        super().__init__(Physics(self._design(), num_envs, 1), {"position": 2, "velocity": 2}, 2, **arguments)

    def _design(self) -> mujoco.MjSpec:
        spec = mujoco.MjSpec()
        spec.option.timestep, spec.option.gravity, spec.option.iterations = TIMESTEP, (0, 0, 0), 20
        spec.default.geom.margin, spec.default.geom.condim = MARGIN, 1
        for cell in np.argwhere(self.plan.walls) - OFFSET:
            spec.worldbody.add_geom(type=Geom.mjGEOM_BOX, pos=(*cell, 0), size=(0.5, 0.5, 0.2), rgba=(0.7, 0.5, 0.3, 1))
        ball = spec.worldbody.add_body()
        ball.add_geom(name="ball", size=(RADIUS, 0, 0), rgba=(0.3, 0.8, 0.3, 1))
        for name, axis in (("x", (1, 0, 0)), ("y", (0, 1, 0))):
            ball.add_joint(name=name, type=Joint.mjJNT_SLIDE, axis=axis, damping=DAMPING)
            spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT, ctrlrange=(-1, 1)).gear[0] = GEAR
        return spec

    def _state(self) -> State:
        return super()._state() | {"goal": self.goal}

    def _reset(self, ids: np.ndarray, options: dict[str, Any]) -> tuple[np.ndarray, Info]:
        self.physics.clear(ids)
        for i in ids:
            rng, cells = self.rngs[i], self.plan.floor
            self.qpos[i] = cells[rng.integers(len(cells))] + rng.uniform(-0.1, 0.1, 2)
            self.qvel[i] = 0.1 * rng.standard_normal(2)
        return self._readings(ids), {}

    def rewards_at(self, places: np.ndarray) -> np.ndarray:
        row, column = self.plan.tasks[0][1]
        distance = np.hypot(places[:, 0] - row, places[:, 1] - column)
        return np.exp(-distance) if self.dense else (distance <= REACH).astype(float)

    def _step(self, ids: np.ndarray, actions: np.ndarray) -> Stepped:
        physics = self.physics
        touching = _glide(ids, actions.astype(float), self.qpos, self.qvel, physics.ctrl, self.plan.walls)
        if len(touching):
            physics.step(touching)
        observations = self._readings(ids)
        return observations, self.rewards_at(observations), np.zeros(len(ids), bool), {}

    def _readings(self, ids: np.ndarray) -> np.ndarray:
        return np.concatenate((self.qpos, self.qvel), axis=1)[self._rows(ids)]

    def _view(self) -> "View":
        from ..rendering import View, scenery

        spec, shape = self._design(), np.array(self.plan.walls.shape)
        spec.geom("ball").size[0] = 2 * RADIUS
        spec.worldbody.add_geom(type=Geom.mjGEOM_PLANE, pos=(0, 0, -0.2), size=(40, 40, 1), rgba=(0.1, 0.2, 0.3, 1))
        target = {"pos": (*self.goal[0], -0.15), "size": (REACH, 0.01, 0), "rgba": (*scenery.RED, 1)}
        spec.worldbody.add_geom(type=Geom.mjGEOM_CYLINDER, **target)
        scenery.light_from_above(spec, ambient=0.1, shadows=False)
        view = View.from_above(spec.compile(), (*((shape - 1) / 2 - OFFSET), 0), distance=1.3 * shape.max())
        view.camera.azimuth = 180  # Rows run down the picture.
        return view


@njit(cache=True)
def _glide(
    ids: np.ndarray, actions: np.ndarray, qpos: np.ndarray, qvel: np.ndarray, ctrl: np.ndarray, walls: np.ndarray
) -> np.ndarray:
    """Take MuJoCo's Euler step for each ball that touches nothing. Returns the others, ready to be simulated."""
    touching = np.zeros(len(ids), np.bool_)
    for number, i in enumerate(ids):
        x, y = qpos[i, 0] + OFFSET, qpos[i, 1] + OFFSET
        for corner in range(4):
            row, column = math.floor(x) + corner // 2, math.floor(y) + corner % 2
            if 0 <= row < walls.shape[0] and 0 <= column < walls.shape[1] and walls[row, column]:
                gap = math.hypot(max(abs(x - row) - 0.5, 0.0), max(abs(y - column) - 0.5, 0.0))
                touching[number] |= gap <= RADIUS + MARGIN + 1e-9
        for k in range(2):
            ctrl[i, k] = min(max(actions[number, k], -1.0), 1.0)
            qvel[i, k] = min(max(qvel[i, k], -TOP_SPEED), TOP_SPEED)
            if not touching[number]:
                qvel[i, k] += TIMESTEP * (GEAR * ctrl[i, k] - DAMPING * qvel[i, k]) / (MASS + TIMESTEP * DAMPING)
                qpos[i, k] += TIMESTEP * qvel[i, k]
    return ids[touching]
