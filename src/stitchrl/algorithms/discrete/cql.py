"""Conservative Q-learning for discrete actions (Kumar et al. 2020, arXiv:2006.04779), on DQN or on QR-DQN.

The defaults are those of the authors' Atari code, which also has `quantiles` 200.
"""

from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
import optax
from jax import Array

from ...data import Batch, Transitions
from ...nn import Architecture, Options, Spec, static
from ...policies.controllers import Greedy
from ..losses import backup, quantile_loss
from ..protocol import Budget, Metrics, Phase, Trainable


class State(eqx.Module):
    values: Trainable[Options]
    target: Options
    step: Array


class Discrete_CQL(eqx.Module):
    conservatism: float = 1.0  # α. 0 is DQN. The TD loss is a sum over the quantiles, so more of them weaken it.
    quantiles: int = static(1)  # Above 1, QR-DQN.
    double: bool = static(False)  # The live network, not the target, chooses the next action, as in d3rlpy.
    target_every: int = static(2000)
    exploration: float = 0.05  # ε, online.
    discount: float = 0.99
    lr: float = 5e-5
    adam_epsilon: float = 3.125e-4
    hidden: tuple[int, ...] = static((256, 256))
    batch: Transitions = Transitions(size=32)

    actions: ClassVar[str] = "discrete"

    def init(self, spec: Spec, key: Array) -> State:
        return first_state(self, spec, key)

    def loss(self, values: Options, batch: Batch, target: Array) -> tuple[Array, Metrics]:
        """Eq. 4. The soft maximum over allowed actions, less the logged one's value, is a cross-entropy."""
        q = values.of(outputs := values(batch.obs), batch.action)
        gap = -values.preferences(outputs, batch.mask).log_prob(batch.action).mean()
        loss = quantile_loss(q, target) + self.conservatism * gap
        return loss, {"critic_loss": loss, "gap": gap, "q": q.mean()}

    def update(self, state: State, batch: Batch, key: Array) -> tuple[State, Metrics]:
        return q_update(self, state, batch)

    def phases(self, budget: Budget) -> list[Phase]:
        online = Phase("online", budget.online_steps, self.update, explorer=self.policy)
        return [Phase("offline", budget.steps, self.update), online]

    def policy(self, state: State) -> Greedy:
        return Greedy(state.values.net, self.exploration)


# Discrete Cal-QL shares what follows. `cql` is either's settings.


def first_state(cql: Any, spec: Spec, key: Array) -> State:
    values = Options(spec, Architecture(cql.hidden), key, cql.quantiles)
    return State(Trainable.of(values, optax.adam(cql.lr)), values, jnp.int32(0))


def q_update(cql: Any, state: State, batch: Batch) -> tuple[State, Metrics]:
    best = Greedy(state.values.net if cql.double else state.target).best(batch.next_obs, batch.next_mask)
    target = backup(batch, cql.discount, state.target.of(state.target(batch.next_obs), best).T).T
    values, metrics = state.values.step(optax.adam(cql.lr, eps=cql.adam_epsilon), cql.loss, batch, target, has_aux=True)
    step = state.step + 1
    return State(values, optax.periodic_update(values.net, state.target, step, cql.target_every), step), metrics
