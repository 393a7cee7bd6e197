"""Flow: the controlled cars accelerate at random, or as the intelligent driver model does."""

import numpy as np

from .episodes import Arrays, Behaviour


class Driver(Behaviour):
    def begin(self) -> np.ndarray:
        return self.reset()

    def act(self, step: int, observations: np.ndarray) -> np.ndarray:
        space = self.env.single_action_space
        if self.recipe.kind == "random":
            return np.array([rng.uniform(space.low, space.high) for rng in self.rngs])
        return self.env.idm_actions()  # As in the published files, they are stored before they are clipped.

    def sound(self, arrays: Arrays) -> np.ndarray:
        return ~self.terminated


BEHAVIOUR = Driver
