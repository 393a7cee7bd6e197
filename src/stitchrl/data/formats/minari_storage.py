"""Minari's three ways to store episodes. An episode is its arrays by key, and its attributes."""

import io
import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import h5py
import numpy as np
from PIL import Image

from ...errors import UserError, require
from ..spaces import leaves, nest
from .table import plain, read_hdf5, write_hdf5

Episode = tuple[dict[str, np.ndarray], dict[str, Any]]
Spaces = dict[str, dict[str, Any]]  # Minari's description of each leaf space, by its key in an episode.
COUNTS = ("id", "total_steps")  # Attributes that follow from an episode's place and arrays.
PER_STEP = ("actions", "rewards", "terminations", "truncations")  # These have one row fewer than the observations.


def read(folder: Path, storage: str, count: int, spaces: Spaces) -> Iterator[Episode]:
    if storage != "hdf5":
        yield from (_read_arrow(folder / str(index), storage, spaces) for index in range(count))
        return
    images = {key: space["shape"] for key, space in spaces.items() if _is_image(space)}
    with h5py.File(path := folder / "main_data.hdf5", "r") as file:
        if len(file) != count:
            raise UserError(f"{path} holds {len(file)} episodes, but metadata.json says {count}.")
        for index in range(count):
            group = file[f"episode_{index}"]
            arrays = {key.replace("/_index_", "/"): array for key, array in read_hdf5(str(path), group).items()}
            for key, shape in images.items():
                if key in arrays and list(arrays[key].shape[1:]) != shape:
                    arrays[key] = _decode_jpeg(frame.tobytes() for frame in arrays[key])
            attributes = group.attrs
            yield arrays, nest({key: plain(attributes[key]) for key in attributes if key not in COUNTS})


def write(folder: Path, storage: str, episodes: Iterable[Episode], tuples: set[str]) -> None:
    """`tuples` are the keys whose children are the members of a tuple space."""
    if storage != "hdf5":
        for index, episode in enumerate(episodes):
            _write_arrow(folder / str(index), storage, episode)
        return

    def stored(key: str) -> str:
        parent, _, name = key.rpartition("/")
        return f"{stored(parent)}/{'_index_' * (parent in tuples)}{name}" if parent else name

    with h5py.File(folder / "main_data.hdf5", "w", track_order=True) as file:
        for index, (arrays, attributes) in enumerate(episodes):
            group = file.create_group(f"episode_{index}")
            write_hdf5(group, {stored(key): array for key, array in arrays.items()})
            group.attrs.update({key: value for key, value in leaves(attributes).items() if value is not None})


def _is_image(space: dict[str, Any]) -> bool:
    return space.get("dtype") == "uint8" and len(space.get("shape", ())) in (2, 3)


def _decode_jpeg(frames: Iterable[bytes]) -> np.ndarray:
    return np.stack([np.asarray(Image.open(io.BytesIO(frame), formats=["JPEG"])) for frame in frames])


def _pyarrow(module: str = "") -> ModuleType:
    return require(f"pyarrow{module}", "arrow", "Minari's Arrow and Parquet storage")


def _read_arrow(folder: Path, storage: str, spaces: Spaces) -> Episode:
    types = _pyarrow().types
    if storage == "parquet":  # `read_table` would set up a scan of many files for each episode.
        with _pyarrow(".parquet").ParquetFile(folder / "part-0.parquet", pre_buffer=False) as file:
            table = file.read(use_threads=False)
    else:
        table = _pyarrow(".feather").read_table(folder / "part-0.arrow", use_threads=False)
    arrays = {}

    def decode(key: str, field: Any, values: Any) -> None:
        if types.is_struct(field.type):
            for child in field.type:
                decode(f"{key}/{child.name}", child, values.field(child.name))
        elif types.is_binary(field.type):
            arrays[key] = _decode_jpeg(values.to_pylist())
        elif types.is_fixed_size_list(field.type):
            noted = [int(size) for size in (field.metadata or {}).get(b"shape", b"-1").split(b",") if size]
            shape = spaces.get(key, {}).get("shape", noted)
            arrays[key] = values.flatten().to_numpy(zero_copy_only=False).reshape(len(values), *shape)
        else:
            array = values.to_numpy(zero_copy_only=False)
            arrays[key] = np.array(values.to_pylist()) if array.dtype == object else array

    for field in table.schema:
        decode(field.name, field, table[field.name].combine_chunks())
    unpadded = {key: array[:-1] if key.partition("/")[0] in PER_STEP else array for key, array in arrays.items()}
    attributes = json.loads((folder / "metadata.json").read_bytes())
    return unpadded, {key: value for key, value in attributes.items() if key not in COUNTS}


def _write_arrow(folder: Path, storage: str, episode: Episode) -> None:
    pa, (arrays, attributes) = _pyarrow(), episode

    def encode(name: str, node: Any) -> tuple[Any, Any]:
        shape = None
        if isinstance(node, dict):
            fields, children = zip(*(encode(key, child) for key, child in node.items()), strict=True)
            values = pa.StructArray.from_arrays(children, fields=fields)
        elif node.ndim == 1:
            values = pa.array(node)
        else:
            values = pa.FixedSizeListArray.from_arrays(node.ravel(), math.prod(node.shape[1:]))
            shape = {"shape": ",".join(map(str, node.shape[1:]))}
        return pa.field(name, values.type, metadata=shape), values

    padded = {
        key: np.concatenate([array, np.zeros_like(array[:1])]) if key in PER_STEP else array
        for key, array in arrays.items()
    }
    fields, columns = zip(*(encode(key, node) for key, node in nest(padded).items()), strict=True)
    table = pa.Table.from_arrays(columns, schema=pa.schema(fields))
    folder.mkdir()
    if storage == "parquet":
        _pyarrow(".parquet").write_table(table, folder / "part-0.parquet")
    else:
        _pyarrow(".feather").write_feather(table, folder / "part-0.arrow")
    (folder / "metadata.json").write_text(json.dumps(attributes))
