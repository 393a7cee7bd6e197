"""Training DEHRL's transition models and its inverse model."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax, random

from ...nn.skills import InverseMask, Outcomes
from ..protocol import Trainable
from .bounty import Bounty, Change

ATTENTION_SPREAD = 0.001


class Intervals(NamedTuple):
    """What a transition model learns from."""

    obs: Array
    head: Array
    change: Change
    bounty: Array
    weight: Array


def predict(
    model: Outcomes, scales: Array, bounty: Bounty, obs: Array, head: Array | None, paint: bool
) -> tuple[Change, Array]:
    """The change and the raw bounty, for one sub-policy or for each. `scales` are the usual sizes of the three."""
    state, features = model(obs, head)
    expected = model.bounty(
        features if bounty.baseline == "each" else state if head is not None else state[..., None, :]
    )
    picture = scales[1] * model.painter(features, exact=False) if paint and model.painter else None
    return Change(scales[0] * model.decoder(features), picture), scales[2] * expected[..., 0]


def sizes(rows: Intervals) -> Array:
    def size(x: Array | None) -> Array:
        squares = 1 if x is None else jnp.square(x).reshape(len(x), -1).mean(1)
        return jnp.sqrt(jnp.sum(squares * rows.weight) / jnp.maximum(rows.weight.sum(), 1))

    return jnp.stack([size(x) for x in (*rows.change, rows.bounty)]) + 1e-8


def model_loss(model: Outcomes, rows: Intervals, scales: Array, bounty: Bounty, knows_bounty: Array) -> Array:
    change, expected = predict(model, scales, bounty, rows.obs, rows.head, paint=True)
    errors = jnp.square((change.place - rows.change.place) / scales[0]).mean(-1)
    if change.picture is not None and rows.change.picture is not None:
        errors += jnp.square((change.picture - rows.change.picture) / scales[1]).mean(-1)
    return jnp.mean(rows.weight * (errors + knows_bounty * jnp.square((expected - rows.bounty) / scales[2])))


def mask_loss(mask: InverseMask, rows: tuple[Array, Array, Array]) -> Array:
    logits, log_attention = mask(*rows[:2])
    attended = optax.softmax_cross_entropy(jnp.sum(jnp.exp(log_attention)[..., None] * logits, axis=1), rows[2])
    each = optax.softmax_cross_entropy(logits, rows[2][:, None]).sum(1)
    return jnp.mean(attended + each + ATTENTION_SPREAD * jnp.sum(jnp.exp(log_attention) * log_attention, axis=1))


def descend(
    net: Trainable, adam: Any, loss: Callable[..., Array], rows: Any, size: int, epochs: Array, key: Array
) -> tuple[Trainable, Array]:
    """On minibatches drawn at random, and their mean loss. `epochs` can be 0, or differ from one update to the next."""
    count = len(jax.tree.leaves(rows)[0])
    batches = jnp.ceil(epochs * count / size).astype(int)

    def one(number: Array, carry: tuple[Trainable, Array]) -> tuple[Trainable, Array]:
        drawn = random.randint(random.fold_in(key, number), (size,), 0, count)
        net, value = carry[0].step(adam, loss, jax.tree.map(lambda x: x[drawn], rows))
        return net, carry[1] + value / batches

    return lax.fori_loop(0, batches, one, (net, jnp.zeros(())))
