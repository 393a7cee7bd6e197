"""D4RL's HDF5: one flat table of steps, in which `terminals` are true terminations and `timeouts` are truncations."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ...errors import UserError
from ..cache import Scratch
from ..checks import Problem, check_table, column, flags
from ..dataset import Dataset, blocks
from ..spaces import fields_of, from_leaves, leaves
from .table import NOTE, make_note, plain, provenance, read_hdf5, read_note, require_keys, under, write_hdf5

OWN_KEYS = (
    "observations",
    "next_observations",
    "actions",
    "rewards",
    "terminals",
    "timeouts",
    "truncations",
    "episode_terminals",
    "episode_starts",
)
# Other names under which people save the same arrays.
ALIASES = {"observations": "observation obs states state", "actions": "action acts act", "rewards": "reward rews rew"}
ALIASES |= {"next_observations": "next_observation next_obs next_states next_state observations_next"}
ALIASES |= {"terminals": "terminal terminated terminations dones done", "timeouts": "timeout truncated"}
ALIASES |= {"episode_starts": "episode_start is_first"}
# What the table has no row for: the extras of final observations, and episode ends that carry neither flag.
FINAL_INFOS, UNFLAGGED = "metadata/final_infos", "metadata/unflagged_ends"


def read(file: h5py.File, where: str, picture: tuple[int, ...] | None, scratch: Scratch) -> Dataset:
    flat = {key: file[key] for key in ("observations", "next_observations") if picture and key in file}
    pictures = {key: _pictures(where, table, picture or (), scratch) for key, table in flat.items()}
    return from_table(where, read_hdf5(where, file, skip=pictures) | pictures, read_note(where, file.attrs.get(NOTE)))


def _pictures(where: str, table: h5py.Dataset, shape: tuple[int, ...], scratch: Scratch) -> np.ndarray:
    """Rows of numbers from 0 to 1, as the bytes that they were made from."""
    if table.size != len(table) * math.prod(shape):
        raise UserError(f"{where}: '{table.name[1:]}' must hold pictures of shape {shape}, but has {table.shape}.")
    pictures = scratch.empty((len(table), *shape), np.uint8)
    for rows in blocks(table):
        block = table[rows].reshape(-1, *shape)
        if block.dtype != np.uint8 and len(bad := np.argwhere(~((block >= 0) & (block <= 1)))):
            raise UserError(
                f"{where}: '{table.name[1:]}' must lie from 0 to 1, and row {rows.start + bad[0, 0]} does not."
            )
        pictures[rows] = block if block.dtype == np.uint8 else np.rint(255 * block)
    return pictures


def from_table(where: str, arrays: dict[str, np.ndarray], note: dict[str, Any]) -> Dataset:
    """Takes over `arrays`, and empties it as it goes, so that a large table is not held twice."""
    rename_aliases(arrays)
    marks = [key for key in ("timeouts", "truncations", "episode_starts") if key in arrays]
    require_keys(where, arrays, ("observations", "actions", *["terminals"] * (not marks)))
    table = {key: arrays.pop(key) for own in OWN_KEYS for key in list(arrays) if key.partition("/")[0] == own}
    rows = check_table(where, table)
    terminals = flags(where, "terminals", table.get("terminals", np.zeros(rows)))
    timeouts, doubled = np.zeros(rows, bool), None
    if "episode_starts" in table:
        timeouts = np.append(flags(where, "episode_starts", table["episode_starts"])[1:], True) & ~terminals
    for key in table.keys() & {"timeouts", "truncations"}:
        timeouts |= flags(where, key, table[key])
    if "episode_terminals" in table:  # d3rlpy's form of this table, whose `terminals` may also mark earlier rows.
        boundaries = flags(where, "episode_terminals", table["episode_terminals"])
        if len(early := np.flatnonzero(terminals & ~boundaries)):
            text = f"'terminals', row {early[0]} (and {len(early) - 1} more): set before its episode's last row too."
            doubled = Problem("terminals", int(early[0]), len(early), f"{text} 'episode_terminals' decides instead.")
        terminals, timeouts = terminals & boundaries, boundaries & ~terminals
    actions = table["actions"]
    if arrays.get("discrete_action", np.False_).all() and (actions == actions.round()).all():  # d3rlpy says so.
        actions = actions.astype(np.int32)
    rewards = column(where, "rewards", table["rewards"]) if "rewards" in table else None
    if note.get("no_rewards"):
        rewards = None
    observations, following = under("observations", table), under("next_observations", table)
    table.clear()
    if following and fields_of(following) != fields_of(observations):
        raise UserError(f"{where}: 'next_observations' and 'observations' have different shapes.")

    last = terminals | timeouts
    last[-1] = last[arrays.pop(UNFLAGGED, np.zeros(0, int))] = True
    final_infos = under(FINAL_INFOS, arrays)
    extras, metadata = split_extras({k: v for k, v in arrays.items() if not k.startswith(FINAL_INFOS)}, rows)
    arrays.clear()
    metadata |= {"notes": [asdict(doubled)]} if doubled else {}
    episodes = np.flatnonzero(last) + 1, terminals[last], timeouts[last]
    about = note.get("metadata", {}) | metadata, provenance(note, "d4rl")
    dataset = Dataset(from_leaves(observations), actions, *episodes, rewards, False, extras, *about)
    return with_outcomes(dataset, following, final_infos) if following else dataset


def with_outcomes(
    dataset: Dataset, following: dict[str, np.ndarray], final_infos: Mapping[str, Any] = {}, find_resets: bool = True
) -> Dataset:
    """With final observations, from each row's next one. It takes over `following`, and empties it as it goes."""
    observations, last = dict(leaves(dataset.observations)), np.zeros(len(dataset.actions), bool)
    last[dataset.ends - 1] = True
    # A reset that no flag marks shows as a next observation that is not the next row.
    for name in following if find_resets else ():
        for cut in blocks(following[name][:-1]):
            last[cut] |= _jumps(following[name][cut], observations[name][cut.start + 1 : cut.stop + 1])
    ends = np.flatnonzero(last) + 1
    for name in observations:
        kind = np.result_type(observations[name], following[name])
        observations[name] = np.insert(np.asarray(observations[name], kind), ends, following.pop(name)[last], axis=0)

    def padded(array: np.ndarray, final: Any = None) -> np.ndarray:
        return np.insert(array, ends, np.zeros((), array.dtype) if final is None else final, axis=0)

    return replace(
        dataset,
        observations=from_leaves(observations),
        actions=padded(dataset.actions),
        ends=ends + np.arange(1, len(ends) + 1),
        terminated=np.isin(ends, dataset.ends[dataset.terminated]),
        truncated=np.isin(ends, dataset.ends[dataset.truncated]),
        rewards=None if dataset.rewards is None else padded(dataset.rewards),
        final_observations=True,
        extras={name: padded(array, final_infos.get(name)) for name, array in dataset.extras.items()},
    )


