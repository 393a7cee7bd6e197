"""Loss terms that several algorithms share."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax, random

from ..data import Batch, Dataset, GoalBatch, Rollout, Transitions, Window
from ..nn import Categorical, Distribution, Values
from ..nn.flow import Flow, OneStep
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


def twin_value_loss(v: Array, backups: Array, target_v: Array, expectile: float) -> Array:
    """Each of two heads `[2, B]` tracks an expectile of its own backup.

    The target networks alone decide which side of the expectile a transition is on, so that, as in double Q-learning,
    the heads' own noise does not push them up.
    """
    assert v.shape == backups.shape == target_v.shape
    return expectile_loss(backups - v, expectile, sign_of=backups.min(0) - target_v.mean(0)).mean(1).sum()


def backup(batch: Batch | GoalBatch, discount: float, next_value: Array) -> Array:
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


def n_step(batch: Window, discount: float) -> tuple[Array, Array]:
    """Each window's discounted rewards, and the discount on the value of its last `next_obs`."""
    reward = jnp.sum(batch.valid * batch.reward * discount ** jnp.arange(batch.valid.shape[1]), axis=1)
    return reward, jnp.where(batch.terminated[:, -1], 0, discount ** batch.valid.sum(1))


def value_range(dataset: Dataset, sampler: Transitions, discount: float) -> dict[str, Any]:
    """`min_value` and `max_value`, for the atoms of a distributional critic."""
    assert dataset.rewards is not None
    rewards = sampler.reward_scale * dataset.rewards + sampler.reward_shift
    to_go = dataset.returns_to_go(rewards, discount)
    # An episode that was cut would have gone on, at the data's mean reward say. Leave a fifth to spare.
    ongoing = float(rewards[dataset.logged].mean()) / max(1 - discount, 1e-3) * dataset.truncated.any()
    low, high = min(float(to_go.min()), ongoing, 0), max(float(to_go.max()), ongoing, 0)
    return {"min_value": 1.2 * low, "max_value": 1.2 * high + (low == high)}


def distilled_loss(
    actor: OneStep, flow: Flow, critics: Values, alpha: float, scale_q: bool, obs: Array, key: Array
) -> tuple[Array, Metrics]:
    """FQL's eq. 9: climb Q, while giving for each noise what the flow gives for it."""
    noise = actor.noise(obs, key)
    action = actor(obs, noise)
    q, gap = critics(obs, action=jnp.clip(action, -1, 1)).mean(0), jnp.square(action - flow.carry(obs, noise)).mean()
    loss = alpha * gap - (unit_scaled(q) if scale_q else q.mean())
    return loss, {"actor_loss": loss, "distillation": gap, "q": q.mean()}


def advantages(batch: Rollout, value: Array, next_value: Array, discount: float, trace_decay: float) -> Array:
    """Generalised advantage estimation (Schulman et al. 2016, arXiv:1506.02438, eq. 16)."""
    errors = batch.reward + discount * jnp.where(batch.terminated, 0, next_value) - value

    def back(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        advantage = step[0] + discount * trace_decay * jnp.where(step[1], 0, later)
        return advantage, advantage

    return lax.scan(back, jnp.zeros_like(errors[0]), (errors, batch.ended), reverse=True)[1]


def clipped_loss(
    policy: Any,
    value: Array,
    rows: dict[str, Any],
    clip: tuple[float, float],
    value_weight: float,
    entropy_weight: float,
) -> tuple[Array, Metrics]:
    """PPO's eq. 9. `rows` has what was `drawn`, its `log_prob` and `advantage`, a `target` and any `weight`."""
    drawn = rows["drawn"].astype(int if isinstance(policy, Categorical) else float)
    ratio, advantage = jnp.exp(policy.log_prob(drawn) - rows["log_prob"]), rows["advantage"]
    terms = {
        "actor_loss": -jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip[0], 1 + clip[1]) * advantage),
        "value_loss": jnp.square(value - rows["target"]),
        "entropy": policy.entropy(),
        "clipped": (ratio < 1 - clip[0]) | (ratio > 1 + clip[1]),
    }
    means = {name: jnp.mean(rows.get("weight", 1.0) * term) for name, term in terms.items()}
    return means["actor_loss"] + value_weight * means["value_loss"] - entropy_weight * means["entropy"], means


def shuffled(count: int, size: int, epochs: int, key: Array) -> Array:
    """Row numbers for minibatches, as `[batches, size]`. Each epoch leaves out the few rows that fill none."""
    order = jax.vmap(lambda own: random.permutation(own, count))(random.split(key, epochs))
    return order[:, : count - count % (size := min(size, count))].reshape(-1, size)


def minibatches(rows: Any, size: int, epochs: int, key: Array) -> Any:
    order = shuffled(len(jax.tree.leaves(rows)[0]), size, epochs, key)
    return jax.tree.map(lambda x: x[order], rows)
