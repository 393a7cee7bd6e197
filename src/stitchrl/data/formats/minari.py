"""Minari: a folder of episodes, each with one more observation than actions, and a `metadata.json`.

The environment's description is kept as data. Its entry point is never imported.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import UserError
from ..checks import check_table, column, flags
from ..dataset import Dataset
from ..spaces import Box, declaration, leaves, nest
from . import minari_storage
from .minari_storage import PER_STEP, Episode
from .table import NOTE, make_note, observations_in, plain, provenance, read_note, require_keys, under

STORAGES = ("hdf5", "arrow", "parquet")
JSON_STRINGS = {
    "env_spec": "env",
    "eval_env_spec": "eval_env",
    "observation_space": "observation_space",
    "action_space": "action_space",
}
ABOUT_STORAGE = (
    "dataset_id",
    "data_format",
    "dataset_size",
    "total_episodes",
    "total_steps",
    "minari_version",
    "jpeg_encoding",
)
# Other formats can log a last step without its outcome, which Minari cannot. If the episode terminated there, the
# outcome is never used and we repeat the last observation. If not, an invented outcome would be a false transition,
# so the step is kept in the episode's attributes, under this name.
LAST_STEP = "unfinished_step"


def data_folder(path: Path) -> Path | None:
    """The folder with `metadata.json`, given that folder, its parent or one of its files."""
    if path.is_file():
        candidates = [path.parent] if path.name in ("main_data.hdf5", "metadata.json") else []
    else:
        candidates = [path / "data", path]
    return next((folder for folder in candidates if (folder / "metadata.json").is_file()), None)


def read(folder: Path) -> Dataset:
    stored = json.loads((folder / "metadata.json").read_text(encoding="utf-8-sig"))
    storage, count = stored.get("data_format", "hdf5"), stored["total_episodes"]
    if storage not in STORAGES:
        raise UserError(f"{folder}: 'data_format' is {storage!r}, and must be one of {', '.join(STORAGES)}.")
    if not count:
        raise UserError(f"{folder} is empty: 'total_episodes' is 0. Export the data again.")
    note = read_note(str(folder), stored.pop(NOTE, None))
    metadata = {ours: json.loads(text) for key, ours in JSON_STRINGS.items() if (text := stored.pop(key, None))}
    if None not in (scores := [stored.pop("ref_min_score", None), stored.pop("ref_max_score", None)]):
        metadata["reference_scores"] = scores
    metadata["minari"] = {key: value for key, value in stored.items() if key not in ABOUT_STORAGE}
    trees = {"observations": metadata.get("observation_space", {}), "actions": metadata.get("action_space", {})}
    spaces = {key: space for name, tree in trees.items() for key, space in _walk(name, tree)}
    final_observations = note.get("final_observations", True)

    parts: dict[str, list[np.ndarray]] = {}
    sizes, terminated, truncated, metadata["episodes"] = [], [], [], []
    for index, (arrays, attributes) in enumerate(minari_storage.read(folder, storage, count, spaces)):
        where = f"{folder}, episode_{index}"
        require_keys(where, arrays, ("observations", *PER_STEP))
        if "actions" not in arrays:
            raise UserError(f"{where}: 'actions' has named parts, and only a single array of actions is supported.")
        steps = check_table(where, {key: arrays[key] for key in PER_STEP})
        rows = check_table(where, leaves({"observations": observations_in(arrays)}))
        if rows != steps + 1:
            raise UserError(f"{where}: 'observations' has {rows} rows; {steps} actions need {steps + 1}.")
        terminated.append(flags(where, "terminations", arrays.pop("terminations"))[-1])
        truncated.append(flags(where, "truncations", arrays.pop("truncations"))[-1])
        arrays["rewards"] = column(where, "rewards", arrays["rewards"])
        last_step = attributes.pop(LAST_STEP, {})
        sizes.append(rows if final_observations or last_step else steps)
        for key, array in arrays.items():
            if len(array) == steps:  # Some recorders also keep infos for the steps only.
                padding = np.broadcast_to(np.asarray(last_step.get(key, 0), array.dtype), (1, *array.shape[1:]))
                array = np.concatenate([array, padding])
            parts.setdefault(key, []).append(array[: sizes[-1]])
        metadata["episodes"].append(attributes)

    joined = {}
    for key in list(parts):
        pieces = parts.pop(key)
        if [len(piece) for piece in pieces] == sizes and len({piece.shape[1:] for piece in pieces}) == 1:
            joined[key] = np.concatenate(pieces)
        elif key.startswith("infos/"):  # Not an array by rows, but still the user's.
            metadata.setdefault("ragged_infos", {})[key] = [plain(piece) for piece in pieces]
        else:
            raise UserError(f"{folder}: '{key}' does not have the same shape in every episode.")
    origin = provenance(note, f"minari-{storage}")
    return Dataset(
        observations_in(joined),
        joined["actions"],
        np.cumsum(sizes),
        np.array(terminated),
        np.array(truncated),
        None if note.get("no_rewards") else joined["rewards"],
        final_observations,
        under("infos", joined),
        note.get("metadata", {}) | metadata,
        replace(origin, name=origin.name or stored.get("dataset_id") or ""),
    )


def write(dataset: Dataset, path: Path, storage: str, dataset_id: str) -> None:
    metadata = {"observation_space": _space_of(nest(leaves(dataset.observations)))} | dataset.metadata
    if "action_space" not in metadata:
        metadata["action_space"] = _action_space(dataset)
    stored: dict[str, Any] = metadata.pop("minari", {}) | {"jpeg_encoding": False}
    stored |= {key: json.dumps(metadata.pop(ours)) for key, ours in JSON_STRINGS.items() if ours in metadata}
    if "reference_scores" in metadata:
        stored["ref_min_score"], stored["ref_max_score"] = metadata.pop("reference_scores")
    metadata.pop("episodes", None)
    note = make_note(dataset, final_observations=dataset.final_observations, no_rewards=dataset.rewards is None)
    stored |= {
        "dataset_id": dataset_id,
        "data_format": storage,
        "total_episodes": dataset.episodes,
        "total_steps": int(_steps(dataset).sum()),
        "minari_version": "0.5.3",  # The release whose layout this is; Minari opens only versions that it knows.
        NOTE: json.dumps(note | {"metadata": metadata}),
    }
    spaces = _walk("observations", json.loads(stored["observation_space"]))
    folder = path / "data"
    folder.mkdir(parents=True)
    minari_storage.write(folder, storage, _episodes(dataset), {key for key, s in spaces if s["type"] == "Tuple"})
    (folder / "metadata.json").write_text(json.dumps(stored))


def _steps(dataset: Dataset) -> np.ndarray:
    """The steps of each episode as Minari counts them."""
    unfinished = ~dataset.terminated & (dataset.lengths > 1) & (not dataset.final_observations)
    return dataset.lengths - unfinished


def _episodes(dataset: Dataset) -> Iterator[Episode]:
    arrays = {"rewards": np.zeros(len(dataset.actions), np.float32)} | dataset.arrays()
    layout = zip(dataset.starts, dataset.ends, _steps(dataset), dataset.lengths, strict=True)
    for index, (start, end, steps, length) in enumerate(layout):
        rows = np.minimum(np.arange(start, start + steps + 1), end - 1)
        episode = {key: array[rows[:-1] if key in PER_STEP else rows] for key, array in arrays.items()}
        for key, flag in (("terminations", dataset.terminated), ("truncations", dataset.truncated)):
            episode[key] = (np.arange(steps) == steps - 1) & flag[index]
        attributes = {"id": index, "total_steps": int(steps)}
        if "episodes" in dataset.metadata:
            attributes |= dataset.metadata["episodes"][index]
        if steps < length:
            attributes[LAST_STEP] = {key: plain(arrays[key][end - 1]) for key in ("actions", "rewards")}  # type: ignore[assignment]
        yield episode, attributes


def _walk(key: str, space: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    yield key, space
    children = space.get("subspaces", {})
    for name, child in children.items() if isinstance(children, dict) else enumerate(children):
        yield from _walk(f"{key}/{name}", child)


def _space_of(node: Any, low: Any = None, high: Any = None) -> dict[str, Any]:
    if isinstance(node, dict):
        return {"type": "Dict", "subspaces": {name: _space_of(child) for name, child in node.items()}}
    if low is None:
        low, high = (-np.inf, np.inf) if node.dtype.kind == "f" else (int(node.min()), int(node.max()))
    shape = node.shape[1:]
    low, high = (np.resize(bound, shape).tolist() for bound in (low, high))
    return {"type": "Box", "dtype": str(node.dtype), "shape": list(shape), "low": low, "high": high}


def _action_space(dataset: Dataset) -> dict[str, Any]:
    space = dataset.action_space
    return _space_of(dataset.actions, space.low, space.high) if isinstance(space, Box) else declaration(space)
