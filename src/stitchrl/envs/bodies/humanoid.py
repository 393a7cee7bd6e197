"""The humanoid of the DeepMind Control Suite (Tassa et al., arXiv:1801.00690)."""

from typing import Any, ClassVar

import mujoco
import numpy as np
from numba import njit

from ..physics import Geom, Physics, Stage
from .base import Body, Generators, add_motors

X, Y, Z = np.eye(3)
BIG, STIFF = {"damping": 5, "stiffness": 10}, {"damping": 5, "stiffness": 20}
LEAN = (1, 0, -0.002, 0)
SEEN = ("torso", "head", "left_hand", "left_foot", "right_hand", "right_foot")
LEG_GEARS = {"hip_x": 40, "hip_z": 40, "hip_y": 120, "knee": 80, "ankle_x": 20, "ankle_y": 20}
ARM_GEARS = {"shoulder1": 20, "shoulder2": 20, "elbow": 40}
SIDES = {"right": -1, "left": 1}  # The sign of y.
VELOCITIES = Stage.mjSTAGE_VEL.value


def _flesh(body: Any, radius: float, *ends: float) -> None:
    """A capsule between two points, or with none a sphere."""
    shape = {"type": Geom.mjGEOM_CAPSULE, "fromto": ends} if ends else {}
    geom = body.add_geom(size=(radius, 0, 0), condim=1, solref=(0.015, 1), **shape)
    geom.friction[0], geom.solimp[:3] = 0.7, (0.9, 0.99, 0.003)


def _hinge(body: Any, name: str, axis: Any, limits: Any, height: float = 0, **springs: float) -> None:
    springs = {"damping": 0.2, "stiffness": 1} | springs
    joint = body.add_joint(name=name, axis=axis, range=sorted(limits), pos=(0, 0, height), armature=0.01, **springs)
    joint.solimp_limit[:3] = (0, 0.99, 0.01)


def _leg(pelvis: Any, side: str, y: int) -> None:
    thigh = pelvis.add_body(pos=(0, 0.1 * y, -0.04))
    _hinge(thigh, f"{side}_hip_x", -y * X, (-25, 5), **BIG)
    _hinge(thigh, f"{side}_hip_z", -y * Z, (-60, 35), **BIG)
    _hinge(thigh, f"{side}_hip_y", Y, (-120 if side == "left" else -110, 20), **STIFF)
    _flesh(thigh, 0.06, 0, 0, 0, 0, -0.01 * y, -0.34)
    shin = thigh.add_body(pos=(0, -0.01 * y, -0.403))
    _hinge(shin, f"{side}_knee", -Y, (-160, 2), 0.02)
    _flesh(shin, 0.049, 0, 0, 0, 0, 0, -0.3)
    foot = shin.add_body(name=f"{side}_foot", pos=(0, 0, -0.39))
    _hinge(foot, f"{side}_ankle_y", Y, (-50, 50), 0.08, stiffness=6)
    _hinge(foot, f"{side}_ankle_x", (1, 0, 0.5), (-50, 50), 0.04, stiffness=3)
    for heel, toe in ((0.02, 0.04), (0, -0.02)):
        _flesh(foot, 0.027, -0.07, heel * y, 0, 0.14, toe * y, 0)


def _arm(torso: Any, side: str, y: int) -> None:
    upper = torso.add_body(pos=(0, 0.17 * y, 0.06))
    _hinge(upper, f"{side}_shoulder1", (2, -y, 1), (85 * y, -60 * y))
    _hinge(upper, f"{side}_shoulder2", (0, y, 1), (85 * y, -60 * y))
    _flesh(upper, 0.04, 0, 0, 0, 0.16, 0.16 * y, -0.16)
    lower, forward = upper.add_body(pos=(0.18, 0.18 * y, -0.18)), np.array([1, -y, 1])
    _hinge(lower, f"{side}_elbow", (0, -1, -y), (-90, 50), stiffness=0)
    _flesh(lower, 0.031, *(0.01 * forward), *(0.17 * forward))
    _flesh(lower.add_body(name=f"{side}_hand", pos=0.18 * forward), 0.04)


