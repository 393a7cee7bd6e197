"""One rollout of frames as the steps of each level. Episodes begin at any frame, so each environment has its own."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from ...data import Rollout


class Steps(NamedTuple):
    """As `[steps, envs]`, with room to spare for steps that an episode's end cuts short."""

    first: Array  # Its first frame.
    last: Array
    full: Array  # It lasted its whole period.
    known: Array  # It began and finished in this rollout.
    number: Array  # [frames, envs]: the step that each frame belongs to, or -1 if that is not among these.


def at(array: Array, rows: Array) -> Array:
    """Each environment's own rows."""
    return array[rows, jnp.arange(rows.shape[1])]


def steps_of(batch: Rollout, period: int) -> Steps:
    begins, (frames, envs) = batch.extras["age"] % period == 0, batch.ended.shape
    count = min(frames, frames * 5 // (4 * period) + 1)
    order = jnp.sort(jnp.where(begins, jnp.arange(frames)[:, None], frames), axis=0)
    edges = jnp.vstack([order, jnp.full(envs, frames)])[: count + 1]
    first, last, number = jnp.minimum(edges[:-1], frames - 1), edges[1:] - 1, begins.cumsum(0) - 1
    full = edges[1:] - edges[:-1] == period
    known = (edges[:-1] < frames) & (full | at(batch.ended, last))
    return Steps(first, last, full, known, jnp.where(number < count, number, -1))


def summed(frames: Array, first: Array, last: Array) -> Array:
    """Over the frames from each `first` to its `last`."""
    sums = frames.cumsum(0)
    return at(sums, last) - at(sums, first) + at(frames, first)
