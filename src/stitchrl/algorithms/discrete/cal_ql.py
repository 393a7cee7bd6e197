"""Calibrated Q-learning for discrete actions (Nakamoto et al. 2023, arXiv:2303.05479).

The paper has only continuous actions. This applies its eq. 5.1 to discrete CQL, whose settings and defaults it has.
"""

from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from ...data import Batch, ReturnTransitions
from ...nn import Options, Spec, static
from ...policies.controllers import Greedy
from ..losses import quantile_loss
from ..protocol import Budget, Metrics, Phase
from .cql import State, first_state, q_update


class Discrete_Cal_QL(eqx.Module):
    conservatism: float = 1.0
    online_share: float | None = 0.5  # Of an online batch. None: offline and online steps are drawn alike.
    exploration: float = 0.05
    quantiles: int = static(1)
    double: bool = static(False)
    discount: float = 0.99
    target_every: int = static(2000)
    lr: float = 5e-5
    adam_epsilon: float = 3.125e-4
    hidden: tuple[int, ...] = static((256, 256))
    batch: ReturnTransitions = ReturnTransitions(size=32)

    actions: ClassVar[str] = "discrete"

    def init(self, spec: Spec, key: Array) -> State:
        return first_state(self, spec, key)

    def loss(self, values: Options, batch: Batch, target: Array) -> tuple[Array, Metrics]:
        """The soft maximum over actions counts as at least what the data went on to earn, so it is not pushed lower."""
        q = values.of(outputs := values(batch.obs), batch.action)
        gaps = -values.preferences(outputs, batch.mask).log_prob(batch.action)
        gap = jnp.maximum(gaps, batch.to_go - q.mean(-1)).mean()  # type: ignore[operator]
        loss = quantile_loss(q, target) + self.conservatism * gap
        return loss, {"critic_loss": loss, "gap": gap, "q": q.mean()}

    def update(self, state: State, batch: Batch, key: Array) -> tuple[State, Metrics]:
        return q_update(self, state, batch)

    def phases(self, budget: Budget) -> list[Phase]:
        online = Phase("online", budget.online_steps, self.update, explorer=self.policy, online_share=self.online_share)
        return [Phase("offline", budget.steps, self.update), online]

    def policy(self, state: State) -> Greedy:
        return Greedy(state.values.net, self.exploration)
