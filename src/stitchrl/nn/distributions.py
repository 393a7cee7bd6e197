"""Action distributions. Temperature 0 samples the mode."""

import math
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, random

EDGE = 0.999  # A logged action at the bound would be infinitely unlikely under a squashed Gaussian.
FORBIDDEN = -1e30  # A logit. It is finite, so that no product with a probability of 0 is NaN.


class Gaussian(NamedTuple):
    """Independent across the last axis, over which `log_prob` sums."""

    mean: Array
    log_std: Array

    def log_prob(self, action: Array) -> Array:
        z = (action - self.mean) * jnp.exp(-self.log_std)
        return jnp.sum(-0.5 * jnp.square(z) - self.log_std - 0.5 * math.log(2 * math.pi), axis=-1)

    def mode(self) -> Array:
        return self.mean

    def sample(self, key: Array, temperature: Array | float = 1.0) -> Array:
        return self.mean + temperature * jnp.exp(self.log_std) * random.normal(key, self.mean.shape)

    def samples(self, key: Array, count: int) -> Array:
        """As `[count, ...]`."""
        return self.mean + jnp.exp(self.log_std) * random.normal(key, (count, *self.mean.shape))

    def entropy(self) -> Array:
        return jnp.sum(jnp.broadcast_to(self.log_std, self.mean.shape) + 0.5 * math.log(2 * math.pi * math.e), axis=-1)

    def tempered(self, temperature: Array) -> "Gaussian":
        return Gaussian(self.mean, self.log_std + jnp.log(temperature))

    def restrict(self, allowed: Array | None) -> "Gaussian":
        """Continuous actions have no mask."""
        return self


class Squashed(NamedTuple):
    """The tanh of a Gaussian."""

    inner: Gaussian

    def log_prob(self, action: Array) -> Array:
        return self._density(jnp.arctanh(jnp.clip(action, -EDGE, EDGE)))

    def _density(self, raw: Array) -> Array:
        return self.inner.log_prob(raw) - jnp.sum(2 * (math.log(2) - raw - jax.nn.softplus(-2 * raw)), axis=-1)

    def mode(self) -> Array:
        return jnp.tanh(self.inner.mean)

    def sample(self, key: Array, temperature: Array | float = 1.0) -> Array:
        return jnp.tanh(self.inner.sample(key, temperature))

    def draw(self, key: Array, count: int | None = None) -> tuple[Array, Array]:
        """An action and its log density, or `[count, ...]` of each."""
        raw = self.inner.sample(key) if count is None else self.inner.samples(key, count)
        return jnp.tanh(raw), self._density(raw)

    def tempered(self, temperature: Array) -> "Squashed":
        return Squashed(self.inner.tempered(temperature))

    def restrict(self, allowed: Array | None) -> "Squashed":
        return self


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Categorical:
    """With `choices`, the logits of several independent choices lie side by side, and an action has one of each."""

    logits: Array
    choices: tuple[int, ...] = field(default=(), metadata={"static": True})

    def _split(self, array: Array) -> list[Array]:
        return jnp.split(array, list(accumulate(self.choices[:-1])), axis=-1)

    def _best(self, scores: Array) -> Array:
        return jnp.stack([part.argmax(-1) for part in self._split(scores)], -1) if self.choices else scores.argmax(-1)

    def log_prob(self, action: Array) -> Array:
        taken, parts = action if self.choices else action[..., None], self._split(self.logits)
        each = [jnp.take_along_axis(jax.nn.log_softmax(x), taken[..., k, None], axis=-1) for k, x in enumerate(parts)]
        return sum(each[1:], each[0])[..., 0]

    def mode(self) -> Array:
        return self._best(self.logits)

    def sample(self, key: Array, temperature: Array | float = 1.0) -> Array:
        return self._best(self.logits + temperature * random.gumbel(key, self.logits.shape))

    def log_probs(self) -> Array:
        """Of every option, within its choice."""
        return jnp.concatenate([jax.nn.log_softmax(part) for part in self._split(self.logits)], axis=-1)

    def entropy(self) -> Array:
        logs = self.log_probs()
        return -jnp.sum(jnp.exp(logs) * logs, axis=-1)

    def likely(self, threshold: Array | float) -> Array:
        """Which options are more than `threshold` times as likely as the likeliest of their choice, or are it."""
        shares = [jnp.exp(part - part.max(-1, keepdims=True)) for part in self._split(self.logits)]
        return jnp.concatenate([(share > threshold) | (share == 1) for share in shares], axis=-1)

    def restrict(self, allowed: Array | None) -> "Categorical":
        """Where nothing is allowed, as after an episode's end, every option is as likely as any other."""
        return self if allowed is None else replace(self, logits=jnp.where(allowed, self.logits, FORBIDDEN))


Distribution = Gaussian | Squashed | Categorical
