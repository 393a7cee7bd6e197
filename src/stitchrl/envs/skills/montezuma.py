"""Montezuma's Revenge with DEHRL's five actions: two frames a step, no sticky actions, and one life."""

from typing import Any

import numpy as np

from ..atari import Atari
from ..replayed import Outcome

NOOPS = 10
# The emulator's codes for right, left, down, jump, and jump to the right. A jump first lets go of the button.
CODES = ((3,), (4,), (5,), (0, 10), (0, 11))


class Montezuma(Atari):
    def __init__(self, num_envs: int, **arguments: Any) -> None:
        super().__init__(num_envs, "montezuma_revenge", choices=len(CODES), **arguments)

    def _begin(self, index: int, seed: int) -> np.ndarray:
        super()._begin(index, seed)
        return self._press(index, (0,) * NOOPS)[0]

    def _act(self, index: int, action: np.ndarray) -> Outcome:
        return self._press(index, CODES[action])

    def _press(self, index: int, codes: tuple[int, ...]) -> Outcome:
        console, score = self.consoles[index], 0
        lives = console.lives()
        for code in codes:
            for screen in self._screens[index]:
                score += console.act(code)
                console.getScreenGrayscale(screen)
        return self._picture(index), score, console.lives() < lives or console.game_over(with_truncation=False)
