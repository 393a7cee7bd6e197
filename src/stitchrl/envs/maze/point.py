"""PointMaze: an action moves a ball by a fifth of its length, and physics only pushes it back out of walls."""

from typing import Any

import mujoco
import numpy as np
from gymnasium.spaces import Box
from mujoco.batch import Batch

from ...errors import DivergedError, UserError
from ..batched import BatchedEnv, Info, State
from .layouts import CELL, LAYOUTS, Layout, cells_at, centres

RADIUS = 0.7
STRIDE = 0.2
SUBSTEPS = 5
GOAL_RADIUS = 1.0
TELEPORT_RADIUS = 1.5
JITTER = 1.0  # Starts and goals lie up to this far from a cell's centre, along each axis.
CORNERS = (RADIUS + 1e-6) * np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)])


def build_model(layout: Layout) -> mujoco.MjModel:
    spec = mujoco.MjSpec()
    spec.option.timestep, spec.option.integrator = 0.02, mujoco.mjtIntegrator.mjINT_RK4
    spec.default.geom.friction = (1, 0.5, 0.5)
    for x, y in centres(np.argwhere(layout.walls)):
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, pos=(x, y, 1), size=(CELL / 2, CELL / 2, 1))
    ball = spec.worldbody.add_body()
    ball.add_geom(type=mujoco.mjtGeom.mjGEOM_SPHERE, pos=(0, 0, RADIUS), size=(RADIUS, 0, 0), density=100)
    for axis in ((1, 0, 0), (0, 1, 0)):
        ball.add_joint(type=mujoco.mjtJoint.mjJNT_SLIDE, axis=axis)
    return spec.compile()


class PointMaze(BatchedEnv):
    """Observations and goals are positions. The reward is 1 within 1.0 of the goal, which also ends the episode.

    `reset` takes `task_id` (1 to 5), or `start` and `goal` as (row, column) cells. With neither, the task is drawn.
    """

    def __init__(self, num_envs: int, maze: str, max_episode_steps: int | None, terminate_at_goal: bool = True) -> None:
        super().__init__(num_envs, Box(-np.inf, np.inf, (2,), np.float64), Box(-1, 1, (2,)), max_episode_steps)
        self.layout, self.terminate_at_goal = LAYOUTS[maze], terminate_at_goal
        self.num_tasks = len(self.layout.tasks)
        self.physics = Batch(build_model(self.layout), num_envs, nthread=int(num_envs == 1))
        self.qpos, self.qvel = self.physics.bind("qpos"), self.physics.bind("qvel")
        self.goal = np.zeros((num_envs, 2))

    def place_goals(self, ids: np.ndarray, cells: np.ndarray) -> None:
        self.goal[ids] = self._near(ids, cells)

    def _near(self, ids: np.ndarray, cells: np.ndarray) -> np.ndarray:
        return centres(cells) + [self.rngs[i].uniform(-JITTER, JITTER, 2) for i in ids]

    def _state(self) -> State:
        return {"qpos": self.qpos, "qvel": self.qvel, "goal": self.goal}

    def _reset(self, ids: np.ndarray, options: dict[str, Any]) -> tuple[np.ndarray, Info]:
        if options.keys() == {"start", "goal"}:
            start, goal = options["start"], options["goal"]
        elif options.keys() <= {"task_id"}:
            tasks = options.get("task_id")
            if tasks is None:
                tasks = [self.rngs[i].integers(self.num_tasks) + 1 for i in ids]
            if np.asarray(tasks).dtype.kind not in "iu" or not np.isin(tasks, range(1, self.num_tasks + 1)).all():
                raise UserError(f"task_id must be a whole number from 1 to {self.num_tasks}, not {tasks!r}.")
            start, goal = np.moveaxis(np.array(self.layout.tasks)[np.asarray(tasks) - 1], -2, 0)
        else:
            raise UserError(f"reset takes task_id, or start and goal. It was given {', '.join(options)}.")
        self.qpos[ids] = self._near(ids, start)
        self.qvel[ids] = [0.1 * self.rngs[i].standard_normal(2) for i in ids]
        self.place_goals(ids, goal)
        return self.qpos[ids], {"goal": self.goal[ids]}

    def _step(self, ids: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, Info]:
        self.qpos[ids] += STRIDE * actions  # As in the original, actions are not clipped.
        self.qvel[ids] = 0
        self._push_out_of_walls(ids)
        xy = self.qpos[ids]
        success = np.hypot(*(xy - self.goal[ids]).T) <= GOAL_RADIUS
        if self.layout.entrances:  # The observation still shows the entrance, as it does in the published data.
            gaps = np.linalg.norm(xy[:, None] - centres(self.layout.entrances), axis=-1)
            for i in ids[(gaps <= TELEPORT_RADIUS).any(1)]:
                self.qpos[i] = centres(self.layout.exits[self.rngs[i].integers(len(self.layout.exits))])
        return xy, success.astype(float), success & self.terminate_at_goal, {"success": success.astype(float)}

    def _push_out_of_walls(self, ids: np.ndarray) -> None:
        """A ball at rest that touches nothing stays where it is, so only those beside a wall are simulated."""
        rows, columns = cells_at(self.qpos[ids, None] + CORNERS).T
        height, width = self.layout.walls.shape
        beside = self.layout.walls[np.minimum(np.abs(rows), height - 1), np.minimum(np.abs(columns), width - 1)]
        if len(touching := ids[beside.any(0)]):
            self.physics.bind("qacc_warmstart")[touching] = 0
            self.physics.step(touching, SUBSTEPS)
            if self.physics.warning[touching].any():  # MuJoCo would reset such a simulation and carry on.
                raise DivergedError("The PointMaze simulation diverged. Keep actions within -1 to 1.")
