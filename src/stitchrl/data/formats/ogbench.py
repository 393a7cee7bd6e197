"""OGBench's npz: one row a step, with `terminals` on each episode's last row, which is never a true termination."""

import json
import zipfile
from pathlib import Path

import numpy as np
from isal import isal_zlib

from ...errors import UserError
from ..cache import Scratch
from ..checks import check_table, column, flags
from ..dataset import Dataset
from ..spaces import leaves
from . import d4rl
from .table import NOTE, make_note, observations_in, provenance, read_note, require_keys, under

OWN_KEYS = ("observations", "actions", "terminals", "rewards", "episodes")


def read(path: Path, scratch: Scratch) -> Dataset:
    where, arrays = str(path), {}
    with zipfile.ZipFile(path) as archive:
        for entry in (entry for entry in archive.infolist() if entry.filename.endswith(".npy")):
            key = entry.filename.removesuffix(".npy")
            try:
                with archive.open(entry) as stream:
                    if entry.compress_type == zipfile.ZIP_DEFLATED:  # The same format, inflated faster.
                        stream._decompressor = isal_zlib.decompressobj(-15)  # type: ignore[attr-defined]
                    arrays[key] = scratch.unpack(stream, entry.file_size)
            except UserError:
                raise
            except ValueError as error:
                raise UserError(f"{where}: '{key}' is not a plain array ({error}). Pickles are never loaded.") from None
    note = read_note(where, arrays.pop(NOTE, None))
    renamed = not (note or arrays.keys() >= {"observations", "actions", "terminals"}) and d4rl.rename_aliases(arrays)
    foreign = ("rewards", "timeouts", "truncations", "next_observations", "episode_starts")
    if renamed or (not note and any(under(key, arrays) for key in foreign)):
        # OGBench has none of these. They mark D4RL's table saved as npz, in which a terminal is a true termination.
        return d4rl.from_table(where, arrays, note)

    require_keys(where, arrays, ("observations", "actions", "terminals"))
    observations = observations_in(arrays)
    required = {key: arrays[key] for key in ("actions", "terminals", "rewards") if key in arrays}
    rows = check_table(where, leaves({"observations": observations}) | required)
    last = flags(where, "terminals", arrays["terminals"])
    ends = np.union1d(np.flatnonzero(last) + 1, [rows])
    others = {key: array for key, array in arrays.items() if key.partition("/")[0] not in OWN_KEYS}
    extras, metadata = d4rl.split_extras(others, rows)
    return Dataset(
        observations,
        arrays["actions"],
        ends,
        terminated=arrays.get("episodes/terminated", np.zeros(len(ends), bool)),
        truncated=arrays.get("episodes/truncated", last[ends - 1]),
        rewards=column(where, "rewards", arrays["rewards"]) if "rewards" in arrays else None,
        final_observations=note.get("final_observations", False),
        extras=extras,
        metadata=note.get("metadata", {}) | metadata,
        provenance=provenance(note, "ogbench"),
    )


def write(dataset: Dataset, path: Path) -> None:
    terminals = np.zeros(len(dataset.actions), bool)
    terminals[dataset.ends - 1] = True
    arrays = {key: array for key, array in dataset.arrays().items() if not key.startswith("infos/")}
    for name, array in dataset.extras.items():  # OGBench keeps `qpos` and the like at the top.
        arrays[f"infos/{name}" if name.partition("/")[0] in (*OWN_KEYS, NOTE) else name] = array
    arrays |= {
        "terminals": terminals,
        "episodes/terminated": dataset.terminated,
        "episodes/truncated": dataset.truncated,
        NOTE: np.array(json.dumps(make_note(dataset, final_observations=dataset.final_observations))),
    }
    # Unlike `np.savez_compressed`, this stamps no time on the entries, so the same data always has the same hash.
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for key, array in arrays.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as entry:
                # The same format, several times as fast. Regenerated states keep zlib's bytes: runs know them by hash.
                if array.dtype == np.uint8 or not dataset.provenance.recipe:
                    entry._compressor = isal_zlib.compressobj(1, wbits=-15)  # type: ignore[attr-defined]
                np.lib.format.write_array(entry, array, allow_pickle=False)
