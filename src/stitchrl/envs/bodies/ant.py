"""The ant of Schulman et al. (arXiv:1506.02438), with OGBench's weaker motors, longer step and softer contacts."""

from typing import ClassVar

import mujoco
import numpy as np

from ..physics import Geom
from ..runge_kutta import RungeKutta
from .base import Body, Generators, add_motors

LEGS = ((1, 1), (-1, 1), (-1, -1), (1, -1))
NOISE = 0.1
BALL = 15  # Where the ball's position is in `qpos`.


class Ant(Body):
    fields: ClassVar = {"xy": 2, "height": 1, "orientation": 4, "joint_angles": 8}
    fields |= {"velocity": 3, "angular_velocity": 3, "joint_velocities": 8}
    joints, action_size = 15, 8
    movers: ClassVar = {0: 2.0}
    simulator = RungeKutta

    @staticmethod
    def design() -> mujoco.MjSpec:
        spec = mujoco.MjSpec()
        spec.option.timestep, spec.option.integrator = 0.02, mujoco.mjtIntegrator.mjINT_RK4
        geom = spec.default.geom
        geom.margin, geom.friction, geom.density, geom.solimp[:3] = 0.01, (1, 0.5, 0.5), 5, (0.8, 0.8, 0.01)
        spec.worldbody.add_geom(name="floor", type=Geom.mjGEOM_PLANE, size=(40, 40, 0.2))
        torso = spec.worldbody.add_body(name="torso", pos=(0, 0, 0.75))
        torso.add_freejoint()
        torso.add_geom(size=(0.25, 0, 0), conaffinity=0)
        for number, (x, y) in enumerate(LEGS, 1):
            out = np.array([0.2 * x, 0.2 * y, 0])
            thigh = torso.add_body(pos=out)
            shin = thigh.add_body(pos=out)
            for body, name, end in ((torso, "pelvis", out), (thigh, "thigh", out), (shin, "shin", 2 * out)):
                shape = {"type": Geom.mjGEOM_CAPSULE, "size": (0.08, 0, 0), "fromto": (0, 0, 0, *end)}
                body.add_geom(name=f"{name}_{number}", conaffinity=0, **shape)
            hinge = {"armature": 1, "damping": 1}
            thigh.add_joint(name=f"hip_{number}", axis=(0, 0, 1), range=(-30, 30), **hinge)
            shin.add_joint(name=f"ankle_{number}", axis=(-x * y, 1, 0), range=sorted((30 * x, 70 * x)), **hinge)
        add_motors(spec, {f"{joint}_{leg}": 30 for leg in (4, 1, 2, 3) for joint in ("hip", "ankle")})
        return spec

    def shake(self, ids: np.ndarray, rngs: Generators) -> None:
        model = self.physics.model
        self.qpos[ids] = model.qpos0 + [rngs[i].uniform(-NOISE, NOISE, model.nq) for i in ids]
        self.qvel[ids] = [NOISE * rngs[i].standard_normal(model.nv) for i in ids]
        for x in self.movers:
            self.qpos[ids, x + 3 : x + 7] /= np.linalg.norm(self.qpos[ids, x + 3 : x + 7], axis=1, keepdims=True)


class AntWithBall(Ant):
    fields: ClassVar = {"xy": 2, "height": 1, "orientation": 4, "joint_angles": 8}
    fields |= {"ball_xy": 2, "ball_height": 1, "ball_orientation": 4}
    fields |= {"velocity": 3, "angular_velocity": 3, "joint_velocities": 8}
    fields |= {"ball_velocity": 3, "ball_angular_velocity": 3}
    joints = 22
    movers: ClassVar = {0: 2.0, BALL: 2.0}

    @staticmethod
    def design() -> mujoco.MjSpec:
        spec = Ant.design()
        ball = spec.worldbody.add_body(name="ball", pos=(0, 0, 0.5))
        ball.add_freejoint()
        ball.add_geom(name="ball", size=(0.25, 0, 0), priority=1, condim=6)
        return spec
