"""True episodes from D4RL's flags, whose meaning differs from family to family."""

from dataclasses import replace

import numpy as np

from ..data.dataset import Dataset
from . import d4rl

RUNNING_LIMIT, FLOW_LIMITS = 1000, {"ring": 100, "merge": 750}
ANT_JOINTS, SHAKEN, JUMP = slice(7, 15), 0.1 + 1e-6, 2.0


def with_true_episodes(dataset: Dataset, entry: d4rl.Published) -> Dataset:
    if dataset.final_observations:  # Its resets are known already.
        return dataset
    if entry.family == "antmaze":
        return _antmaze(dataset, trust_timeouts=not entry.replacement)
    if entry.family == "flow":
        return _flow(dataset, FLOW_LIMITS[entry.name.split("-")[1]])
    if entry.family in d4rl.RUNNERS and not dataset.truncated.any():
        return _counted(dataset)
    if entry.family in ("maze2d", "kitchen"):  # A flag marks a change of goal, or the end of a demonstration.
        return _cut(dataset, dataset.ends)
    return dataset


def _cut(dataset: Dataset, ends: np.ndarray, terminated: np.ndarray | None = None) -> Dataset:
    terminated = np.zeros(len(ends), bool) if terminated is None else terminated
    return replace(dataset, ends=ends, terminated=terminated, truncated=~terminated)


def _antmaze(dataset: Dataset, trust_timeouts: bool) -> Dataset:
    """The ant walks on through the goal. A reset shows as a jump, or as straight legs, which its joints never allow."""
    seen = np.asarray(dataset.observations)
    resets = np.abs(seen[1:, ANT_JOINTS]).max(1) <= SHAKEN
    resets |= np.abs(np.diff(seen[:, :2], axis=0)).max(1) > JUMP
    marked = dataset.ends[dataset.truncated & trust_timeouts]
    return _cut(dataset, np.unique([*(np.flatnonzero(resets) + 1), *marked, len(seen)]))


def _flow(dataset: Dataset, limit: int) -> Dataset:
    """Its generator drove on past the time limit, and flagged every step from there to the reset."""
    last = np.append(dataset.lengths[1:] > 1, True)
    ends = dataset.ends[last]
    return _cut(dataset, ends, dataset.terminated[last] & (np.diff(ends, prepend=0) < limit))


def _counted(dataset: Dataset) -> Dataset:
    """An old file has no timeouts. An episode that has not fallen after 1,000 steps was reset."""
    spans = zip(dataset.starts + RUNNING_LIMIT, dataset.ends, strict=True)
    ends = np.union1d(dataset.ends, np.concatenate([np.arange(first, end, RUNNING_LIMIT) for first, end in spans]))
    return _cut(dataset, ends, np.isin(ends, dataset.ends[dataset.terminated]))
