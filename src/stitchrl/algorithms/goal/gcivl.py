"""Goal-conditioned implicit V-learning (Park et al. 2023, arXiv:2307.11949), as in OGBench. No departures.

With no Q function it takes luck for skill, so it is optimistic where the dynamics are random.
"""

import equinox as eqx
import optax
from jax import Array, random

from ...data import GoalBatch, GoalTransitions
from ...nn import Actor, Spec, Values, static
from ...policies.controllers import Reactive, ValueSteps
from ..losses import awr_loss, backup, twin_value_loss
from ..protocol import Metrics, Trainable
from .networks import layers, make_actor


class State(eqx.Module):
    value: Trainable[Values]
    actor: Trainable[Actor]
    target: Values


class GCIVL(eqx.Module):
    expectile: float = 0.9  # 0.5 evaluates the data's policy; near 1, its best transitions.
    alpha: float = 10.0  # AWR's inverse temperature: 0 is behavioural cloning.
    discount: float = 0.99
    polyak: float = 0.005
    lr: float = 3e-4
    hidden: tuple[int, ...] = static((512, 512, 512))
    actor_hidden: tuple[int, ...] | None = static(None)  # None: the same as `hidden`.
    layer_norm: bool = static(True)
    const_std: bool = static(True)
    batch: GoalTransitions = GoalTransitions()

    def init(self, spec: Spec, key: Array) -> State:
        (value_key, actor_key), adam = random.split(key), optax.adam(self.lr)
        value = Values(spec, layers(self.hidden, self.layer_norm), value_key, count=2)
        actor = make_actor(spec, self.actor_hidden or self.hidden, self.const_std, actor_key)
        return State(Trainable.of(value, adam), Trainable.of(actor, adam), target=value)

    def value_loss(self, value: Values, batch: GoalBatch, backups: Array, target_v: Array) -> Array:
        """V tracks an upper expectile of its one-step backup over the dataset's transitions."""
        return twin_value_loss(value(batch.obs, batch.value_goal), backups, target_v, self.expectile)

    def actor_loss(self, actor: Actor, batch: GoalBatch, advantage: Array) -> Array:
        """Imitate the actions that raised V."""
        return awr_loss(actor(batch.obs, batch.actor_goal), batch.action, advantage, self.alpha)

    def update(self, state: State, batch: GoalBatch, key: Array) -> tuple[State, Metrics]:
        adam, v = optax.adam(self.lr), state.value.net
        next_v, target_v = state.target(batch.next_obs, batch.value_goal), state.target(batch.obs, batch.value_goal)
        backups = backup(batch, self.discount, next_v)
        advantage = (v(batch.next_obs, batch.actor_goal) - v(batch.obs, batch.actor_goal)).mean(0)
        value, value_loss = state.value.step(adam, self.value_loss, batch, backups, target_v)
        actor, actor_loss = state.actor.step(adam, self.actor_loss, batch, advantage)
        target = optax.incremental_update(v, state.target, self.polyak)
        metrics = {"value_loss": value_loss, "actor_loss": actor_loss, "value": target_v.mean()}
        return State(value, actor, target), metrics

    def policy(self, state: State) -> Reactive:
        return Reactive(state.actor.net)

    def distance(self, state: State) -> ValueSteps:
        return ValueSteps(state.target, self.discount, self.batch.reward_shift)
