"""One seed's whole progress. It is one file, so that a crash leaves the old checkpoint or the new, never a mixture."""

import json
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


@dataclass
class Progress:
    seed: int
    folder: Path
    carry: Carry
    step: int = 0
    rows: dict[int, dict[str, float]] = field(default_factory=dict)  # Logged metrics and scores, by step.
    timed_updates: int = 0
    seconds: float = 0.0
    saved_step: int = 0


def named_leaves(tree: Any) -> dict[str, Any]:
    return {jax.tree_util.keystr(path, simple=True, separator="."): x for path, x in jax.tree.leaves_with_path(tree)}


def first_non_finite(tree: Any) -> str | None:
    floats = ((name, leaf) for name, leaf in named_leaves(tree).items() if jnp.issubdtype(leaf.dtype, jnp.floating))
    return next((name for name, leaf in floats if not np.isfinite(np.asarray(leaf)).all()), None)


def _is_key(leaf: Any) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def save(progress: Progress) -> None:
    leaves = named_leaves(progress.carry)
    arrays = {name: np.asarray(jax.random.key_data(x) if _is_key(x) else x) for name, x in leaves.items()}
    rows = [{"step": step} | dict(sorted(row.items())) for step, row in progress.rows.items()]
    tensors.save(
        progress.folder / FILE, arrays, {"kind": "checkpoint", "format": FORMAT, "step": progress.step, "rows": rows}
    )
    progress.saved_step = progress.step
    files.write_json(progress.folder / TIMING, {"updates": progress.timed_updates, "seconds": progress.seconds})


def resume_or_start(engine: Engine, seed: int, folder: Path) -> Progress:
    if not (folder / FILE).exists():
        return Progress(seed, folder, engine.init(seed))
    arrays, header = tensors.load(folder / FILE, "checkpoint", FORMAT)
    leaves = []
    for name, expected in named_leaves(engine.shapes).items():
        leaf = None if name not in arrays else jnp.array(arrays[name])
        if leaf is not None and _is_key(expected):
            leaf = jax.random.wrap_key_data(leaf)
        if leaf is None or leaf.shape != expected.shape:
            raise UserError(
                f"{folder / FILE} does not fit the algorithm as it is now, at {name}. Choose another --out."
            )
        leaves.append(leaf)
    carry = jax.tree.unflatten(jax.tree.structure(engine.shapes), leaves)
    rows = {row.pop("step"): row for row in header["rows"]}
    timing: dict[str, Any] = (
        json.loads((folder / TIMING).read_text()) if (folder / TIMING).exists() else {"updates": 0, "seconds": 0.0}
    )
    return Progress(seed, folder, carry, header["step"], rows, timing["updates"], timing["seconds"], header["step"])
