"""Distributions of returns over evenly spaced atoms (Bellemare et al. 2017, arXiv:1707.06887)."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from .heads import Spec
from .layers import MLP, Architecture, beside


def projection(moved: Array, atoms: Array) -> Array:
    """`[..., to, from]`: how the mass of atoms that have `moved` is shared between their nearest neighbours."""
    moved = jnp.clip(moved, atoms[..., :1], atoms[..., -1:])
    spacing = (atoms[..., 1] - atoms[..., 0])[..., None, None]
    return jnp.maximum(1 - jnp.abs(moved[..., None, :] - atoms[..., None]) / spacing, 0)


def shifted(logits: Array, atoms: Array, reward: Array, discount: Array) -> Array:
    """The probabilities, on the atoms, of reward + discount * Z. Each row has its own reward and discount."""
    shares = projection(reward[:, None] + discount[:, None] * atoms, atoms)
    return jnp.sum(shares * jax.nn.softmax(logits)[:, None], axis=-1)


class AtomValues(eqx.Module):
    """Logits over the atoms, for an observation and an action."""

    net: MLP

    def __init__(self, spec: Spec, architecture: Architecture, key: Array, atoms: int) -> None:
        self.net = MLP(spec.input_size(action=True), atoms, architecture, key)

    def __call__(self, obs: Array, action: Array) -> Array:
        return self.net(beside(obs, action))
