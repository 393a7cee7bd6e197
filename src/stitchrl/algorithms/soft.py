"""The parts of soft actor-critic that SAC, SAC-N, EDAC, LB-SAC, CQL and Cal-QL have in common.

A departure from CORL's ensembles: the tanh's density is exact, where they add 10⁻⁶ to its slope, and the temperature
learns from the actor's own draw, not from a second one.
"""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import optax
from jax import Array

from ..data import Batch
from ..nn import SpreadActor
from .losses import backup
from .protocol import Metrics, Trainable


class Soft(eqx.Module):
    actor: Trainable[SpreadActor]
    log_temperature: Trainable[Array]
    critics: Trainable[Any]
    target: Any

    @staticmethod
    def of(actor: SpreadActor, critics: Any) -> "Soft":
        adam = optax.adam(0)  # Its state does not depend on its rate.
        return Soft(Trainable.of(actor, adam), Trainable.of(jnp.zeros(()), adam), Trainable.of(critics, adam), critics)

    @property
    def temperature(self) -> Array:
        return jnp.exp(self.log_temperature.net)

    def tune_temperature(self, obs: Array, lr: float, key: Array) -> "Soft":
        """It rises while the entropy is below minus the number of action dimensions (arXiv:1812.05905, eq. 18)."""
        action, log_prob = self.actor.net(obs).draw(key)
        tuned = self.log_temperature.descend(optax.adam(lr), action.shape[-1] - log_prob.mean())
        return Soft(self.actor, tuned, self.critics, self.target)

    def improve_actor(self, obs: Array, lr: float, key: Array) -> "tuple[Soft, Metrics]":
        """Towards actions that every critic values, and that keep their entropy."""

        def loss(actor: SpreadActor) -> tuple[Array, Metrics]:
            action, log_prob = actor(obs).draw(key)
            value = jnp.mean(self.temperature * log_prob - self.critics.net(obs, action=action).min(0))
            return value, {"actor_loss": value, "entropy": -log_prob.mean(), "temperature": self.temperature}

        actor, metrics = self.actor.step(optax.adam(lr), loss, has_aux=True)
        return Soft(actor, self.log_temperature, self.critics, self.target), metrics

    def backup(self, batch: Batch, discount: float, key: Array) -> Array:
        """The lowest target critic's value of the actor's next action, and its entropy."""
        action, log_prob = self.actor.net(batch.next_obs).draw(key)
        return backup(batch, discount, self.target(batch.next_obs, action=action).min(0) - self.temperature * log_prob)

    def with_critics(self, critics: Trainable[Any], polyak: float) -> "Soft":
        return Soft(
            self.actor, self.log_temperature, critics, optax.incremental_update(critics.net, self.target, polyak)
        )
