"""Advantage-weighted regression (Peng et al. 2019, arXiv:1910.00177), with the settings of D4RL's baseline.

The original fits V and the actor in turns, and recomputes λ-returns over all the data in between. Here both
learn in every update, from λ-returns over `batch.length` steps, by a copy of V that is renewed every `target_every`
updates. Advantages are standardised over the batch.
"""

from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, random

from ...data import Dataset, Window, Windows
from ...nn import Actor, Architecture, Gaussian, Spec, Values, static
from ...policies.controllers import Jittered
from ..losses import advantage_weights
from ..protocol import Metrics, Trainable, either


class State(eqx.Module):
    actor: Trainable[Actor]
    value: Trainable[Values]
    target: Values
    step: Array


class AWR(eqx.Module):
    temperature: float = 1.0  # β, in deviations of the advantage.
    max_weight: float = 20.0
    trace_decay: float = 0.95  # λ
    deviation: float = 0.2  # The actor's.
    bound_weight: float = 10.0  # Keeps the actor's mean within the bounds.
    value_scale: float | None = None  # V is learned in these units. None: a typical reward's worth, for ever.
    target_every: int = static(500)
    discount: float = 0.99
    lr: float = 0.01  # V's. Both networks use SGD with momentum.
    actor_lr: float = 5e-5
    hidden: tuple[int, ...] = static((128, 64))
    batch: Windows = Windows(length=50)

    actions: ClassVar[str] = "continuous"
    run_defaults: ClassVar[dict[str, Any]] = {"standardize": True}

    def adapt(self, dataset: Dataset) -> dict[str, Any]:
        rewards = self.batch.reward_scale * dataset.rewards[dataset.logged] + self.batch.reward_shift  # type: ignore[index]
        horizon = min(1 / max(1 - self.discount, 1e-9), int(dataset.lengths.max()))
        return {"value_scale": horizon * float(np.sqrt(np.square(rewards, dtype=float).mean())) or 1}

    def init(self, spec: Spec, key: Array) -> State:
        (actor_key, value_key), sgd = random.split(key), optax.sgd(self.lr, momentum=0.9)
        actor = Actor(spec, Architecture(self.hidden, initialiser="glorot", head_variance=1e-4), actor_key)
        value = Values(spec, Architecture(self.hidden, initialiser="glorot", head_variance=1e-2), value_key)
        return State(Trainable.of(actor, sgd), Trainable.of(value, sgd), value, jnp.int32(0))

    def returns(self, value: Values, batch: Window) -> Array:
        """The λ-return of each window's first step, in V's units: its own V plus the discounted TD errors."""
        following = jnp.where(batch.terminated, 0, value(batch.next_obs)[0])
        current = jnp.concatenate([value(batch.obs[:, :1])[0], following[:, :-1]], axis=1)
        errors = batch.reward / either(self.value_scale, 1) + self.discount * following - current
        decay = (self.discount * self.trace_decay) ** jnp.arange(self.batch.length)
        return current[:, 0] + jnp.sum(batch.valid * decay * errors, axis=1)

    def value_loss(self, value: Values, obs: Array, returns: Array) -> Array:
        return 0.5 * jnp.square(value(obs)[0] - returns).mean()

    def actor_loss(self, actor: Actor, obs: Array, action: Array, advantage: Array) -> Array:
        """Eq. 14."""
        mean, standard = actor(obs).mode(), (advantage - advantage.mean()) / (advantage.std() + 1e-5)
        weights = advantage_weights(standard, 1 / self.temperature, self.max_weight)
        outside = 0.5 * jnp.square(jnp.maximum(jnp.abs(mean) - 1, 0)).sum(-1)
        return jnp.mean(
            self.bound_weight * outside - weights * Gaussian(mean, jnp.log(self.deviation)).log_prob(action)
        )

    def update(self, state: State, batch: Window, key: Array) -> tuple[State, Metrics]:
        obs, action, returns = batch.obs[:, 0], batch.action[:, 0], self.returns(state.target, batch)
        value, value_loss = state.value.step(optax.sgd(self.lr, momentum=0.9), self.value_loss, obs, returns)
        sgd, advantage = optax.sgd(self.actor_lr, momentum=0.9), returns - state.value.net(obs)[0]
        actor, actor_loss = state.actor.step(sgd, self.actor_loss, obs, action, advantage)
        target = optax.periodic_update(value.net, state.target, state.step + 1, self.target_every)
        metrics = {
            "value_loss": value_loss,
            "actor_loss": actor_loss,
            "q": returns.mean() * either(self.value_scale, 1),
        }
        return State(actor, value, target, state.step + 1), metrics

    def policy(self, state: State) -> Jittered:
        return Jittered(state.actor.net, self.deviation, 2.0)
