"""robomimic's HDF5: a group for each demonstration, with named observations. `mask/valid` is the validation split."""

import re
from dataclasses import replace

import h5py
import numpy as np

from ...errors import UserError
from ..checks import check_table, column
from ..dataset import Dataset
from ..spaces import from_leaves, leaves
from .d4rl import with_outcomes
from .table import plain, provenance, read_hdf5, require_keys, under


def is_one(file: h5py.File) -> bool:
    return isinstance(data := file.get("data"), h5py.Group) and any(re.fullmatch(r"demo_\d+", name) for name in data)


def read(file: h5py.File, where: str) -> Dataset:
    names = sorted((name for name in file["data"] if re.fullmatch(r"demo_\d+", name)), key=lambda name: int(name[5:]))
    parts, following, about = [], [], []
    for name in names:
        arrays, place = read_hdf5(where, demo := file["data"][name]), f"{where}, {name}"
        require_keys(place, arrays, ("obs", "actions"))
        steps = {
            key: x
            for key, x in arrays.items()
            if key.partition("/")[0] in ("obs", "next_obs", "actions", "rewards", "dones")
        }
        rows = check_table(place, steps)
        others = {key: array for key, array in arrays.items() if key not in steps}
        extras = {
            key: array
            for key, array in others.items()
            if array.shape[:1] == (rows,) and not key.startswith("initial_state")
        }
        done = np.array(["dones" in arrays and arrays["dones"][-1].any()])
        rewards = column(place, "rewards", arrays["rewards"]) if "rewards" in arrays else None
        parts.append(
            Dataset(
                from_leaves(under("obs", arrays)),
                arrays["actions"],
                np.array([rows]),
                done,
                ~done,
                rewards,
                extras=extras,
            )
        )
        if [(k, x.shape[1:]) for k, x in parts[-1].arrays().items()] != [
            (k, x.shape[1:]) for k, x in parts[0].arrays().items()
        ]:
            raise UserError(f"{place} does not hold the same arrays as {names[0]}. Save every demonstration alike.")
        following.append(under("next_obs", arrays))
        notes = {key: value for key, value in demo.attrs.items() if key not in ("model_file", "num_samples")}
        about.append(
            {key: plain(x) for key, x in (notes | {k: x for k, x in others.items() if k not in extras}).items()}
        )
    metadata = {"episodes": about, "robomimic": {key: plain(value) for key, value in file["data"].attrs.items()}}
    dataset = replace(Dataset.joined(parts), metadata=metadata, provenance=provenance({}, "robomimic"))
    if all(own.keys() == leaves(dataset.observations).keys() for own in following):
        dataset = with_outcomes(
            dataset, {key: np.concatenate([own[key] for own in following]) for key in following[0]}, find_resets=False
        )
    valid = np.isin(names, file["mask/valid"].asstr()[()]) if "mask/valid" in file else np.zeros(1, bool)
    if not valid.any() or valid.all():
        return dataset
    return replace(dataset.select(np.flatnonzero(~valid)), validation=dataset.select(np.flatnonzero(valid)))
