"""Hierarchical implicit Q-learning (Park et al. 2023, arXiv:2307.11949), as in OGBench. No departures.

One value function trains two actors: the high one proposes the code of a subgoal, and the low one acts towards it.
"""

from dataclasses import replace

import equinox as eqx
import optax
from jax import Array, lax, random

from ...data import GoalBatch, GoalTransitions
from ...nn import Actor, Spec, Values, static
from ...policies.controllers import Hierarchical, SubgoalValues, ValueSteps
from ..losses import awr_loss, backup, twin_value_loss
from ..protocol import Metrics, Trainable
from .networks import coded, layers, make_actor, through_code


class Model(eqx.Module):
    """One loss trains these together: the low actor's gradient may also reach the goal encoder."""

    value: SubgoalValues
    low: Actor


class State(eqx.Module):
    model: Trainable[Model]
    high: Trainable[Actor]
    target: Values  # It reads the codes of the online encoder.


class HIQL(eqx.Module):
    expectile: float = 0.7
    low_alpha: float = 3.0  # AWR's inverse temperature, for each actor.
    high_alpha: float = 3.0
    code_size: int = static(10)
    low_actor_rep_grad: bool = static(False)  # Whether the low actor also trains the goal encoder.
    discount: float = 0.99
    polyak: float = 0.005
    lr: float = 3e-4
    hidden: tuple[int, ...] = static((512, 512, 512))
    actor_hidden: tuple[int, ...] | None = static(None)  # None: the same as `hidden`.
    layer_norm: bool = static(True)
    const_std: bool = static(True)
    batch: GoalTransitions = GoalTransitions(subgoal_steps=25)

    def init(self, spec: Spec, key: Array) -> State:
        (encoder_key, value_key, low_key, high_key), adam = random.split(key, 4), optax.adam(self.lr)
        architecture, actor_hidden = layers(self.hidden, self.layer_norm), self.actor_hidden or self.hidden
        coding = spec, self.batch, architecture, self.code_size, encoder_key
        value = through_code(*coding, lambda own: Values(own, architecture, value_key, count=2))
        low = make_actor(coded(spec, self.code_size), actor_hidden, self.const_std, low_key)
        high = make_actor(
            replace(spec, action_size=self.code_size, discrete=False), actor_hidden, self.const_std, high_key
        )
        return State(Trainable.of(Model(value, low), adam), Trainable.of(high, adam), target=value.values)

    def model_loss(
        self, model: Model, batch: GoalBatch, backups: Array, target_v: Array, advantage: Array
    ) -> tuple[Array, Metrics]:
        """V learns as in GCIVL. The low actor imitates the actions that brought the subgoal nearer."""
        value_loss = twin_value_loss(model.value(batch.obs, batch.value_goal), backups, target_v, self.expectile)
        encoder = model.value if self.low_actor_rep_grad else lax.stop_gradient(model.value)
        policy = model.low(batch.obs, encoder.code(batch.obs, batch.subgoal))  # type: ignore[arg-type]
        low_loss = awr_loss(policy, batch.action, advantage, self.low_alpha)
        return value_loss + low_loss, {"value_loss": value_loss, "low_actor_loss": low_loss}

    def high_loss(self, high: Actor, batch: GoalBatch, code: Array, advantage: Array) -> Array:
        """Propose the waypoints that brought the goal nearer."""
        return awr_loss(high(batch.obs, batch.actor_goal), code, advantage, self.high_alpha)

    def update(self, state: State, batch: GoalBatch, key: Array) -> tuple[State, Metrics]:
        assert batch.subgoal is not None and batch.waypoint is not None
        adam, v = optax.adam(self.lr), state.model.net.value
        target = replace(v, values=state.target)
        next_v, target_v = target(batch.next_obs, batch.value_goal), target(batch.obs, batch.value_goal)
        backups = backup(batch, self.discount, next_v)
        low_advantage = (v(batch.next_obs, batch.subgoal) - v(batch.obs, batch.subgoal)).mean(0)
        high_advantage = (v(batch.waypoint, batch.actor_goal) - v(batch.obs, batch.actor_goal)).mean(0)
        model, metrics = state.model.step(adam, self.model_loss, batch, backups, target_v, low_advantage, has_aux=True)
        code = v.code(batch.obs, batch.waypoint)
        high, metrics["high_actor_loss"] = state.high.step(adam, self.high_loss, batch, code, high_advantage)
        state = State(model, high, optax.incremental_update(v.values, state.target, self.polyak))
        return state, metrics | {"value": target_v.mean()}

    def policy(self, state: State) -> Hierarchical:
        return Hierarchical(state.high.net, state.model.net.low)

    def distance(self, state: State) -> ValueSteps:
        return ValueSteps(state.model.net.value, self.discount, self.batch.reward_shift)
