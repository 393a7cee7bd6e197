"""Our environments by id, and their registration with Gymnasium."""

import importlib
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium

from .batched import BatchedEnv, SingleEnv

NAMESPACE = "stitchrl/"


@dataclass(frozen=True)
class Entry:
    location: str  # The module and class. It is imported on first use, since it brings a simulator with it.
    max_episode_steps: int
    arguments: dict[str, Any]


ENVS = {
    f"pointmaze-{maze}-v0": Entry("maze.point:PointMaze", 1000, {"maze": maze})
    for maze in ("medium", "large", "giant", "teleport")
}


def make_batched(env_id: str, num_envs: int, **arguments: Any) -> BatchedEnv:
    entry = ENVS[env_id]
    module, name = entry.location.split(":")
    cls = getattr(importlib.import_module(f"{__package__}.{module}"), name)
    return cls(num_envs, **{"max_episode_steps": entry.max_episode_steps} | entry.arguments | arguments)


def _make_single(env_id: str, **arguments: Any) -> SingleEnv:
    return SingleEnv(make_batched(env_id, 1, max_episode_steps=None, **arguments))  # Gymnasium adds the time limit.


def register() -> None:
    for env_id, entry in ENVS.items():
        gymnasium.register(
            NAMESPACE + env_id,
            entry_point=partial(_make_single, env_id),
            vector_entry_point=partial(make_batched, env_id),
            max_episode_steps=entry.max_episode_steps,
        )
