"""A trained controller with its preprocessing: raw observations in, the user's units out, always in float32."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, random

from ..data.spaces import ActionSpace, Box, Discrete, Fields, MultiDiscrete
from ..errors import UserError
from ..nn import static
from ..nn.registry import saveable
from .base import Extras, Memory, Policy, View
from .controllers import Controller

# Rows are evaluated this many at a time, padded. One shape compiles once, and gives a row the same action in any batch.
BLOCK = 32
PAIRS = 2048  # The same, for distances.

saveable(Box)
saveable(Discrete)
saveable(MultiDiscrete)


@saveable
class Units(eqx.Module):
    """Converts between the user's units and those that algorithms work in."""

    obs_shift: Array
    obs_scale: Array
    actions: ActionSpace = static()
    history: int = static(0)  # Earlier steps that come with each observation.
    max_change: tuple[float, ...] = static(())  # Of each action in a step, in the user's units.

    def obs(self, raw: Array) -> Array:
        """With a history, `raw` has the observations, oldest first, the earlier actions, and which of them exist."""
        lead, steps, space, size = raw.shape[:-1], self.history, self.actions, len(self.obs_shift)
        if not steps:
            frames = raw if size in (1, raw.shape[-1]) else raw.reshape(*lead, -1, size)
            return ((frames - self.obs_shift) * self.obs_scale).reshape(raw.shape)
        seen, taken, known = jnp.split(raw, [(steps + 1) * size, raw.shape[-1] - steps], axis=-1)
        seen = (seen.reshape(*lead, steps + 1, -1) - self.obs_shift) * self.obs_scale
        taken = taken.reshape(*lead, steps, -1)
        if isinstance(space, Box):
            taken = self.action(taken)
        else:
            choices = zip(np.ravel(space.start), space.choices, strict=True)
            taken = jnp.concatenate([taken[..., k : k + 1] == s + np.arange(n) for k, (s, n) in enumerate(choices)], -1)
        return jnp.concatenate([seen.reshape(*lead, -1), (taken * known[..., None]).reshape(*lead, -1), known], axis=-1)

    def goal(self, raw: Array) -> Array:
        """A goal has no past, so it stands as the start of an episode does."""
        if not self.history:
            return self.obs(raw)
        nothing = jnp.zeros((*raw.shape[:-1], self.history * (math.prod(self.actions.shape) + 1)))
        return self.obs(jnp.concatenate([*[raw] * (self.history + 1), nothing], axis=-1))

    def obs_size(self, width: int) -> int:
        return width + self.history * (width + self.actions.size + 1)

    def start(self) -> dict[str, Array]:
        """What a policy remembers for these, in the user's units."""
        steps, size = max(self.history, 1), math.prod(self.actions.shape)
        past = {"past.actions": jnp.zeros((steps, size)), "past.known": jnp.zeros(steps)}
        if self.history:
            return past | {"past.obs": jnp.zeros((steps, len(self.obs_shift)))}
        return past if self.max_change else {}

    def action(self, raw: Array) -> Array:
        """Continuous actions map to ±1, and discrete ones count from 0."""
        if not isinstance(self.actions, Box):
            return raw - np.array(self.actions.start, np.int32)
        middle, radius = self._box(self.actions)
        return (raw - middle) / np.where(radius > 0, radius, 1)

    def raw_action(self, action: Array) -> Array:
        if not isinstance(self.actions, Box):
            return action + np.array(self.actions.start, np.int32)
        middle, radius = self._box(self.actions)
        return jnp.clip(middle + radius * action, jnp.array(self.actions.low), jnp.array(self.actions.high))

    @staticmethod
    def _box(box: Box) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.array(box.low), np.array(box.high)
        return ((high + low) / 2).astype(np.float32), ((high - low) / 2).astype(np.float32)


