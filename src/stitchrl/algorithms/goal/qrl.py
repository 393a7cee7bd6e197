"""Quasimetric RL (Wang et al. 2023, arXiv:2304.01203), as in OGBench. No departures."""

from typing import Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import Array, lax, random

from ...data import GoalBatch, Goals, GoalTransitions
from ...errors import UserError
from ...nn import MLP, Actor, Quasimetric, Spec, static
from ...nn.quasimetric import GROUP
from ...policies.controllers import Reactive
from ..losses import awr_loss, ddpg_bc_loss
from ..protocol import Metrics, Trainable
from .networks import layers, make_actor


class Model(eqx.Module):
    """One loss trains these together: the latent dynamics also shape the encoder."""

    distance: Quasimetric
    log_multiplier: Array
    dynamics: MLP | None  # Only DDPG+BC needs it.

    def predict(self, code: Array, action: Array) -> Array:
        assert self.dynamics is not None
        return code + self.dynamics(jnp.concatenate([code, action], axis=-1))


class State(eqx.Module):
    model: Trainable[Model]
    actor: Trainable[Actor]


class QRL(eqx.Module):
    quasimetric: Literal["iqe", "mrn"] = static("iqe")
    slack: float = 0.05  # ε: the mean squared amount by which a step's distance may exceed 1.
    actor_loss: Literal["ddpgbc", "awr"] = static("ddpgbc")
    alpha: float = 0.003  # The weight on cloning in DDPG+BC, or AWR's inverse temperature.
    discount: float = 0.99  # Matters only if goals are made geometric.
    lr: float = 3e-4
    hidden: tuple[int, ...] = static((512, 512, 512))
    actor_hidden: tuple[int, ...] | None = static(None)  # None: the same as `hidden`.
    latent_size: int = static(512)
    layer_norm: bool = static(True)
    const_std: bool = static(True)
    batch: GoalTransitions = GoalTransitions(value_goals=Goals(random=1.0, geometric=True))

    def init(self, spec: Spec, key: Array) -> State:
        if self.quasimetric == "iqe" and self.latent_size % GROUP:
            raise UserError(f"IQE needs a latent_size that is a multiple of {GROUP}, not {self.latent_size}.")
        (distance_key, dynamics_key, actor_key), adam = random.split(key, 3), optax.adam(self.lr)
        architecture, size = layers(self.hidden, self.layer_norm), self.latent_size
        actor = make_actor(spec, self.actor_hidden or self.hidden, self.const_std, actor_key, self.actor_loss)
        vision, seen = spec.with_vision(distance_key, goals=False)
        distance = Quasimetric(seen.obs_size, size, architecture, distance_key, self.quasimetric, vision)
        dynamics = (
            MLP(size + spec.action_size, size, architecture, dynamics_key) if self.actor_loss == "ddpgbc" else None
        )
        return State(Trainable.of(Model(distance, jnp.zeros(()), dynamics), adam), Trainable.of(actor, adam))

    def model_loss(self, model: Model, batch: GoalBatch) -> tuple[Array, Metrics]:
        """Push random pairs apart, while a Lagrange multiplier holds each logged step to a length of 1."""
        between = model.distance.between
        code, next_code, goal_code = map(model.distance.code, (batch.obs, batch.next_obs, batch.value_goal))
        apart, multiplier = between(code, goal_code), jnp.exp(model.log_multiplier)
        spread = 100 * jax.nn.softplus(5 - apart / 100).mean()  # Stops pushing at about 500 steps.
        excess = jnp.square(jax.nn.relu(between(code, next_code) - 1)).mean()
        constraint = lax.stop_gradient(multiplier) * excess + multiplier * (self.slack - lax.stop_gradient(excess))
        losses = {"value_loss": spread + constraint}
        if model.dynamics is not None:
            predicted = model.predict(code, batch.action)
            losses["dynamics_loss"] = (between(next_code, predicted) + between(predicted, next_code)).mean() / 2
        return jnp.sum(jnp.stack(list(losses.values()))), losses | {"distance": apart.mean(), "multiplier": multiplier}

    def policy_loss(self, actor: Actor, batch: GoalBatch, model: Model, key: Array) -> Array:
        policy, distance = actor(batch.obs, batch.actor_goal), model.distance
        code, goal_code = distance.code(batch.obs), distance.code(batch.actor_goal)
        if model.dynamics is None:
            progress = distance.between(code, goal_code) - distance.between(distance.code(batch.next_obs), goal_code)
            return awr_loss(policy, batch.action, progress, self.alpha)

        def q(action: Array) -> Array:
            return -distance.between(model.predict(code, action), goal_code)

        return ddpg_bc_loss(policy, batch.action, q, self.alpha, None if self.const_std else key)

    def update(self, state: State, batch: GoalBatch, key: Array) -> tuple[State, Metrics]:
        adam = optax.adam(self.lr)
        model, metrics = state.model.step(adam, self.model_loss, batch, has_aux=True)
        actor, metrics["actor_loss"] = state.actor.step(adam, self.policy_loss, batch, state.model.net, key)
        return State(model, actor), metrics

    def policy(self, state: State) -> Reactive:
        return Reactive(state.actor.net)

    def distance(self, state: State) -> Quasimetric:
        return state.model.net.distance
