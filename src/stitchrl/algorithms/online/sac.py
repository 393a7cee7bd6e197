"""Soft actor-critic (Haarnoja et al. 2018, arXiv:1812.05905), in an environment or, as D4RL's baseline, on a dataset.

Departure: while it warms up it acts by its untrained policy, not uniformly.
"""

from typing import ClassVar

import equinox as eqx
import optax
from jax import Array, random

from ...data import Batch, Transitions
from ...nn import Architecture, Spec, SpreadActor, Values, static
from ...policies.controllers import Reactive
from ..losses import td_loss
from ..protocol import Budget, Metrics, Phase
from ..soft import Soft


class SAC(eqx.Module):
    discount: float = 0.99
    polyak: float = 0.005
    lr: float = 3e-4
    hidden: tuple[int, ...] = static((256, 256))
    layer_norm: bool = static(False)  # In the critics.
    warmup_steps: int = static(5000)  # With no dataset, the steps before the first update.
    update_every: int = static(1)  # Steps in the environment for each update.
    batch: Transitions = Transitions()

    actions: ClassVar[str] = "continuous"
    from_scratch: ClassVar[bool] = True

    def init(self, spec: Spec, key: Array) -> Soft:
        actor_key, critic_key = random.split(key)
        critics = Values(spec, Architecture(self.hidden, layer_norm=self.layer_norm), critic_key, count=2, action=True)
        return Soft.of(SpreadActor(spec, Architecture(self.hidden, small_head=1e-3), actor_key), critics)

    def update(self, state: Soft, batch: Batch, key: Array) -> tuple[Soft, Metrics]:
        own_key, next_key = random.split(key)
        state, metrics = state.tune_temperature(batch.obs, self.lr, own_key).improve_actor(batch.obs, self.lr, own_key)
        target = state.backup(batch, self.discount, next_key)
        critics, more = state.critics.step(optax.adam(self.lr), td_loss, batch, target, has_aux=True)
        return state.with_critics(critics, self.polyak), metrics | more

    def phases(self, budget: Budget) -> list[Phase]:
        pace = {"warmup_steps": 0 if budget.steps else self.warmup_steps, "update_every": self.update_every}
        online = Phase("online", budget.online_steps, self.update, explorer=self.policy, **pace)  # type: ignore[arg-type]
        return [Phase("offline", budget.steps, self.update), online]

    def policy(self, state: Soft) -> Reactive:
        return Reactive(state.actor.net)
