"""The Franka kitchen (Gupta et al. 2019, arXiv:1910.11956), with D4RL's observation, noise and rewards."""

from typing import TYPE_CHECKING, Any

import mujoco
import numpy as np

from ..batched import Info, State, Stepped
from ..physics import Physics
from ..simulated import SimulatedEnv
from .models import from_robotics, with_old_masses

if TYPE_CHECKING:
    from ..rendering import View

ARM, JOINTS, SUBSTEPS, TOP_SPEED, NEAR = 9, 30, 40, 2.0, 0.3
# Where each thing's joints begin in `qpos`, and their values when it is done.
SUBTASKS = {
    "bottom burner": (11, (-0.88, -0.01)),
    "light switch": (17, (-0.69, -0.05)),
    "slide cabinet": (19, (0.37,)),
    "microwave": (22, (-0.75,)),
    "kettle": (23, (-0.23, 0.75, 1.62, 0.99, 0, 0, -0.06)),
}
LOW, HIGH = (-2.9, -1.8, -2.9, -3.1, -2.9, 0, -2.9, 0, 0), (2.9, 1.8, 2.9, 0, 2.9, 3.8, 2.9, 0.04, 0.04)
START = (
    *(0.148388, -1.768486, 1.843903, -2.476858, 0.260252, 0.712533, 1.595154, 0.04, 0.037135),
    *(-2.66e-4, -5.2e-5, 3.1e-5, -4.5e-5, -4e-6, -4.2e-5, 6.3e-5, 4e-5, 4.63e-4, -2.27e-4, -4.66e-4),
    *(-0.006441, -0.00177, 0.00108, -0.269397, 0.350383, 1.619447, 1.006188, 0.004064, -0.006621, -2.68e-4),
)
# The most that a reading of each joint is off by. D4RL has the objects' from a table that was made for another scene.
NOISE = np.repeat((1e-2, 5e-4, 5e-5, 5e-4, 1e-2, 5e-4, 1e-2, 5e-4), (9, 2, 6, 3, 3, 3, 3, 1))


class Kitchen(SimulatedEnv):
    """Actions are joint speeds. Each subtask pays 1 when it is first done, and the last of the four terminates."""

    def __init__(self, num_envs: int, subtasks: tuple[str, ...], **arguments: Any) -> None:
        self.part_names, self._goal = subtasks, np.zeros(JOINTS)
        self._columns = np.zeros((JOINTS, len(subtasks)))
        for number, (first, values) in enumerate(SUBTASKS[name] for name in subtasks):
            self._goal[first : first + len(values)], self._columns[first : first + len(values), number] = values, 1
        self._arm, self._achieved = np.zeros((num_envs, ARM)), np.zeros((num_envs, len(subtasks)), bool)
        fields = {"arm": ARM, "objects": JOINTS - ARM, "goal": JOINTS}
        super().__init__(Physics(self._design(), num_envs, SUBSTEPS), fields, ARM, **arguments)

    def _design(self) -> mujoco.MjSpec:
        return with_old_masses(from_robotics("kitchen_franka/kitchen_assets/kitchen_env_model.xml", "Kitchen"))

    def _state(self) -> State:
        return super()._state() | {"arm_reading": self._arm, "achieved": self._achieved}

    def _readings(self, ids: np.ndarray) -> np.ndarray:
        """The arm is steered, and subtasks are judged, from these noisy readings."""
        joints = self.qpos[ids] + NOISE * [self.rngs[i].uniform(-1, 1, JOINTS) for i in ids]
        self._arm[ids] = joints[:, :ARM]
        return np.concatenate((joints, np.broadcast_to(self._goal, joints.shape)), axis=1)

    def _reset(self, ids: np.ndarray, options: dict[str, Any]) -> tuple[np.ndarray, Info]:
        self.physics.clear(ids)
        self.qpos[ids], self._achieved[ids] = START, False
        self.qpos[ids, -4:] /= np.linalg.norm(START[-4:])
        return self._readings(ids), {}

    def _step(self, ids: np.ndarray, actions: np.ndarray) -> Stepped:
        physics = self.physics
        moves = TOP_SPEED * SUBSTEPS * physics.model.opt.timestep * actions.clip(-1, 1)
        physics.ctrl[ids] = (self._arm[ids] + moves).clip(LOW, HIGH)
        physics.step(ids)
        observations, before = self._readings(ids), self._achieved[ids]
        self._achieved[ids] = after = before | (
            np.square(observations[:, :JOINTS] - self._goal) @ self._columns < NEAR**2
        )
        info = {"success": after.all(1).astype(float), "success_by_part": after}
        return observations, (after & ~before).sum(1, dtype=float), after.all(1), info

    def _view(self) -> "View":
        from ..rendering import View

        return View.plain(self._design(), looking=((-0.2, 0.5, 2), 2.2, 70, -35))
