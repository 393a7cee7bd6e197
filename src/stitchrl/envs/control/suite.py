"""Nine tasks of the Control Suite. `dm_control` supplies the models and the first states, and the steps are batched.

An observation is the suite's own fields side by side, in the order of their names, as stitchrl joins any named fields.
"""

from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ..batched import Info, State, Stepped
from ..physics import Physics, Stage
from ..simulated import SimulatedEnv
from .library import load

if TYPE_CHECKING:
    from ..rendering import View

Reading = tuple[dict[str, np.ndarray], np.ndarray]  # The observation's fields, and the reward.
XZ = slice(0, 3, 2)


def _bell(excess: np.ndarray, margin: float) -> np.ndarray:
    """1 with no excess, and a tenth at the margin."""
    return 0.1 ** np.square(np.maximum(excess, 0) / margin)


def _thrift(ctrl: np.ndarray) -> np.ndarray:
    return 1 - np.minimum(np.square(ctrl), 1).mean(1) / 5


class Suite(SimulatedEnv):
    placed: ClassVar[tuple[str, ...]] = ()  # The model's arrays that a reset changes.
    outputs: ClassVar[tuple[str, ...]] = ("xpos", "xmat", "sensordata")

    def __init__(self, num_envs: int, name: str, **arguments: Any) -> None:
        self.domain, _, self.task = name.partition("_")
        self._original = original = load("suite").load(self.domain, self.task, {"random": 0})
        first, self.model = original.reset().observation, original.physics.model.ptr
        physics = Physics(self.model, num_envs, round(original.control_timestep() / self.model.opt.timestep))
        self._scene = {array: physics.batch.expand(array) for array in self.placed}
        self._outputs = {array: physics.batch.bind(array) for array in self.outputs}
        self._numbers: dict[tuple[str, str], int] = {}
        self.restored_from = ("qpos", "qvel", *self.placed)
        super().__init__(physics, {field: np.size(first[field]) for field in sorted(first)}, self.model.nu, **arguments)

    def _read(self, ids: np.ndarray) -> Reading:
        raise NotImplementedError

    def _get(self, array: str, name: str, ids: np.ndarray) -> np.ndarray:
        """One named body's, geom's or site's entry of an output."""
        if (array, name) not in self._numbers:
            self._numbers[array, name] = getattr(self.model, array.rpartition("_")[0] or "body")(name).id
        return self._outputs[array][ids, self._numbers[array, name]]

    def _sensed(self, ids: np.ndarray, *names: str) -> np.ndarray:
        return self._outputs["sensordata"][ids[:, None], [k for name in names for k in self._sensors[name]]]

    @cached_property
    def _sensors(self) -> dict[str, range]:
        sensors = map(self.model.sensor, range(self.model.nsensor))
        return {sensor.name: range(sensor.adr[0], sensor.adr[0] + sensor.dim[0]) for sensor in sensors}

    def _state(self) -> State:
        return super()._state() | self._scene

    def _moved(self, ids: np.ndarray) -> None:
        self.physics.refresh(ids)

    def _reset(self, ids: np.ndarray, options: dict[str, Any]) -> tuple[np.ndarray, Info]:
        self.physics.clear(ids)
        original, observations = self._original, []
        for i in ids:
            original.task.random.seed(self.rngs[i].integers(2**32))
            seen, data = original.reset().observation, original.physics.data
            observations.append(np.hstack([np.ravel(seen[field]) for field in self.observation_fields]))
            self.qpos[i], self.qvel[i], self.physics.warmstart[i] = data.qpos, data.qvel, data.qacc_warmstart
            for array, values in self._scene.items():
                values[i] = getattr(self.model, array)
        return np.array(observations), {}

    def _joined(self, fields: dict[str, np.ndarray]) -> np.ndarray:
        return np.column_stack([fields[name] for name in self.observation_fields])

    def _readings(self, ids: np.ndarray) -> np.ndarray:
        return self._joined(self._read(ids)[0])

    def _step(self, ids: np.ndarray, actions: np.ndarray) -> Stepped:
        self.physics.ctrl[ids] = actions
        self.physics.step(ids, Stage.mjSTAGE_VEL.value)
        fields, rewards = self._read(ids)
        return self._joined(fields), rewards, np.zeros(len(ids), bool), {}

    def _view(self) -> "View":
        from ..rendering import View

        view = View(self.model.__copy__())
        view.model.light_castshadow[:] = 0
        return view

    def _dress(self, view: "View", index: int) -> None:
        for array, values in self._scene.items():
            getattr(view.model, array)[:] = values[index]


class Cartpole(Suite):
    outputs = ()

    def _read(self, ids: np.ndarray) -> Reading:
        (cart, angle), qvel = self.qpos[ids].T, self.qvel[ids]
        calm = (1 + _bell(np.abs(cart), 2)) * (1 + _bell(np.abs(qvel[:, 1]), 5)) / 4
        fields = {"position": np.column_stack((cart, np.cos(angle), np.sin(angle))), "velocity": qvel}
        return fields, (1 + np.cos(angle)) / 2 * calm * _thrift(self.physics.ctrl[ids])


class Cheetah(Suite):
    outputs = ("sensordata",)

    def _read(self, ids: np.ndarray) -> Reading:
        speed = self._sensed(ids, "torso_subtreelinvel")[:, 0]
        return {"position": self.qpos[ids, 1:], "velocity": self.qvel[ids]}, (speed / 10).clip(0, 1)


