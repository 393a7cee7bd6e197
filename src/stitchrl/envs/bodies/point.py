"""A ball that an action moves by a fifth of its length. Physics only pushes it back out of walls."""

from typing import ClassVar

import mujoco
import numpy as np

from ..physics import Geom, Joint
from .base import Body, Generators

RADIUS = 0.7
STRIDE = 0.2


class Point(Body):
    fields: ClassVar = {"xy": 2}
    joints = action_size = 2
    movers: ClassVar = {0: 1.5}

    @staticmethod
    def design() -> mujoco.MjSpec:
        spec = mujoco.MjSpec()
        spec.option.timestep, spec.option.integrator = 0.02, mujoco.mjtIntegrator.mjINT_RK4
        spec.default.geom.friction = (1, 0.5, 0.5)
        torso = spec.worldbody.add_body(name="torso")
        torso.add_geom(type=Geom.mjGEOM_SPHERE, pos=(0, 0, RADIUS), size=(RADIUS, 0, 0), density=100)
        for axis in ((1, 0, 0), (0, 1, 0)):
            torso.add_joint(type=Joint.mjJNT_SLIDE, axis=axis)
        return spec

    def shake(self, ids: np.ndarray, rngs: Generators) -> None:
        self.qvel[ids] = [0.1 * rngs[i].standard_normal(2) for i in ids]

    def observe(self, ids: np.ndarray) -> np.ndarray:
        return self.qpos.take(ids, axis=0)
