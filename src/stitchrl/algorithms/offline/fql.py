"""Flow Q-learning (Park et al. 2025, arXiv:2502.02538), as in its authors' code. No departures.

A flow clones the data. The actor, which needs only one pass, climbs Q while it stays near that flow.
"""

from typing import ClassVar, Literal

import equinox as eqx
import jax.numpy as jnp
import optax
from jax import Array, random

from ...data import Batch, Transitions
from ...nn import Spec, Values, static
from ...nn.flow import Flow, OneStep
from ...policies.controllers import FromNoise
from ..goal.networks import layers
from ..losses import backup, distilled_loss
from ..protocol import Budget, Metrics, Phase, Trainable


class State(eqx.Module):
    flow: Trainable[Flow]
    actor: Trainable[OneStep]
    critics: Trainable[Values]
    target: Values


class FQL(eqx.Module):
    alpha: float = 10.0  # The weight of staying near the flow. It is the one setting to tune.
    scale_q: bool = static(False)  # Divide Q by its size in the actor's loss, so that alpha suits any rewards.
    combine: Literal["mean", "min"] = static("mean")  # The target critics.
    flow_steps: int = static(10)
    discount: float = 0.99
    polyak: float = 0.005
    lr: float = 3e-4
    hidden: tuple[int, ...] = static((512, 512, 512, 512))
    batch: Transitions = Transitions()

    takes_images: ClassVar[bool] = False
    actions: ClassVar[str] = "continuous"

    def init(self, spec: Spec, key: Array) -> State:
        keys, plain = random.split(key, 3), layers(self.hidden, layer_norm=False)
        flow = Flow(spec.obs_size, spec.action_size, plain, keys[0], self.flow_steps)
        actor = OneStep(spec.obs_size, spec.action_size, plain, keys[1])
        critics = Values(spec, layers(self.hidden, layer_norm=True), keys[2], count=2, action=True)
        adam = optax.adam(self.lr)
        return State(Trainable.of(flow, adam), Trainable.of(actor, adam), Trainable.of(critics, adam), critics)

    def flow_loss(self, flow: Flow, batch: Batch, key: Array) -> Array:
        """Eq. 5."""
        return flow.errors(batch.obs, batch.action, key).mean()

    def critic_loss(self, critics: Values, batch: Batch, next_q: Array) -> Array:
        return jnp.square(critics(batch.obs, action=batch.action) - backup(batch, self.discount, next_q)).mean()

    def update(self, state: State, batch: Batch, key: Array) -> tuple[State, Metrics]:
        (next_key, flow_key, actor_key), adam = random.split(key, 3), optax.adam(self.lr)
        next_q = state.target(batch.next_obs, action=state.actor.net.sample(batch.next_obs, next_key))
        critics, critic_loss = state.critics.step(adam, self.critic_loss, batch, getattr(next_q, self.combine)(0))
        flow, flow_loss = state.flow.step(adam, self.flow_loss, batch, flow_key)
        judges = state.flow.net, state.critics.net, self.alpha, self.scale_q
        actor, metrics = state.actor.step(adam, distilled_loss, *judges, batch.obs, actor_key, has_aux=True)
        target = optax.incremental_update(state.critics.net, state.target, self.polyak)
        return State(flow, actor, critics, target), metrics | {"critic_loss": critic_loss, "flow_loss": flow_loss}

    def phases(self, budget: Budget) -> list[Phase]:
        online = Phase("online", budget.online_steps, self.update, explorer=self.policy)
        return [Phase("offline", budget.steps, self.update), online]

    def policy(self, state: State) -> FromNoise:
        return FromNoise(state.actor.net)
