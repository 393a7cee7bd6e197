"""What the formats share: arrays by key, and the note in which stitchrl keeps what a format has no place for."""

import json
import math
from collections.abc import Container, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5o, h5p, h5s, h5t, h5z
from isal import isal_zlib

from ... import machine
from ...errors import UserError
from ..dataset import Dataset, Provenance
from ..spaces import Observations, from_leaves

NOTE = "stitchrl"  # The key of a JSON note, which the formats' own readers ignore.
NOTE_VERSION = 1


def under(group: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    """The entries in a group, by their names inside it. If the key is itself an array, its name is ""."""
    prefix = f"{group}/"
    return {key[len(prefix) :]: value for key, value in arrays.items() if key == group or key.startswith(prefix)}


def observations_in(arrays: Mapping[str, np.ndarray]) -> Observations:
    return from_leaves(under("observations", arrays))


def require_keys(where: str, arrays: Mapping[str, Any], keys: Iterable[str]) -> None:
    for key in keys:
        if key not in arrays and not under(key, arrays):
            held = ", ".join(list(arrays)[:12]) or "nothing"
            raise UserError(f"{where} has no '{key}' array. It holds: {held}.")


def read_hdf5(where: str, group: h5py.Group, skip: Container[str] = ()) -> dict[str, np.ndarray]:
    """Every array in an HDF5 group, with text as NumPy strings.

    It uses h5py's low-level calls, since its objects cost more to make than an episode's arrays cost to read.
    """
    names, arrays = list[bytes](), {}
    h5o.visit(group.id, names.append)
    for name in map(bytes.decode, names):
        is_view = name.startswith("virtual/")  # D4RL's, of its own rows.
        if not is_view and name not in skip and isinstance(item := h5o.open(group.id, name.encode()), h5d.DatasetID):
            arrays[name] = _values(f"{where}: '{name}'", item)
    return arrays


def _values(where: str, item: h5d.DatasetID) -> np.ndarray:
    storage, shape, dtype = item.get_create_plist(), item.shape, item.dtype
    sources = range(storage.get_virtual_count() if storage.get_layout() == h5d.VIRTUAL else 0)
    # The dataset's hash would not cover the other file, and HDF5 reads one that is missing as zeros.
    if storage.get_external_count() or any(storage.get_virtual_filename(n) != "." for n in sources):
        raise UserError(f"{where} keeps its values in another file. Save them in this one.")
    if h5py.check_string_dtype(dtype):
        return np.asarray(h5py.Dataset(item).asstr()[()], str)
    if dtype.kind not in "biuf" or shape is None:
        return np.asarray(h5py.Dataset(item)[()])
    only_gzip = storage.get_nfilters() == 1 and storage.get_filter(0)[0] == h5z.FILTER_DEFLATE
    if only_gzip and math.prod(shape) * dtype.itemsize > 1 << 20:
        return _inflated(h5py.Dataset(item))
    item.read(h5s.ALL, h5s.ALL, values := np.zeros(shape, dtype))
    return values


def _inflated(item: h5py.Dataset) -> np.ndarray:
    """HDF5 inflates a big gzipped array on one core, with a slow library. This does it on all, with a fast one."""
    values, shape, chunks = np.full(item.shape, item.fillvalue, item.dtype), item.chunks, []
    item.id.chunk_iter(lambda chunk: chunks.append(chunk.chunk_offset))

    def inflate(corner: tuple[int, ...], stored: tuple[int, bytes]) -> None:
        skipped, packed = stored
        chunk = np.frombuffer(packed if skipped else isal_zlib.decompress(packed), values.dtype).reshape(shape)
        place = values[tuple(slice(first, first + size) for first, size in zip(corner, shape, strict=True))]
        place[...] = chunk[tuple(map(slice, place.shape))]

    with ThreadPoolExecutor(machine.cores()) as pool:  # This thread holds h5py's lock, so it does the reading.
        list(pool.map(inflate, chunks, map(item.id.read_direct_chunk, chunks)))
    return values


def write_hdf5(group: h5py.Group, arrays: Mapping[str, np.ndarray]) -> None:
    """The low-level calls write the bytes that `group[name] = array` would, and cost less for each array."""
    storage, link = h5p.create(h5p.DATASET_CREATE), h5p.create(h5p.LINK_CREATE)
    storage.set_obj_track_times(False)
    link.set_create_intermediate_group(True)
    for name, array in arrays.items():
        if array.dtype.kind in "biuf" and array.ndim and name.isascii():
            item = h5d.create(group.id, None, kind := _hdf5_type(array.dtype), h5s.create_simple(array.shape), storage)
            item.write(h5s.ALL, h5s.ALL, np.ascontiguousarray(array), kind)
            h5o.link(item, group.id, name.encode(), link)
        else:
            group[name] = array.astype(h5py.string_dtype()) if array.dtype.kind == "U" else array


@cache
def _hdf5_type(dtype: np.dtype) -> h5t.TypeID:
    return h5t.py_create(dtype)


def plain(value: Any) -> Any:
    """An HDF5 attribute or a NumPy value, as JSON can hold it."""
    array = np.asarray(value)
    return (array.astype(str) if array.dtype.kind == "S" else array).tolist()


def make_note(dataset: Dataset, **more: Any) -> dict[str, Any]:
    origin = dataset.provenance
    note = {"version": NOTE_VERSION, "name": origin.name, "recipe": origin.recipe, "metadata": dataset.metadata}
    return note | more


def read_note(where: str, text: Any) -> dict[str, Any]:
    note = {} if text is None else json.loads(str(text))
    if note.get("version", NOTE_VERSION) > NOTE_VERSION:
        raise UserError(f"{where} was written by a newer stitchrl. Upgrade to open it.")
    return note


def provenance(note: Mapping[str, Any], format: str) -> Provenance:
    """A regenerated file says so itself, wherever it is moved and whatever it is converted to."""
    recipe = note.get("recipe")
    return Provenance(note.get("name", ""), "generate" if recipe else "file", format=format, recipe=recipe)
