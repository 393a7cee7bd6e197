"""PointMaze, AntMaze, HumanoidMaze and AntSoccer: a body, walls, and a place to reach or to bring the ball to."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numba import njit

from ...errors import UserError
from ..batched import Stepped
from ..bodies import BODIES
from ..bodies.ant import BALL
from ..bodies.point import RADIUS, STRIDE
from ..goals import Criterion, GoalEnv, Part, Tasks
from .layouts import Layout, centres
from .walls import Walls, add_blocks

if TYPE_CHECKING:
    from ..rendering import View

JITTER = 1.0  # Starts and goals lie up to this far from a cell's centre, along each axis.
TELEPORT_RADIUS = 1.5
SETTLING = {"point": 0, "ant": 5, "soccer": 10, "humanoid": 40}  # Random steps that give a goal its pose.


@njit(cache=True)
def _within(ids: np.ndarray, qpos: np.ndarray, places: np.ndarray, radius: float) -> np.ndarray:
    near = np.zeros(len(ids), np.bool_)
    for row, i in enumerate(ids):
        for x, y in places:
            near[row] |= np.hypot(qpos[i, 0] - x, qpos[i, 1] - y) <= radius
    return ids[near]


class Maze(GoalEnv):
    """`reset` also takes `start` and `goal` (and in soccer `ball`) as (row, column) cells, in place of `task_id`."""

    def __init__(self, num_envs: int, body: str, layout: Layout, **arguments: Any) -> None:
        kind, self.kind, self.layout = BODIES[body], body, layout
        spec = kind.design()
        add_blocks(spec, len(kind.movers))
        self.body = kind(spec, num_envs)
        self._walls = Walls(self.body.physics, self.layout.walls, kind.movers)
        self._entrances = centres(np.reshape(layout.entrances, (-1, 2)))
        self._cell_options = ("start", "ball", "goal") if body == "soccer" else ("start", "goal")
        self.reset_options += self._cell_options
        super().__init__(self.body.physics, kind.fields, kind.action_size, self.define(body, layout), **arguments)

    @staticmethod
    def define(body: str, layout: Layout, **_: Any) -> Tasks:
        places = centres(layout.tasks)
        part = Part("agent", (0, 1), 1.0 if body == "point" else 0.5)
        if body == "soccer":
            part = Part("ball", (BALL, BALL + 1), 0.5)
        return Tasks(
            Criterion(part, joints=BODIES[body].joints),
            places[:, :-1],
            places[:, -1],
            tuple(f"task{i + 1}" for i in range(len(places))),
        )

    def place_goals(self, ids: np.ndarray, places: np.ndarray) -> None:
        self.goal[ids] = places if self.single_task else self._near(ids, places)

    def tracked(self, ids: np.ndarray) -> np.ndarray:
        """Where the thing is that has to reach the goal."""
        x = max(self.body.movers)
        return self.qpos[ids, x : x + 2]

    def _near(self, ids: np.ndarray, places: np.ndarray) -> np.ndarray:
        return places + np.array([self.rngs[i].uniform(-JITTER, JITTER, places.shape[1:]) for i in ids])

    def _choose(self, ids: np.ndarray, options: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        names = self._cell_options
        if not options.keys() & set(names):
            return super()._choose(ids, options)
        if self.single_task:
            raise UserError("A -singletask environment has one start and one goal. Use the plain id to choose others.")
        if options.keys() - {"render_goal"} != set(names):
            raise UserError(f"reset takes task_id, or {' and '.join(names)}. It was given {', '.join(options)}.")
        cells = [np.broadcast_to(self.layout.checked(name, options[name]), (len(ids), 2)) for name in names]
        return centres(np.stack(cells[:-1], axis=1)), centres(cells[-1])

    def _begin(self, ids: np.ndarray, starts: np.ndarray, goals: np.ndarray) -> None:
        self.physics.clear(ids)
        places = self._near(ids, starts)
        self.body.shake(ids, self.rngs)
        for mover, x in enumerate(self.body.movers):
            self.qpos[ids, x : x + 2] = places[:, mover]
        self.place_goals(ids, goals)

    def _pose_goal(self, ids: np.ndarray) -> None:
        if steps := SETTLING[self.kind]:
            self.physics.clear(ids)  # This also takes the walls away.
            self.body.shake(ids, self.rngs)
            actions = np.array([self.rngs[i].uniform(-1, 1, (steps, self.body.action_size)) for i in ids])
            for step in range(steps):
                self.body.move(ids, actions[:, step])
        for x in self.body.movers:
            self.qpos[ids, x : x + 2] = self.goal[ids]

    def _act(self, ids: np.ndarray, actions: np.ndarray) -> None:
        if self.kind != "point":
            self._walls.surround(ids)
            return self.body.move(ids, actions)
        rows = self._rows(ids)
        self.qpos[rows] += STRIDE * actions  # As in the original, actions are not clipped.
        self.qvel[rows] = 0
        # A ball at rest that touches nothing stays where it is, so only those beside a wall are simulated.
        if len(touching := ids[self._walls.surround(ids) <= RADIUS + 1e-6]):
            self.physics.warmstart[rows] = 0
            self.physics.step(touching)

    def _step(self, ids: np.ndarray, actions: np.ndarray) -> Stepped:
        result = super()._step(ids, actions)
        if self.layout.entrances:  # The observation still shows the entrance, as it does in the published data.
            for i in _within(ids, self.qpos, self._entrances, TELEPORT_RADIUS):
                self.qpos[i, :2] = centres(self.layout.exits[self.rngs[i].integers(len(self.layout.exits))])
        return result

    def _moved(self, ids: np.ndarray) -> None:
        self.body.refresh(ids)

    def _readings(self, ids: np.ndarray) -> np.ndarray:
        return self.body.observe(ids)

    def _view(self) -> "View":
        from .looks import maze_view

        return maze_view(self.body.design(), self.kind, self.layout, self.pixels)

    def _dress(self, view: "View", index: int) -> None:
        if not self.pixels:
            view.data.mocap_pos[0, :2] = self.goal[index]
