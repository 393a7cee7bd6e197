"""TD3 with a cloning term (Fujimoto and Gu 2021, arXiv:2106.06860), as in CORL."""

from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
import optax
from jax import Array, random

from ...data import Batch, Transitions
from ...nn import Actor, Architecture, Spec, Values, static
from ...policies.controllers import Reactive
from ..delayed import Delayed
from ..losses import backup, smoothed, td_loss, unit_scaled
from ..protocol import Metrics


class TD3_BC(eqx.Module):
    alpha: float = 2.5  # The weight of Q against cloning. 0 is behavioural cloning.
    target_noise: float = 0.2
    noise_limit: float = 0.5
    actor_every: int = static(2)
    discount: float = 0.99
    polyak: float = 0.005
    lr: float = 3e-4
    hidden: tuple[int, ...] = static((256, 256))
    batch: Transitions = Transitions()

    actions: ClassVar[str] = "continuous"
    run_defaults: ClassVar[dict[str, Any]] = {"standardize": True}

    def init(self, spec: Spec, key: Array) -> Delayed:
        (actor_key, critic_key), layers = random.split(key), Architecture(self.hidden)
        critics = Values(spec, layers, critic_key, count=2, action=True)
        return Delayed.of(Actor(spec, layers, actor_key, tanh_mean=True), critics)

    def actor_loss(self, actor: Actor, critics: Values, batch: Batch) -> Array:
        """Eqs. 3 and 5. The cloning term is a mean over the action's dimensions."""
        action = actor(batch.obs).mode()
        return jnp.square(action - batch.action).mean() - self.alpha * unit_scaled(critics(batch.obs, action=action)[0])

    def update(self, state: Delayed, batch: Batch, key: Array) -> tuple[Delayed, Metrics]:
        adam = optax.adam(self.lr)
        next_action = smoothed(state.target_actor(batch.next_obs).mode(), self.target_noise, self.noise_limit, key)
        target = backup(batch, self.discount, state.target(batch.next_obs, action=next_action).min(0))
        critics, metrics = state.critics.step(adam, td_loss, batch, target, has_aux=True)
        due = (state.step + 1) % self.actor_every == 0
        state = state.advance(critics, due, self.polyak, adam, self.actor_loss, critics.net, batch)
        return state, metrics | {"actor_loss": state.actor_loss}

    def policy(self, state: Delayed) -> Reactive:
        return Reactive(state.actor.net)
