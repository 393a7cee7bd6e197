"""The networks of OGBench's agents: GELU layers with Glorot weights, and LayerNorm everywhere but in the actors."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from jax import Array

from ...data import GoalTransitions
from ...errors import UserError
from ...nn import MLP, Actor, Architecture, Spec
from ...policies.controllers import SubgoalValues


def layers(hidden: Sequence[int], layer_norm: bool) -> Architecture:
    return Architecture(hidden, "gelu", layer_norm, "glorot")


def make_actor(spec: Spec, hidden: Sequence[int], const_std: bool, key: Array, loss: str = "awr") -> Actor:
    if spec.discrete and loss == "ddpgbc":
        raise UserError("DDPG+BC needs continuous actions, and these are discrete. Use --actor-loss awr.")
    return Actor(spec, Architecture(hidden, "gelu", False, "glorot", head_variance=0.01), key, learn_std=not const_std)


def coded(spec: Spec, size: int) -> Spec:
    """For a network that gets a goal's code in place of the goal."""
    return replace(spec, goal_size=size, goal_offset=0.0, goal_columns=(), relative=False, grips=(), course=())


def through_code(
    spec: Spec, batch: GoalTransitions, architecture: Architecture, size: int, key: Array, make: Callable[[Spec], Any]
) -> SubgoalValues:
    """The network that `make` gives, behind an encoder of the observation and the goal."""
    if batch.subgoal_steps is None:
        raise UserError("This algorithm needs subgoals. Set batch.subgoal_steps; the paper's mazes use 25.")
    vision, seen = spec.with_vision(key)
    return SubgoalValues(MLP(seen.input_size(), size, architecture, key), make(coded(spec, size)), seen, vision)
