"""Hopper, HalfCheetah, Walker2d and Ant, as Gym's v2 environments had them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import mujoco
import numpy as np

from ..batched import Info, State, Stepped
from ..physics import Physics
from ..runge_kutta import RungeKutta
from ..simulated import SimulatedEnv
from .models import from_gymnasium, with_old_masses

if TYPE_CHECKING:
    from ..rendering import View

ANY = (-np.inf, np.inf)
CONTACT_FORCES = 84  # Columns of the ant's observation. The simulator that recorded D4RL left them at zero.


@dataclass(frozen=True)
class Runner:
    file: str
    substeps: int
    effort_cost: float
    alive_bonus: float = 1.0
    height: tuple[float, float] = ANY  # Outside these ranges it has fallen.
    pitch: tuple[float, float] = ANY
    state_limit: float = np.inf  # Or with any angle or speed as large as this.
    top_speed: float = np.inf  # Observed velocities are clipped to this.
    gentle_start: bool = False
    mass: float | None = None


RUNNERS = {
    "hopper": Runner("hopper", 4, 1e-3, 1, (0.7, np.inf), (-0.2, 0.2), 100, top_speed=10, gentle_start=True),
    "walker2d": Runner("walker2d", 4, 1e-3, 1, (0.8, 2), (-1, 1), top_speed=10, gentle_start=True),
    "halfcheetah": Runner("half_cheetah", 5, 0.1, 0, mass=14),
    "ant": Runner("ant", 5, 0.5, 1, (0.2, 1)),
}


class Running(SimulatedEnv):
    """The reward is the speed along x, plus a bonus for each step, less the squared action."""

    def __init__(self, num_envs: int, body: str, **arguments: Any) -> None:
        self.runner, is_ant = RUNNERS[body], body == "ant"
        physics = (RungeKutta if is_ant else Physics)(self._design(), num_envs, self.runner.substeps)
        model, self._hidden = physics.model, 1 + is_ant  # It is not told where on the floor it is.
        fields = {"positions": model.nq - self._hidden, "velocities": model.nv}
        self.unsimulated = ("contact_forces",) * is_ant
        super().__init__(physics, fields | dict.fromkeys(self.unsimulated, CONTACT_FORCES), model.nu, **arguments)

    def _design(self) -> mujoco.MjSpec:
        return with_old_masses(from_gymnasium(self.runner.file), self.runner.mass)

    def _reset(self, ids: np.ndarray, options: dict[str, Any]) -> tuple[np.ndarray, Info]:
        self.physics.clear(ids)
        model, gentle = self.physics.model, self.runner.gentle_start
        noise = 0.005 if gentle else 0.1
        for i in ids:
            rng = self.rngs[i]
            self.qpos[i] += rng.uniform(-noise, noise, model.nq)
            self.qvel[i] = rng.uniform(-noise, noise, model.nv) if gentle else noise * rng.standard_normal(model.nv)
        if model.nq > model.nv:
            self.qpos[ids, 3:7] /= np.linalg.norm(self.qpos[ids, 3:7], axis=1, keepdims=True)
        return self._readings(ids), {}

    def _step(self, ids: np.ndarray, actions: np.ndarray) -> Stepped:
        runner, rows, physics = self.runner, self._rows(ids), self.physics
        before, actions = self.qpos[ids, 0], actions.clip(-1, 1).astype(float)
        physics.ctrl[rows] = actions
        physics.step(ids)
        qpos = self.qpos[rows]
        speed = (qpos[:, 0] - before) / (physics.model.opt.timestep * runner.substeps)
        rewards = speed + (runner.alive_bonus - runner.effort_cost * np.einsum("ij,ij->i", actions, actions))
        height, pitch = qpos[:, self._hidden], qpos[:, 2]
        fell = (height <= runner.height[0]) | (height >= runner.height[1])
        fell |= (pitch <= runner.pitch[0]) | (pitch >= runner.pitch[1])
        if runner.state_limit < np.inf:
            fell |= np.abs(np.concatenate((qpos[:, 2:], self.qvel[rows]), axis=1)).max(1) >= runner.state_limit
        return self._readings(ids), rewards, fell, {}

    def _readings(self, ids: np.ndarray) -> np.ndarray:
        rows, top, at = self._rows(ids), self.runner.top_speed, self.observation_fields
        seen = np.zeros((len(ids), self._observations.shape[1]))
        seen[:, at["positions"]] = self.qpos[rows, self._hidden :]
        np.minimum(np.maximum(self.qvel[rows], -top), top, out=seen[:, at["velocities"]])
        return seen

    def states_in(self, rows: State) -> tuple[State, np.ndarray | None]:
        if "qpos" in rows or "observations" not in rows:
            return rows, None
        positions, qvel = (rows["observations"][:, self.observation_fields[k]] for k in ("positions", "velocities"))
        qpos = np.pad(positions, ((0, 0), (self._hidden, 0)))
        return {"qpos": qpos, "qvel": qvel}, np.abs(qvel).max(1) < self.runner.top_speed

    def _view(self) -> "View":
        from ..rendering import View

        spec = self._design()
        spec.geom("floor").size, spec.material("MatPlane").texuniform = (0, 0, 1), True  # Without an edge.
        spec.material("MatPlane").texrepeat, spec.material("MatPlane").reflectance = (1, 1), 0
        return View.plain(spec)
