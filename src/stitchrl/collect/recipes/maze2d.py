"""Maze2D: a PD controller follows waypoints from one random goal to the next. An episode is the way to one goal."""

from typing import Any

import numpy as np
from numba import njit

from ...data.dataset import Dataset
from ...envs.registry import ENVS, make_batched
from . import Recipe

GAIN, DAMPING, ARRIVED, SCATTER = 10.0, 1.0, 0.1, 0.2
WALK = 10_000  # The published file is one walk. Here many run together, each for this many rows.
MOST_WALKS = 128


def make(recipe: Recipe) -> tuple[Dataset, dict[str, Any]]:
    parts: list[Dataset] = []
    walks, wanted, limit = 0, recipe.episodes or recipe.rows, ENVS[recipe.env_id].max_episode_steps
    while (left := wanted - sum(part.episodes if recipe.episodes else part.steps for part in parts)) > 0:
        count = min(MOST_WALKS, 1 + (left * limit // 3 if recipe.episodes else left) // WALK)
        parts.append(_walks(recipe, range(walks, walks := walks + count), limit))
    dataset = Dataset.joined(parts)
    return dataset.select(np.arange(recipe.episodes or np.searchsorted(dataset.ends, wanted) + 1)), {}


def _walks(recipe: Recipe, numbers: range, limit: int) -> Dataset:
    env: Any = make_batched(recipe.env_id, count := len(numbers), max_episode_steps=None)
    rngs, ids, plan = [np.random.default_rng([recipe.seed, n]) for n in numbers], np.arange(count), env.plan
    seen = env.reset(seed=[int(rng.integers(2**63)) for rng in rngs])[0]
    draws = np.stack([rng.random((WALK, 3)) for rng in rngs], axis=1)
    noise = np.stack([rng.normal(0, recipe.noise or 0, (WALK, 2)) for rng in rngs], axis=1)
    route = np.zeros((*plan.walls.shape, len(plan.floor), 2), int)  # The next cell, from each cell to each goal.
    for number, goal in enumerate(plan.floor):
        route[*plan.floor.T, number] = plan.next_cells(plan.floor, np.tile(goal, (len(plan.floor), 1)))
    observations, actions = np.zeros((count, WALK, 4), np.float32), np.zeros((count, WALK, 2), np.float32)
    goals, last = np.zeros((count, WALK), int), np.zeros((count, WALK), bool)
    memory = np.zeros((count, 4), int), np.zeros((count, 2))
    for step in range(WALK):
        push, goals[:, step], last[:, step] = _steer(seen, draws[step], *memory, route, plan.floor, limit)
        observations[:, step], actions[:, step] = seen, (push + noise[step]).clip(-1, 1)
        seen = env.advance(ids, actions[:, step])[0]
    whole = np.maximum.accumulate(last[:, ::-1], axis=1)[:, ::-1]  # Each walk's unfinished episode is left out.
    observations, ends = observations[whole], np.flatnonzero(last[whole]) + 1
    extras = {
        "goal": plan.floor[goals[whole]].astype(np.float32),
        "qpos": observations[:, :2],
        "qvel": observations[:, 2:],
    }
    # As in the published files, a row is paid for where it starts. The environment pays for where it ends.
    rewards, flags = env.rewards_at(observations).astype(np.float32), np.zeros(len(ends), bool)
    return Dataset(observations, actions[whole], ends, flags, ~flags, rewards, extras=extras)


@njit(cache=True)
def _steer(
    seen: np.ndarray,
    draws: np.ndarray,
    plans: np.ndarray,
    waypoints: np.ndarray,
    route: np.ndarray,
    floor: np.ndarray,
    limit: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The actions, the goals' numbers, and whose episodes end. A plan is its age, its goal and its waypoint's cell."""
    push, ended = np.zeros((len(seen), 2)), np.zeros(len(seen), np.bool_)
    for i, plan in enumerate(plans):
        x, y = seen[i, 0], seen[i, 1]
        if plan[0] == 0:
            plan[1], plan[2], plan[3] = int(draws[i, 0] * len(floor)), round(x + 0.2), round(y + 0.2)
        goal = floor[plan[1]]
        if plan[0] == 0 or np.hypot(x - waypoints[i, 0], y - waypoints[i, 1]) < ARRIVED:
            plan[2:] = route[plan[2], plan[3], plan[1]]
            waypoints[i] = plan[2:] - SCATTER * draws[i, 1:] * (plan[2] != goal[0] or plan[3] != goal[1])
        for k in range(2):
            push[i, k] = min(max(GAIN * (waypoints[i, k] - seen[i, k]) - DAMPING * seen[i, 2 + k], -1), 1)
        ended[i] = np.hypot(x - goal[0], y - goal[1]) < ARRIVED or plan[0] >= limit
        plan[0] = 0 if ended[i] else plan[0] + 1
    return push, plans[:, 1], ended
