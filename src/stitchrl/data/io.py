"""Reading and writing datasets in any supported format."""

import hashlib
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
from isal import isal_zlib

from .. import files
from ..errors import UserError, unknown
from .cache import MIN_BYTES, Scratch, cached
from .dataset import Dataset
from .formats import d3rlpy, d4rl, dqn_replay, minari, ogbench, rlds, robomimic

FORMATS = ("ogbench", "d4rl", "minari", "minari-arrow", "minari-parquet", "dqn-replay")
SUFFIXES = {".npz": "ogbench", ".hdf5": "d4rl", ".h5": "d4rl", "": "minari"}
# What NumPy, h5py, Arrow and JSON raise on a file that is cut off or is not what it claims to be.
DAMAGE: tuple[Any, ...] = (
    OSError,
    ValueError,
    KeyError,
    IndexError,
    TypeError,
    EOFError,
    AttributeError,
    zipfile.BadZipFile,
    zlib.error,
    isal_zlib.error,
)
SETTLED = 2 * 10**9  # Nanoseconds. A file that changed more lately could change again within one tick of its clock.


def validation_path(path: Path) -> Path:
    """OGBench's convention: `name-val.npz` beside `name.npz`."""
    return path.with_name(f"{path.stem}-val{path.suffix}")


def read(path: Path, **choices: Any) -> Dataset:
    """The dataset at a path, with its validation split if one lies beside it. Its values are not yet checked.

    `share` takes the first part of each checkpoint of a DQN replay. `picture` is the shape of the image that each row
    of an HDF5 table holds as flat numbers from 0 to 1.
    """
    dataset, beside = _read_one(path, **choices), validation_path(path.absolute())
    return replace(dataset, validation=_read_one(beside, **choices)) if beside.exists() else dataset


def read_shards(shards: Sequence[Path], path: Path) -> Dataset:
    """TFRecords, which `path` stands for."""
    with reporting_damage(path):
        sha256 = checksum(*shards)
        features = checksum(*shards[0].parent.glob("features.json"))
        return _from(cached(f"{sha256}-{features[:8]}", lambda _: rlds.read(shards)), path, sha256)


def _from(dataset: Dataset, path: Path, sha256: str) -> Dataset:
    origin = replace(dataset.provenance, path=str(path.resolve()), sha256=sha256)
    return replace(
        dataset, provenance=origin, validation=dataset.validation and _from(dataset.validation, path, sha256)
    )


def checksum(*paths: Path) -> str:
    """The SHA-256 of files, or of those in a folder. It is worked out once, for as long as they are untouched."""
    parts = [file for path in paths for file in files.files_in(path) if file == path or file.name[0] != "."]
    states = [(str(file.resolve()), (state := file.stat()).st_ino, state.st_size, state.st_ctime_ns) for file in parts]
    if sum(size for *_, size, _ in states) < MIN_BYTES or any(time.time_ns() - at < SETTLED for *_, at in states):
        return files.sha256(*parts)
    known = files.home() / "cache" / "checksums" / hashlib.sha256(repr(states).encode()).hexdigest()
    with suppress(OSError):
        return known.read_text()
    sha256 = files.sha256(*parts)
    with suppress(OSError):
        files.write(known, sha256)
    return sha256


def _read_one(path: Path, share: float | None = None, picture: tuple[int, ...] | None = None) -> Dataset:
    reader: Callable[[Scratch], Dataset]
    if folder := dqn_replay.logs_folder(path):
        reader, path = partial(dqn_replay.read, folder, share=1 if share is None else share), folder
    elif share is not None:
        raise UserError(f"Only a DQN replay can be read in part, and {path} is not one.")
    elif folder := minari.data_folder(path):
        reader, path = (lambda _: minari.read(folder)), folder
    elif path.is_dir():
        raise UserError(f"{path} is not a Minari dataset, a DQN replay, or a folder of tables or TFRecords.")
    elif not path.stat().st_size:
        raise UserError(f"{path} is empty (0 bytes). Export or download it again.")
    elif zipfile.is_zipfile(path):
        reader = partial(ogbench.read, path)
    elif h5py.is_hdf5(path):
        reader = partial(_read_hdf5, path, picture)
    elif path.suffix and path.suffix.lower() in SUFFIXES:
        raise UserError(f"{path} is truncated or is not a {path.suffix} file. Export or download it again.")
    else:
        raise UserError(
            f"{path} is not an npz, an HDF5 or TFRecord file, or a table in .csv, .tsv, .parquet or .jsonl. Pickles "
            "are never loaded."
        )
    with reporting_damage(path):
        sha256 = checksum(path)
        if share not in (None, 1):  # Each share is a dataset of its own.
            sha256 = hashlib.sha256(f"{sha256}@{share}".encode()).hexdigest()
        dataset = cached(sha256 + "-pictures" * bool(picture), reader)
    if dataset.provenance.format == "dqn-replay":
        dataset = replace(dataset, metadata=dqn_replay.described(path))
    return _from(dataset, path, sha256)


def _read_hdf5(path: Path, picture: tuple[int, ...] | None, scratch: Scratch) -> Dataset:
    with h5py.File(path, "r") as file:
        if "num_episodes" in file and "columns" in file:
            return d3rlpy.read(file, str(path))
        if robomimic.is_one(file):
            return robomimic.read(file, str(path))
        return d4rl.read(file, str(path), picture, scratch)


@contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except MemoryError as error:
        raise UserError(f"{path} does not fit in this machine's memory ({error}). Split it by episodes.") from error
    except DAMAGE as error:
        cause = f"{type(error).__name__}: {error}"
        raise UserError(f"{path} is truncated or damaged ({cause}). Export or download it again.") from error


def format_of(path: Path, format: str | None = None) -> str:
    """The format to write: the one given, or the one that the suffix stands for."""
    format = format or SUFFIXES.get(path.suffix.lower())
    if format is None:
        raise UserError(f"{path} names no format. End it in .npz or .hdf5, or give no suffix for a Minari folder.")
    if format not in FORMATS:
        raise unknown("format", format, FORMATS, f"The formats are {', '.join(FORMATS)}.")
    return format


def write(dataset: Dataset, path: Path, format: str | None = None) -> list[Path]:
    """Save a dataset, and its validation split beside it. Returns the paths written."""
    format = format_of(path, format)
    # The main file comes last: once it exists, the dataset is whole.
    splits = {validation_path(path): dataset.validation, path: dataset}
    files.refuse_existing(*reversed(splits))
    written: list[Path] = []
    try:
        for target, split in splits.items():
            if split is not None:
                _write_one(split, target, format)
                written.insert(0, target)
    except BaseException:
        files.remove(*written)
        raise
    return written


def _write_one(dataset: Dataset, path: Path, format: str) -> None:
    with files.atomic(path) as unfinished:
        if writer := {"ogbench": ogbench, "d4rl": d4rl, "dqn-replay": dqn_replay}.get(format):
            writer.write(dataset, unfinished)
        else:
            minari.write(dataset, unfinished, format.partition("-")[2] or "hdf5", dataset_id=path.name)
