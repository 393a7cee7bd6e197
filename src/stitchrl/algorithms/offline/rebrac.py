"""ReBRAC: TD3 with cloning terms in the actor and in the target (Tarasov et al. 2023, arXiv:2305.09836), as in CORL.

Departure: the actor's target moves towards the actor after its step. CORL's moves towards the one from before.
"""

from dataclasses import replace
from functools import partial
from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
import optax
from jax import Array, random

from ...data import Batch, SarsaTransitions
from ...nn import Actor, Architecture, Spec, Values, static
from ...policies.controllers import Jittered
from ..delayed import Delayed
from ..losses import backup, smoothed, td_loss, unit_scaled
from ..protocol import Budget, Metrics, Phase, either


class ReBRAC(eqx.Module):
    actor_cloning: float = 0.01  # β₁. The paper tunes it for each dataset, from 0.001 to 0.1.
    critic_cloning: float = 0.01  # β₂, from 0 to 0.5. Online it is 0.
    normalize_q: bool = static(True)
    target_noise: float = 0.2
    noise_limit: float = 0.5
    actor_every: int = static(2)
    discount: float = 0.99
    polyak: float = 0.005
    lr: float = 1e-3
    actor_lr: float | None = None  # None: `lr`.
    hidden: tuple[int, ...] = static((256, 256, 256))
    actor_hidden: tuple[int, ...] | None = static(None)  # None: `hidden`.
    layer_norm: bool = static(True)  # In the critics.
    actor_layer_norm: bool = static(False)
    online_share: float = 0.5
    exploration: float = 0.0
    cloning_floor: float = 0.5  # Online, `actor_cloning` falls in a straight line towards 0, but not below this share.
    batch: SarsaTransitions = SarsaTransitions(size=1024)

    actions: ClassVar[str] = "continuous"

    def init(self, spec: Spec, key: Array) -> Delayed:
        actor_key, critic_key = random.split(key)
        layers = Architecture(self.hidden, layer_norm=self.layer_norm, small_head=3e-3, hidden_bias=0.1)
        own = replace(
            layers, hidden=self.actor_hidden or self.hidden, layer_norm=self.actor_layer_norm, small_head=1e-3
        )
        return Delayed.of(Actor(spec, own, actor_key, tanh_mean=True), Values(spec, layers, critic_key, 2, action=True))

    def actor_loss(self, actor: Actor, critics: Values, batch: Batch, cloning: Array | float) -> Array:
        """Eq. 3. Both cloning terms are sums over the action's dimensions."""
        action = actor(batch.obs).mode()
        q = critics(batch.obs, action=action).min(0)
        penalty = cloning * jnp.square(action - batch.action).sum(-1).mean()
        return penalty - (unit_scaled(q) if self.normalize_q else q.mean())

    def update(self, state: Delayed, batch: Batch, key: Array, online: Budget | None = None) -> tuple[Delayed, Metrics]:
        next_action = smoothed(state.target_actor(batch.next_obs).mode(), self.target_noise, self.noise_limit, key)
        next_value, cloning = state.target(batch.next_obs, action=next_action).min(0), jnp.asarray(self.actor_cloning)
        if online:
            cloning *= jnp.maximum(self.cloning_floor, 1 - (state.step - online.steps) / online.online_steps)
        else:  # Eq. 4.
            assert batch.next_action is not None
            next_value -= self.critic_cloning * jnp.square(next_action - batch.next_action).sum(-1)
        target = backup(batch, self.discount, next_value)
        critics, metrics = state.critics.step(optax.adam(self.lr), td_loss, batch, target, has_aux=True)
        due, adam = state.step % self.actor_every == 0, optax.adam(either(self.actor_lr, self.lr))
        state = state.advance(critics, due, self.polyak, adam, self.actor_loss, critics.net, batch, cloning)
        return state, metrics | {"actor_loss": state.actor_loss, "actor_cloning": cloning}

    def phases(self, budget: Budget) -> list[Phase]:
        update, share = partial(self.update, online=budget), self.online_share
        online = Phase("online", budget.online_steps, update, scheduled=True, explorer=self.policy, online_share=share)
        return [Phase("offline", budget.steps, self.update), online]

    def policy(self, state: Delayed) -> Jittered:
        return Jittered(state.actor.net, self.exploration, self.noise_limit)
