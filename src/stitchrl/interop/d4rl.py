"""D4RL's functions, with the arrays that published results used: `from stitchrl.interop import d4rl`.

Their quirks are kept. `stitchrl.load_dataset` has the true episodes. Each takes a dataset's name, or an environment
that was made under one.
"""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import h5py
import numpy as np

from ..catalogue import d4rl as catalogue
from ..catalogue.datasets import published_file
from ..data import io
from ..data.checks import check_table, column
from ..data.formats.table import NOTE, read_note, require_keys
from ..envs import registry
from ..errors import UserError, unknown

__all__ = [
    "get_dataset",
    "get_normalized_score",
    "make",
    "qlearning_dataset",
    "reverse_normalized_score",
    "sequence_dataset",
]
Arrays = dict[str, Any]
REQUIRED = ("observations", "actions", "rewards", "terminals")
# D4RL's limits, where they are not those of our environments. They matter only for files with no `timeouts`.
LIMITS = {"flow-ring": 500, "carla-lane": 250, "carla-town": 1000, "minigrid": 50, "bullet": 1000}
LIMITS |= {
    "bullet-maze2d-open": 150,
    "bullet-maze2d-umaze": 300,
    "bullet-maze2d-medium": 600,
    "bullet-maze2d-large": 800,
}


class Offline(gymnasium.Wrapper):
    """An environment with the methods that D4RL's have."""

    def __init__(self, env: gymnasium.Env, name: str) -> None:
        super().__init__(env)
        self.name, self._max_episode_steps = name, _limit(name)
        self.ref_min_score, self.ref_max_score = _entry(name).references

    def get_dataset(self, h5path: str | Path | None = None, source: str = "official") -> Arrays:
        return get_dataset(self.name, h5path, source)

    def get_normalized_score(self, score: Any) -> Any:
        return get_normalized_score(self.name, score)


def make(name: str, **arguments: Any) -> Offline:
    """In place of `gym.make`. It follows Gymnasium: `reset` gives two values, and `step` five."""
    if not (entry := _entry(name)).env_id:
        raise UserError(f"{name} gives no environment: {catalogue.UNSIMULATED[entry.family]}.")
    return Offline(gymnasium.make(registry.NAMESPACE + entry.name, **arguments), entry.name)


def get_normalized_score(env: Any, score: Any) -> Any:
    """0 for a random policy and 1 for an expert. Papers print 100 times this."""
    low, high = _entry(env).references
    return (score - low) / (high - low)


def reverse_normalized_score(env: Any, score: Any) -> Any:
    low, high = _entry(env).references
    return low + score * (high - low)


def get_dataset(env: Any, h5path: str | Path | None = None, source: str = "official") -> Arrays:
    """Every array in the file, by its key. A missing file is downloaded. `source="generate"` takes ours."""
    if h5path is None:
        h5path, kind = published_file((entry := _entry(env)).name, source)
        if kind == "official" and entry.sha256:
            entry.check(h5path, io.checksum(h5path))
    if not (path := Path(h5path).expanduser()).is_file():
        raise UserError(f"There is no file {path}.")
    arrays: Arrays = {}
    with io.reporting_damage(path), h5py.File(path) as file:
        file.visititems(lambda key, item: arrays.update({key: item[()]}) if isinstance(item, h5py.Dataset) else None)
        if read_note(str(path), file.attrs.get(NOTE)).get("recipe"):
            print(f"Note: {path} holds regenerated data, not the official file.", file=sys.stderr)
    require_keys(str(path), arrays, REQUIRED)
    check_table(str(path), {key: arrays[key] for key in REQUIRED})
    return arrays | {key: column(str(path), key, arrays[key]) for key in ("rewards", "terminals")}


def qlearning_dataset(
    env: Any, dataset: Arrays | None = None, terminate_on_end: bool = False, **options: Any
) -> Arrays:
    """Each row with the one after it, even across a reset. Timeouts are left out, unless `terminate_on_end`."""
    dataset = get_dataset(env, **options) if dataset is None else dataset
    timeouts = _timeouts(env, dataset, after_timeout=int(terminate_on_end))
    rows = np.flatnonzero(~timeouts[:-1] | terminate_on_end)
    arrays = {key: np.asarray(dataset[key])[rows] for key in REQUIRED}
    arrays["next_observations"] = np.asarray(dataset["observations"])[rows + 1]
    return {key: array.astype(bool if key == "terminals" else np.float32, copy=False) for key, array in arrays.items()}


def sequence_dataset(env: Any, dataset: Arrays | None = None, **options: Any) -> Iterator[Arrays]:
    """The rows up to each terminal or timeout. An unflagged tail is left out, and so is `metadata/...`."""
    dataset = get_dataset(env, **options) if dataset is None else dataset
    ends = np.flatnonzero(_timeouts(env, dataset, after_timeout=1) | np.ravel(dataset["terminals"]).astype(bool)) + 1
    rows = len(dataset["rewards"])
    arrays = {key: x for key, x in dataset.items() if np.shape(x)[:1] == (rows,) and not key.startswith("metadata/")}
    for start, end in zip((0, *ends), ends, strict=False):
        yield {key: np.array(array[start:end]) for key, array in arrays.items()}


def _timeouts(env: Any, dataset: Mapping[str, Any], after_timeout: int) -> np.ndarray:
    """With none stored, D4RL counts steps. Its count starts again from 1, not 0, wherever it keeps the last row."""
    if "timeouts" in dataset:
        return np.ravel(dataset["timeouts"]).astype(bool)
    terminals, last = np.flatnonzero(dataset["terminals"]), _limit(env) - 1
    timeouts, row, count = np.zeros(len(dataset["rewards"]), bool), 0, 0
    while (due := row + last - count) < len(timeouts):
        if (next_one := np.searchsorted(terminals, row)) < len(terminals) and terminals[next_one] < due:
            row, count = terminals[next_one] + 1, 1
        else:
            timeouts[due], row, count = True, due + 1, after_timeout
    return timeouts


def _limit(env: Any) -> int:
    if (own := getattr(env, "_max_episode_steps", None)) is not None:
        return own
    name = _entry(env).name
    return (
        next((LIMITS[start] for start in reversed(LIMITS) if name.startswith(start)), 0)
        or registry.ENVS[name].max_episode_steps
    )


def _entry(env: Any) -> catalogue.Published:
    name = env if isinstance(env, str) else getattr(getattr(env, "spec", None), "id", None) or type(env).__name__
    if (entry := catalogue.table().get(name.removeprefix(registry.NAMESPACE))) is None:
        raise unknown("D4RL dataset", name, catalogue.table(), "See: stitchrl list datasets")
    return entry
