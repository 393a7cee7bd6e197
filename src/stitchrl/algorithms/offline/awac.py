"""Advantage-weighted actor-critic (Nair et al. 2020, arXiv:2006.09359), as in CORL."""

from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
import optax
from jax import Array, random

from ...data import Batch, Transitions
from ...nn import Actor, Architecture, Spec, Values, static
from ...policies.controllers import Reactive
from ..losses import advantage_weights, backup, td_loss
from ..protocol import Budget, Metrics, Phase, Trainable


class State(eqx.Module):
    actor: Trainable[Actor]
    critics: Trainable[Values]
    target: Values


class AWAC(eqx.Module):
    temperature: float = 0.3333  # λ. It divides the advantage; CORL uses 0.1 outside locomotion.
    max_weight: float = 100.0
    discount: float = 0.99
    polyak: float = 0.005
    lr: float = 3e-4
    hidden: tuple[int, ...] = static((256, 256, 256))
    batch: Transitions = Transitions()

    actions: ClassVar[str] = "continuous"
    run_defaults: ClassVar[dict[str, Any]] = {"standardize": True}

    def init(self, spec: Spec, key: Array) -> State:
        (actor_key, critic_key), layers, adam = random.split(key), Architecture(self.hidden), optax.adam(self.lr)
        actor = Actor(spec, layers, actor_key, learn_std=True, min_log_std=-20.0)
        critics = Values(spec, layers, critic_key, count=2, action=True)
        return State(Trainable.of(actor, adam), Trainable.of(critics, adam), target=critics)

    def actor_loss(self, actor: Actor, batch: Batch, advantage: Array) -> Array:
        """Eq. 13: imitate the data, favouring actions that beat the actor's own."""
        weights = advantage_weights(advantage, 1 / self.temperature, self.max_weight)
        return -jnp.mean(weights * actor(batch.obs).log_prob(batch.action))

    def update(self, state: State, batch: Batch, key: Array) -> tuple[State, Metrics]:
        (next_key, own_key), adam, actor = random.split(key), optax.adam(self.lr), state.actor.net
        next_action = jnp.clip(actor(batch.next_obs).sample(next_key), -1, 1)
        target = backup(batch, self.discount, state.target(batch.next_obs, action=next_action).min(0))
        critics, metrics = state.critics.step(adam, td_loss, batch, target, has_aux=True)
        actions = jnp.stack([batch.action, jnp.clip(actor(batch.obs).sample(own_key), -1, 1)])
        logged, own = critics.net(batch.obs, action=actions).min(0)
        trained, actor_loss = state.actor.step(adam, self.actor_loss, batch, logged - own)
        moved = optax.incremental_update(critics.net, state.target, self.polyak)
        return State(trained, critics, moved), metrics | {"actor_loss": actor_loss}

    def phases(self, budget: Budget) -> list[Phase]:
        online = Phase("online", budget.online_steps, self.update, explorer=self.policy)
        return [Phase("offline", budget.steps, self.update), online]

    def policy(self, state: State) -> Reactive:
        return Reactive(state.actor.net)
