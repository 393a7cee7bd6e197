"""Supported policy optimisation, TD3 held to the data by a VAE (Wu et al. 2022, arXiv:2202.06239), as in CORL."""

from dataclasses import replace
from functools import partial
from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
import optax
from jax import Array, random

from ...data import Batch, Transitions
from ...nn import VAE, Actor, Architecture, Spec, Values, static
from ...policies.controllers import Jittered
from ..delayed import Delayed
from ..losses import backup, smoothed, td_loss, unit_scaled
from ..protocol import Budget, Metrics, Phase, Trainable, either


class State(eqx.Module):
    vae: Trainable[VAE]
    td3: Delayed


class SPOT(eqx.Module):
    support_weight: float = 1.0  # λ. The paper tunes it for each dataset, from 0.025 to 1.
    support_floor: float = 0.2  # Online, λ falls in a straight line towards 0, but not below this share.
    kl_weight: float = 0.5
    target_noise: float = 0.2
    noise_limit: float = 0.5
    exploration: float = 0.1
    actor_every: int = static(2)
    discount: float = 0.99
    online_discount: float | None = None  # None: `discount`.
    polyak: float = 0.005
    lr: float = 3e-4
    actor_lr: float = 1e-4
    vae_lr: float = 1e-3
    pretraining_steps: int = static(100_000)
    hidden: tuple[int, ...] = static((256, 256))
    vae_hidden: tuple[int, ...] = static((750, 750))
    latent_size: int | None = static(None)  # None: twice the action's.
    batch: Transitions = Transitions()

    takes_images: ClassVar[bool] = False
    actions: ClassVar[str] = "continuous"

    def init(self, spec: Spec, key: Array) -> State:
        vae_key, actor_key, critic_key = random.split(key, 3)
        vae = VAE(spec, Architecture(self.vae_hidden), vae_key, self.latent_size)
        actor = Actor(spec, Architecture(self.hidden, small_head=1e-3), actor_key, tanh_mean=True)
        critics = Values(spec, Architecture(self.hidden, small_head=3e-3), critic_key, count=2, action=True)
        return State(Trainable.of(vae, optax.adam(self.vae_lr)), Delayed.of(actor, critics))

    def pretrain(self, state: State, batch: Batch, key: Array) -> tuple[State, Metrics]:
        vae, loss = state.vae.step(optax.adam(self.vae_lr), VAE.loss, batch.obs, batch.action, self.kl_weight, key)
        return State(vae, state.td3), {"vae_loss": loss}

    def actor_loss(self, actor: Actor, critics: Values, vae: VAE, obs: Array, weight: Array, key: Array) -> Array:
        """Eq. 9: the VAE's bound stands for how unlikely the data finds the action."""
        action = actor(obs).mode()
        return weight * vae.loss(obs, action, self.kl_weight, key) - unit_scaled(critics(obs, action=action)[0])

    def update(self, state: State, batch: Batch, key: Array, online: Budget | None = None) -> tuple[State, Metrics]:
        (noise_key, vae_key), td3 = random.split(key), state.td3
        discount, weight = self.discount, jnp.asarray(self.support_weight)
        if online:
            discount = either(self.online_discount, discount)
            weight *= jnp.maximum(self.support_floor, 1 - (td3.step + 1 - online.steps) / online.online_steps)
        next_action = smoothed(td3.target_actor(batch.next_obs).mode(), self.target_noise, self.noise_limit, noise_key)
        target = backup(batch, discount, td3.target(batch.next_obs, action=next_action).min(0))
        critics, metrics = td3.critics.step(optax.adam(self.lr), td_loss, batch, target, has_aux=True)
        due = (td3.step + 1) % self.actor_every == 0
        arguments = critics.net, state.vae.net, batch.obs, weight, vae_key
        td3 = td3.advance(critics, due, self.polyak, optax.adam(self.actor_lr), self.actor_loss, *arguments)
        return State(state.vae, td3), metrics | {"actor_loss": td3.actor_loss, "support_weight": weight}

    def fresh_optimisers(self, state: State) -> State:
        fresh = Delayed.of(state.td3.actor.net, state.td3.critics.net)
        return State(state.vae, replace(state.td3, actor=fresh.actor, critics=fresh.critics))

    def phases(self, budget: Budget) -> list[Phase]:
        online = partial(self.update, online=budget)
        return [
            Phase("pretraining", min(self.pretraining_steps, budget.steps), self.pretrain),
            Phase("offline", budget.steps, self.update),
            Phase("online", budget.online_steps, online, self.fresh_optimisers, scheduled=True, explorer=self.policy),
        ]

    def policy(self, state: State) -> Jittered:
        return Jittered(state.td3.actor.net, self.exploration, self.noise_limit)
