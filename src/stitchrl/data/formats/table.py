"""What the formats share: arrays by key, and the note in which stitchrl keeps what a format has no place for."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import h5py
import numpy as np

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


def read_hdf5(where: str, group: h5py.Group) -> dict[str, np.ndarray]:
    """Every array in an HDF5 group, with text as NumPy strings."""
    arrays = {}

    def visit(name: str, item: h5py.HLObject) -> None:
        if isinstance(item, h5py.Dataset) and not name.startswith("virtual/"):  # D4RL's views of its own rows.
            if item.external:
                raise UserError(f"{where}: '{name}' keeps its values in another file. Save them in this one.")
            text = h5py.check_string_dtype(item.dtype)
            arrays[name] = np.asarray(item.asstr()[()], str) if text else np.asarray(item[()])

    group.visititems(visit)
    return arrays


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
