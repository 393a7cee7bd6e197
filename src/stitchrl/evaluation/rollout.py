"""Playing episodes, many at a time. An episode depends on its seed and task alone, and costs nothing once it ends."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.spaces import flatten, from_leaves, leaves
from ..envs.batched import BatchedEnv
from ..envs.foreign import ForeignEnvs
from ..errors import DivergedError, UserError
from ..policies.base import Policy, View, make_keys

MAX_STEPS = 100_000


@dataclass
class Episodes:
    """One entry for each episode."""

    returns: np.ndarray
    lengths: np.ndarray
    success: np.ndarray  # At the last step.
    goals: np.ndarray | None = None
    paths: list[np.ndarray] | None = None  # The first two observation columns, step by step.


def play(
    policy: Policy, envs: BatchedEnv | ForeignEnvs, seeds: np.ndarray, tasks: np.ndarray | None, trace: bool = False
) -> Episodes:
    """Play one episode for each seed, in the first `len(seeds)` environments."""
    count = len(seeds)
    options = None if tasks is None else {"task_id": np.resize(tasks, envs.num_envs)}
    observations, info = envs.reset(seed=np.resize(seeds, envs.num_envs).tolist(), options=options)
    ids = np.arange(count)
    view = View(_rows(observations, ids), _rows(info.get("goal"), ids), np.zeros(count, np.float32))
    played = Episodes(np.zeros(count), np.zeros(count, int), np.zeros(count), view.goal)
    memory, visits = policy.start(count), [(ids, flatten(view.obs)[:, :2])]
    for step in range(MAX_STEPS):
        actions, memory, _ = policy.step(memory, view, make_keys(seeds[ids], step))
        if not np.isfinite(actions).all():
            raise DivergedError(f"The policy gave a non-finite action at step {step} of an episode.")
        observations, rewards, terminated, truncated, info = envs.advance(ids, actions)
        if not all(np.isfinite(array).all() for array in (rewards, *leaves(observations).values())):
            raise DivergedError(f"The environment gave a non-finite observation or reward at step {step}.")
        played.returns[ids] += rewards
        played.lengths[ids] += 1
        played.success[ids] = info.get("success", 0)
        view = View(observations, view.goal, rewards)
        if trace:
            visits.append((ids, flatten(observations)[:, :2]))
        if not (going := ~(terminated | truncated)).any():
            break
        if not going.all():
            ids, view, memory = ids[going], View(*(_rows(part, going) for part in view)), _rows(memory, going)
    else:
        raise UserError(f"An episode ran for {MAX_STEPS:,} steps. Give the environment a TimeLimit.")
    if trace:
        owners, points = (np.concatenate(parts) for parts in zip(*visits, strict=True))
        played.paths = np.split(points[np.argsort(owners, kind="stable")], np.cumsum(played.lengths + 1)[:-1])
    return played


def _rows(tree: Any, rows: np.ndarray) -> Any:
    return None if tree is None else from_leaves({name: array[rows] for name, array in leaves(tree).items()})
