"""Big files unpack once into memory-mapped `.npy` arrays. The cache is disposable: delete it at any time."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np

from .. import files
from .dataset import Dataset, Provenance
from .formats.table import observations_in, under

MIN_BYTES = 1 << 26
READERS_VERSION = 2  # Raise it when a reader changes what it makes of a file.
PER_EPISODE = ("ends", "terminated", "truncated")


def cached(sha256: str, read: Callable[[], Dataset]) -> Dataset:
    """The dataset with this hash, from the cache if it is there."""
    folder = files.home() / "cache" / "arrays" / f"{sha256}-{READERS_VERSION}"
    with suppress(OSError, ValueError, EOFError):
        return _load(folder)
    dataset = read()
    if sum(array.nbytes for array in dataset.arrays().values()) >= MIN_BYTES:
        with suppress(OSError, ValueError, EOFError):  # A full or read-only disk costs time, not the run.
            _store(dataset, folder)
            return _load(folder)
    return dataset


def _store(dataset: Dataset, folder: Path) -> None:
    arrays = dataset.arrays() | {key: getattr(dataset, key) for key in PER_EPISODE}
    index = {
        "keys": list(arrays),
        "final_observations": dataset.final_observations,
        "metadata": dataset.metadata,
        "provenance": asdict(dataset.provenance),
    }
    with files.atomic(folder) as partial:
        partial.mkdir()
        for number, array in enumerate(arrays.values()):  # Keys come from the file, so they never become paths.
            np.save(partial / f"{number}.npy", np.ascontiguousarray(array), allow_pickle=False)
        (partial / "index.json").write_text(json.dumps(index))


def _load(folder: Path) -> Dataset:
    index = json.loads((folder / "index.json").read_text())
    arrays = {key: np.asarray(np.load(folder / f"{i}.npy", mmap_mode="r")) for i, key in enumerate(index["keys"])}
    return Dataset(
        observations_in(arrays),
        arrays["actions"],
        arrays["ends"],
        arrays["terminated"],
        arrays["truncated"],
        rewards=arrays.get("rewards"),
        final_observations=index["final_observations"],
        extras=under("infos", arrays),
        metadata=index["metadata"],
        provenance=Provenance(**index["provenance"]),
    )
