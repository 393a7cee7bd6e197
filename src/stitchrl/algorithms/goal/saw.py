"""Subgoal advantage-weighted policy bootstrapping (Zhou and Kao 2025, arXiv:2505.14975), as in its authors' code.

One flat policy gets the benefit of a hierarchy: for far goals it imitates a sub-policy that heads for a good waypoint.
Departure: the deviation is always constant, and the actor's goal encoder always its own, as in the paper's runs.
"""

from dataclasses import replace

import equinox as eqx
import jax.numpy as jnp
import optax
from jax import Array, random

from ...data import GoalBatch, GoalTransitions
from ...nn import Actor, Spec, Values, static
from ...policies.controllers import Reactive, SubgoalValues, ValueSteps
from ..losses import advantage_weights, awr_loss, backup, twin_value_loss
from ..protocol import Metrics, Trainable
from .networks import layers, make_actor, through_code


class State(eqx.Module):
    value: Trainable[SubgoalValues]
    low: Trainable[Actor]
    actor: Trainable[SubgoalValues]
    target: Values  # It reads the codes of the online encoder.


class SAW(eqx.Module):
    expectile: float = 0.7
    alpha: float = 3.0  # AWR's inverse temperature, for the actor's own step.
    low_alpha: float = 3.0  # For the sub-policy.
    waypoint_alpha: float = 3.0  # β: for the waypoints.
    code_size: int = static(10)
    discount: float = 0.99
    polyak: float = 0.005
    lr: float = 3e-4
    hidden: tuple[int, ...] = static((512, 512, 512))
    actor_hidden: tuple[int, ...] | None = static(None)  # None: the same as `hidden`.
    layer_norm: bool = static(True)
    batch: GoalTransitions = GoalTransitions(subgoal_steps=25)

    def init(self, spec: Spec, key: Array) -> State:
        keys, adam, architecture = random.split(key, 5), optax.adam(self.lr), layers(self.hidden, self.layer_norm)
        hidden, coding = self.actor_hidden or self.hidden, (spec, self.batch, architecture, self.code_size)
        value = through_code(*coding, keys[0], lambda coded: Values(coded, architecture, keys[1], count=2))
        actor = through_code(*coding, keys[2], lambda coded: make_actor(coded, hidden, True, keys[3]))
        low = make_actor(spec, hidden, True, keys[4])
        return State(Trainable.of(value, adam), Trainable.of(low, adam), Trainable.of(actor, adam), value.values)

    def value_loss(self, value: SubgoalValues, batch: GoalBatch, backups: Array, target_v: Array) -> Array:
        return twin_value_loss(value(batch.obs, batch.value_goal), backups, target_v, self.expectile)

    def low_loss(self, low: Actor, batch: GoalBatch, advantage: Array) -> Array:
        """The sub-policy learns on near goals only, where the advantage is more signal than noise."""
        return awr_loss(low(batch.obs, batch.subgoal), batch.action, advantage, self.low_alpha)

    def actor_loss(
        self, actor: SubgoalValues, batch: GoalBatch, advantage: Array, taught: Array, progress: Array
    ) -> tuple[Array, Metrics]:
        """Eq. 9: one step of AWR, and the divergence from the sub-policy, weighted by its waypoint's `progress`."""
        policy = actor(batch.obs, batch.actor_goal)
        if actor.spec.discrete:
            divergence = jnp.sum(jnp.exp(taught) * (taught - policy.log_probs()), axis=-1)
        else:
            divergence = jnp.square(policy.mode() - taught).sum(-1)
        own = awr_loss(policy, batch.action, advantage, self.alpha)
        waypoint = jnp.mean(advantage_weights(progress, self.waypoint_alpha) * divergence)
        return own + waypoint, {"awr_loss": own, "waypoint_loss": waypoint}

    def update(self, state: State, batch: GoalBatch, key: Array) -> tuple[State, Metrics]:
        assert batch.subgoal is not None and batch.waypoint is not None
        adam, v = optax.adam(self.lr), state.value.net
        target = replace(v, values=state.target)
        next_v, target_v = target(batch.next_obs, batch.value_goal), target(batch.obs, batch.value_goal)
        backups = backup(batch, self.discount, next_v)
        value, value_loss = state.value.step(adam, self.value_loss, batch, backups, target_v)
        near = (v(batch.next_obs, batch.subgoal) - v(batch.obs, batch.subgoal)).mean(0)
        low, low_loss = state.low.step(adam, self.low_loss, batch, near)
        here, after, there = (v(obs, batch.actor_goal).mean(0) for obs in (batch.obs, batch.next_obs, batch.waypoint))
        teacher = state.low.net(batch.obs, batch.waypoint)
        taught = teacher.log_probs() if v.spec.discrete else teacher.mode()  # type: ignore[union-attr]
        actor, metrics = state.actor.step(
            adam, self.actor_loss, batch, after - here, taught, there - here, has_aux=True
        )
        state = State(value, low, actor, optax.incremental_update(v.values, state.target, self.polyak))
        return state, metrics | {"value_loss": value_loss, "low_actor_loss": low_loss, "value": target_v.mean()}

    def policy(self, state: State) -> Reactive:
        return Reactive(state.actor.net)

    def distance(self, state: State) -> ValueSteps:
        return ValueSteps(state.value.net, self.discount, self.batch.reward_shift)
