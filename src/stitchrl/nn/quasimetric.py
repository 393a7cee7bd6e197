"""Distances that obey the triangle inequality by construction, and need not be symmetric."""

from functools import reduce
from typing import Literal

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from .layers import MLP, Architecture, static
from .registry import saveable
from .vision import Encoder, see

GROUP = 8  # Intervals in each of IQE's groups.


@jax.custom_vjp
def union_length(start: Array, end: Array) -> Array:
    """The length of the union of the intervals [start[k], max(start[k], end[k])], with k on the second-last axis."""
    return _union_forward(start, end)[0]


def _union_forward(start: Array, end: Array) -> tuple[Array, tuple[Array, Array]]:
    # The union is made of separate runs, and its length is the sum of their ends less the sum of their starts. A start
    # opens a run, and an end closes one, unless another interval covers it. Comparing all pairs needs no sort, and
    # gives the gradient too. Among equal points, the first counts.
    own = jnp.arange(start.shape[-2])[:, None]
    opens = closes = start < end
    lows = jnp.where(opens, start, jnp.inf)  # An empty interval covers nothing.
    for k in range(len(own)):
        low, high = lows[..., k : k + 1, :], end[..., k : k + 1, :]
        opens &= ~(((low < start) | ((low == start) & (k < own))) & (start <= high))
        closes &= ~((low <= end) & ((end < high) | ((end == high) & (k < own))))
    parts = jnp.where(closes, end, 0) - jnp.where(opens, start, 0)
    return reduce(jnp.add, (parts[..., k, :] for k in range(len(own)))), (opens, closes)


def _union_backward(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    (opens, closes), cotangent = saved, cotangent[..., None, :]
    return jnp.where(opens, -cotangent, 0), jnp.where(closes, cotangent, 0)


union_length.defvjp(_union_forward, _union_backward)


@saveable
class Quasimetric(eqx.Module):
    """An encoder, and a distance between its codes: IQE (arXiv:2211.15120) or MRN (arXiv:2208.08133)."""

    encoder: MLP
    mix: Array  # IQE's weight on the mean of its groups against their maximum, as a logit.
    kind: str = static()
    vision: Encoder | None = None

    def __init__(
        self,
        inputs: int,
        size: int,
        architecture: Architecture,
        key: Array,
        kind: Literal["iqe", "mrn"],
        vision: Encoder | None = None,
    ) -> None:
        self.encoder, self.mix, self.kind = MLP(inputs, size, architecture, key), jnp.zeros(()), kind
        self.vision = vision

    def code(self, obs: Array) -> Array:
        return self.encoder(see(self.vision, obs))

    def between(self, x: Array, y: Array) -> Array:
        """From code `x` to code `y`."""
        if self.kind == "mrn":
            half, gap = x.shape[-1] // 2, x - y
            symmetric = jnp.sqrt(jnp.maximum(jnp.square(gap[..., :half]).sum(-1), 1e-12))
            return symmetric + jax.nn.relu(gap[..., half:].max(-1))
        # With the groups on the last axis, every comparison is of whole vectors.
        lengths = union_length(*jnp.broadcast_arrays(*(z.reshape(*z.shape[:-1], -1, GROUP).mT for z in (x, y))))
        weight = jax.nn.sigmoid(self.mix)
        return weight * lengths.mean(-1) + (1 - weight) * lengths.max(-1)

    def __call__(self, obs: Array, goal: Array) -> Array:
        return self.between(self.code(obs), self.code(goal))