class Walker(Suite):
    def _read(self, ids: np.ndarray) -> Reading:
        height, upright = self._get("xpos", "torso", ids)[:, 2], self._get("xmat", "torso", ids)[:, 8]
        rewards = (3 * _bell(1.2 - height, 0.6) + (1 + upright) / 2) / 4
        if self.task == "walk":
            rewards *= (1 + 5 * self._sensed(ids, "torso_subtreelinvel")[:, 0].clip(0, 1)) / 6
        orientations = self._outputs["xmat"][ids, 1:, XZ].reshape(len(ids), -1)
        return {"height": height, "orientations": orientations, "velocity": self.qvel[ids]}, rewards


class Humanoid(Suite):
    def _read(self, ids: np.ndarray) -> Reading:
        torso, frame = self._get("xpos", "torso", ids), self._get("xmat", "torso", ids).reshape(-1, 3, 3)
        limbs = [
            self._get("xpos", f"{side}_{end}", ids) - torso for side in ("left", "right") for end in ("hand", "foot")
        ]
        head, velocity = self._get("xpos", "head", ids)[:, 2], self._sensed(ids, "torso_subtreelinvel")
        fields = {"joint_angles": self.qpos[ids, 7:], "head_height": head, "torso_vertical": frame[:, 2]}
        fields |= {"extremities": (np.stack(limbs, 1) @ frame).reshape(len(ids), -1)}
        standing = _bell(1.4 - head, 0.35) * np.minimum((1 + frame[:, 2, 2]) / 1.9, 1)
        running = (1 + 5 * np.minimum(np.hypot(*velocity.T[:2]) / 10, 1)) / 6
        fields |= {"com_velocity": velocity, "velocity": self.qvel[ids]}
        return fields, standing * running * _thrift(self.physics.ctrl[ids])


class Finger(Suite):
    placed, outputs = ("site_pos",), ("sensordata",)

    def _read(self, ids: np.ndarray) -> Reading:
        tip, target = ((self._sensed(ids, name) - self._sensed(ids, "spinner"))[:, XZ] for name in ("tip", "target"))
        distance = np.hypot(*(target - tip).T) - self.model.site("target").size[0]
        fields = {"position": np.hstack((self._sensed(ids, "proximal", "distal"), tip)), "target_position": target}
        fields |= {"velocity": self._sensed(ids, "proximal_velocity", "distal_velocity", "hinge_velocity")}
        fields |= {"touch": np.log1p(self._sensed(ids, "touchtop", "touchbottom")), "dist_to_target": distance}
        return fields, (distance <= 0).astype(float)


class Fish(Suite):
    placed, outputs = ("geom_pos",), ("xmat", "geom_xpos", "geom_xmat")

    def _read(self, ids: np.ndarray) -> Reading:
        gap = self._get("geom_xpos", "target", ids) - self._get("geom_xpos", "mouth", ids)
        target = (gap[:, None] @ self._get("geom_xmat", "mouth", ids).reshape(-1, 3, 3))[:, 0]
        upright = self._get("xmat", "torso", ids)[:, 8]
        reach = sum(self.model.geom(name).size[0] for name in ("mouth", "target"))
        fields = {"joint_angles": self.qpos[ids, 7:], "upright": upright, "target": target, "velocity": self.qvel[ids]}
        return fields, (7 * _bell(np.linalg.norm(gap, axis=1) - reach, 2 * reach) + (1 + upright) / 2) / 8


class Manipulator(Suite):
    placed, outputs = ("body_pos", "body_quat"), ("xpos", "xquat", "site_xpos", "sensordata")
    ARM = ("arm_root", "arm_shoulder", "arm_elbow", "arm_wrist", "finger", "fingertip", "thumb", "thumbtip")

    @cached_property
    def _joints(self) -> list[int]:
        thing = self.task.removeprefix("insert_")
        return [self.model.joint(name).id for name in (*self.ARM, *(f"{thing}_{axis}" for axis in "xzy"))]

    def _read(self, ids: np.ndarray) -> Reading:
        def pose(body: str) -> np.ndarray:
            return np.hstack((self._get("xpos", body, ids)[:, XZ], self._get("xquat", body, ids)[:, XZ]))

        def near(first: str, second: str) -> np.ndarray:
            gap = self._get("site_xpos", first, ids) - self._get("site_xpos", second, ids)
            return _bell(np.linalg.norm(gap, axis=1) - 0.01, 0.02)

        thing, qvel = self.task.removeprefix("insert_"), self.qvel[ids][:, self._joints]
        angles, rewards = self.qpos[ids][:, self._joints[:8]], near(thing, f"target_{thing}")
        if thing == "peg":
            held = (near("peg_grasp", "grasp") + near("peg_pinch", "pinch")) / 6
            rewards = np.maximum((rewards + near("peg_tip", "target_peg_tip")) / 2, held)
        touch = self._sensed(ids, *(f"{part}_touch" for part in ("palm", "finger", "thumb", "fingertip", "thumbtip")))
        fields = {
            "arm_pos": np.stack((np.sin(angles), np.cos(angles)), 2).reshape(len(ids), -1),
            "arm_vel": qvel[:, :8],
        }
        fields |= {"touch": np.log1p(touch), "hand_pos": pose("hand"), "object_pos": pose(thing)}
        return fields | {"object_vel": qvel[:, 8:], "target_pos": pose(f"target_{thing}")}, rewards
