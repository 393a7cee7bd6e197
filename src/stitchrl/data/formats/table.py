"""What the formats share: arrays by key, and the note in which stitchrl keeps what a format has no place for."""

import json
from collections.abc import Container, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import h5py
import numpy as np
from isal import isal_zlib

from ... import machine
from ...errors import UserError
from ..dataset import Dataset, Provenance
from ..spaces import Observations, from_leaves

NOTE = "stitchrl"  # The key of a JSON note, which the formats' own readers ignore.
NOTE_VERSION = 1


def under(group: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    """The entries in a group, by their names inside it. If the key is itself an array, its name is ""."""
    return {key[len(group) + 1 :]: value for key, value in arrays.items() if f"{key}/".startswith(f"{group}/")}


def observations_in(arrays: Mapping[str, np.ndarray]) -> Observations:
    return from_leaves(under("observations", arrays))


def require_keys(where: str, arrays: Mapping[str, Any], keys: Iterable[str]) -> None:
    for key in keys:
        if not under(key, arrays):
            held = ", ".join(list(arrays)[:12]) or "nothing"
            raise UserError(f"{where} has no '{key}' array. It holds: {held}.")


def read_hdf5(where: str, group: h5py.Group, skip: Container[str] = ()) -> dict[str, np.ndarray]:
    """Every array in an HDF5 group, with text as NumPy strings."""
    arrays = {}

    def visit(name: str, item: h5py.HLObject) -> None:
        is_view = name.startswith("virtual/")  # D4RL's, of its own rows.
        if isinstance(item, h5py.Dataset) and not is_view and name not in skip:
            if item.external:
                raise UserError(f"{where}: '{name}' keeps its values in another file. Save them in this one.")
            text = h5py.check_string_dtype(item.dtype)
            arrays[name] = np.asarray(item.asstr()[()], str) if text else _values(item)

    group.visititems(visit)
    return arrays


def _values(item: h5py.Dataset) -> np.ndarray:
    """HDF5 inflates a big gzipped array on one core, with a slow library. This does it on all, with a fast one."""
    only_gzip = item.compression == "gzip" and item.id.get_create_plist().get_nfilters() == 1
    if not (only_gzip and item.nbytes > 1 << 20 and item.dtype.kind in "biuf"):
        return np.asarray(item[()])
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
    for name, array in arrays.items():
        group[name] = array.astype(h5py.string_dtype()) if array.dtype.kind == "U" else array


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