def rename_aliases(arrays: dict[str, np.ndarray]) -> bool:
    """Whether there were any. A group, such as `obs/joints`, keeps the names within it."""
    before = list(arrays)
    for own, others in ALIASES.items():
        groups = {key.partition("/")[0].lower(): key.partition("/")[0] for key in arrays}
        found = next((groups[name] for name in (own, *others.split()) if name in groups), None)
        if found and own not in groups.values():
            for key in [key for key in arrays if key.partition("/")[0] == found]:
                arrays[own + key.removeprefix(found)] = arrays.pop(key)
    return list(arrays) != before


def _jumps(following: np.ndarray, after: np.ndarray) -> np.ndarray:
    jumps = (following != after).reshape(len(after), -1).any(1)
    # The two copies may have been rounded to different precisions.
    close = np.isclose(following[jumps], after[jumps], rtol=1e-6, atol=1e-9, equal_nan=True)
    jumps[jumps] = ~close.all(tuple(range(1, close.ndim)))
    return jumps


def split_extras(arrays: dict[str, np.ndarray], rows: int) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The arrays with an entry for each row, and the others (such as a behaviour policy's weights) as metadata."""
    extras, attachments = {}, {}
    for key, array in arrays.items():
        if array.shape[:1] == (rows,) and not key.startswith("metadata/"):
            extras[key.removeprefix("infos/")] = array
        else:
            attachments[key] = plain(array)
    return extras, {"attachments": attachments} if attachments else {}


def write(dataset: Dataset, path: Path) -> None:
    logged, last = dataset.logged, np.cumsum(dataset.lengths) - 1
    note = make_note(dataset, no_rewards=dataset.rewards is None)
    note["metadata"] = {key: value for key, value in dataset.metadata.items() if key != "attachments"}
    with h5py.File(path, "w") as file:
        file.attrs[NOTE] = json.dumps(note)
        for key, array in dataset.arrays().items():
            write_hdf5(file, {key: array[logged] if dataset.final_observations else array})
        if dataset.rewards is None:  # D4RL's own loader insists on the key.
            file["rewards"] = np.zeros(dataset.steps, np.float32)
        for key, per_episode in (("terminals", dataset.terminated), ("timeouts", dataset.truncated)):
            marks = np.zeros(dataset.steps, bool)
            marks[last] = per_episode
            file[key] = marks
        if len(unflagged := last[~(dataset.terminated | dataset.truncated)]):
            file[UNFLAGGED] = unflagged
        if dataset.final_observations:
            for key, array in leaves({"next_observations": dataset.observations}).items():
                file[key] = array[1:][logged[:-1]]
            write_hdf5(file, {f"{FINAL_INFOS}/{name}": array[~logged] for name, array in dataset.extras.items()})
        write_hdf5(file, {key: np.array(value) for key, value in dataset.metadata.get("attachments", {}).items()})
