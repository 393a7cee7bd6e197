"""One- and two-step problems, and a small trainer whose programs are shared by runs that differ only in floats."""

from itertools import islice
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, random

from stitchrl import settings
from stitchrl.algorithms import ALGORITHMS, ALIASES, Spec
from stitchrl.data import Dataset
from stitchrl.policies import View

FIRST, LAST = STATES = np.eye(2, dtype=np.float32)
EPISODES, BATCHES = 2000, 64
SMALL = {
    **dict.fromkeys(("hidden", "actor_hidden", "vae_hidden"), (32,)),
    **dict.fromkeys(("lr", "actor_lr", "vae_lr", "behaviour_lr", "multiplier_lr"), 0.01),
    "batch.size": 64,
    "cloning_steps": 0,
    "target_every": 20,
    "polyak": 0.1,
    "discount": 0.5,
}


def episodes(*steps, masks=None):
    """Each step is the (actions, rewards) of all episodes. They end in the state LAST, and two steps start in FIRST."""
    actions = np.stack([action for action, _ in steps], 1)
    rewards = np.stack([np.broadcast_to(reward, len(actions)) for _, reward in steps], 1)
    states, ended = np.tile(np.arange(2)[-len(steps) :], len(actions)), np.ones(len(actions), bool)
    return Dataset(
        STATES[states],
        actions.reshape(-1, *actions.shape[2:]).astype(np.float32 if actions.dtype.kind == "f" else np.int32),
        len(steps) * np.arange(1, len(actions) + 1),
        ended,
        ~ended,
        rewards.ravel().astype(np.float32),
        extras={} if masks is None else {"action_mask": np.array(masks, bool)[states]},
    )


def small(name, **changes):
    return settings.replace(ALIASES.get(name) or ALGORITHMS[name](), SMALL | changes)


class Learned(NamedTuple):
    algorithm: Any
    state: Any
    metrics: dict[str, float]  # Means over the last fifth of the updates.

    def act(self, obs=LAST, mask=None):
        return np.asarray(_act(self.algorithm, self.state, View(obs, mask=mask))).squeeze()


def learn(algorithm, data, spec=None, steps=600, seed=0, start=lambda state: state, edit=lambda batch: batch):
    """`start` changes the first state, and `edit` the batches.

    The state that is returned is a mean over the last fifth of the updates, which takes out the optimiser's jitter.
    """
    data = getattr(algorithm, "prepare", lambda same: same)(data)
    found = getattr(algorithm, "adapt", lambda _: {})(data)
    algorithm = settings.replace(algorithm, {k: v for k, v in found.items() if getattr(algorithm, k) is None})
    stream = algorithm.batch.batches(data, seed, getattr(algorithm, "discount", 1))
    batches = edit(jax.tree.map(lambda *leaves: np.stack(leaves), *islice(stream, BATCHES)))
    state = start(first_state(algorithm, spec or Spec(2, data.actions.shape[1]), seed))
    for method in ("pretrain", "update"):
        if hasattr(algorithm, method):
            state, metrics = jax.device_get(_train(method, algorithm, state, batches, steps))
    return Learned(algorithm, state, jax.tree.map(float, metrics))


@jax.jit(static_argnums=1)
def first_state(algorithm, spec, seed):
    return algorithm.init(spec, _key(seed))


def _key(seed):
    return random.key(seed, impl="unsafe_rbg")  # It compiles several times faster than the default generator.


@jax.jit(static_argnums=0)
def _train(method, algorithm, state, batches, steps):
    @jax.jit
    def update(state, step):
        return getattr(algorithm, method)(state, jax.tree.map(lambda x: x[step % BATCHES], batches), _key(step))

    def one(step, carry):
        new, share = update(carry[0], step), 1 / jnp.maximum(step + 1 - steps * 4 // 5, 1)
        return new[0], jax.tree.map(lambda mean, x: (mean + share * (x - mean)).astype(x.dtype), carry[1], new)

    zeros = jax.tree.map(jnp.zeros_like, update.eval_shape(state, jnp.int32(0)))
    return lax.fori_loop(jnp.int32(0), steps, one, (state, zeros))[1]


@jax.jit
def _act(algorithm, state, view):
    return algorithm.policy(state).step({}, view, _key(0), 0.0)[0]


@jax.jit
def value(critics, obs, action):
    """The mean over the critics, for a continuous action."""
    return critics(obs, action=jnp.atleast_1d(action)).mean()
