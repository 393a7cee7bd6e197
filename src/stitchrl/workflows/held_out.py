"""Which episodes of a user's logs training never sees, and how to recognise later those that it did."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from .. import tensors
from ..data import Dataset
from ..data.spaces import Box, declaration
from ..errors import UserError
from ..training.run import Run

SHARE, FEWEST = 0.1, 5
SEEN, FORMAT = "trained_on.safetensors", 1


def usual_share(dataset: Dataset, has_environment: bool) -> float:
    """A benchmark is trained on whole, and so is a file whose policy can be judged in a simulator."""
    is_log = "table" in dataset.metadata or not has_environment
    return SHARE * (is_log and not (dataset.provenance.name or dataset.validation) and dataset.episodes >= FEWEST)


def split(dataset: Dataset, share: float) -> tuple[Dataset, dict[str, Any]]:
    """The data with a validation split, and the record of it. The choice does not depend on the run's seed."""
    if dataset.validation or dataset.episodes < 2:
        reason = (
            "has a validation split already" if dataset.validation else "is one episode, unless you give a --horizon"
        )
        raise UserError(f"--holdout sets whole episodes aside, and {dataset.label} {reason}.")
    times = dataset.extras.get("time", np.zeros(len(dataset.actions)))[dataset.starts]
    timed = times.ndim == 1 and bool(np.ptp(times))
    shuffled = np.random.default_rng(0).permutation(dataset.episodes)
    order = shuffled[np.argsort(times[shuffled], kind="stable")] if timed else shuffled
    count = min(max(1, round(share * dataset.episodes)), dataset.episodes - 1)
    held = np.sort(order[-count:])
    if not isinstance(space := dataset.action_space, Box):  # A choice stays possible if only these took it.
        dataset = replace(dataset, metadata=dataset.metadata | {"action_space": declaration(space)})
    record = {"which": "the latest" if timed else "drawn at random", "episodes": held.tolist()}
    record |= (
        {"first_rows": dataset.extras["row"][dataset.starts[held]].tolist()} if "table" in dataset.metadata else {}
    )
    return replace(dataset.select(order[:-count]), validation=dataset.select(held)), record


def fingerprints(dataset: Dataset) -> np.ndarray:
    """A hash of each episode's first observation, rewards and any time, which other files of the same logs share."""
    assert dataset.rewards is not None
    rewards = np.add.reduceat(
        np.float32(dataset.rewards).view(np.uint32) * dataset.logged, dataset.starts, dtype=np.uint64
    )
    times = np.asarray(dataset.extras.get("time", dataset.logged)[dataset.starts], float).reshape(dataset.episodes, -1)
    firsts = np.sort(dataset.vectors(dataset.starts), axis=1)[:, -64:].view(np.uint32)
    parts = np.column_stack([rewards, firsts, times[:, 0].copy().view(np.uint64)])
    return (
        (parts ^ parts >> np.uint64(29))
        * np.uint64(0x9E3779B97F4A7C15) ** np.arange(1, parts.shape[1] + 1, dtype=np.uint64)
    ).sum(1)


def _remembered(run: Run | None) -> np.ndarray | None:
    exists = run and (run.path / SEEN).exists()
    return tensors.load(run.path / SEEN, "list of episodes", FORMAT)[0]["episodes"] if run and exists else None


def remember(run: Run, seen: np.ndarray, predecessor: Run | None) -> None:
    parts = [part for part in (seen, _remembered(predecessor)) if part is not None]
    tensors.save(run.path / SEEN, {"episodes": np.concatenate(parts)}, {"kind": "list of episodes", "format": FORMAT})


def seen_by(runs: list[Run | None], dataset: Dataset) -> list[np.ndarray | None]:
    """For each policy's run, which episodes it was trained on, or None if that is unknown."""
    own = fingerprints(dataset)
    telling = len(np.unique(own)) > 0.9 * len(own)  # With few states and rewards, episodes are alike by chance.

    def seen(run: Run) -> np.ndarray | None:
        config, before = run.config() or {}, _remembered(run)
        found = np.isin(own, before) if telling and before is not None else None
        trained_on = config.get("dataset") or {}
        if trained_on.get("sha256") != dataset.provenance.sha256 or (found is not None and "init" in config):
            return found
        if trained_on["episodes"] != dataset.episodes:  # The same file, cut in another way.
            return np.ones(dataset.episodes, bool)
        held = json.loads(file.read_text())["episodes"] if (file := run.path / "held_out.json").exists() else []
        return ~np.isin(np.arange(dataset.episodes), held)

    known = {path: seen(Run(path)) for path in {run.path for run in runs if run}}
    return [known[run.path] if run else None for run in runs]
