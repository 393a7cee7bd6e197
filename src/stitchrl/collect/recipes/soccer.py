"""AntSoccer. `navigate` walks to the ball and dribbles it to one goal after another. `stitch` does one or the other."""

import numpy as np

from ...envs.maze.layouts import centres
from .. import experts
from ..experts.senses import length, unit
from .maze import InMaze, pick

DRIBBLING_RANGE = 2.0
STUCK_STEPS, STUCK_RADIUS = 150, 2.0  # An ant that has stayed so long so near takes a walk to any cell.
ARRIVED = 0.5


class Player(InMaze):
    def begin(self) -> np.ndarray:
        floor = self.destinations = self.env.layout.floor
        starts, balls, self.goals = np.stack([rng.choice(floor, 3, replace=False) for rng in self.rngs], axis=1)
        self.dribbles = np.array([self.recipe.kind == "stitch" and rng.random() < 0.5 for rng in self.rngs])
        balls[self.dribbles] = starts[self.dribbles]
        self.strolls, self.stroll_to = np.zeros(len(starts), bool), np.zeros((len(starts), 2))
        self.trail = np.zeros((STUCK_STEPS, len(starts), 2))
        return self.start_at(start=starts, ball=balls)

    def aim(self, places: np.ndarray, targets: np.ndarray) -> np.ndarray:
        if "arena" in self.recipe.env_id:
            return targets
        return self.env.layout.waypoints(places, self.env.layout.inside(targets))

    def act(self, step: int, observations: np.ndarray) -> np.ndarray:
        env, ant = self.env, self.env.qpos[:, :2]
        ball, target = env.tracked(slice(None)), env.goal
        if self.recipe.kind == "navigate":
            self.trail[step % STUCK_STEPS] = ant
            self.dribbles = (length(ball - ant)[:, 0] <= DRIBBLING_RANGE) & ~self.strolls
            target = np.where(self.strolls[:, None], self.stroll_to, ball)
        walking = experts.walk(env, unit(self.aim(ant, target) - ant))
        dribbling = experts.dribble(env, self.aim(ball, env.goal))
        return self.noisy(step, np.where(self.dribbles[:, None], dribbling, walking))

    def react(self, step: int, success: np.ndarray) -> None:
        super().react(step, success)
        if self.recipe.kind == "navigate" and step > STUCK_STEPS:
            ant = self.env.qpos[:, :2]
            self.strolls &= length(self.stroll_to - ant)[:, 0] > ARRIVED
            stuck = np.square(self.trail - ant).sum(-1).max(0) <= STUCK_RADIUS**2
            for i in np.flatnonzero(stuck & ~self.strolls):
                self.strolls[i], self.stroll_to[i] = True, centres(pick(self.rngs[i], self.destinations))


BEHAVIOUR = Player
