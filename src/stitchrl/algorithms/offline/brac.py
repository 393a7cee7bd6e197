"""Behaviour-regularised actor-critic (Wu et al. 2019, arXiv:1911.11361), with the KL penalty of D4RL's baselines."""

from dataclasses import replace
from typing import ClassVar, Literal

import equinox as eqx
import jax.numpy as jnp
import optax
from jax import Array, random

from ...data import Batch, Transitions
from ...nn import Architecture, Spec, SpreadActor, Values, static
from ...policies.controllers import Reactive
from ..losses import backup, td_loss
from ..protocol import Budget, Metrics, Phase, Trainable


class State(eqx.Module):
    behaviour: Trainable[SpreadActor]
    actor: Trainable[SpreadActor]
    critics: Trainable[Values]
    target: Values
    step: Array


class BRAC(eqx.Module):
    penalty: Literal["value", "policy"] = static("value")  # BRAC-v also takes it from the target; BRAC-p does not.
    alpha: float = 1.0  # The weight of the divergence from the cloned policy.
    samples: int = static(4)
    pretraining_steps: int = static(1_000_000)
    cloning_steps: int = static(20_000)  # For these first updates, the actor ignores Q.
    discount: float = 0.99
    polyak: float = 0.005
    lr: float = 1e-3
    actor_lr: float = 3e-5
    behaviour_lr: float = 5e-4
    hidden: tuple[int, ...] = static((300, 300))
    actor_hidden: tuple[int, ...] = static((200, 200))
    batch: Transitions = Transitions()

    actions: ClassVar[str] = "continuous"

    def init(self, spec: Spec, key: Array) -> State:
        (*actor_keys, critic_key), adam = random.split(key, 3), optax.adam(self.lr)
        clone, actor = (Trainable.of(SpreadActor(spec, Architecture(self.actor_hidden), k), adam) for k in actor_keys)
        critics = Values(spec, Architecture(self.hidden), critic_key, count=2, action=True)
        return State(clone, actor, Trainable.of(critics, adam), critics, jnp.int32(0))

    def pretrain(self, state: State, batch: Batch, key: Array) -> tuple[State, Metrics]:
        def loss(behaviour: SpreadActor) -> Array:
            return -behaviour(batch.obs).log_prob(batch.action).mean()

        behaviour, value = state.behaviour.step(optax.adam(self.behaviour_lr), loss)
        return replace(state, behaviour=behaviour), {"behaviour_loss": value}

    def judge(self, actor: SpreadActor, state: State, obs: Array, key: Array) -> tuple[Array, Array]:
        """One of the actor's actions, and a sampled KL from the clone. Both end in the same tanh, which cancels."""
        own, cloned = actor(obs).inner, state.behaviour.net(obs).inner
        raw = own.samples(key, self.samples)
        return jnp.tanh(raw[0]), jnp.mean(own.log_prob(raw) - cloned.log_prob(raw), axis=0)

    def actor_loss(self, actor: SpreadActor, state: State, obs: Array, key: Array) -> tuple[Array, Metrics]:
        """Eq. 7."""
        action, divergence = self.judge(actor, state, obs, key)
        q = jnp.where(state.step < self.cloning_steps, 0, state.critics.net(obs, action=action).min(0))
        loss = jnp.mean(self.alpha * divergence - q)
        return loss, {"actor_loss": loss, "divergence": divergence.mean()}

    def update(self, state: State, batch: Batch, key: Array) -> tuple[State, Metrics]:
        next_key, own_key = random.split(key)
        next_action, divergence = self.judge(state.actor.net, state, batch.next_obs, next_key)
        next_value = state.target(batch.next_obs, action=next_action).min(0)
        if self.penalty == "value":  # Eq. 6.
            next_value -= self.alpha * divergence
        target = backup(batch, self.discount, next_value)
        critics, metrics = state.critics.step(optax.adam(self.lr), td_loss, batch, target, has_aux=True)
        actor, more = state.actor.step(
            optax.adam(self.actor_lr), self.actor_loss, state, batch.obs, own_key, has_aux=True
        )
        moved = optax.incremental_update(critics.net, state.target, self.polyak)
        return State(state.behaviour, actor, critics, moved, state.step + 1), metrics | more

    def phases(self, budget: Budget) -> list[Phase]:
        pretraining = Phase("pretraining", min(self.pretraining_steps, budget.steps), self.pretrain)
        return [pretraining, Phase("offline", budget.steps, self.update)]

    def policy(self, state: State) -> Reactive:
        return Reactive(state.actor.net)
