"""Powderworld: one pattern after another, each in one element, with random strokes in between."""

from collections.abc import Iterator

import numpy as np

from ...envs.powder.env import CHOICES, EMPTY_PICTURE
from .episodes import Behaviour

LAST = CHOICES - 1


def fill(rng: np.random.Generator) -> np.ndarray:
    """Every block, line by line, from any corner."""
    blocks = np.argwhere(np.ones((CHOICES, CHOICES)))
    return rng.permutation(np.where(rng.integers(2, size=2), LAST - blocks, blocks), axis=1)


def line(rng: np.random.Generator) -> np.ndarray:
    """Always left to right, or top to bottom: the original's flag for reversing it moves it instead."""
    return rng.permutation(np.column_stack([np.arange(CHOICES), np.full(CHOICES, rng.integers(CHOICES))]), axis=1)


def square(rng: np.random.Generator) -> np.ndarray:
    """Its four sides in any order, each from either end."""
    size = rng.integers(1, CHOICES)
    corner, along = rng.integers(CHOICES - size, size=2), np.arange(size + 1)
    sides = [np.column_stack([along, np.full(size + 1, edge)])[:, ::turn] for edge in (0, size) for turn in (1, -1)]
    return corner + np.concatenate([sides[k][:: rng.choice((1, -1))] for k in rng.permutation(4)])


def patterns(rng: np.random.Generator, elements: int) -> Iterator[np.ndarray]:
    """Each as strokes: element, x and y."""
    while True:
        blocks = (fill, line, line, line, square, square, square)[rng.integers(7)](rng)
        yield np.column_stack([np.full(len(blocks), rng.integers(elements)), blocks])


class Painter(Behaviour):
    """It never looks at the world, so its whole episode is drawn at the start."""

    def begin(self) -> np.ndarray:
        self.choices = np.stack([self._strokes(rng).ravel() for rng in self.rngs], axis=1)
        self.reset()
        return self.env.restore({"observations": np.broadcast_to(EMPTY_PICTURE, self.env.observation_space.shape)})

    def _strokes(self, rng: np.random.Generator) -> np.ndarray:
        count, elements = -(-self.recipe.length // 3), len(self.env.palette)
        strokes = rng.integers((elements, CHOICES, CHOICES), size=(count, 3))
        planned, source = np.flatnonzero(rng.random(count) >= (self.recipe.epsilon or 0)), patterns(rng, elements)
        while len(planned):
            pattern = next(source)[: len(planned)]
            strokes[planned[: len(pattern)]], planned = pattern, planned[len(pattern) :]
        return strokes

    def act(self, step: int, observations: np.ndarray) -> np.ndarray:
        return self.choices[step]


BEHAVIOUR = Painter
