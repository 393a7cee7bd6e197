"""Batch-constrained Q-learning for discrete actions (Fujimoto et al. 2019, arXiv:1910.01708), with its settings."""

from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
import optax
from jax import Array, random

from ...data import Batch, Transitions
from ...nn import Actor, Architecture, Options, Spec, static
from ...policies.controllers import Greedy
from ..losses import backup, quantile_loss
from ..protocol import Metrics, Trainable


class State(eqx.Module):
    values: Trainable[Options]
    behaviour: Trainable[Actor]
    target: Options
    step: Array


class Discrete_BCQ(eqx.Module):
    threshold: float = 0.3  # τ: an action must be this likely, beside the likeliest. 0 is Double DQN, and 1 cloning.
    logit_penalty: float = 0.01
    target_every: int = static(8000)
    discount: float = 0.99
    lr: float = 6.25e-5
    adam_epsilon: float = 1.5e-4
    hidden: tuple[int, ...] = static((256, 256))
    batch: Transitions = Transitions(size=32)

    actions: ClassVar[str] = "discrete"

    def init(self, spec: Spec, key: Array) -> State:
        (value_key, behaviour_key), layers, adam = random.split(key), Architecture(self.hidden), optax.adam(self.lr)
        values, behaviour = Options(spec, layers, value_key), Actor(spec, layers, behaviour_key)
        return State(Trainable.of(values, adam), Trainable.of(behaviour, adam), values, jnp.int32(0))

    def value_loss(self, values: Options, batch: Batch, target: Array) -> tuple[Array, Metrics]:
        loss = quantile_loss(q := values.of(values(batch.obs), batch.action), target[:, None])
        return loss, {"critic_loss": loss, "q": q.mean()}

    def behaviour_loss(self, behaviour: Actor, batch: Batch) -> Array:
        policy = behaviour(batch.obs)
        penalty = self.logit_penalty * jnp.square(policy.logits).mean()  # type: ignore[union-attr]
        return penalty - policy.restrict(batch.mask).log_prob(batch.action).mean()

    def update(self, state: State, batch: Batch, key: Array) -> tuple[State, Metrics]:
        """Eq. 18: the next action is the best of those that the data makes likely."""
        adam, step = optax.adam(self.lr, eps=self.adam_epsilon), state.step + 1
        best = self.policy(state).best(batch.next_obs, batch.next_mask)
        target = backup(batch, self.discount, state.target.of(state.target(batch.next_obs), best)[:, 0])
        values, metrics = state.values.step(adam, self.value_loss, batch, target, has_aux=True)
        behaviour, loss = state.behaviour.step(adam, self.behaviour_loss, batch)
        renewed = optax.periodic_update(values.net, state.target, step, self.target_every)
        return State(values, behaviour, renewed, step), metrics | {"behaviour_loss": loss}

    def policy(self, state: State) -> Greedy:
        return Greedy(state.values.net, behaviour=state.behaviour.net, threshold=self.threshold)
