"""Behavioural cloning, of all episodes or of the best ones, as in CORL.

Departures: episodes are ranked by their true boundaries, which CORL's cut drifts from by a row at each time limit.
Discrete actions, which CORL does not have, use cross-entropy.
"""

from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from ...data import Batch, Dataset, Demonstrations
from ...errors import UserError
from ...nn import Actor, Architecture, Spec, static
from ...policies.controllers import Reactive
from ..protocol import Metrics, Trainable


class BC(eqx.Module):
    top_fraction: float = static(1.0)  # The share of episodes to keep, by undiscounted return.
    lr: float = 3e-4
    hidden: tuple[int, ...] = static((256, 256))
    batch: Demonstrations = Demonstrations()

    run_defaults: ClassVar[dict[str, Any]] = {"standardize": True}

    def prepare(self, dataset: Dataset) -> Dataset:
        if self.top_fraction == 1:
            return dataset
        if (returns := dataset.returns) is None:
            raise UserError(f"top_fraction ranks episodes by return, and {dataset.label} has no 'rewards'.")
        return dataset.select(np.argsort(-returns, kind="stable")[: max(1, int(self.top_fraction * len(returns)))])

    def init(self, spec: Spec, key: Array) -> Trainable[Actor]:
        return Trainable.of(Actor(spec, Architecture(self.hidden), key, tanh_mean=True), optax.adam(self.lr))

    def actor_loss(self, actor: Actor, batch: Batch) -> Array:
        policy = actor(batch.obs)
        if actor.spec.discrete:
            return -policy.restrict(batch.mask).log_prob(batch.action).mean()
        return jnp.square(policy.mode() - batch.action).mean()

    def update(self, state: Trainable[Actor], batch: Batch, key: Array) -> tuple[Trainable[Actor], Metrics]:
        state, loss = state.step(optax.adam(self.lr), self.actor_loss, batch)
        return state, {"actor_loss": loss}

    def policy(self, state: Trainable[Actor]) -> Reactive:
        return Reactive(state.net)
