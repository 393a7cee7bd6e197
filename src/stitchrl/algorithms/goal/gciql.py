"""Goal-conditioned implicit Q-learning (Kostrikov et al. 2021, arXiv:2110.06169), as in OGBench. No departures."""

from typing import Literal

import equinox as eqx
import jax.numpy as jnp
import optax
from jax import Array, random

from ...data import GoalBatch, GoalTransitions
from ...nn import Actor, Spec, Values, static
from ...policies.controllers import Reactive, ValueSteps
from ..losses import awr_loss, backup, ddpg_bc_loss, expectile_loss
from ..protocol import Metrics, Trainable
from .networks import layers, make_actor


class State(eqx.Module):
    value: Trainable[Values]
    critics: Trainable[Values]
    actor: Trainable[Actor]
    target: Values


class GCIQL(eqx.Module):
    expectile: float = 0.9  # 0.5 evaluates the data's policy; near 1, its best actions.
    actor_loss: Literal["ddpgbc", "awr"] = static("ddpgbc")
    alpha: float = 0.3  # The weight on cloning in DDPG+BC, or AWR's inverse temperature.
    discount: float = 0.99
    polyak: float = 0.005
    lr: float = 3e-4
    hidden: tuple[int, ...] = static((512, 512, 512))
    actor_hidden: tuple[int, ...] | None = static(None)  # None: the same as `hidden`.
    layer_norm: bool = static(True)
    const_std: bool = static(True)
    batch: GoalTransitions = GoalTransitions()

    def init(self, spec: Spec, key: Array) -> State:
        (value_key, critic_key, actor_key), adam = random.split(key, 3), optax.adam(self.lr)
        value = Values(spec, layers(self.hidden, self.layer_norm), value_key)
        critics = Values(spec, layers(self.hidden, self.layer_norm), critic_key, count=2, action=True)
        actor = make_actor(spec, self.actor_hidden or self.hidden, self.const_std, actor_key, self.actor_loss)
        return State(Trainable.of(value, adam), Trainable.of(critics, adam), Trainable.of(actor, adam), target=critics)

    def value_loss(self, value: Values, batch: GoalBatch, q: Array) -> Array:
        """Eq. 5: V tracks an upper expectile of Q over the dataset's actions."""
        return expectile_loss(q - value(batch.obs, batch.value_goal)[0], self.expectile).mean()

    def critic_loss(self, critics: Values, batch: GoalBatch, next_v: Array) -> Array:
        """Eq. 6: backing up V means that Q is never asked about an unseen action."""
        target = backup(batch, self.discount, next_v)
        return jnp.square(critics(batch.obs, batch.value_goal, batch.action) - target).mean(1).sum()

    def policy_loss(self, actor: Actor, batch: GoalBatch, value: Values, critics: Values, key: Array) -> Array:
        def q(action: Array) -> Array:
            return critics(batch.obs, batch.actor_goal, action).min(0)

        policy = actor(batch.obs, batch.actor_goal)
        if self.actor_loss == "ddpgbc":
            return ddpg_bc_loss(policy, batch.action, q, self.alpha, None if self.const_std else key)
        return awr_loss(policy, batch.action, q(batch.action) - value(batch.obs, batch.actor_goal)[0], self.alpha)

    def update(self, state: State, batch: GoalBatch, key: Array) -> tuple[State, Metrics]:
        adam, v = optax.adam(self.lr), state.value.net
        q = state.target(batch.obs, batch.value_goal, batch.action).min(0)
        value, value_loss = state.value.step(adam, self.value_loss, batch, q)
        critics, critic_loss = state.critics.step(adam, self.critic_loss, batch, v(batch.next_obs, batch.value_goal)[0])
        actor, actor_loss = state.actor.step(adam, self.policy_loss, batch, v, state.critics.net, key)
        target = optax.incremental_update(state.critics.net, state.target, self.polyak)
        metrics = {"value_loss": value_loss, "critic_loss": critic_loss, "actor_loss": actor_loss, "q": q.mean()}
        return State(value, critics, actor, target), metrics

    def policy(self, state: State) -> Reactive:
        return Reactive(state.actor.net)

    def distance(self, state: State) -> ValueSteps:
        return ValueSteps(state.value.net, self.discount, self.batch.reward_shift)
