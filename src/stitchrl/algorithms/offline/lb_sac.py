"""LB-SAC: SAC-N with a large batch and few critics (Nikulin et al. 2022, arXiv:2211.11092), as in CORL.

Departures: weights start within ±1/√inputs. CORL's ensemble layers use ±1/√outputs, by a transposition, which starts
each critic's output layer at ±1. With `layer_norm`, each critic has its own scales, where CORL shares one set.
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


class LB_SAC(eqx.Module):
    critics: int = static(10)
    layer_norm: bool = static(False)  # In the critics, before each activation.
    small_heads: bool = static(False)  # Start as SAC-N does.
    lr: float = 0.0018  # SAC's rate, times the square root of how much larger the batch is.
    actor_lr: float | None = None  # None: `lr`.
    temperature_lr: float | None = None
    discount: float = 0.99
    polyak: float = 0.005
    hidden: tuple[int, ...] = static((256, 256, 256))
    batch: Transitions = Transitions(size=10_000)

    actions: ClassVar[str] = "continuous"
    run_defaults: ClassVar[dict[str, Any]] = {"steps": 300_000}

    def init(self, spec: Spec, key: Array) -> Soft:
        actor_key, critic_key = random.split(key)
        actor_head, head, bias = (1e-3, 3e-3, 0.1) if self.small_heads else (None, None, None)
        layers = Architecture(
            self.hidden, layer_norm=self.layer_norm, norm_first=True, small_head=head, hidden_bias=bias
        )
        actor = SpreadActor(spec, Architecture(self.hidden, small_head=actor_head, hidden_bias=bias), actor_key)
        return Soft.of(actor, Ensemble(spec, layers, critic_key, self.critics))

    def critic_loss(self, critics: Ensemble, batch: Batch, target: Array) -> tuple[Array, Metrics]:
        """The mean over the critics, where SAC-N takes the sum."""
        total, metrics = td_loss(critics, batch, target)
        return total / self.critics, metrics | {"critic_loss": total / self.critics}

    def update(self, state: Soft, batch: Batch, key: Array) -> tuple[Soft, Metrics]:
        own_key, next_key = random.split(key)
        state = state.tune_temperature(batch.obs, either(self.temperature_lr, self.lr), own_key)
        state, metrics = state.improve_actor(batch.obs, either(self.actor_lr, self.lr), own_key)
        target = state.backup(batch, self.discount, next_key)
        critics, more = state.critics.step(optax.adam(self.lr), self.critic_loss, batch, target, has_aux=True)
        return state.with_critics(critics, self.polyak), metrics | more

    def policy(self, state: Soft) -> Reactive:
        return Reactive(state.actor.net)
