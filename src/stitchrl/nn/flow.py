"""Policies that turn Gaussian noise into an action (Lipman et al. 2022, arXiv:2210.02747)."""

import equinox as eqx
import jax.numpy as jnp
from jax import Array, random

from .layers import MLP, Architecture, beside, static
from .registry import saveable


@saveable
class Flow(eqx.Module):
    """A velocity field, which carries noise at time 0 to an action at time 1."""

    net: MLP
    steps: int = static()

    def __init__(self, obs_size: int, size: int, architecture: Architecture, key: Array, steps: int) -> None:
        self.net, self.steps = MLP(obs_size + size + 1, size, architecture, key), steps

    def errors(self, obs: Array, action: Array, key: Array) -> Array:
        """The squared error of the velocity, at a random point on the straight line from noise to the action."""
        noise_key, time_key = random.split(key)
        noise, time = random.normal(noise_key, action.shape), random.uniform(time_key, (len(action), 1))
        return jnp.square(self.net(beside(obs, noise + time * (action - noise), time)) - (action - noise))

    def carry(self, obs: Array, noise: Array) -> Array:
        """By Euler's method."""
        for step in range(self.steps):
            noise += self.net(beside(obs, noise, jnp.full((*noise.shape[:-1], 1), step / self.steps))) / self.steps
        return jnp.clip(noise, -1, 1)

    def __call__(self, obs: Array, key: Array, count: int) -> Array:
        """As `[count, ...]`."""
        return self.carry(obs, random.normal(key, (count, *obs.shape[:-1], len(self.net.layers[-1].bias))))


@saveable
class OneStep(eqx.Module):
    """From noise to an action in one pass. It is not clipped."""

    net: MLP

    def __init__(self, obs_size: int, size: int, architecture: Architecture, key: Array) -> None:
        self.net = MLP(obs_size + size, size, architecture, key)

    def noise(self, obs: Array, key: Array) -> Array:
        return random.normal(key, (*obs.shape[:-1], len(self.net.layers[-1].bias)))

    def __call__(self, obs: Array, noise: Array) -> Array:
        return self.net(beside(obs, noise))

    def sample(self, obs: Array, key: Array) -> Array:
        return jnp.clip(self(obs, self.noise(obs, key)), -1, 1)
