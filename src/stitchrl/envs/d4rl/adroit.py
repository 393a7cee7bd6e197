"""Adroit (Rajeswaran et al. 2018, arXiv:1709.10087): a 24-joint hand with a pen, a door, a hammer or a ball.

As in the original, places in the observation are those of one physics step, 2 ms, before the joints.
"""

from typing import TYPE_CHECKING, Any, ClassVar

import mujoco
import numpy as np

from ..batched import Info, State, Stepped
from ..physics import Physics
from ..simulated import SimulatedEnv
from .models import from_robotics, with_old_masses

if TYPE_CHECKING:
    from ..rendering import View

Reading = tuple[list[np.ndarray], np.ndarray, np.ndarray]  # The observation's fields, the reward, and success.


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


class Adroit(SimulatedEnv):
    """With `minari`, the rules and masses are those under which Minari recorded the tasks again.

    There, distance from the palm to the object earns reward where D4RL charges for it, and a dropped pen goes on.
    """

    name: ClassVar[str]
    fields: ClassVar[dict[str, int]]
    placed: ClassVar[dict[str, tuple[str, str]]]  # What a reset draws: its key, the model's array, and the row in it.

    def __init__(self, num_envs: int, minari: bool = False, **arguments: Any) -> None:
        self.minari, self._reach_cost = minari, -0.1 if minari else 0.1
        physics = Physics(self._design(), num_envs, 5)
        model, self.restored_from = physics.model, ("qpos", "qvel", *self.placed)
        self._cells = {
            key: (array, getattr(model, array.partition("_")[0])(name).id) for key, (array, name) in self.placed.items()
        }
        self.scene = {key: physics.batch.expand(array)[:, row] for key, (array, row) in self._cells.items()}
        self._outputs = {name: physics.batch.bind(name) for name in ("site_xpos", "xpos", "xmat", "sensordata")}
        self._middle, self._range = model.actuator_ctrlrange.mean(1), np.ptp(model.actuator_ctrlrange, axis=1) / 2
        super().__init__(physics, self.fields, model.nu, **arguments)

    def _design(self) -> mujoco.MjSpec:
        spec = from_robotics(f"adroit_hand/adroit_{self.name}.xml", "Adroit")
        for motor in (motor for motor in spec.actuators if "J" in motor.name):  # The wrist and the fingers.
            gain = 10 if motor.name.startswith("A_WRJ") else 1
            motor.gainprm[:3], motor.biasprm[:3] = (gain, 0, 0), (0, -gain, 0)
        if self.name != "hammer":  # Only its nail is felt.
            spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_SENSOR.value
        return spec if self.minari else with_old_masses(spec)

    def _place(self, i: int, rng: np.random.Generator) -> None:
        """Draw one environment's scene."""
        raise NotImplementedError

    def _read(self, ids: np.ndarray) -> Reading:
        raise NotImplementedError

    def _dropped(self, ids: np.ndarray) -> np.ndarray:
        return np.zeros(len(ids), bool)

    def _sites(self, ids: np.ndarray, *names: str) -> list[np.ndarray]:
        return [self._outputs["site_xpos"][ids, self.physics.model.site(name).id] for name in names]

    def _object(self, ids: np.ndarray, array: str = "xpos") -> np.ndarray:
        return self._outputs[array][ids, self.physics.model.body("Object").id]

    def _state(self) -> State:
        return super()._state() | self.scene

    def _moved(self, ids: np.ndarray) -> None:
        self.physics.refresh(ids)

    def _readings(self, ids: np.ndarray) -> np.ndarray:
        return np.column_stack(self._read(ids)[0])

    def _reset(self, ids: np.ndarray, options: dict[str, Any]) -> tuple[np.ndarray, Info]:
        self.physics.clear(ids)
        for i in ids:
            self._place(i, self.rngs[i])
        self._moved(ids)
        return self._readings(ids), {}

    def _step(self, ids: np.ndarray, actions: np.ndarray) -> Stepped:
        self.physics.ctrl[ids] = self._middle + self._range * actions.clip(-1, 1)
        self.physics.step(ids)
        fields, rewards, success = self._read(ids)
        terminated = self._dropped(ids) & (not self.minari)
        return np.column_stack(fields), rewards, terminated, {"success": success.astype(float)}

    def _view(self) -> "View":
        from ..rendering import View

        return View.plain(self._design(), looking=((0, -0.1, 0.2), 0.7 if self.name == "pen" else 1.3, 90, -45))

    def _dress(self, view: "View", index: int) -> None:
        for key, (array, row) in self._cells.items():
            getattr(view.model, array)[row] = self.scene[key][index]


