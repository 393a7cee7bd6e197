"""Reading and writing datasets in any supported format."""

import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import h5py

from .. import files
from ..errors import UserError, unknown
from .cache import cached
from .dataset import Dataset
from .formats import d3rlpy, d4rl, minari, ogbench

FORMATS = ("ogbench", "d4rl", "minari", "minari-arrow", "minari-parquet")
SUFFIXES = {".npz": "ogbench", ".hdf5": "d4rl", ".h5": "d4rl", "": "minari"}
# What NumPy, h5py, Arrow and JSON raise on a file that is cut off or is not what it claims to be.
DAMAGE = (OSError, ValueError, KeyError, IndexError, TypeError, EOFError, zipfile.BadZipFile, zlib.error)


def validation_path(path: Path) -> Path:
    """OGBench's convention: `name-val.npz` beside `name.npz`."""
    return path.with_name(f"{path.stem}-val{path.suffix}")


def read(path: Path) -> Dataset:
    """The dataset at a path, with its validation split if one lies beside it. Its values are not yet checked."""
    dataset, beside = _read_one(path), validation_path(path.absolute())
    return replace(dataset, validation=_read_one(beside)) if beside.exists() else dataset


def _read_one(path: Path) -> Dataset:
    reader: Callable[[Path], Dataset] | None
    if folder := minari.data_folder(path):
        reader, path = minari.read, folder
    elif path.is_dir():
        raise UserError(f"{path} is not a Minari dataset: it has no data/metadata.json.")
    elif not path.stat().st_size:
        raise UserError(f"{path} is empty (0 bytes). Export or download it again.")
    elif zipfile.is_zipfile(path):
        reader = None
    elif h5py.is_hdf5(path):
        reader = _read_hdf5
    elif path.suffix and path.suffix.lower() in SUFFIXES:
        raise UserError(f"{path} is truncated or is not a {path.suffix} file. Export or download it again.")
    else:
        raise UserError(
            f"{path} is not an OGBench npz, a D4RL or d3rlpy HDF5 file, or a Minari folder. Pickles are never loaded."
        )
    with reporting_damage(path):
        sha256 = files.sha256(*(file for file in files.files_in(path) if file == path or file.name[0] != "."))
        dataset = cached(sha256, lambda unpack: reader(path) if reader else ogbench.read(path, unpack))
    return replace(dataset, provenance=replace(dataset.provenance, path=str(path.resolve()), sha256=sha256))


def _read_hdf5(path: Path) -> Dataset:
    with h5py.File(path, "r") as file:
        return (d3rlpy if "num_episodes" in file and "columns" in file else d4rl).read(file, str(path))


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
    with files.atomic(path) as partial:
        if format == "ogbench":
            ogbench.write(dataset, partial)
        elif format == "d4rl":
            d4rl.write(dataset, partial)
        else:
            minari.write(dataset, partial, format.partition("-")[2] or "hdf5", dataset_id=path.name)
