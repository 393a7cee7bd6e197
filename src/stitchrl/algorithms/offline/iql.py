"""Implicit Q-learning (Kostrikov et al. 2021, arXiv:2110.06169), as in CORL.

As there, the critics and the actor use V from before its update. Departures: discrete actions are supported.
Online, the actor learns at its first rate; CORL keeps stepping a cosine that has run out, so its rate climbs from 0.
"""

from functools import partial
from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
import optax
from jax import Array, random

from ...data import Batch, Transitions
from ...nn import Actor, Architecture, Spec, Values, static
from ...policies.controllers import Controller, Jittered, Reactive
from ..losses import advantage_weights, backup, expectile_loss
from ..protocol import Budget, Metrics, Phase, Trainable, either


class State(eqx.Module):
    value: Trainable[Values]
    critics: Trainable[Values]
    actor: Trainable[Actor]
    target: Values


class IQL(eqx.Module):
    expectile: float = 0.7  # τ: 0.5 evaluates the data's policy; near 1, its best actions.
    inverse_temperature: float = 3.0  # β: 0 is behavioural cloning.
    max_weight: float = 100.0
    discount: float = 0.99
    polyak: float = 0.005
    lr: float = 3e-4
    actor_lr: float | None = None  # None: `lr`.
    value_lr: float | None = None
    schedule_steps: int | None = static(None)  # The actor's rate falls to 0 over these. None: the whole run.
    hidden: tuple[int, ...] = static((256, 256))
    actor_dropout: float = static(0.0)
    deterministic: bool = static(False)  # Regress the action, in place of maximising its likelihood.
    exploration: float = 0.03  # The noise of a deterministic actor, online.
    batch: Transitions = Transitions()

    run_defaults: ClassVar[dict[str, Any]] = {"standardize": True}

    def actor_optimiser(self, online: bool = False) -> optax.GradientTransformation:
        lr = either(self.actor_lr, self.lr)
        return optax.adam((lambda _: lr) if online else optax.cosine_decay_schedule(lr, self.schedule_steps or 10**6))

    def init(self, spec: Spec, key: Array) -> State:
        (value_key, critic_key, actor_key), adam = random.split(key, 3), optax.adam(self.lr)
        value = Values(spec, Architecture(self.hidden), value_key)
        critics = Values(spec, Architecture(self.hidden), critic_key, count=2, action=True)
        actor_layers = Architecture(self.hidden, dropout=self.actor_dropout)
        actor = Actor(spec, actor_layers, actor_key, not self.deterministic, tanh_mean=True, min_log_std=-20.0)
        trained_actor = Trainable.of(actor, self.actor_optimiser())
        return State(Trainable.of(value, adam), Trainable.of(critics, adam), trained_actor, target=critics)

    def value_loss(self, value: Values, batch: Batch, q: Array) -> Array:
        """Eq. 5: V tracks an upper expectile of Q over the dataset's actions."""
        return expectile_loss(q - value(batch.obs)[0], self.expectile).mean()

    def critic_loss(self, critics: Values, batch: Batch, next_v: Array) -> Array:
        """Eq. 6: backing up V means that Q is never asked about an unseen action."""
        return jnp.square(critics(batch.obs, action=batch.action) - backup(batch, self.discount, next_v)).mean()

    def actor_loss(self, actor: Actor, batch: Batch, advantage: Array, key: Array) -> Array:
        """Eq. 7: imitate the data, favouring actions that beat V."""
        policy = actor(batch.obs, dropout_key=key)
        if self.deterministic and not actor.spec.discrete:
            error = jnp.square(policy.mode() - batch.action).sum(-1)
        else:
            error = -policy.restrict(batch.mask).log_prob(batch.action)
        return jnp.mean(advantage_weights(advantage, self.inverse_temperature, self.max_weight) * error)

    def update(self, state: State, batch: Batch, key: Array, online: bool = False) -> tuple[State, Metrics]:
        adam, v = optax.adam(self.lr), state.value.net
        q = state.target(batch.obs, action=batch.action).min(0)
        value, value_loss = state.value.step(optax.adam(either(self.value_lr, self.lr)), self.value_loss, batch, q)
        critics, critic_loss = state.critics.step(adam, self.critic_loss, batch, v(batch.next_obs)[0])
        advantage = q - v(batch.obs)[0]
        actor, actor_loss = state.actor.step(self.actor_optimiser(online), self.actor_loss, batch, advantage, key)
        target = optax.incremental_update(critics.net, state.target, self.polyak)
        metrics = {"value_loss": value_loss, "critic_loss": critic_loss, "actor_loss": actor_loss, "q": q.mean()}
        return State(value, critics, actor, target), metrics

    def explorer(self, state: State) -> Controller:
        jitter = self.deterministic and not state.actor.net.spec.discrete
        return Jittered(state.actor.net, self.exploration, 0.5) if jitter else self.policy(state)

    def phases(self, budget: Budget) -> list[Phase]:
        online = Phase("online", budget.online_steps, partial(self.update, online=True), explorer=self.explorer)
        return [Phase("offline", budget.steps, self.update), online]

    def policy(self, state: State) -> Reactive:
        return Reactive(state.actor.net)