class Humanoid(Body):
    fields: ClassVar = {"xy": 2, "joint_angles": 21, "head_height": 1} | dict.fromkeys(SEEN[2:], 3)
    fields |= {"torso_vertical": 3, "centre_velocity": 3, "velocity": 3, "angular_velocity": 3, "joint_velocities": 21}
    joints, action_size = 28, 21
    movers: ClassVar = {0: 2.0}

    def __init__(self, spec: mujoco.MjSpec, count: int, simulator: type[Physics] | None = None) -> None:
        super().__init__(spec, count, simulator)
        model, batch = self.physics.model, self.physics.batch
        self._seen = np.array([model.body(name).id for name in SEEN])
        self._derived = batch.xpos, batch.xmat, batch.sensordata
        self._alone = self.design().compile()  # With no scenery, for trying out poses.

    @staticmethod
    def design() -> mujoco.MjSpec:
        spec = mujoco.MjSpec()
        spec.option.timestep = 0.005
        spec.worldbody.add_geom(name="floor", type=Geom.mjGEOM_PLANE, size=(100, 100, 0.2))
        torso = spec.worldbody.add_body(name="torso", pos=(0, 0, 1.5))
        torso.add_freejoint()
        _flesh(torso, 0.07, 0, -0.07, 0, 0, 0.07, 0)
        _flesh(torso, 0.06, -0.01, -0.06, -0.12, -0.01, 0.06, -0.12)
        _flesh(torso.add_body(name="head", pos=(0, 0, 0.19)), 0.09)
        waist = torso.add_body(pos=(-0.01, 0, -0.26), quat=LEAN)
        _flesh(waist, 0.06, 0, -0.06, 0, 0, 0.06, 0)
        _hinge(waist, "abdomen_z", Z, (-45, 45), 0.065, **STIFF)
        _hinge(waist, "abdomen_y", Y, (-75, 30), 0.065, **BIG)
        pelvis = waist.add_body(pos=(0, 0, -0.165), quat=LEAN)
        _hinge(pelvis, "abdomen_x", X, (-35, 35), 0.1, **BIG)
        _flesh(pelvis, 0.09, -0.02, -0.07, 0, -0.02, 0.07, 0)
        for side, y in SIDES.items():
            _leg(pelvis, side, y)
            _arm(torso, side, y)
        gears = {f"abdomen_{axis}": 40.0 for axis in "yzx"}
        for limb in (LEG_GEARS, ARM_GEARS):
            gears |= {f"{side}_{joint}": gear for side in SIDES for joint, gear in limb.items()}
        add_motors(spec, gears)
        spec.add_sensor(type=mujoco.mjtSensor.mjSENS_SUBTREELINVEL, objtype=mujoco.mjtObj.mjOBJ_BODY, objname="torso")
        return spec

    def shake(self, ids: np.ndarray, rngs: Generators) -> None:
        """In mid-air, in any pose in which it touches nothing."""
        model, data = self._alone, mujoco.MjData(self._alone)
        for i in ids:
            while True:
                turn = rngs[i].uniform(size=4)
                data.qpos[3:7], data.qpos[7:] = turn / np.linalg.norm(turn), rngs[i].uniform(*model.jnt_range[1:].T)
                mujoco.mj_kinematics(model, data)
                mujoco.mj_collision(model, data)
                if not data.ncon:
                    break
            self.qpos[i], self.qvel[i] = data.qpos, 0.1 * rngs[i].standard_normal(model.nv)

    def move(self, ids: np.ndarray, actions: np.ndarray) -> None:
        self.physics.ctrl[ids] = actions
        self.physics.step(ids, VELOCITIES)

    def refresh(self, ids: np.ndarray) -> None:
        self.physics.batch.forward(ids, VELOCITIES)

    def observe(self, ids: np.ndarray) -> np.ndarray:
        return _observe(ids, self.qpos, self.qvel, *self._derived, self._seen)


@njit(cache=True)
def _observe(
    ids: np.ndarray,
    qpos: np.ndarray,
    qvel: np.ndarray,
    xpos: np.ndarray,
    xmat: np.ndarray,
    centre_velocity: np.ndarray,
    seen: np.ndarray,
) -> np.ndarray:
    out, torso, head = np.zeros((len(ids), 69)), seen[0], seen[1]
    for row, i in enumerate(ids):
        for k in range(23):
            out[row, k] = qpos[i, k if k < 2 else k + 5]
        out[row, 23] = xpos[i, head, 2]
        for k in range(3):
            for limb in range(4):  # Hands and feet are given in the torso's frame.
                for j in range(3):
                    offset = xpos[i, seen[2 + limb], j] - xpos[i, torso, j]
                    out[row, 24 + 3 * limb + k] += offset * xmat[i, torso, 3 * j + k]
            out[row, 36 + k], out[row, 39 + k] = xmat[i, torso, 6 + k], centre_velocity[i, k]
        for k in range(27):
            out[row, 42 + k] = qvel[i, k]
    return out
