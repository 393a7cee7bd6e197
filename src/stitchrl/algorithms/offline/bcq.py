"""Batch-constrained Q-learning (Fujimoto et al. 2019, arXiv:1812.02900), as in D4RL's baselines."""

from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
import optax
from jax import Array, random

from ...data import Batch, Transitions
from ...nn import MLP, VAE, Architecture, Spec, Values, static
from ...nn.registry import saveable
from ...policies.controllers import BestOf
from ..losses import backup, best_of_blend, td_loss
from ..protocol import Metrics, Trainable


@saveable
class Perturbed(eqx.Module):
    """Actions like the data's, each moved by at most `reach`."""

    vae: VAE
    nudge: MLP
    reach: float

    def __call__(self, obs: Array, key: Array, count: int) -> Array:
        action = jnp.tanh(self.vae.raw_samples(obs, key, count))
        return jnp.clip(action + self.reach * jnp.tanh(self.nudge(self.vae.spec.join(obs, action=action))), -1, 1)


class State(eqx.Module):
    vae: Trainable[VAE]
    nudge: Trainable[MLP]
    critics: Trainable[Values]
    target_nudge: MLP
    target: Values


class BCQ(eqx.Module):
    reach: float = 0.05  # Φ. 0 only chooses among the VAE's actions.
    min_weight: float = 0.75  # λ: the lower critic's share in the target.
    samples: int = static(10)  # Candidates in the target.
    acting_samples: int = static(100)
    kl_weight: float = 0.5
    discount: float = 0.99
    polyak: float = 0.005
    lr: float = 1e-3
    hidden: tuple[int, ...] = static((400, 300))
    vae_hidden: tuple[int, ...] = static((750, 750))
    batch: Transitions = Transitions(size=100)

    takes_images: ClassVar[bool] = False
    actions: ClassVar[str] = "continuous"

    def init(self, spec: Spec, key: Array) -> State:
        (vae_key, nudge_key, critic_key), layers = random.split(key, 3), Architecture(self.hidden)
        nudge = MLP(spec.input_size(action=True), spec.action_size, layers, nudge_key)
        critics = Values(spec, layers, critic_key, count=2, action=True)
        vae = VAE(spec, Architecture(self.vae_hidden), vae_key)
        adam = optax.adam(self.lr)
        return State(Trainable.of(vae, adam), Trainable.of(nudge, adam), Trainable.of(critics, adam), nudge, critics)

    def nudge_loss(self, nudge: MLP, vae: VAE, critics: Values, obs: Array, key: Array) -> Array:
        """Eq. 12."""
        return -critics(obs, action=Perturbed(vae, nudge, self.reach)(obs, key, 1))[0].mean()

    def update(self, state: State, batch: Batch, key: Array) -> tuple[State, Metrics]:
        (vae_key, next_key, own_key), adam = random.split(key, 3), optax.adam(self.lr)
        vae, vae_loss = state.vae.step(adam, VAE.loss, batch.obs, batch.action, self.kl_weight, vae_key)
        candidates = Perturbed(vae.net, state.target_nudge, self.reach)(batch.next_obs, next_key, self.samples)
        next_value = best_of_blend(state.target(batch.next_obs, action=candidates), self.min_weight)
        target = backup(batch, self.discount, next_value)
        critics, metrics = state.critics.step(adam, td_loss, batch, target, has_aux=True)
        nudge, actor_loss = state.nudge.step(adam, self.nudge_loss, vae.net, critics.net, batch.obs, own_key)
        targets = optax.incremental_update((nudge.net, critics.net), (state.target_nudge, state.target), self.polyak)
        return State(vae, nudge, critics, *targets), metrics | {"vae_loss": vae_loss, "actor_loss": actor_loss}  # type: ignore[misc]

    def policy(self, state: State) -> BestOf:
        return BestOf(Perturbed(state.vae.net, state.nudge.net, self.reach), state.critics.net, self.acting_samples)
