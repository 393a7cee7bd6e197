"""The ant and the reacher. The paper's were PyBullet's. These are Gymnasium's on MuJoCo, so results do not compare."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..batched import Info, Measure, Stepped
from ..d4rl.models import from_gymnasium
from ..physics import Physics
from ..simulated import SimulatedEnv

if TYPE_CHECKING:
    from ..rendering import View

ARM = np.array([0.1, 0.11])  # The lengths of the reacher's two links.


class Ant(SimulatedEnv):
    """It is paid for staying up, less its effort, and not for going anywhere. It sees its place, unclipped, first."""

    measure = Measure("distance", "median final distance from the start", median=True)

    def __init__(self, num_envs: int, **arguments: Any) -> None:
        physics = Physics(from_gymnasium("ant"), num_envs, 5)
        super().__init__(physics, {"position": 2, "pose": 13, "velocities": 14}, 8, **arguments)

    def _reset(self, ids: np.ndarray, options: dict[str, Any]) -> tuple[np.ndarray, Info]:
        self.physics.clear(ids)
        self.qpos[ids, 7:] += [self.rngs[i].uniform(-0.1, 0.1, 8) for i in ids]
        return self._readings(ids), {}

    def _step(self, ids: np.ndarray, actions: np.ndarray) -> Stepped:
        self.physics.ctrl[ids] = actions = actions.clip(-1, 1)
        self.physics.step(ids)
        place, fell = self.qpos[ids, :2], self.qpos[ids, 2] <= 0.26
        rewards = np.where(fell, -1, 1) - 0.1 * np.square(actions).mean(1)
        return self._readings(ids), rewards, fell, {"distance": np.hypot(*place.T), "position": place}

    def _readings(self, ids: np.ndarray) -> np.ndarray:
        return np.hstack([self.qpos[ids], self.qvel[ids]])

    def _view(self) -> "View":
        from ..rendering import View

        return View.plain(from_gymnasium("ant"))


class Reacher(SimulatedEnv):
    """Nothing is rewarded, and the target is only there to be seen."""

    def __init__(self, num_envs: int, **arguments: Any) -> None:
        fields = {"position": 2, "to_target": 2, "shoulder": 3, "elbow": 2}
        super().__init__(Physics(from_gymnasium("reacher"), num_envs, 2), fields, 2, **arguments)

    def _reset(self, ids: np.ndarray, options: dict[str, Any]) -> tuple[np.ndarray, Info]:
        self.physics.clear(ids)
        self.qpos[ids] = [self.rngs[i].uniform(-1, 1, 4) * (np.pi, 2.5, 0.14, 0.14) for i in ids]
        return self._readings(ids), {}

    def _step(self, ids: np.ndarray, actions: np.ndarray) -> Stepped:
        self.physics.ctrl[ids] = actions.clip(-1, 1)
        self.physics.step(ids)
        seen = self._readings(ids)
        return seen, np.zeros(len(ids)), np.zeros(len(ids), bool), {"position": seen[:, :2]}

    def _readings(self, ids: np.ndarray) -> np.ndarray:
        qpos, qvel = self.qpos[ids], self.qvel[ids]
        angles = qpos[:, :2].cumsum(1)
        tip, shoulder = np.column_stack([np.cos(angles) @ ARM, np.sin(angles) @ ARM]), angles[:, 0]
        return np.column_stack(
            [tip, qpos[:, 2:] - tip, np.cos(shoulder), np.sin(shoulder), qvel[:, 0], qpos[:, 1], qvel[:, 1]]
        )

    def _view(self) -> "View":
        from ..rendering import View

        spec = from_gymnasium("reacher")
        spec.worldbody.add_camera(name="track", pos=(0, 0, 0.8))
        return View.plain(spec)
