"""Atari as DQN's replay was recorded: sticky actions (Machado et al. 2018, arXiv:1709.06009), and whole games.

A step is four frames. It shows the brighter of the last two, in grey at 84 x 84, and pays the game's own score.
"""

from functools import cache
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from numba import njit

from ..errors import require
from .replayed import Outcome, Replayed

SIDE, FRAMES, STICKY = 84, 4, 0.25


@cache
def _overlaps(size: int) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel of the small picture, the pixels of the screen that it covers, and their shares in it."""
    edges = np.arange(SIDE + 1)[:, None] * size / SIDE
    pixels = edges[:-1].astype(int) + np.arange(size // SIDE + 2)
    shares = (np.minimum(pixels + 1, edges[1:]) - np.maximum(pixels, edges[:-1])).clip(0) * SIDE / size
    return pixels.clip(max=size - 1), shares.astype(np.float32)


@njit(cache=True)
def _shrink(
    screens: np.ndarray, rows: np.ndarray, down: np.ndarray, columns: np.ndarray, across: np.ndarray
) -> np.ndarray:
    small, line = np.empty((SIDE, SIDE), np.uint8), np.empty(screens.shape[2], np.float32)
    for i in range(SIDE):
        line[:] = 0
        for k in range(rows.shape[1]):
            first, second, share = screens[0, rows[i, k]], screens[1, rows[i, k]], down[i, k]
            for x in range(len(line)):
                line[x] += share * max(first[x], second[x])
        for j in range(SIDE):
            total = np.float32(0.5)
            for k in range(columns.shape[1]):
                total += across[j, k] * line[columns[j, k]]
            small[i, j] = total
    return small


class Atari(Replayed):
    pixels = True

    def __init__(self, num_envs: int, game: str, choices: int = 0, **arguments: Any) -> None:
        ale = require("ale_py", "atari", "Atari")
        ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
        self.consoles = [ale.ALEInterface() for _ in range(num_envs)]
        for console in self.consoles:
            console.setFloat("repeat_action_probability", 0)  # They are drawn here, since only loading takes a seed.
            console.loadROM(str(require("ale_py.roms", "atari", "Atari").get_rom_path(game)))
        self._start, self._buttons = console.cloneState(include_rng=True), console.getMinimalActionSet()
        shape, self._noop = console.getScreenDims(), ale.Action.NOOP
        self._screens = np.zeros((num_envs, 2, *shape), np.uint8)
        self._sampling = (*_overlaps(shape[0]), *_overlaps(shape[1]))
        self._held: list[Any] = [None] * num_envs
        self._sticky: list[Any] = [None] * num_envs
        spaces = Box(0, 255, (SIDE, SIDE), np.uint8), Discrete(choices or len(self._buttons))
        super().__init__(num_envs, *spaces, {"image": SIDE}, 60 // FRAMES, **arguments)

    def _begin(self, index: int, seed: int) -> np.ndarray:
        console, screens = self.consoles[index], self._screens[index]
        console.restoreState(self._start)
        console.reset_game()
        self._held[index], self._sticky[index] = self._noop, np.random.default_rng(seed)
        console.getScreenGrayscale(screens[0])
        screens[1] = 0
        return self._picture(index)

    def _picture(self, index: int) -> np.ndarray:
        return _shrink(self._screens[index], *self._sampling)

    def _act(self, index: int, action: np.ndarray) -> Outcome:
        console, screens, score = self.consoles[index], self._screens[index], 0
        for frame, chance in enumerate(self._sticky[index].random(FRAMES).tolist()):
            if chance >= STICKY:
                self._held[index] = self._buttons[action]
            score += console.act(self._held[index])
            if frame >= FRAMES - 2:
                console.getScreenGrayscale(screens[frame % 2])
        return self._picture(index), score, console.game_over(with_truncation=False)

    def frames(self, ids: np.ndarray) -> np.ndarray:
        return np.array([self.consoles[i].getScreenRGB() for i in ids])
