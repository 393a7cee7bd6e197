"""A trained controller with its preprocessing: raw observations in, the user's units out, always in float32."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, random

from ..data.spaces import ActionSpace, Box, Discrete, Fields, MultiDiscrete
from ..errors import UserError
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
    actions: ActionSpace = eqx.field(static=True)

    def obs(self, raw: Array) -> Array:
        return (raw - self.obs_shift) * self.obs_scale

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

    @property
    def fields(self) -> Fields:
        return self.observation_fields

    @property
    def actions(self) -> ActionSpace:
        return self.units.actions

    def start(self, count: int) -> Memory:
        return {name: np.repeat(np.asarray(x)[None], count, 0) for name, x in self.controller.start().items()}

    def step(self, memory: Memory, view: View, keys: np.ndarray) -> tuple[np.ndarray, Memory, Extras]:
        obs = self.vectors(view.obs)
        goal = np.broadcast_to(self.vectors(view.goal, "goals"), obs.shape) if self.needs_goal else None
        reward = np.zeros(len(obs), np.float32) if view.reward is None else np.asarray(view.reward, np.float32)
        mask = None if view.mask is None or isinstance(self.actions, Box) else np.asarray(view.mask, bool)
        if mask is not None and mask.shape != (len(obs), self.actions.size):
            raise UserError(f"A mask for {self.actions} has {self.actions.size} entries, not shape {mask.shape[1:]}.")
        return _in_blocks(self._step, (memory, View(obs, goal, reward, mask), keys))

    def distance(self, obs: np.ndarray, goals: np.ndarray) -> np.ndarray:
        """The learned number of steps from each of `obs` to its own goal. Both are `[rows, width]` float32."""
        return _in_blocks(lambda pairs: self._distance(*pairs), (obs, goals))

    def distances(self, obs: np.ndarray, goals: np.ndarray) -> np.ndarray:
        """The same from each of `obs` to each of `goals`."""

        def to_each_goal(rows: np.ndarray) -> np.ndarray:
            # The inputs are not broadcast here, so that a network with separate encoders runs each only once.
            return _in_blocks(lambda columns: self._distance(rows[None], columns[:, None]), goals, PAIRS // BLOCK).T

        return _in_blocks(to_each_goal, obs)

    @cached_property
    def _step(self) -> Callable[..., Any]:
        return _bind(act, self.controller, self.units, np.float32(self.temperature), np.float32(self.noise))

    @cached_property
    def _distance(self) -> Callable[..., Any]:
        if self.steps_between is None:
            raise UserError("This policy has no learned goal distance. Those of gcivl, gciql, qrl, crl and hiql do.")
        return _bind(_distance, self.steps_between, self.units)


def act(controller: Controller, units: Units, temperature: Any, noise: Any, inputs: Any) -> Any:
    """One step for a batch of (memory, view, key), from raw observations to actions in the user's units."""

    def one(memory: dict[str, Array], view: View, key_data: Array) -> Any:
        key, noise_key = random.split(random.wrap_key_data(key_data, impl="threefry2x32"))
        view = view._replace(obs=units.obs(view.obs), goal=None if view.goal is None else units.obs(view.goal))
        action, memory, extras = controller.step(memory, view, key, temperature)
        if isinstance(units.actions, Box):
            action = jnp.clip(action, -1, 1) + noise * random.normal(noise_key, action.shape)
        return units.raw_action(action), memory, extras

    return jax.vmap(one)(*inputs)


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


def _in_blocks(function: Callable[[Any], Any], tree: Any, size: int = BLOCK) -> Any:
    arrays, structure = jax.tree.flatten(tree)
    count = len(arrays[0])
    padded = [array[np.minimum(np.arange(-(-count // size) * size), count - 1)] for array in arrays]
    blocks = ([array[first : first + size] for array in padded] for first in range(0, count, size))
    results = [function(jax.tree.unflatten(structure, block)) for block in blocks]
    return jax.tree.map(lambda *parts: np.concatenate([np.asarray(part) for part in parts])[:count], *results)
