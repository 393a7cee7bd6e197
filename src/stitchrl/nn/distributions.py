"""Action distributions. Temperature 0 samples the mode."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, random


class Gaussian(NamedTuple):
    """Independent across the last axis, over which `log_prob` sums."""

    mean: Array
    log_std: Array

    def log_prob(self, action: Array) -> Array:
        z = (action - self.mean) * jnp.exp(-self.log_std)
        return jnp.sum(-0.5 * jnp.square(z) - self.log_std - 0.5 * math.log(2 * math.pi), axis=-1)

    def mode(self) -> Array:
        return self.mean

    def sample(self, key: Array, temperature: Array | float = 1.0) -> Array:
        return self.mean + temperature * jnp.exp(self.log_std) * random.normal(key, self.mean.shape)


class Categorical(NamedTuple):
    logits: Array

    def log_prob(self, action: Array) -> Array:
        return jnp.take_along_axis(jax.nn.log_softmax(self.logits), action[..., None], axis=-1)[..., 0]

    def mode(self) -> Array:
        return self.logits.argmax(-1)

    def sample(self, key: Array, temperature: Array | float = 1.0) -> Array:
        return jnp.argmax(self.logits + temperature * random.gumbel(key, self.logits.shape), axis=-1)

    def restrict(self, allowed: Array) -> "Categorical":
        return Categorical(jnp.where(allowed, self.logits, -jnp.inf))


Distribution = Gaussian | Categorical
