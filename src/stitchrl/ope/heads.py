"""One network for all the candidates: they share its hidden layers, and each has an output layer of its own."""

import math
from dataclasses import replace

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from ..nn import MLP, Architecture, LayerNorm, Spec, static
from ..nn.layers import beside, gelu


class Heads(eqx.Module):
    """A function of an observation, a clock and an action, as `[rows, policies, *shape]`.

    With `by_option`, the action is no input. Each option has its outputs, and `mixed` weighs them.
    """

    trunk: MLP
    norm: LayerNorm
    weight: Array  # [features, policies, outputs]
    bias: Array
    shape: tuple[int, ...] = static()
    by_option: bool = static()

    def __init__(
        self, spec: Spec, layers: Architecture, key: Array, policies: int, shape: tuple[int, ...], by_option: bool
    ) -> None:
        *hidden, features = layers.hidden
        inputs = spec.obs_size + 1 + spec.action_size * (not by_option)
        self.shape, self.by_option = (spec.action_size if by_option else 1, *shape), by_option
        self.trunk = MLP(inputs, features, replace(layers, hidden=hidden, head_variance=1.0), key)
        self.norm, self.bias = LayerNorm(features), jnp.zeros((policies, math.prod(self.shape)))
        self.weight = jnp.zeros((features, *self.bias.shape))

    def __call__(self, obs: Array, clock: Array, action: Array) -> Array:
        """`action` is `[rows, width]`, or `[rows, policies, width]`. The result has an axis of options, or of 1."""
        x = jnp.column_stack([obs, clock])
        if self.by_option or action.ndim == 2:
            shared = self._features(x if self.by_option else beside(x, action))
            out = shared @ self.weight.reshape(len(self.weight), -1)
        else:
            out = jnp.einsum("pbf,fpo->bpo", self._features(beside(x, action.swapaxes(0, 1))), self.weight)
        return (out.reshape(len(x), *self.bias.shape) + self.bias).reshape(len(x), len(self.bias), *self.shape)

    def _features(self, x: Array) -> Array:
        return self.norm(gelu(self.trunk(x))) * len(self.weight) ** -0.5

    def mixed(self, outputs: Array, action: Array) -> Array:
        if not self.by_option:
            return outputs[:, :, 0]
        shares = action.reshape(len(action), -1, action.shape[-1], *(1,) * (outputs.ndim - 3))
        return jnp.sum(shares * outputs, axis=2)

    def at(self, obs: Array, clock: Array, action: Array) -> Array:
        return self.mixed(self(obs, clock, action), action)
