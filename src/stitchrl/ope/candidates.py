"""What each policy would have done at the logged rows. A policy with memory remembers what was really done."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data.spaces import ActionSpace, Box, Discrete, compatible, describe, fits_in, rows_of
from ..errors import UserError
from ..policies.base import Policy, View, make_keys
from ..policies.foreign import CallablePolicy, Chances, Uniform
from ..policies.learned import LearnedPolicy
from .fitting import BLOCK
from .logs import Logs, log_volume

ROWS = 16_384  # In one call.
SLACK = 0.05  # How far beyond the logged range, on the ±1 scale, an action still counts as at its edge.


@dataclass(frozen=True, eq=False)
class Candidates:
    names: list[str]
    policies: list[Policy]
    actions: np.ndarray  # [rows, policies, width]: an encoded sample, or with one discrete choice the probabilities.
    log_probability: np.ndarray  # [rows, policies]: of the logged action. NaN for a policy that has no density.
    beyond: np.ndarray  # [rows, policies]: the action was clipped to the logged range, which may be no real bound.


def as_policy(given: Any, name: str, logs: Logs) -> Policy:
    data, space = logs.dataset, logs.space
    if given is None:
        return Uniform(space)
    if not isinstance(given, Policy):
        chances = Chances(given, space) if isinstance(space, Discrete) else None
        fits = chances and chances.fits(_view(logs, logs.sample[:8]))
        given = chances if fits else CallablePolicy(given, space.shape)
    if given.needs_goal:
        raise UserError(f"{name} takes a goal, and off-policy evaluation is for policies that follow the reward.")
    if given.fields and not compatible(given.fields, data.fields):
        raise UserError(
            f"{name} takes observations of shape {describe(given.fields)}, and {data.label} has "
            f"{describe(data.fields)}."
        )
    if given.actions and not _same_kind(given.actions, space):
        raise UserError(f"{name} gives {given.actions}, and the actions of {data.label} are {space}.")
    return given


def _same_kind(own: ActionSpace, logged: ActionSpace) -> bool:
    return fits_in(own, logged) and fits_in(logged, own)


def in_blocks_of(policy: Policy, rows: int, **changes: Any) -> Policy:
    return replace(policy, block=min(rows, BLOCK), **changes) if isinstance(policy, LearnedPolicy) else policy


def checked(actions: np.ndarray, name: str, space: ActionSpace) -> np.ndarray:
    """Continuous ones are held to their bounds, as an environment would."""
    if not np.isfinite(actions).all():
        raise UserError(f"{name} gave an action that is not finite.")
    if isinstance(space, Box):
        return actions.reshape(len(actions), -1).clip(space.low, space.high)
    places = actions.reshape(len(actions), -1) - np.ravel(space.start)
    if (bad := ((places < 0) | (places >= space.choices) | (places % 1 != 0)).any(1)).any():
        raise UserError(f"{name} gave the action {actions[bad.argmax()]}, and the logged ones are {space}.")
    return actions.astype(int)


def _view(logs: Logs, rows: np.ndarray) -> View:
    data = logs.dataset
    reward = np.where(logs.time[rows] > 0, logs.signals[rows - 1, 0], 0)
    taken = data.actions[rows].reshape(len(rows), *logs.space.shape).astype(np.float32)
    return View(rows_of(data.observations, rows), None, reward, rows_of(logs.masks, rows), taken)


def replayed(names: list[str], policies: list[Policy], logs: Logs, seed: int) -> Candidates:
    count, data = len(logs.time), logs.dataset
    actions, chances = np.zeros((count, len(names), logs.space.size), np.float32), np.zeros((count, len(names)))
    beyond = np.zeros(chances.shape, bool)
    for number, (name, policy) in enumerate(zip(names, policies, strict=True)):
        remembers = bool(policy.start(1))
        policy = in_blocks_of(policy, data.episodes if remembers else count, explains=True)
        for first in range(0, data.episodes if remembers else count, ROWS):
            rows = data.starts[first : first + ROWS] if remembers else np.arange(first, min(first + ROWS, count))
            memory = policy.start(len(rows))
            while len(rows):
                chosen, memory, extras = policy.step(memory, _view(logs, rows), make_keys(rows, seed))
                found = _described(policy, checked(chosen, name, logs.space), extras, logs, rows)
                actions[rows, number], chances[rows, number] = found
                if logs.bounds_are_guessed:
                    beyond[rows, number] = np.abs(logs.encoded(chosen) - actions[rows, number]).max(1) > SLACK
                going = logs.has_next[rows] & remembers
                rows, memory = rows[going] + 1, rows_of(memory, going)
    return Candidates(names, policies, actions, chances, beyond)


def _described(policy: Policy, chosen: np.ndarray, extras: Any, logs: Logs, rows: np.ndarray) -> tuple[Any, Any]:
    vectors, temperature = logs.encoded(chosen), getattr(policy, "temperature", 1.0)
    if isinstance(logs.space, Box):
        has_density = "log_density" in extras and temperature and not getattr(policy, "noise", 0)
        shift = log_volume(logs.space) - log_volume(policy.actions)
        return vectors, extras["log_density"] + shift if has_density else np.nan
    # A sample stands in for unknown probabilities. That is noisier, and has no bias.
    if logs.by_option and temperature and "probabilities" in extras:
        sharpened = (extras["probabilities"] / extras["probabilities"].max(1, keepdims=True)) ** (1 / temperature)
        vectors = sharpened / sharpened.sum(1, keepdims=True)
    with np.errstate(divide="ignore"):
        return vectors, np.where(logs.taken[rows] > 0, np.log(vectors), 0).sum(1)
