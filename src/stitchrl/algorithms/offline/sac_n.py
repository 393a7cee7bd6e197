"""SAC-N: soft actor-critic that trusts the lowest of many critics (An et al. 2021, arXiv:2110.01548), as in CORL.

Departure: weights start within ±1/√inputs. CORL's ensemble layers use ±1/√outputs, by a transposition.
"""

from typing import Any, ClassVar

import equinox as eqx
import optax
from jax import Array, random

from ...data import Batch, Transitions
from ...nn import Architecture, Ensemble, Spec, SpreadActor, static
from ...policies.controllers import Reactive
from ..losses import td_loss
from ..protocol import Metrics, either
from ..soft import Soft


class SAC_N(eqx.Module):
    critics: int = static(10)  # The more, the lower the value of an action that the data lacks. CORL uses up to 500.
    lr: float = 3e-4
    actor_lr: float | None = None  # None: `lr`.
    temperature_lr: float | None = None
    discount: float = 0.99
    polyak: float = 0.005
    hidden: tuple[int, ...] = static((256, 256, 256))
    batch: Transitions = Transitions()

    actions: ClassVar[str] = "continuous"
    run_defaults: ClassVar[dict[str, Any]] = {"steps": 3_000_000}

    def init(self, spec: Spec, key: Array) -> Soft:
        actor_key, critic_key = random.split(key)
        layers = Architecture(self.hidden, small_head=3e-3, hidden_bias=0.1)
        actor = SpreadActor(spec, Architecture(self.hidden, small_head=1e-3, hidden_bias=0.1), actor_key)
        return Soft.of(actor, Ensemble(spec, layers, critic_key, self.critics))

    def update(self, state: Soft, batch: Batch, key: Array) -> tuple[Soft, Metrics]:
        own_key, next_key = random.split(key)
        state = state.tune_temperature(batch.obs, either(self.temperature_lr, self.lr), own_key)
        state, metrics = state.improve_actor(batch.obs, either(self.actor_lr, self.lr), own_key)
        target = state.backup(batch, self.discount, next_key)
        critics, more = state.critics.step(optax.adam(self.lr), td_loss, batch, target, has_aux=True)
        return state.with_critics(critics, self.polyak), metrics | more

    def policy(self, state: Soft) -> Reactive:
        return Reactive(state.actor.net)
