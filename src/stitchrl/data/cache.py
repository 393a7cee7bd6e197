"""Big files unpack once into memory-mapped `.npy` arrays. The cache is disposable: delete it at any time."""

import json
import math
import shutil
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any

import numpy as np

from .. import files, machine
from ..errors import UserError
from .dataset import Dataset, Provenance
from .formats.table import observations_in, under

MIN_BYTES = 1 << 26
MIN_EPISODES = 1000  # From a format that stores each apart, this many take longer to read than MIN_BYTES in one piece.
READERS_VERSION = 2  # Raise it when a reader changes what it makes of a file.
PER_EPISODE = ("ends", "terminated", "truncated")


class Scratch:
    """Where a reader puts big arrays. They go straight to disk, so that they never have to fit in memory."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def unpack(self, stream: IO[bytes], size: int) -> np.ndarray:
        """From the stream of a `.npy` file, and its size."""
        if (file := self._file_for(size)) is None:
            return np.lib.format.read_array(stream, allow_pickle=False)
        with file.open("wb") as copy:
            shutil.copyfileobj(stream, copy, 1 << 20)
        return np.asarray(np.load(file, mmap_mode="r"))

    def empty(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        if (file := self._file_for(math.prod(shape) * np.dtype(dtype).itemsize)) is None:
            return np.empty(shape, dtype)
        return np.asarray(np.lib.format.open_memmap(file, "w+", dtype, shape))

    def shortened(self, array: np.ndarray, rows: int) -> np.ndarray:
        """The first rows of an array from `empty`."""
        if (mapped := file_behind(array)) is None:
            return array[:rows]
        mapped.flush()
        with Path(str(mapped.filename)).open("r+b") as stream:  # NumPy pads its header, so that this fits.
            np.lib.format.write_array_header_1_0(stream, np.lib.format.header_data_from_array_1_0(array[:rows]))
        return np.asarray(np.load(str(mapped.filename), mmap_mode="r"))

    def _file_for(self, size: int) -> Path | None:
        if size < MIN_BYTES:
            return None
        free = 0
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            free = shutil.disk_usage(self.folder).free
        if free <= size and size > machine.memory() / 2:
            raise UserError(
                f"An array of {size / 1e9:,.1f} GB must be unpacked into {self.folder.parent}, which has room for "
                f"{free / 1e9:,.1f} GB. Make room, or set STITCHRL_HOME to a folder on another disk."
            )
        return self.folder / uuid.uuid4().hex if free > size else None


def cached(key: str, read: Callable[[Scratch], Dataset]) -> Dataset:
    """The dataset from the cache if it is there. `key` holds its file's hash, and any choices in reading it."""
    folder = files.home() / "cache" / "arrays" / f"{key}-{READERS_VERSION}"
    with suppress(OSError, ValueError, EOFError):
        return _load(folder)
    scratch = Scratch(folder.with_name(f"{files.PARTIAL}{uuid.uuid4().hex}"))
    try:
        dataset = read(scratch)
        many = dataset.episodes >= MIN_EPISODES and dataset.provenance.format not in ("ogbench", "d4rl")
        if (many or _is_big(dataset.arrays())) and not dataset.validation:
            # A full or read-only disk, or metadata that JSON cannot hold, costs time and not the run.
            with suppress(OSError, ValueError, EOFError, TypeError):
                _store(dataset, folder)
            with suppress(OSError, ValueError, EOFError):  # Another process may have stored it first.
                return _load(folder)
        return dataset
    finally:
        shutil.rmtree(scratch.folder, ignore_errors=True)


def file_behind(array: np.ndarray) -> np.memmap | None:
    """The memory map that this array is the whole of, if any."""
    mapped = array.base
    if not isinstance(mapped, np.memmap) or (mapped.shape, mapped.dtype) != (array.shape, array.dtype):
        return None
    return mapped if array.flags.c_contiguous and Path(str(mapped.filename)).exists() else None


def _is_big(arrays: dict[str, np.ndarray]) -> bool:
    return sum(array.nbytes for key, array in arrays.items() if key not in PER_EPISODE) >= MIN_BYTES


def _store(dataset: Dataset, folder: Path) -> None:
    arrays = dataset.arrays() | {key: getattr(dataset, key) for key in PER_EPISODE}
    index = {
        "keys": list(arrays),
        "final_observations": dataset.final_observations,
        "metadata": dataset.metadata,
        "provenance": asdict(dataset.provenance),
    }
    with files.atomic(folder) as unfinished:
        unfinished.mkdir()
        for number, array in enumerate(arrays.values()):  # Keys come from the file, so they never become paths.
            if (mapped := file_behind(array)) is not None:
                Path(str(mapped.filename)).replace(unfinished / f"{number}.npy")
            else:
                np.save(unfinished / f"{number}.npy", np.ascontiguousarray(array), allow_pickle=False)
        (unfinished / "index.json").write_text(json.dumps(index))


def _load(folder: Path) -> Dataset:
    index = json.loads((folder / "index.json").read_text())
    arrays = {key: np.asarray(np.load(folder / f"{i}.npy", mmap_mode="r")) for i, key in enumerate(index["keys"])}
    if not _is_big(arrays):  # They can then be edited, like those of any other small dataset.
        arrays = {key: array.copy() for key, array in arrays.items()}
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
