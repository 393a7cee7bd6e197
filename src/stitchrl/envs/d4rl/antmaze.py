"""AntMaze: the ant walks from one corner to a goal that it is not shown."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..batched import Info, State, Stepped
from ..bodies.ant import Ant
from ..maze.layouts import centres
from ..maze.walls import Walls, add_blocks
from ..simulated import SimulatedEnv
from .mazes import ANT
from .models import with_old_masses

if TYPE_CHECKING:
    from ..rendering import View

REACH = 0.5


def scattered(rng: np.random.Generator, cell: Any) -> np.ndarray:
    """A goal, up to 1.5 beyond the centre of its cell along each axis."""
    return centres(cell) + rng.uniform(0, 1, 2) + rng.uniform(0, 0.5, 2)


class AntMaze(SimulatedEnv):
    """Reaching the goal pays 1, and terminates. Falling over does not."""

    kind = "ant"

    def __init__(self, num_envs: int, maze: str, **arguments: Any) -> None:
        self.layout, self.goal = ANT[maze], np.zeros((num_envs, 2))
        add_blocks(spec := with_old_masses(Ant.design()), 1)
        self.body = Ant(spec, num_envs)
        self._walls = Walls(self.body.physics, self.layout.walls, Ant.movers)
        super().__init__(self.body.physics, Ant.fields, Ant.action_size, **arguments)

    def _state(self) -> State:
        return super()._state() | {"goal": self.goal}

    def tracked(self, ids: np.ndarray) -> np.ndarray:
        return self.qpos[ids, :2]

    def _reset(self, ids: np.ndarray, options: dict[str, Any]) -> tuple[np.ndarray, Info]:
        self.physics.clear(ids)
        self.body.shake(ids, self.rngs)
        self.goal[ids] = [scattered(self.rngs[i], self.layout.tasks[0][1]) for i in ids]
        return self._readings(ids), {}

    def _step(self, ids: np.ndarray, actions: np.ndarray) -> Stepped:
        self._walls.surround(ids)
        self.body.move(ids, actions)
        observations = self._readings(ids)
        arrived = np.hypot(*(observations[:, :2] - self.goal[ids]).T) <= REACH
        return observations, arrived.astype(float), arrived, {"success": arrived.astype(float)}

    def _readings(self, ids: np.ndarray) -> np.ndarray:
        return self.body.observe(ids)

    def _view(self) -> "View":
        from ..maze.looks import maze_view

        return maze_view(Ant.design(), self.kind, self.layout, False)

    def _dress(self, view: "View", index: int) -> None:
        view.data.mocap_pos[0, :2] = self.goal[index]
