"""Q-chunking (Li et al. 2025, arXiv:2507.07969), as in its authors' code: an action is `batch.length` steps long.

The critic judges the whole chunk, so its backup spans that many steps with no bias. With `acting_samples` above 1 this
is QC, which takes the best of the flow's chunks. With 1 it is QC-FQL, which distils the flow as FQL does.

Departure: a chunk in which the episode terminates still trains the critic. The authors' data never ends at a success.
"""

from dataclasses import replace
from typing import ClassVar, Literal

import equinox as eqx
import jax.numpy as jnp
import optax
from jax import Array, random

from ...data import Window, Windows
from ...nn import Spec, Values, static
from ...nn.flow import Flow, OneStep
from ...policies.controllers import BestOf, Chunked, FromNoise
from ..goal.networks import layers
from ..losses import distilled_loss, n_step
from ..protocol import Budget, Metrics, Phase, Trainable


class State(eqx.Module):
    flow: Trainable[Flow]
    actor: Trainable[OneStep] | None
    critics: Trainable[Values]
    target: Values


class QC(eqx.Module):
    acting_samples: int = static(1)  # The paper's QC has 32.
    alpha: float = 100.0  # QC-FQL's weight of staying near the flow.
    scale_q: bool = static(False)  # As in FQL.
    combine: Literal["mean", "min"] = static("mean")  # The critics.
    flow_steps: int = static(10)
    discount: float = 0.99
    polyak: float = 0.005
    lr: float = 3e-4
    hidden: tuple[int, ...] = static((512, 512, 512, 512))
    batch: Windows = Windows(length=5)

    takes_images: ClassVar[bool] = False
    actions: ClassVar[str] = "continuous"

    def init(self, spec: Spec, key: Array) -> State:
        keys, plain, adam = random.split(key, 3), layers(self.hidden, layer_norm=False), optax.adam(0)
        spec = replace(spec, action_size=self.batch.length * spec.action_size)
        flow = Flow(spec.obs_size, spec.action_size, plain, keys[0], self.flow_steps)
        actor = Trainable.of(OneStep(spec.obs_size, spec.action_size, plain, keys[1]), adam)
        critics = Values(spec, layers(self.hidden, layer_norm=True), keys[2], count=2, action=True)
        return State(
            Trainable.of(flow, adam), actor if self.acting_samples == 1 else None, Trainable.of(critics, adam), critics
        )

    def flow_loss(self, flow: Flow, batch: Window, key: Array) -> Array:
        errors = flow.errors(batch.obs[:, 0], batch.action.reshape(len(batch.obs), -1), key)
        return jnp.mean(errors.reshape(batch.action.shape) * batch.valid[..., None])

    def critic_loss(self, critics: Values, batch: Window, next_q: Array) -> Array:
        """A chunk that a time limit cut short says nothing of the value of a whole one."""
        reward, discount = n_step(batch, self.discount)
        q = critics(batch.obs[:, 0], action=batch.action.reshape(len(batch.obs), -1))
        return jnp.mean(jnp.square(q - reward - discount * next_q) * (batch.valid | batch.terminated)[:, -1])

    def update(self, state: State, batch: Window, key: Array) -> tuple[State, Metrics]:
        (next_key, flow_key, actor_key), adam = random.split(key, 3), optax.adam(self.lr)
        actor, last_obs, metrics = state.actor, batch.next_obs[:, -1], Metrics()
        next_q = state.target(last_obs, action=self.policy(state).inner.choose(last_obs, next_key))
        critics, critic_loss = state.critics.step(adam, self.critic_loss, batch, getattr(next_q, self.combine)(0))
        flow, flow_loss = state.flow.step(adam, self.flow_loss, batch, flow_key)
        if actor is not None:
            judges = state.flow.net, state.critics.net, self.alpha, self.scale_q
            actor, metrics = actor.step(adam, distilled_loss, *judges, batch.obs[:, 0], actor_key, has_aux=True)
        target = optax.incremental_update(state.critics.net, state.target, self.polyak)
        return State(flow, actor, critics, target), metrics | {"critic_loss": critic_loss, "flow_loss": flow_loss}

    def phases(self, budget: Budget) -> list[Phase]:
        online = Phase("online", budget.online_steps, self.update, explorer=self.policy)
        return [Phase("offline", budget.steps, self.update), online]

    def policy(self, state: State) -> Chunked:
        best = BestOf(state.flow.net, state.critics.net, self.acting_samples, self.combine)
        size = state.critics.net.spec.action_size // self.batch.length
        return Chunked(best if state.actor is None else FromNoise(state.actor.net), self.batch.length, size)
