"""A model of which actions the data takes in a state, as BCQ, BEAR and SPOT use it."""

import equinox as eqx
import jax.numpy as jnp
from jax import Array, random

from .heads import Spec
from .layers import MLP, Architecture, static
from .registry import saveable


@saveable
class VAE(eqx.Module):
    encoder: MLP
    decoder: MLP
    spec: Spec = static()
    latent_size: int = static()

    def __init__(self, spec: Spec, architecture: Architecture, key: Array, latent_size: int | None = None) -> None:
        (encoder_key, decoder_key), size = random.split(key), latent_size or 2 * spec.action_size
        self.encoder = MLP(spec.input_size(action=True), 2 * size, architecture, encoder_key)
        self.decoder = MLP(spec.obs_size + size, spec.action_size, architecture, decoder_key)
        self.spec, self.latent_size = spec, size

    def loss(self, obs: Array, action: Array, kl_weight: float, key: Array) -> Array:
        """The negative evidence bound, up to a scale. Both terms are means over dimensions."""
        mean, log_std = jnp.split(self.encoder(self.spec.join(obs, action=action)), 2, axis=-1)
        std = jnp.exp(log_std := jnp.clip(log_std, -4, 15))
        rebuilt = jnp.tanh(self.decoder(self.spec.join(obs, action=mean + std * random.normal(key, mean.shape))))
        kl = 0.5 * (jnp.square(mean) + jnp.square(std) - 1) - log_std
        return jnp.square(rebuilt - action).mean() + kl_weight * kl.mean()

    def raw_samples(self, obs: Array, key: Array, count: int) -> Array:
        """`[count, ...]` typical actions, before their tanh."""
        latent = jnp.clip(random.normal(key, (count, *obs.shape[:-1], self.latent_size)), -0.5, 0.5)
        return self.decoder(self.spec.join(obs, action=latent))
