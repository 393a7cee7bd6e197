"""Playing a recipe. An episode depends on the seed, its split and its number alone, and not on those beside it."""

import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ...data.dataset import Dataset
from ...envs.registry import ENVS, make_batched
from ...errors import DivergedError, UserError
from ..jobs import Arrays
from . import Recipe

Episode = tuple[int, int]  # The split (0 for training, 1 for validation), and the number within it.
ATTEMPTS = 100


class Behaviour:
    """Plays one episode in each environment of a batch. Each draws only from its own generator."""

    def __init__(self, recipe: Recipe, env: Any, rngs: list[np.random.Generator]) -> None:
        self.recipe, self.env, self.rngs = recipe, env, rngs
        self.terminated = np.zeros(len(rngs), bool)  # At any step so far. The episodes go on regardless.

    def begin(self) -> np.ndarray:
        """Reset the environments, and return their observations."""
        raise NotImplementedError

    def act(self, step: int, observations: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def react(self, step: int, success: np.ndarray) -> None:
        """Called once that step has been taken."""

    def sound(self, arrays: Arrays) -> np.ndarray:
        """Which of these episodes to keep. The others are played again."""
        return np.ones(len(self.rngs), bool)

    @staticmethod
    def labelled(recipe: Recipe, dataset: Dataset) -> Dataset:
        """The finished data, with whatever the published files add afterwards."""
        return dataset

    def reset(self, **options: Any) -> np.ndarray:
        return self.env.reset(seed=[int(rng.integers(2**63)) for rng in self.rngs], options=options)[0]


def simulators(env_id: str, count: int) -> Any:
    """A batch that is this thread's until it asks for the same again. Building one is slow."""
    return _built(env_id, count, threading.get_ident())


@lru_cache(maxsize=6)
def _built(env_id: str, count: int, thread: int) -> Any:
    endless = {"terminate_at_goal": False} if "terminate_at_goal" in ENVS[env_id].open_arguments else {}
    return make_batched(env_id, count, **endless)


def blank(recipe: Recipe, *lead: int) -> Arrays:
    """The published arrays, with these leading axes."""
    env = simulators(recipe.env_id, 1)
    spaces = {"observations": env.single_observation_space, "actions": env.single_action_space}
    kinds = {"f": np.float32, "u": np.uint8, "i": np.int32}
    arrays = {key: np.empty((*lead, *space.shape), kinds[space.dtype.kind]) for key, space in spaces.items()}
    for key, state in env.logged_state().items():
        arrays[key] = np.empty((*lead, *state.shape[1:]), np.float32 if state.dtype.kind == "f" else state.dtype)
    return arrays | ({"rewards": np.empty(lead, np.float32)} if recipe.is_d4rl else {})


def play(recipe: Recipe, episodes: Sequence[Episode]) -> Arrays:
    """Their rows, one episode after another."""
    if len(episodes) > ENVS[recipe.env_id].widest == 1:
        each = [play(recipe, [episode]) for episode in episodes]
        return {key: np.concatenate([own[key] for own in each]) for key in each[0]}
    arrays, left = _attempt(recipe, episodes, 0)
    for attempt in range(1, ATTEMPTS):
        if not len(left):
            break
        again, failed = _attempt(recipe, [episodes[i] for i in left], attempt)
        for key, array in arrays.items():
            array[left] = again[key]
        left = left[failed]
    if len(left):
        raise UserError(f"An episode in {recipe.env_id} went wrong {ATTEMPTS} times. Lower --length or --noise.")
    return {key: array.reshape(-1, *array.shape[2:]) for key, array in arrays.items()}


def _attempt(recipe: Recipe, episodes: Sequence[Episode], attempt: int) -> tuple[Arrays, np.ndarray]:
    """Arrays of `[episodes, length, ...]`, and which of the episodes failed."""
    env, ids = simulators(recipe.env_id, len(episodes)), np.arange(len(episodes))
    rngs = [np.random.default_rng([recipe.seed, *episode, *[attempt] * bool(attempt)]) for episode in episodes]
    behaviour, states = recipe.behaviour(recipe, env, rngs), env.logged_state()
    arrays = blank(recipe, len(ids), recipe.length)
    try:
        observations = behaviour.begin()
        for step in range(recipe.length):
            actions = behaviour.act(step, observations)
            for key, values in (states | {"observations": observations, "actions": actions}).items():
                arrays[key][:, step] = values
            observations, rewards, terminated, *_ = env.advance(ids, actions)
            behaviour.terminated |= terminated
            if recipe.is_d4rl:
                arrays["rewards"][:, step] = rewards
            behaviour.react(step, rewards > 0)
    except DivergedError:  # It stops the whole batch, so each episode is played alone to find the one at fault.
        if len(ids) == 1:
            return arrays, ids
        alone = [_attempt(recipe, [episode], attempt) for episode in episodes]
        arrays = {key: np.concatenate([own[key] for own, _ in alone]) for key in arrays}
        return arrays, np.flatnonzero([len(failed) for _, failed in alone])
    return arrays, np.flatnonzero(~behaviour.sound(arrays))
