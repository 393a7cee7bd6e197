"""BEAR: an actor kept within an MMD of the data's actions (Kumar et al. 2019, arXiv:1906.00949).

As in D4RL's baselines, with the form of the MMD and its four samples a side from d3rlpy's reproduction.
"""

from typing import ClassVar, Literal

import equinox as eqx
import jax.numpy as jnp
import optax
from jax import Array, random

from ...data import Batch, Transitions
from ...nn import VAE, Architecture, Spec, SpreadActor, Values, static
from ...nn.registry import saveable
from ...policies.controllers import BestOf
from ..losses import backup, best_of_blend, td_loss
from ..protocol import Metrics, Trainable


@saveable
class Draws(eqx.Module):
    actor: SpreadActor

    def __call__(self, obs: Array, key: Array, count: int) -> Array:
        return self.actor(obs).draw(key, count)[0]


class State(eqx.Module):
    vae: Trainable[VAE]
    actor: Trainable[SpreadActor]
    log_multiplier: Trainable[Array]
    critics: Trainable[Values]
    target: Values
    step: Array


class BEAR(eqx.Module):
    max_mmd: float = 0.05  # ε. A Lagrange multiplier holds the actor to it.
    kernel: Literal["gaussian", "laplacian"] = static("gaussian")
    kernel_width: float = 50.0  # σ. The paper mostly uses the Laplacian kernel, with 10 or 20.
    mmd_samples: int = static(4)
    samples: int = static(10)  # Candidates in the target.
    acting_samples: int = static(100)
    min_weight: float = 0.75
    cloning_steps: int = static(40_000)  # For these first updates, the actor ignores Q.
    kl_weight: float = 0.5
    discount: float = 0.99
    polyak: float = 0.005
    lr: float = 3e-4
    actor_lr: float = 1e-4
    multiplier_lr: float = 1e-3
    hidden: tuple[int, ...] = static((256, 256))
    vae_hidden: tuple[int, ...] = static((750, 750))
    batch: Transitions = Transitions()

    takes_images: ClassVar[bool] = False
    actions: ClassVar[str] = "continuous"

    def init(self, spec: Spec, key: Array) -> State:
        (vae_key, actor_key, critic_key), layers = random.split(key, 3), Architecture(self.hidden)
        critics = Values(spec, layers, critic_key, count=2, action=True)
        vae = VAE(spec, Architecture(self.vae_hidden), vae_key)
        nets = vae, SpreadActor(spec, layers, actor_key, min_log_std=-20.0), jnp.zeros(()), critics
        return State(*(Trainable.of(net, optax.adam(self.lr)) for net in nets), critics, jnp.int32(0))  # type: ignore[arg-type, call-arg, misc]

    def mmd(self, x: Array, y: Array) -> Array:
        """Between two sets of `[samples, B, dimensions]`."""

        def similarity(a: Array, b: Array) -> Array:
            gaps = (jnp.square if self.kernel == "gaussian" else jnp.abs)(a[:, None] - b).sum(-1)
            return jnp.exp(-gaps / (2 * self.kernel_width)).mean((0, 1))

        return jnp.sqrt(jnp.maximum(similarity(x, x) + similarity(y, y) - 2 * similarity(x, y), 0) + 1e-6)

    def actor_loss(
        self, actor: SpreadActor, state: State, obs: Array, typical: Array, key: Array
    ) -> tuple[Array, Metrics]:
        """Eq. 1. The two sets of actions are compared before their tanh."""
        raw = actor(obs).inner.samples(key, self.mmd_samples)
        mmd, multiplier = self.mmd(raw, typical).mean(), jnp.exp(state.log_multiplier.net)
        q = state.critics.net(obs, action=jnp.tanh(raw[0])).min(0).mean()
        loss = multiplier * (mmd - self.max_mmd) - jnp.where(state.step < self.cloning_steps, 0, q)
        return loss, {"actor_loss": loss, "mmd": mmd, "multiplier": multiplier}

    def update(self, state: State, batch: Batch, key: Array) -> tuple[State, Metrics]:
        (vae_key, next_key, typical_key, own_key), adam = random.split(key, 4), optax.adam(self.lr)
        vae, vae_loss = state.vae.step(adam, VAE.loss, batch.obs, batch.action, self.kl_weight, vae_key)
        candidates = Draws(state.actor.net)(batch.next_obs, next_key, self.samples)
        next_value = best_of_blend(state.target(batch.next_obs, action=candidates), self.min_weight)
        target = backup(batch, self.discount, next_value)
        critics, metrics = state.critics.step(adam, td_loss, batch, target, has_aux=True)
        arguments = state, batch.obs, vae.net.raw_samples(batch.obs, typical_key, self.mmd_samples), own_key
        actor, more = state.actor.step(optax.adam(self.actor_lr), self.actor_loss, *arguments, has_aux=True)
        slope = more["multiplier"] * (more["mmd"] - self.max_mmd)
        multiplier = state.log_multiplier.descend(optax.adam(self.multiplier_lr), -slope)
        multiplier = Trainable(jnp.clip(multiplier.net, -5, 10), multiplier.optimiser_state)
        moved = optax.incremental_update(critics.net, state.target, self.polyak)
        return State(vae, actor, multiplier, critics, moved, state.step + 1), metrics | more | {"vae_loss": vae_loss}

    def policy(self, state: State) -> BestOf:
        return BestOf(Draws(state.actor.net), state.critics.net, self.acting_samples)
