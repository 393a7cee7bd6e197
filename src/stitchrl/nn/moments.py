"""Running moments, for learning online, where no dataset gives them beforehand."""

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax

from .registry import saveable


@saveable
class Moments(eqx.Module):
    count: Array
    mean: Array
    variance: Array

    @staticmethod
    def of_shape(*shape: int) -> "Moments":
        return Moments(jnp.zeros(()), jnp.zeros(shape), jnp.ones(shape))

    def including(self, rows: Array) -> "Moments":
        share, shift = len(rows) / (self.count + len(rows)), rows.mean(0) - self.mean
        variance = (1 - share) * (self.variance + share * jnp.square(shift)) + share * rows.var(0)
        return Moments(self.count + len(rows), self.mean + share * shift, variance)

    def standard(self, x: Array) -> Array:
        return jnp.clip((x - self.mean) * lax.rsqrt(self.variance + 1e-8), -10, 10)

    def plain(self, x: Array) -> Array:
        return self.mean + x * jnp.sqrt(self.variance + 1e-8)
