"""The networks of OGBench's agents: GELU layers with Glorot weights, and LayerNorm everywhere but in the actors."""

from collections.abc import Sequence

from jax import Array

from ...errors import UserError
from ...nn import Actor, Architecture, Spec


def layers(hidden: Sequence[int], layer_norm: bool) -> Architecture:
    return Architecture(hidden, "gelu", layer_norm, "glorot")


def make_actor(spec: Spec, hidden: Sequence[int], const_std: bool, key: Array, loss: str = "awr") -> Actor:
    if spec.discrete and loss == "ddpgbc":
        raise UserError("DDPG+BC needs continuous actions, and these are discrete. Use --actor-loss awr.")
    return Actor(spec, Architecture(hidden, "gelu", False, "glorot", head_variance=0.01), key, learn_std=not const_std)
