"""D4RL's AntMaze: the ant takes the shortest path to one goal and stays there, with Gaussian noise on the action.

`umaze` has the test's own start and goal. `play` starts anywhere, for one of a few goals, and `diverse` for any goal.
"""

from dataclasses import replace

import numpy as np

from ...data.dataset import Dataset
from ...envs.d4rl.antmaze import REACH, scattered
from ...envs.d4rl.mazes import ANT
from ...envs.maze.layouts import centres
from .. import experts
from ..experts.senses import unit
from . import Recipe
from .episodes import Behaviour
from .maze import pick

PLAY_GOALS = {"medium": ((2, 6), (5, 1), (6, 5)), "large": ((1, 6), (3, 5), (3, 10), (5, 2), (7, 4), (7, 6), (7, 9))}
MEAN_SCATTER = 0.75


class Traveller(Behaviour):
    def begin(self) -> np.ndarray:
        self.reset()
        env, words, everyone = self.env, self.recipe.env_id.split("-"), np.arange(len(self.rngs))
        floor, self.cells = env.layout.floor, np.tile(env.layout.tasks[0][1], (len(everyone), 1))
        if self.recipe.kind in ("play", "diverse"):
            choices = np.array(PLAY_GOALS[words[1]]) if self.recipe.kind == "play" else floor
            for i, rng in enumerate(self.rngs):
                env.qpos[i, :2], self.cells[i] = centres(pick(rng, floor)) + rng.uniform(0, 1, 2), pick(rng, choices)
                env.goal[i] = scattered(rng, self.cells[i])
        self.noise = np.stack([rng.normal(0, self.recipe.noise or 0, (self.recipe.length, 8)) for rng in self.rngs], 1)
        return env.body.observe(everyone)

    def act(self, step: int, observations: np.ndarray) -> np.ndarray:
        place, layout = observations[:, :2], self.env.layout
        there = (layout.inside(place) == self.cells).all(1, keepdims=True)
        direction = unit(np.where(there, self.env.goal, layout.waypoints(place, self.cells)) - place)
        return np.clip(experts.walk(self.env, direction) + self.noise[step], -1, 1)

    @staticmethod
    def labelled(recipe: Recipe, dataset: Dataset) -> Dataset:
        """Every row that leads to within reach of the test's goal pays 1 and is terminal, as in the published files."""
        goal = centres(ANT[recipe.env_id.split("-")[1]].tasks[0][1]) + MEAN_SCATTER
        paid = np.append(np.hypot(*(np.asarray(dataset.observations)[1:, :2] - goal).T) <= REACH, False)
        paid[dataset.ends - 1] = False
        ends = np.union1d(dataset.ends, np.flatnonzero(paid) + 1)
        return replace(
            dataset, rewards=paid.astype(np.float32), ends=ends, terminated=paid[ends - 1], truncated=~paid[ends - 1]
        )


BEHAVIOUR = Traveller
