"""d3rlpy 2's HDF5, with a set of arrays for each episode. Its version 1 is D4RL's table, and is read as that."""

import h5py
import numpy as np

from ...errors import UserError
from ..checks import check_table, column
from ..dataset import Dataset
from ..spaces import from_leaves
from .table import provenance, read_hdf5, require_keys


def read(file: h5py.File, where: str) -> Dataset:
    arrays, parts = read_hdf5(where, file), dict[str, list[np.ndarray]]()
    if (count := int(arrays["num_episodes"])) < 1:
        raise UserError(f"{where} is empty: 'num_episodes' is {count}. Export the data again.")
    # A tuple of observations is saved as observations_<episode>_<part>.
    fields = [key.removeprefix("observations_0") for key in arrays if f"{key}_".startswith("observations_0_")] or [""]
    for i in range(count):
        keys = {f"observations{field}": f"observations_{i}{field}" for field in fields}
        keys |= {name: f"{name}_{i}" for name in ("actions", "rewards")}
        require_keys(where, arrays, (*keys.values(), f"terminated_{i}"))
        check_table(where, {key: arrays[key] for key in keys.values()})
        for name, key in keys.items():
            parts.setdefault(name, []).append(arrays.pop(key))
    ends = np.cumsum([len(part) for part in parts["actions"]])
    joined = {name: np.concatenate(parts.pop(name)) for name in list(parts)}
    actions, terminated = joined["actions"], np.array([arrays[f"terminated_{i}"] for i in range(count)], bool)
    # The file does not say which kind its actions are, and d3rlpy saves choices as floats too.
    if actions[0].size == 1 and actions.max() > 0 <= actions.min() and (actions == actions.round()).all():
        actions = actions.reshape(-1).astype(np.int32)
    observations = from_leaves({field.lstrip("_"): joined[f"observations{field}"] for field in fields})
    rewards = column(where, "rewards", joined["rewards"])
    return Dataset(observations, actions, ends, terminated, ~terminated, rewards, provenance=provenance({}, "d3rlpy"))
