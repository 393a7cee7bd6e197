"""Checking that a dataset came from an environment, by playing its logged steps again."""

from typing import Any

import numpy as np

from ..data.dataset import Dataset
from ..errors import UserError
from .environments import Environment

ROWS, IMAGE_ROWS, EPISODES = 1000, 100, 100


def replay(dataset: Dataset, environment: Environment) -> dict[str, Any]:
    """Restore logged states, take their actions, and compare with the logged next observations and rewards.

    A row's error is the largest difference in any entry, or for an image the mean difference, from 0 to 255.
    """
    if not isinstance(dataset.observations, np.ndarray):
        raise UserError(f"--replay compares plain arrays, and {dataset.label} has named observation fields.")
    if dataset.episodes == len(dataset.actions):
        raise UserError(f"{dataset.label} has no step with a logged outcome, so there is nothing to replay.")
    starts = [about.get("options", {}).get("initial_state_dict") for about in dataset.metadata.get("episodes", [{}])]
    whole = all(starts) and "qpos" not in dataset.extras
    envs, rows, seen, rewards = _episodes(dataset, environment, starts) if whole else _steps(dataset, environment)
    gaps = np.abs(seen.astype(float) - dataset.observations[rows + 1]).reshape(len(rows), -1)
    for name in getattr(envs, "unsimulated", ()):
        gaps[:, envs.observation_fields[name]] = 0
    errors = gaps.mean(1) if seen.ndim > 2 else gaps.max(1)
    median, high, worst = np.percentile(errors, (50, 90, 100)).tolist()
    found: dict[str, Any] = {
        "env": environment.name,
        "from": "each episode's start" if whole else "each row's state",
        "rows": len(rows),
    }
    found |= {"median_error": median, "p90_error": high, "max_error": worst, "worst_row": int(rows[errors.argmax()])}
    if dataset.rewards is not None:
        misses = rewards - dataset.rewards[rows]
        found["median_reward_error"] = float(np.median(np.abs(misses)))
        if whole:
            found["max_return_error"] = float(
                np.abs(np.bincount(np.searchsorted(dataset.ends, rows, "right"), misses)).max()
            )
    return found


def _spread(items: np.ndarray, count: int) -> np.ndarray:
    return items[np.linspace(0, len(items) - 1, min(len(items), count)).astype(int)]


def _steps(dataset: Dataset, environment: Environment) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray]:
    """One step from each of some rows. Returns the simulators, the rows, and their observations and rewards."""
    rows = np.delete(np.arange(len(dataset.actions)), dataset.ends - 1)
    rows = _spread(rows, IMAGE_ROWS if np.ndim(dataset.observations) > 2 else ROWS)  # type: ignore[arg-type]
    envs: Any = environment.make_batch(width := min(len(rows), environment.widest))
    if (exact := envs.states_in(dataset.row(rows))[1]) is not None and exact.any():
        rows = rows[exact]
    results = []
    for first in range(0, len(rows), width):
        logged = dataset.row(np.resize(rows[first : first + width], width))
        envs.reset(seed=0)
        envs.restore(logged)
        results.append(envs.advance(np.arange(width), logged["actions"].reshape(envs.action_space.shape))[:2])
    seen, rewards = (np.concatenate(parts)[: len(rows)] for parts in zip(*results, strict=True))
    return envs, rows, seen, rewards


def _episodes(
    dataset: Dataset, environment: Environment, starts: list[Any]
) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray]:
    """Whole episodes, where only their first states are logged, as in Minari's Adroit datasets."""
    chosen = _spread(np.arange(dataset.episodes), min(EPISODES, environment.widest))
    envs: Any = environment.make_batch(len(chosen))
    envs.reset(seed=0)
    envs.restore({key: np.array([starts[i][key] for i in chosen]) for key in starts[0]})
    firsts, lengths, results = dataset.starts[chosen], (dataset.ends - dataset.starts)[chosen] - 1, []
    for step in range(lengths.max()):
        rows = firsts[ids := np.flatnonzero(lengths > step)] + step
        results.append((rows, *envs.advance(ids, dataset.actions[rows])[:2]))
    return envs, *(np.concatenate(parts) for parts in zip(*results, strict=True))  # type: ignore[return-value]
