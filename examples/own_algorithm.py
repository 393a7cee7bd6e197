"""An algorithm of your own, in one file outside the package.

    stitchrl train examples/own_algorithm.py:FilteredBC pointmaze-medium-navigate-v0 --source generate --preset quick

It learns how many steps a goal is away, and clones only the actions that brought their goal nearer.
"""

import equinox as eqx
import jax.numpy as jnp
import optax
from jax import random

from stitchrl.algorithms import GoalTransitions, Reactive, Trainable, ValueSteps, static
from stitchrl.nn import Actor, Architecture, Values


class State(eqx.Module):
    value: Trainable[Values]
    actor: Trainable[Actor]
    target: Values


class FilteredBC(eqx.Module):
    # Every field is a setting, such as --margin 0.1. Presets fill in the names they know: discount, lr, batch, ...
    margin: float = 0.0
    expectile: float = 0.9
    discount: float = 0.99
    polyak: float = 0.005
    lr: float = 3e-4
    hidden: tuple[int, ...] = static((256, 256))
    batch: GoalTransitions = GoalTransitions()

    def init(self, spec, key):
        (value_key, actor_key), adam = random.split(key), optax.adam(self.lr)
        value = Values(spec, Architecture(self.hidden, "gelu", layer_norm=True), value_key)
        actor = Actor(spec, Architecture(self.hidden, "gelu"), actor_key)
        return State(Trainable.of(value, adam), Trainable.of(actor, adam), target=value)

    def value_loss(self, value, batch, next_v):
        backup = batch.reward + self.discount * jnp.where(batch.terminated, 0, next_v)
        error = backup - value(batch.obs, batch.value_goal)[0]
        return jnp.mean(jnp.abs(self.expectile - (error < 0)) * error**2)

    def actor_loss(self, actor, batch, keep):
        return -jnp.mean(keep * actor(batch.obs, batch.actor_goal).log_prob(batch.action))

    def update(self, state, batch, key):
        adam, v = optax.adam(self.lr), state.target
        keep = v(batch.next_obs, batch.actor_goal)[0] > v(batch.obs, batch.actor_goal)[0] + self.margin
        value, value_loss = state.value.step(adam, self.value_loss, batch, v(batch.next_obs, batch.value_goal)[0])
        actor, actor_loss = state.actor.step(adam, self.actor_loss, batch, keep)
        target = optax.incremental_update(value.net, v, self.polyak)
        return State(value, actor, target), {"value_loss": value_loss, "actor_loss": actor_loss, "kept": keep.mean()}

    def policy(self, state):
        return Reactive(state.actor.net)

    def distance(self, state):  # Optional: this is all that --plan needs.
        return ValueSteps(state.target, self.discount, self.batch.reward_shift)