class Door(Adroit):
    name, placed = "door", {"door_body_pos": ("body_pos", "frame")}
    fields: ClassVar = {"hand": 27, "latch": 1, "hinge": 1, "palm": 3, "handle": 3, "handle_to_palm": 3, "is_open": 1}

    def _place(self, i: int, rng: np.random.Generator) -> None:
        self.scene["door_body_pos"][i] = rng.uniform((-0.3, 0.25, 0.252), (-0.2, 0.35, 0.35))

    def _read(self, ids: np.ndarray) -> Reading:
        qpos, (palm, handle) = self.qpos[ids], self._sites(ids, "S_grasp", "S_handle")
        hinge, haste = qpos[:, -2], np.square(self.qvel[ids]).sum(1)
        rewards = -self._reach_cost * _length(palm - handle) - 0.1 * (hinge - 1.57) ** 2 - 1e-5 * haste
        rewards += 2 * (hinge > 0.2) + 8 * (hinge > 1) + 10 * (hinge > 1.35)
        fields = [qpos[:, 1:-2], qpos[:, -1], hinge, palm, handle, palm - handle, np.where(hinge > 1, 1.0, -1.0)]
        return fields, rewards, hinge >= 1.35


class Hammer(Adroit):
    name, placed = "hammer", {"board_pos": ("body_pos", "nail_board")}
    fields: ClassVar = {"hand_and_nail": 27, "hammer_velocity": 6, "palm": 3, "hammer": 3, "hammer_angles": 3}
    fields |= {"nail": 3, "impact": 1}

    def _place(self, i: int, rng: np.random.Generator) -> None:
        self.scene["board_pos"][i, 2] = rng.uniform(0.1, 0.25)

    def _read(self, ids: np.ndarray) -> Reading:
        palm, head, nail, driven = self._sites(ids, "S_grasp", "tool", "S_target", "nail_goal")
        hammer, qvel, left = self._object(ids), self.qvel[ids], _length(nail - driven)
        rewards = -self._reach_cost * _length(palm - hammer) - _length(head - nail) - 10 * left - 0.01 * _length(qvel)
        rewards += 2 * ((hammer[:, 2] > 0.04) & (head[:, 2] > 0.04)) + 25 * (left < 0.02) + 75 * (left < 0.01)
        xx, xy, xz, _, _, yz, _, _, zz = self._object(ids, "xmat").T
        angles = [-np.arctan2(yz, zz), np.arctan2(xz, np.hypot(zz, yz)), -np.arctan2(xy, xx)]  # About x, y' and z''.
        impact = self._outputs["sensordata"][ids, self.physics.model.sensor("S_nail").adr[0]].clip(-1, 1)
        return (
            [self.qpos[ids, :-6], qvel[:, -6:].clip(-1, 1), palm, hammer, *angles, nail, impact],
            rewards,
            left < 0.01,
        )


class Pen(Adroit):
    name, placed = "pen", {"desired_orien": ("body_quat", "target")}
    fields: ClassVar = {"hand": 24, "pen": 3, "pen_velocity": 6, "direction": 3, "wanted_direction": 3}
    fields |= {"place_error": 3, "direction_error": 3}

    def _place(self, i: int, rng: np.random.Generator) -> None:
        mujoco.mju_euler2Quat(self.scene["desired_orien"][i], np.append(rng.uniform(-1, 1, 2), 0), "xyz")

    def _dropped(self, ids: np.ndarray) -> np.ndarray:
        return self._object(ids)[:, 2] < 0.075

    def _read(self, ids: np.ndarray) -> Reading:
        home, *ends = self._sites(ids, "eps_ball", "object_top", "object_bottom", "target_top", "target_bottom")
        direction, wanted = ((top - bottom) / _length(top - bottom)[:, None] for top, bottom in (ends[:2], ends[2:]))
        pen, aligned = self._object(ids), (direction * wanted).sum(1)
        near = (distance := _length(pen - home)) < 0.075
        rewards = aligned - distance + near * (10 * (aligned > 0.9) + 50 * (aligned > 0.95)) - 5 * self._dropped(ids)
        fields = [self.qpos[ids, :-6], pen, self.qvel[ids, -6:], direction, wanted, pen - home, direction - wanted]
        return fields, rewards, near & (aligned > 0.95)


class Relocate(Adroit):
    name, placed = "relocate", {"ball_start": ("body_pos", "Object"), "target_pos": ("site_pos", "target")}
    fields: ClassVar = {"hand": 30, "ball_to_palm": 3, "target_to_palm": 3, "target_to_ball": 3}

    def _place(self, i: int, rng: np.random.Generator) -> None:
        self.scene["ball_start"][i, :2] = rng.uniform((-0.15, -0.15), (0.15, 0.3))
        self.scene["target_pos"][i] = rng.uniform((-0.2, -0.2, 0.15), (0.2, 0.2, 0.35))

    def states_in(self, rows: State) -> tuple[State, np.ndarray | None]:
        if rows.keys() >= {"obj_pos", "qpos"}:  # D4RL logs where the ball is now, and its joints count from the start.
            rows = rows | {"ball_start": rows["obj_pos"] - rows["qpos"][:, -6:-3]}
        return rows, None

    def _read(self, ids: np.ndarray) -> Reading:
        ball, (palm, target) = self._object(ids), self._sites(ids, "S_grasp", "target")
        left, lifted = _length(ball - target), ball[:, 2] > 0.04
        rewards = -self._reach_cost * _length(palm - ball) + lifted * (1 - 0.5 * (_length(palm - target) + left))
        rewards += 10 * (left < 0.1) + 20 * (left < 0.05)
        return [self.qpos[ids, :-6], palm - ball, palm - target, ball - target], rewards, left < 0.1
