"""The tasks on which OGBench's experts are trained: running, following a direction, and dribbling to a goal."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .batched import Info, State, Stepped
from .bodies import BODIES
from .bodies.ant import BALL
from .physics import Physics
from .simulated import SimulatedEnv

if TYPE_CHECKING:
    from .rendering import View


class OpenField(SimulatedEnv):
    """A body on an endless floor. It is not told where it is, but may be told of `target`."""

    def __init__(self, num_envs: int, body: str, extra_fields: dict[str, int], **arguments: Any) -> None:
        kind, self.kind = BODIES[body], body
        # No dataset was recorded here, so the ant takes today's Runge-Kutta step, which is a quarter faster.
        self.body = kind(kind.design(), num_envs, Physics)
        self.target = np.zeros((num_envs, 2))
        self._kept = np.repeat([not name.endswith("xy") for name in kind.fields], list(kind.fields.values()))
        fields = {name: size for name, size in kind.fields.items() if not name.endswith("xy")}
        super().__init__(self.body.physics, fields | extra_fields, kind.action_size, **arguments)

    def _state(self) -> State:
        return super()._state() | {"target": self.target}

    def _aim(self, ids: np.ndarray) -> None:
        """Set whatever the task adds to the body's first state."""

    def _reset(self, ids: np.ndarray, options: dict[str, Any]) -> tuple[np.ndarray, Info]:
        self.physics.clear(ids)
        self.body.shake(ids, self.rngs)
        if self.kind == "humanoid":
            self.qvel[ids] = 0
        self._aim(ids)
        self._moved(ids)
        return self._observe(ids), {}

    def _moved(self, ids: np.ndarray) -> None:
        self.body.refresh(ids)

    def _readings(self, ids: np.ndarray) -> np.ndarray:
        return self.body.observe(ids).compress(self._kept, axis=1)

    def _walk(self, ids: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far each body moved along x and y, and whether its episode ends: an ant's does if it falls or flies."""
        before = self.qpos[ids, :2]
        self.body.move(ids, actions)
        after = self.qpos[ids, :3]
        fell = np.zeros(len(ids), bool) if self.kind == "humanoid" else (after[:, 2] < 0.2) | (after[:, 2] > 1)
        return after[:, :2] - before, fell

    def _standing(self, observations: np.ndarray) -> np.ndarray:
        """1 for a humanoid with its head above 1.4 and its torso within 26 degrees of upright, falling off to 0."""
        head, vertical = (observations[:, self.observation_fields[name]] for name in ("head_height", "torso_vertical"))
        return 0.1 ** np.square(np.maximum(1.4 - head[:, 0], 0) / 0.35) * np.minimum((vertical[:, 2] + 1) / 1.9, 1)

    def _view(self) -> "View":
        from .rendering import View, scenery

        spec = self.body.design()
        scenery.paint(spec, scenery.SKIN)
        floor = spec.geom("floor")
        floor.size = (500, 500, 20)
        floor.material = scenery.add_texture(spec, "checker", (0.1, 0.2, 0.3), (0.2, 0.3, 0.4), 100, tiled=True)
        scenery.light_from_above(spec, ambient=0.1, shadows=False)
        if self.kind == "soccer":
            scenery.add_marker(spec)
            return View.from_above(spec.compile(), (0, 0, 0), distance=32)
        spec.stat.extent = 10
        spec.body("torso").add_camera(pos=(0, -3, 1.5), xyaxes=(1, 0, 0, 0, 1, 2), mode=scenery.TRACKING)
        return View(spec.compile())


class Running(OpenField):
    """The ant earns its speed along x, plus 1, less its effort. The humanoid earns the Control Suite's `run` reward."""

    def __init__(self, num_envs: int, body: str, **arguments: Any) -> None:
        super().__init__(num_envs, body, {}, **arguments)

    def _step(self, ids: np.ndarray, actions: np.ndarray) -> Stepped:
        moved, fell = self._walk(ids, actions)
        observations, effort = self._observe(ids), np.square(actions, dtype=float)
        if self.kind == "ant":
            return observations, moved[:, 0] * self.metadata["render_fps"] + 1 - 0.5 * effort.sum(1), fell, {}
        speed = np.hypot(*observations[:, self.observation_fields["centre_velocity"]].T[:2])
        thrift = 1 - np.minimum(effort, 1).sum(1) / (5 * effort.shape[1])
        return observations, self._standing(observations) * thrift * (1 + 5 * np.minimum(speed / 10, 1)) / 6, fell, {}


class Steering(OpenField):
    """The observation ends with a unit direction, which changes now and then. The reward is for progress along it."""

    def __init__(self, num_envs: int, body: str, **arguments: Any) -> None:
        super().__init__(num_envs, body, {"direction": 2}, **arguments)
        self._interval = 200 if body == "humanoid" else 100

    def _aim(self, ids: np.ndarray) -> None:
        for i in ids:
            angle = self.rngs[i].uniform(0, 2 * np.pi)
            self.target[i] = np.cos(angle), np.sin(angle)

    def _readings(self, ids: np.ndarray) -> np.ndarray:
        return np.concatenate([super()._readings(ids), self.target[ids]], axis=1)

    def _step(self, ids: np.ndarray, actions: np.ndarray) -> Stepped:
        moved, fell = self._walk(ids, actions)
        rewards = (moved * self.target[ids]).sum(1)
        self._aim(ids[(self._elapsed[ids] + 1) % self._interval == 0])
        observations = self._observe(ids)
        if self.kind == "humanoid":
            rewards = self._standing(observations) * (1 + 100 * rewards)
        return observations, rewards, fell, {}


class Dribbling(OpenField):
    """The reward is for bringing the ball nearer to the goal, and the ant nearer to the ball."""

    def __init__(self, num_envs: int, **arguments: Any) -> None:
        super().__init__(num_envs, "soccer", {"ant_to_ball": 2, "ball_to_goal": 2}, **arguments)

    def _aim(self, ids: np.ndarray) -> None:
        for i in ids:
            ant, ball, self.target[i] = self.rngs[i].uniform(-1, 1, (3, 2)) * [[1], [2], [12]]
            self.qpos[i, :2], self.qpos[i, BALL : BALL + 2] = ant, ball
        self.qpos[ids, BALL + 2] += 2.5  # It is dropped from a height of 3.

    def _gaps(self, ids: np.ndarray) -> np.ndarray:
        ball = self.qpos[ids, BALL : BALL + 2]
        return np.concatenate([ball - self.qpos[ids, :2], self.target[ids] - ball], axis=1)

    def _readings(self, ids: np.ndarray) -> np.ndarray:
        return np.concatenate([super()._readings(ids), self._gaps(ids)], axis=1)

    def _step(self, ids: np.ndarray, actions: np.ndarray) -> Stepped:
        before = self._gaps(ids)
        fell = self._walk(ids, actions)[1]
        observations = self._observe(ids)
        was, now = (np.hypot(gaps[:, ::2], gaps[:, 1::2]) for gaps in (before, observations[:, -4:]))
        return observations, ((was - now) * (10, 25)).sum(1), fell, {"success": (now[:, 1] <= 0.5).astype(float)}

    def _dress(self, view: "View", index: int) -> None:
        view.data.mocap_pos[0, :2] = self.target[index]
