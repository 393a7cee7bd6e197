"""A recipe as a job, and the job's arrays as a dataset. The validation split's rows follow the training set's."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...data.dataset import Dataset, Provenance
from ..jobs import Arrays, Job
from . import Recipe, episodes, pictures

# Rows that are simulated together. More would not spread Python's cost much further, and would be saved less often.
PIECE_ROWS = {"pointmaze": 1_000_000, "powderworld": 16_016, "flow": 3000}
USUAL_PIECE_ROWS, PICTURES_A_PIECE = 64_064, 256


class Simulation:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.counts = recipe, (recipe.episodes, 0 if recipe.is_d4rl else max(1, recipe.episodes // 10))
        rows, width = sum(self.counts) * recipe.length, PIECE_ROWS.get(recipe.family, USUAL_PIECE_ROWS) // recipe.length
        columns, seconds = episodes.blank(recipe, 0), rows * recipe.seconds_a_row
        self.job = Job(columns, rows, recipe.length, min(max(width, 1), 2048), seconds, self._piece)

    def _piece(self, units: range) -> Any:
        return partial(episodes.play, self.recipe, [divmod(unit, self.recipe.episodes) for unit in units])

    def dataset(self, arrays: Arrays, origin: Provenance) -> Dataset:
        def split(first: int, count: int) -> Dataset:
            length = self.recipe.length
            own = {key: array[first * length : (first + count) * length] for key, array in arrays.items()}
            flags = length * np.arange(1, count + 1), np.zeros(count, bool), np.ones(count, bool)
            main = own.pop("observations"), own.pop("actions"), *flags, own.pop("rewards", None)
            return self.recipe.behaviour.labelled(self.recipe, Dataset(*main, extras=own, provenance=origin))

        return replace(split(0, self.counts[0]), validation=split(*self.counts) if self.counts[1] else None)


def drawing_job(env_id: str, rows: int, piece: Any = None) -> Job:
    return Job(
        {"observations": pictures.blank(env_id)}, rows, PICTURES_A_PIECE, 1, rows * pictures.SECONDS_A_ROW, piece
    )


class Drawing:
    def __init__(self, env_id: str, states: Dataset) -> None:
        self.env_id, self.splits = env_id, [states, states.validation] if states.validation else [states]
        for split in self.splits:
            pictures.check(env_id, split)
        self.boundary = len(states.actions)
        self.job = drawing_job(env_id, sum(len(split.actions) for split in self.splits), self._piece)

    def _piece(self, units: range) -> Any:
        span = PICTURES_A_PIECE * np.array([units.start, units.stop])
        parts = [
            pictures.states_of(self.env_id, split, slice(*np.maximum(span - offset, 0)))
            for split, offset in zip(self.splits, (0, self.boundary), strict=False)
        ]
        return partial(pictures.draw, self.env_id, {key: np.concatenate([p[key] for p in parts]) for key in parts[0]})

    def dataset(self, arrays: Arrays, origin: Provenance) -> Dataset:
        drawn = np.split(arrays["observations"], [self.boundary])
        training, *held_out = (
            replace(split, observations=own, metadata={}, provenance=origin)
            for split, own in zip(self.splits, drawn, strict=False)
        )
        return replace(training, validation=next(iter(held_out), None))
