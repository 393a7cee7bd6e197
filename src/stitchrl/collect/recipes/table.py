"""Cube, Scene and Puzzle: from a random arrangement, one random chore after another."""

import math

import numpy as np

from ...envs.manipulation.kinematics import CENTRE, ROBOT
from ...envs.manipulation.objects import TRAVEL
from . import chores
from .chores import Sight
from .episodes import Arrays, Behaviour
from .feedback import Feedback
from .plans import Plan

STACKING = {2: (0, 0.25), 3: (0.05, 0.35), 4: (0.1, 0.5)}  # By cubes: the range of an episode's chance of stacking.
FIRST_STACKING = 0.5  # The original sets its first chore before it draws that.


class Worker(Behaviour):
    def begin(self) -> np.ndarray:
        table, noise, self.env.returns_cubes = self.env.table, self.recipe.noise or 0, False
        self.reset()
        qpos, buttons = self.env.qpos.copy(), self.env.buttons.copy()
        for own, states, rng in zip(qpos, buttons, self.rngs, strict=True):
            for cube in own[ROBOT : table.first_button].reshape(-1, 7):
                half = rng.uniform(0, math.pi)
                cube[:] = *rng.uniform(*chores.CUBE_AREAS[table.family]), math.cos(half), 0, 0, math.sin(half)
            states[:] = rng.integers(2, size=len(states))
            if table.slides:
                own[-2:] = [rng.uniform(*travel) for travel in TRAVEL.values()]
        self.stacking = [rng.uniform(*STACKING.get(table.cubes, (0, 0))) for rng in self.rngs]
        self.noises = [noise if self.recipe.kind == "play" else rng.uniform(0, noise) for rng in self.rngs]
        self.controllers: list[tuple[Plan | Feedback, int] | None] = [None] * len(qpos)  # With the step it began at.
        return self.env.restore({"qpos": qpos, "qvel": np.zeros_like(self.env.qvel), "button_states": buttons})

    def act(self, step: int, observations: np.ndarray) -> np.ndarray:
        hands, actions = observations[:, 12:15] / 10 + CENTRE, np.empty((len(observations), 5))
        for i, (rng, (cos, sin, closure, contact)) in enumerate(
            zip(self.rngs, observations[:, 15:19].tolist(), strict=True)
        ):
            sight = Sight(hands[i], math.atan2(sin, cos), closure / 3, contact, self.env.qpos[i], self.env.buttons[i])
            controller, began = self.controllers[i] = self.controllers[i] or (self._next(i, step, sight), step)
            if rng.random() < (self.recipe.epsilon or 0):
                actions[i] = rng.uniform(-1, 1, 5)
                continue
            actions[i], finished = controller.act(step - began, sight)
            if finished:
                self.controllers[i] = None
        return actions.clip(-1, 1)

    def _next(self, i: int, step: int, sight: Sight) -> Plan | Feedback:
        chore = chores.choose(self.env.table, sight, self.stacking[i] if step else FIRST_STACKING, self.rngs[i])
        return (Plan if self.recipe.kind == "play" else Feedback)(chore, sight, self.noises[i], self.rngs[i])

    def sound(self, arrays: Arrays) -> np.ndarray:
        """Scene's cube must stay in the camera's view, or in the drawer."""
        if not self.env.table.slides:
            return super().sound(arrays)
        y, z = arrays["qpos"][..., ROBOT + 1], arrays["qpos"][..., ROBOT + 2]
        return np.count_nonzero((y >= 0.29) | ((y <= -0.3) & ((z < 0.06) | (z > 0.08))), axis=1) == 0


BEHAVIOUR = Worker
