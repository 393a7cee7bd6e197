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

OWN_KEYS = ("obs", "next_obs", "actions", "rewards", "dones")


def is_one(file: h5py.File) -> bool:
    return isinstance(data := file.get("data"), h5py.Group) and any(re.fullmatch(r"demo_\d+", name) for name in data)


def read(file: h5py.File, where: str) -> Dataset:
    names = sorted((name for name in file["data"] if re.fullmatch(r"demo_\d+", name)), key=lambda name: int(name[5:]))
    parts, following, about = [], [], []
    for name in names:
        arrays, place = read_hdf5(where, demo := file["data"][name]), f"{where}, {name}"
        require_keys(place, arrays, ("obs", "actions"))
        steps = {key: x for key, x in arrays.items() if key.partition("/")[0] in OWN_KEYS}
        rows = check_table(place, steps)
        others = {key: x for key, x in arrays.items() if key not in steps}
        extras = {key: x for key, x in others.items() if x.shape[:1] == (rows,) and not key.startswith("initial_state")}
        done = np.array(["dones" in arrays and arrays["dones"][-1].any()])
        rewards = column(place, "rewards", arrays["rewards"]) if "rewards" in arrays else None
        observations = from_leaves(under("obs", arrays))
        parts.append(Dataset(observations, arrays["actions"], np.array([rows]), done, ~done, rewards, extras=extras))
        if parts[-1].shapes() != parts[0].shapes():
            raise UserError(f"{place} does not hold the same arrays as {names[0]}. Save every demonstration alike.")
        following.append(under("next_obs", arrays))
        notes = {key: value for key, value in demo.attrs.items() if key not in ("model_file", "num_samples")}
        notes |= {key: x for key, x in others.items() if key not in extras}
        about.append({key: plain(x) for key, x in notes.items()})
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
