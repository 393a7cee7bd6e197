"""One seed's whole progress. It is one file, so that a crash leaves the old checkpoint or the new, never a mixture."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .. import files, tensors
from ..errors import UserError
from .engine import Carry, Engine

FORMAT = 1
FILE, TIMING = "checkpoint.safetensors", "timing.json"  # Times stay apart, so equal runs have equal checkpoints.
ONLINE = "online."  # The prefix of the buffer's and the environments' arrays.


@dataclass
class Progress:
    seed: int
    folder: Path
    carry: Any = None  # A `Carry` while the seed is in training.
    step: int = 0
    rows: dict[int, dict[str, float]] = field(default_factory=dict)  # Logged metrics and scores, by step.
    timed_updates: int = 0
    seconds: float = 0.0
    saved_step: int | None = None
    online: Any = None  # Its `Interaction`, once the online phase has begun.


def named_leaves(tree: Any) -> dict[str, Any]:
    return {jax.tree_util.keystr(path, simple=True, separator="."): x for path, x in jax.tree.leaves_with_path(tree)}


def first_non_finite(tree: Any) -> str | None:
    floats = ((name, leaf) for name, leaf in named_leaves(tree).items() if jnp.issubdtype(leaf.dtype, jnp.floating))
    return next((name for name, leaf in floats if not np.isfinite(np.asarray(leaf)).all()), None)


def is_key(leaf: Any) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def save(progress: Progress) -> None:
    leaves = named_leaves(progress.carry)
    arrays = {name: np.asarray(jax.random.key_data(x) if is_key(x) else x) for name, x in leaves.items()}
    if progress.online:
        arrays |= {ONLINE + name: array for name, array in progress.online.state().items()}
    rows = [{"step": step} | dict(sorted(row.items())) for step, row in progress.rows.items()]
    tensors.save(
        progress.folder / FILE, arrays, {"kind": "checkpoint", "format": FORMAT, "step": progress.step, "rows": rows}
    )
    progress.saved_step = progress.step
    files.write_json(progress.folder / TIMING, {"updates": progress.timed_updates, "seconds": progress.seconds})


def read(seed: int, folder: Path, first_step: int = 0) -> Progress:
    """Where a seed stands. Its weights stay on disk until `restore`."""
    progress = Progress(seed, folder, step=first_step)
    if (folder / FILE).exists():
        header = tensors.load(folder / FILE, "checkpoint", FORMAT, arrays=False)[1]
        progress.step = progress.saved_step = header["step"]
        progress.rows = {row.pop("step"): row for row in header["rows"]}
        with suppress(OSError, ValueError, KeyError):  # Only the reported speed depends on it.
            timing = json.loads((folder / TIMING).read_text())
            progress.timed_updates, progress.seconds = timing["updates"], timing["seconds"]
    return progress


def restore(engine: Engine, progress: Progress) -> tuple[Carry, dict[str, np.ndarray]]:
    """The carry in a seed's checkpoint, or its first one, and what there is of its online phase."""
    if progress.saved_step is None:
        return engine.init(progress.seed), {}
    arrays, leaves = tensors.load(file := progress.folder / FILE, "checkpoint", FORMAT)[0], []
    for name in engine.shapes.totals:  # For a phase added later.
        arrays.setdefault(f"totals.{name}", np.zeros((), np.float32))
    for name, expected in named_leaves(engine.shapes).items():
        leaf = jax.device_put(arrays[name], may_alias=False) if name in arrays else None
        if leaf is not None and is_key(expected):
            leaf = jax.random.wrap_key_data(leaf)
        if leaf is None or leaf.shape != expected.shape:
            raise UserError(f"{file} does not fit the algorithm as it is now, at {name}. Choose another --out.")
        leaves.append(leaf)
    online = {name.removeprefix(ONLINE): array for name, array in arrays.items() if name.startswith(ONLINE)}
    return jax.tree.unflatten(jax.tree.structure(engine.shapes), leaves), online
