"""Contrastive RL (Eysenbach et al. 2022, arXiv:2206.07568), as in OGBench.

The defaults are OGBench's present code. Its paper's scores come from `floor_log_q=True`, which its authors have since
dropped as less stable.
"""

import math
from typing import Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import Array, random

from ...data import GoalBatch, Goals, GoalTransitions
from ...nn import Actor, Bilinear, Spec, matmul, static
from ...policies.controllers import ContrastiveSteps, Reactive
from ..losses import awr_loss, ddpg_bc_loss
from ..protocol import Metrics, Trainable
from .networks import layers, make_actor


class State(eqx.Module):
    critics: Trainable[Bilinear]
    value: Trainable[Bilinear] | None  # Only AWR needs it.
    actor: Trainable[Actor]


class CRL(eqx.Module):
    actor_loss: Literal["ddpgbc", "awr"] = static("ddpgbc")
    actor_log_q: bool = static(True)  # The actor climbs log Q, which is the logit. Otherwise it climbs Q.
    floor_log_q: bool = static(False)  # Q counts as at least 1e-6.
    alpha: float = 0.1  # The weight on cloning in DDPG+BC, or AWR's inverse temperature.
    discount: float = 0.99  # Sets how far ahead the positive examples lie.
    lr: float = 3e-4
    hidden: tuple[int, ...] = static((512, 512, 512))
    actor_hidden: tuple[int, ...] | None = static(None)  # None: the same as `hidden`.
    latent_size: int = static(512)
    layer_norm: bool = static(True)
    const_std: bool = static(True)
    batch: GoalTransitions = GoalTransitions(value_goals=Goals(geometric=True))

    def init(self, spec: Spec, key: Array) -> State:
        (critic_key, value_key, actor_key), adam = random.split(key, 3), optax.adam(self.lr)
        architecture = layers(self.hidden, self.layer_norm)
        critics = Bilinear(spec, architecture, critic_key, self.latent_size, count=2, action=True)
        value = Bilinear(spec, architecture, value_key, self.latent_size)
        actor = make_actor(spec, self.actor_hidden or self.hidden, self.const_std, actor_key, self.actor_loss)
        trained_value = Trainable.of(value, adam) if self.actor_loss == "awr" else None
        return State(Trainable.of(critics, adam), trained_value, Trainable.of(actor, adam))

    def contrastive_loss(self, net: Bilinear, batch: GoalBatch, action: Array | None) -> Array:
        """Binary NCE: each row's own future is its positive, and the other rows' are its negatives.

        Cross-entropy is softplus(logit) - label * logit, and only the diagonal has label 1.
        """
        pairs = net.embed(batch.obs, batch.value_goal, action)
        sums = [jax.nn.softplus(matmul(phi, psi.T)).sum() - jnp.sum(phi * psi) for phi, psi in pairs]
        return jnp.stack(sums).mean() / len(batch.obs) ** 2

    def policy_loss(self, actor: Actor, batch: GoalBatch, state: State, key: Array) -> Array:
        def judge(net: Bilinear, action: Array | None = None) -> Array:
            logit = net(batch.obs, batch.actor_goal, action).min(0)
            logit = jnp.maximum(logit, math.log(1e-6)) if self.floor_log_q else logit
            return logit if self.actor_log_q else jnp.exp(logit)

        policy, critics = actor(batch.obs, batch.actor_goal), state.critics.net
        if state.value is None:
            return ddpg_bc_loss(
                policy, batch.action, lambda a: judge(critics, a), self.alpha, None if self.const_std else key
            )
        return awr_loss(policy, batch.action, judge(critics, batch.action) - judge(state.value.net), self.alpha)

    def update(self, state: State, batch: GoalBatch, key: Array) -> tuple[State, Metrics]:
        adam, value, metrics = optax.adam(self.lr), None, {}
        critics, metrics["critic_loss"] = state.critics.step(adam, self.contrastive_loss, batch, batch.action)
        if state.value is not None:
            value, metrics["value_loss"] = state.value.step(adam, self.contrastive_loss, batch, None)
        actor, metrics["actor_loss"] = state.actor.step(adam, self.policy_loss, batch, state, key)
        return State(critics, value, actor), metrics

    def policy(self, state: State) -> Reactive:
        return Reactive(state.actor.net)

    def distance(self, state: State) -> ContrastiveSteps:
        return ContrastiveSteps(state.critics.net, state.actor.net, self.discount)
