"""The mazes: head for the centre of the next cell on the shortest path, with Gaussian noise on the action.

`navigate` takes a new goal after each success. `stitch` has one goal, four cells away, and stays there. `explore`
ignores its goal, and takes a random direction every ten steps.
"""

import numpy as np

from ...envs.maze.layouts import NEIGHBOURS, Layout, centres
from .. import experts
from ..experts.senses import unit
from .episodes import Behaviour

STITCH_MOVES, EXPLORE_STEPS = 4, 10


def landmarks(layout: Layout) -> np.ndarray:
    """The free cells that are not part of a straight corridor."""
    up, left, down, right = layout.walls[tuple((layout.floor[:, None] + NEIGHBOURS).T)]
    return layout.floor[~((up == down) & (left == right) & (up != left))]


def pick(rng: np.random.Generator, cells: np.ndarray) -> np.ndarray:
    return cells[rng.integers(len(cells))]


class InMaze(Behaviour):
    """What the mazes and soccer share."""

    destinations: np.ndarray
    goals: np.ndarray  # Cells.

    def start_at(self, **cells: np.ndarray) -> np.ndarray:
        shape = self.recipe.length, self.env.body.action_size
        self.noise = np.stack([rng.normal(0, self.recipe.noise or 0, shape) for rng in self.rngs], axis=1)
        return self.reset(**cells, goal=self.goals)

    def noisy(self, step: int, actions: np.ndarray) -> np.ndarray:
        return np.clip(actions + self.noise[step], -1, 1)

    def react(self, step: int, success: np.ndarray) -> None:
        if self.recipe.kind == "navigate" and len(arrived := np.flatnonzero(success)):
            self.goals[arrived] = [pick(self.rngs[i], self.destinations) for i in arrived]
            self.env.place_goals(arrived, centres(self.goals[arrived]))


class Walker(InMaze):
    def begin(self) -> np.ndarray:
        self.destinations = landmarks(self.env.layout)
        starts = np.array([pick(rng, self.env.layout.floor) for rng in self.rngs])
        self.goals = np.array([self._first_goal(rng, start) for rng, start in zip(self.rngs, starts, strict=True)])
        return self.start_at(start=starts)

    def _first_goal(self, rng: np.random.Generator, start: np.ndarray) -> np.ndarray:
        if self.recipe.kind != "stitch":
            return pick(rng, self.destinations)
        nearby = np.argwhere(self.env.layout.moves[tuple(start)] == STITCH_MOVES)
        return pick(rng, nearby) if len(nearby) else start

    def act(self, step: int, observations: np.ndarray) -> np.ndarray:
        if self.recipe.kind != "explore":
            place = self.env.qpos[:, :2]
            self.direction = unit(self.env.layout.waypoints(place, self.goals) - place)
        elif step % EXPLORE_STEPS == 0:
            self.direction = unit(np.array([rng.standard_normal(2) for rng in self.rngs]))
        return self.noisy(step, experts.walk(self.env, self.direction))


BEHAVIOUR = Walker
