"""Loss terms that several algorithms share."""

import math
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from ..nn import Distribution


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
