"""OGBench's PointMaze recipes: head for the next cell on the shortest path, with Gaussian noise on the action."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.dataset import Dataset, Provenance
from ..envs.maze.layouts import LAYOUTS, NEIGHBOURS, Layout, cells_at, centres
from ..envs.registry import make_batched

NOISE = 0.5
STITCH_MOVES = 4
BLOCK = 2048  # Episodes simulated together. The data does not depend on it.


@dataclass(frozen=True)
class Recipe:
    maze: str
    kind: str  # "navigate": a new goal after each success. "stitch": one goal four cells away, and stay there.
    episodes: int
    rows: int

    row_bytes = 32


RECIPES = {
    f"pointmaze-{maze}-{recipe.kind}-v0": recipe
    for maze in LAYOUTS
    for recipe in (
        Recipe(maze, "navigate", 500, 2001) if maze == "giant" else Recipe(maze, "navigate", 1000, 1001),
        Recipe(maze, "stitch", 5000, 201),
    )
}


def generate(name: str, episodes: int, seed: int, split: int) -> Dataset:
    """Episode i depends on the seed, the split (0 for training, 1 for validation) and i alone."""
    recipe = RECIPES[name]
    observations, actions, qpos, qvel = np.empty((4, episodes, recipe.rows, 2), np.float32)
    for first in range(0, episodes, BLOCK):
        block = slice(first, min(first + BLOCK, episodes))
        rngs = [np.random.default_rng([seed, split, episode]) for episode in range(block.start, block.stop)]
        _roll_out(recipe, rngs, observations[block], actions[block], qpos[block], qvel[block])
    return Dataset(
        observations.reshape(-1, 2),
        actions.reshape(-1, 2),
        ends=recipe.rows * np.arange(1, episodes + 1),
        terminated=np.zeros(episodes, bool),
        truncated=np.ones(episodes, bool),
        extras={"qpos": qpos.reshape(-1, 2), "qvel": qvel.reshape(-1, 2)},
        provenance=Provenance(name, "generate", recipe={"seed": seed, "episodes": episodes}),
    )


def landmarks(layout: Layout) -> np.ndarray:
    """The free cells that are not part of a straight corridor."""
    up, left, down, right = layout.walls[tuple((layout.floor[:, None] + NEIGHBOURS).T)]
    return layout.floor[~((up == down) & (left == right) & (up != left))]


def _roll_out(recipe: Recipe, rngs: list[np.random.Generator], *out: np.ndarray) -> None:
    observations, actions, qpos, qvel = out
    env: Any
    env, ids = make_batched(f"pointmaze-{recipe.maze}-v0", len(rngs), terminate_at_goal=False), np.arange(len(rngs))
    layout, destinations = env.layout, landmarks(env.layout)

    def pick(rng: np.random.Generator, cells: np.ndarray) -> np.ndarray:
        return cells[rng.integers(len(cells))]

    def first_goal(rng: np.random.Generator, start: np.ndarray) -> np.ndarray:
        if recipe.kind == "navigate":
            return pick(rng, destinations)
        nearby = np.argwhere(layout.moves[tuple(start)] == STITCH_MOVES)
        return pick(rng, nearby) if len(nearby) else start

    starts = np.array([pick(rng, layout.floor) for rng in rngs])
    goals = np.array([first_goal(rng, start) for rng, start in zip(rngs, starts, strict=True)])
    noise = np.stack([rng.normal(0, NOISE, (recipe.rows, 2)) for rng in rngs], axis=1)
    seen, _ = env.reset(seed=[int(rng.integers(2**63)) for rng in rngs], options={"start": starts, "goal": goals})
    for t in range(recipe.rows):
        heading = centres(layout.next_cells(cells_at(env.qpos), goals)) - env.qpos
        action = np.clip(heading / (np.hypot(*heading.T)[:, None] + 1e-6) + noise[t], -1, 1)
        observations[:, t], actions[:, t], qpos[:, t], qvel[:, t] = seen, action, env.qpos, env.qvel
        seen, success, *_ = env.advance(ids, action)
        if recipe.kind == "navigate" and len(arrived := np.flatnonzero(success)):
            goals[arrived] = [pick(rngs[i], destinations) for i in arrived]
            env.place_goals(arrived, centres(goals[arrived]))
