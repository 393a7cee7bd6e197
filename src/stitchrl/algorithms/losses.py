"""Loss terms that several algorithms share."""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import optax
from jax import Array, lax, random

from ..data import Batch
from ..nn import Distribution
from .protocol import Metrics


def expectile_loss(error: Array, expectile: float, sign_of: Array | None = None) -> Array:
    """Squared errors, weighted by `expectile` where `sign_of` (by default the error itself) is not negative."""
    return jnp.where((error if sign_of is None else sign_of) >= 0, expectile, 1 - expectile) * jnp.square(error)


def advantage_weights(advantage: Array, inverse_temperature: float, limit: float = 100.0) -> Array:
    """min(exp(βA), limit). The limit keeps a few large advantages from owning the batch."""
    cap = math.log(limit) if isinstance(limit, float) else jnp.log(limit)
    return jnp.exp(jnp.minimum(inverse_temperature * advantage, cap))


def awr_loss(policy: Distribution, action: Array, advantage: Array, inverse_temperature: float) -> Array:
    """Advantage-weighted regression: imitate the data, favouring its better actions."""
    log_prob = policy.log_prob(action)
    assert log_prob.shape == advantage.shape
    return -jnp.mean(advantage_weights(advantage, inverse_temperature) * log_prob)


def ddpg_bc_loss(
    policy: Distribution, action: Array, q_of: Callable[[Array], Array], alpha: float, key: Array | None
) -> Array:
    """Climb Q, scaled to size 1, while staying likely under the data. With a key, Q judges a sample."""
    q = q_of(jnp.clip(policy.mode() if key is None else policy.sample(key), -1, 1))
    return -q.mean() / lax.stop_gradient(jnp.abs(q).mean() + 1e-6) - alpha * policy.log_prob(action).mean()


def twin_value_loss(v: Array, backup: Array, target_v: Array, expectile: float) -> Array:
    """Each of two heads `[2, B]` tracks an expectile of its own backup.

    The target networks alone decide which side of the expectile a transition is on, so that, as in double Q-learning,
    the heads' own noise does not push them up.
    """
    assert v.shape == backup.shape == target_v.shape
    return expectile_loss(backup - v, expectile, sign_of=backup.min(0) - target_v.mean(0)).mean(1).sum()


def backup(batch: Batch, discount: float, next_value: Array) -> Array:
    """r + γ V(s'). Only a termination ends the sum: a time limit does not."""
    assert next_value.shape[-1:] == batch.reward.shape
    return batch.reward + discount * jnp.where(batch.terminated, 0, next_value)


def td_loss(critics: Any, batch: Batch, target: Array) -> tuple[Array, Metrics]:
    """The sum over critics of the mean squared error."""
    q = critics(batch.obs, action=batch.action)
    assert q.shape[1:] == target.shape
    loss = jnp.square(q - target).mean(1).sum()
    return loss, {"critic_loss": loss, "q": q.mean()}


def smoothed(action: Array, deviation: float, limit: float, key: Array) -> Array:
    """TD3's clipped noise, which keeps a target from resting on a narrow peak of Q."""
    return jnp.clip(action + jnp.clip(deviation * random.normal(key, action.shape), -limit, limit), -1, 1)


def unit_scaled(q: Array) -> Array:
    """The mean of Q over its typical size, so that a penalty's weight does not depend on the rewards' scale."""
    return q.mean() / lax.stop_gradient(jnp.abs(q).mean() + 1e-12)


def best_of_blend(q: Array, min_weight: float) -> Array:
    """BCQ's eq. 13, from `[critics, candidates, B]`: the best candidate, by mostly the lower critic."""
    return jnp.max(min_weight * q.min(0) + (1 - min_weight) * q.max(0), axis=0)


def quantile_loss(values: Array, target: Array) -> Array:
    """Quantile regression on `[B, quantiles]`, summed over the quantiles. With only one, it is the Huber loss."""
    error, count = target[:, None] - values[:, :, None], values.shape[1]
    if count == 1:
        return optax.huber_loss(error).mean()
    levels = (jnp.arange(count)[:, None] + 0.5) / count
    return jnp.mean(jnp.abs(levels - (error < 0)) * optax.huber_loss(error), axis=(0, 2)).sum()