@saveable
@dataclass(frozen=True, eq=False)
class LearnedPolicy(Policy):
    controller: Controller
    units: Units
    observation_fields: Fields
    needs_goal: bool = False
    steps_between: Any = None  # A network from observations and goals to steps, for the planner.
    temperature: float = 0.0  # 0 takes the most likely action.
    noise: float = 0.0  # The deviation of Gaussian noise on continuous actions, on the ±1 scale.
    about: dict[str, Any] = field(default_factory=dict)  # JSON: where it came from, and how it is scored.
    goal_columns: tuple[int, ...] = ()
    explains: bool = False  # `step` gives the extras that `act_once` describes.
    block: int = BLOCK

    @property
    def is_random(self) -> bool:
        return bool(self.temperature or self.noise)

    @property
    def fields(self) -> Fields:
        return self.observation_fields

    @property
    def actions(self) -> ActionSpace:
        return self.units.actions

    def start(self, count: int) -> Memory:
        first = self.controller.start() | self.units.start()
        return {name: np.repeat(np.asarray(x)[None], count, 0) for name, x in first.items()}

    def step(self, memory: Memory, view: View, keys: np.ndarray) -> tuple[np.ndarray, Memory, Extras]:
        obs = self.vectors(view.obs)
        goal = np.broadcast_to(self.vectors(view.goal, "goals"), obs.shape) if self.needs_goal else None
        reward = np.zeros(len(obs), np.float32) if view.reward is None else np.asarray(view.reward, np.float32)
        mask = None if view.mask is None or isinstance(self.actions, Box) else np.asarray(view.mask, bool)
        if mask is not None and mask.shape != (len(obs), self.actions.size):
            raise UserError(f"A mask for {self.actions} has {self.actions.size} entries, not shape {mask.shape[1:]}.")
        return in_blocks(self._step, (memory, View(obs, goal, reward, mask, view.taken), keys), self.block)

    def distance(self, obs: np.ndarray, goals: np.ndarray) -> np.ndarray:
        """The learned number of steps from each of `obs` to its own goal. Both are `[rows, width]` float32."""
        return in_blocks(lambda pairs: self._distance(*pairs), (obs, goals))

    def distances(self, obs: np.ndarray, goals: np.ndarray) -> np.ndarray:
        """The same from each of `obs` to each of `goals`."""

        def to_each_goal(rows: np.ndarray) -> np.ndarray:
            # The inputs are not broadcast here, so that a network with separate encoders runs each only once.
            return in_blocks(lambda columns: self._distance(rows[None], columns[:, None]), goals, PAIRS // BLOCK).T

        return in_blocks(to_each_goal, obs)

    @cached_property
    def _step(self) -> Callable[..., Any]:
        temperature, noise = np.float32(self.temperature), np.float32(self.noise)
        return _bind(_explain if self.explains else act, self.controller, self.units, temperature, noise)

    @cached_property
    def _distance(self) -> Callable[..., Any]:
        if self.steps_between is None:
            raise UserError(
                "This policy has no learned goal distance. Those of gcivl, gciql, qrl, crl, hiql and saw do."
            )
        return _bind(_distance, self.steps_between, self.units)


def act(controller: Controller, units: Units, temperature: Any, noise: Any, inputs: Any, explains: bool = False) -> Any:
    """One step for a batch of (memory, view, key)."""
    return jax.vmap(lambda *one: act_once(controller, units, temperature, noise, *one, explains))(*inputs)  # type: ignore[call-arg]


_explain = partial(act, explains=True)  # One object, so that it is compiled once.


def act_once(
    controller: Controller,
    units: Units,
    temperature: Any,
    noise: Any,
    memory: dict[str, Array],
    view: View,
    key_data: Any,
    explains: bool,
) -> tuple[Array, dict[str, Array], dict[str, Array]]:
    """From a raw observation to an action in the user's units.

    `explains` gives other extras: each discrete option's `probabilities` at temperature 1, or the `log_density`, on the
    ±1 scale, of a continuous action that was taken, where the controller has one.
    """
    key, noise_key = random.split(random.wrap_key_data(key_data, impl="threefry2x32"))
    past, space, raw = {name: memory[name] for name in units.start()}, units.actions, view.obs
    if units.history:
        seen = jnp.vstack([jnp.where(past["past.known"][-1] > 0, past["past.obs"], raw), raw])
        raw = jnp.concatenate([seen.ravel(), past["past.actions"].ravel(), past["past.known"]])
        past["past.obs"] = seen[1:]
    view = view._replace(obs=units.obs(raw), goal=None if view.goal is None else units.goal(view.goal))
    action, memory, extras = controller.step({k: x for k, x in memory.items() if k not in past}, view, key, temperature)
    if isinstance(space, Box):
        action = jnp.clip(action, -1, 1) + noise * random.normal(noise_key, action.shape)
    if explains:
        extras = _explanation(controller.distribution(view), units, temperature, view.taken, action)
    action = units.raw_action(action)
    if isinstance(space, Box) and units.max_change:
        last, limit = past["past.actions"][-1], np.array(units.max_change, np.float32)
        steady = jnp.clip(jnp.clip(action, last - limit, last + limit), np.array(space.low), np.array(space.high))
        action = jnp.where(past["past.known"][-1] > 0, steady, action)
    taken = action if view.taken is None else jnp.where(jnp.isnan(view.taken), action, view.taken)
    if units.max_change or view.taken is not None:
        memory = controller.took(memory, units.action(taken))
    if past:
        past["past.actions"] = jnp.vstack([past["past.actions"][1:], taken.reshape(1, -1)])
        past["past.known"] = jnp.append(past["past.known"][1:], 1.0)
    return action, memory | past, extras


def _explanation(distribution: Any, units: Units, temperature: Any, taken: Any, action: Array) -> dict[str, Array]:
    if isinstance(units.actions, Box):
        if distribution is None or taken is None:
            return {}
        return {"log_density": distribution.tempered(temperature).log_prob(units.action(taken))}
    if distribution is not None:
        return {"probabilities": jnp.exp(distribution.log_probs())}
    options = zip(action.reshape(-1), units.actions.choices, strict=True)
    return {"probabilities": jnp.concatenate([x == jnp.arange(n) for x, n in options]) * 1.0}


def _distance(steps_between: Any, units: Units, obs: Array, goals: Array) -> Array:
    return steps_between(units.obs(obs), units.obs(goals))


@jax.jit(static_argnums=(0, 1))
def _compiled(function: Callable[..., Any], structure: Any, arrays: list[Array], *inputs: Any) -> Any:
    with jax.default_matmul_precision("float32"):
        return function(*jax.tree.unflatten(structure, arrays), *inputs)


def _bind(function: Callable[..., Any], *networks: Any) -> Callable[..., Any]:
    """Flattens the networks once, which costs more than a call does. They run on the CPU, beside the simulator."""
    arrays, structure = jax.tree.flatten(networks)
    arrays = jax.device_put(arrays, jax.devices("cpu")[0])
    return lambda *inputs: _compiled(function, structure, arrays, *inputs)


def in_blocks(function: Callable[[Any], Any], tree: Any, size: int = BLOCK) -> Any:
    """`function(tree)`, on `size` rows at a time. The last block is padded, so that it needs no shape of its own."""
    arrays, structure = jax.tree.flatten(tree)
    count = len(arrays[0])
    blocks = (np.minimum(first + np.arange(size), count - 1) for first in range(0, count, size))
    results = [function(jax.tree.unflatten(structure, [array[rows] for array in arrays])) for rows in blocks]
    return jax.tree.map(lambda *parts: np.concatenate([np.asarray(part) for part in parts])[:count], *results)
