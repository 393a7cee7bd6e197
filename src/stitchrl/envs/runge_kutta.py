"""The Runge-Kutta integrator of 2024, around today's forward dynamics.

MuJoCo 4 corrects a free body's angular velocity between the stages. That is more accurate, but it is not what moved
the ant in the published data, and it cannot be turned off.
"""

import math

import mujoco
import numpy as np
from numba import njit

from ..errors import DivergedError
from .physics import DIVERGED, Joint, Physics
from .rotations import from_vector, multiply

WEIGHTS = (1 / 6, 1 / 3, 1 / 3, 1 / 6)
REACH = (0.5, 0.5, 1.0, 1.0)  # How far into the step the state after each stage lies.
LIMIT = mujoco.mjMAXVAL


class RungeKutta(Physics):
    """For models with free, hinge and slide joints."""

    def __init__(self, spec: mujoco.MjSpec, count: int, substeps: int) -> None:
        super().__init__(spec, count, substeps)
        model = self.model
        scratch = np.zeros((count, 5, model.nq))
        free = model.jnt_type == Joint.mjJNT_FREE.value
        self._arguments = model.opt.timestep, free, self.qpos, self.qvel, self.batch.qacc, self.warmstart, scratch

    def _integrate(self, ids: np.ndarray, which: np.ndarray | None, stage: int) -> None:
        forward, arguments = self.batch.forward, self._arguments
        for number in range(4 * self.substeps):
            forward(which)
            if not _next_stage(number % 4, ids, *arguments):
                raise DivergedError(DIVERGED)


@njit(cache=True)
def _move(qpos: np.ndarray, start: np.ndarray, velocity: np.ndarray, time: float, free: np.ndarray) -> None:
    p = v = 0
    for is_free in free:
        for _ in range(3 if is_free else 1):
            qpos[p] = start[p] + time * velocity[v]
            p, v = p + 1, v + 1
        if is_free:
            turn = from_vector(time * velocity[v], time * velocity[v + 1], time * velocity[v + 2])
            quat = multiply((start[p], start[p + 1], start[p + 2], start[p + 3]), turn)
            length = math.sqrt(quat[0] ** 2 + quat[1] ** 2 + quat[2] ** 2 + quat[3] ** 2)
            for k in range(4):
                qpos[p + k] = quat[k] / length
            p, v = p + 4, v + 3


@njit(cache=True, error_model="numpy")
def _next_stage(
    stage: int,
    ids: np.ndarray,
    timestep: float,
    free: np.ndarray,
    qpos: np.ndarray,
    qvel: np.ndarray,
    qacc: np.ndarray,
    warmstart: np.ndarray,
    scratch: np.ndarray,
) -> bool:
    """Move to where the next stage is evaluated, or after the last to the end of the step. False if one diverged."""
    time, last = REACH[stage] * timestep, stage == 3
    for i in ids:
        start, start_velocity, mean_velocity, mean_acceleration, velocity = scratch[i]
        if stage == 0:
            for k in range(qpos.shape[1]):
                start[k], mean_velocity[k], mean_acceleration[k] = qpos[i, k], 0.0, 0.0
            for k in range(qvel.shape[1]):
                start_velocity[k] = qvel[i, k]
        for k in range(qvel.shape[1]):
            if not (abs(qacc[i, k]) < LIMIT and abs(qvel[i, k]) < LIMIT):
                return False
            mean_velocity[k] += WEIGHTS[stage] * qvel[i, k]
            mean_acceleration[k] += WEIGHTS[stage] * qacc[i, k]
            velocity[k] = mean_velocity[k] if last else qvel[i, k]
            qvel[i, k] = start_velocity[k] + time * (mean_acceleration[k] if last else qacc[i, k])
            warmstart[i, k] = qacc[i, k]
        _move(qpos[i], start, velocity, time, free)
    return True
