"""The robot's position servos, as MuJoCo integrated them in 2024.

Until version 3.5, a servo's damping was integrated implicitly even while its torque was at the limit. The arm is at
that limit for part of nearly every step, so today's position actuators move it differently. Here the damping belongs to
the joints, where it is always implicit, and each substep applies the rest of the servo's torque.
"""

import mujoco
import numpy as np
from numba import njit

from ..physics import Physics
from .robot import DRIVERS, FINGER_DAMPING, GRIP, SERVOS

SUBSTEPS = 25
SENSORS = mujoco.mjtDisableBit.mjDSBL_SENSOR.value


class Servos(Physics):
    """`targets` has the wanted angles of the arm's six joints, and of the gripper's drive."""

    def __init__(self, spec: mujoco.MjSpec, count: int) -> None:
        super().__init__(spec, count, SUBSTEPS)
        self.targets, self._applied = np.zeros((count, len(SERVOS) + 1)), self.batch.bind("qfrc_applied")
        self._flags = self.batch.expand("opt.disableflags")

    def _integrate(self, ids: np.ndarray, which: np.ndarray | None, stage: int) -> None:
        step, arguments = self.batch.step, (ids, self.targets, self.qpos, self.qvel, self._applied)
        self._flags |= SENSORS  # The pad's contact is read only after the last substep.
        for left in reversed(range(SUBSTEPS)):
            if not left:
                self._flags &= ~SENSORS
            _drive(*arguments)
            step(which)


@njit(cache=True)
def _torque(servo: tuple[float, float, float], error: float, speed: float) -> float:
    stiffness, damping, limit = servo
    return min(max(stiffness * error - damping * speed, -limit), limit)


@njit(cache=True)
def _drive(ids: np.ndarray, targets: np.ndarray, qpos: np.ndarray, qvel: np.ndarray, applied: np.ndarray) -> None:
    right, left = DRIVERS
    for i in ids:
        for k, servo in enumerate(SERVOS):
            applied[i, k] = _torque(servo, targets[i, k] - qpos[i, k], qvel[i, k]) + servo[1] * qvel[i, k]
        error, speed = targets[i, -1] - (qpos[i, right] + qpos[i, left]) / 2, (qvel[i, right] + qvel[i, left]) / 2
        for k in DRIVERS:
            applied[i, k] = _torque(GRIP, error, speed) / 2 + FINGER_DAMPING * qvel[i, k]
