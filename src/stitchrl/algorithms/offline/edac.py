"""EDAC: SAC-N whose critics are pushed to disagree off the data (An et al. 2021, arXiv:2110.01548), as in CORL.

Departure: weights start within ±1/√inputs. CORL's ensemble layers use ±1/√outputs, by a transposition.
"""

from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import Array, random

from ...data import Batch, Transitions
from ...nn import Architecture, Ensemble, Spec, SpreadActor, static
from ...policies.controllers import Reactive
from ..protocol import Metrics, either
from ..soft import Soft


class EDAC(eqx.Module):
    critics: int = static(10)
    diversity: float = 1.0  # η. 0 is SAC-N.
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

    def critic_loss(self, critics: Ensemble, batch: Batch, target: Array) -> tuple[Array, Metrics]:
        """Eq. 3 penalises the cosines between the critics' slopes in the action, over all pairs."""

        def value_and_slope(critic: Any) -> tuple[Array, Array]:
            q, pull_back = jax.vjp(critic, batch.action)
            return q, pull_back(jnp.ones_like(q))[0]

        q, slopes = critics.each(batch.obs, value_and_slope)
        unit = slopes / (jnp.sqrt(jnp.square(slopes).sum(-1, keepdims=True) + 1e-30) + 1e-10)
        pairs = jnp.square(unit.sum(0)).sum(-1) - jnp.square(unit).sum((0, 2))  # ‖Σ g‖² - Σ ‖g‖², with no N x N matrix.
        similarity = pairs.mean() / max(self.critics - 1, 1)
        loss = jnp.square(q - target).mean(1).sum() + self.diversity * similarity
        return loss, {"critic_loss": loss, "similarity": similarity, "q": q.mean()}

    def update(self, state: Soft, batch: Batch, key: Array) -> tuple[Soft, Metrics]:
        own_key, next_key = random.split(key)
        state = state.tune_temperature(batch.obs, either(self.temperature_lr, self.lr), own_key)
        state, metrics = state.improve_actor(batch.obs, either(self.actor_lr, self.lr), own_key)
        target = state.backup(batch, self.discount, next_key)
        critics, more = state.critics.step(optax.adam(self.lr), self.critic_loss, batch, target, has_aux=True)
        return state.with_critics(critics, self.polyak), metrics | more

    def policy(self, state: Soft) -> Reactive:
        return Reactive(state.actor.net)
