"""Calibrated Q-learning, CQL that keeps values above the logged return (Nakamoto et al. 2023, arXiv:2303.05479).

As in CORL, with CQL's departures. One more: online episodes get their returns too, and calibration stays on, as in the
authors' code. CORL turns it off at the switch.
"""

from functools import partial
from typing import ClassVar

import equinox as eqx
from jax import Array

from ...data import Batch, ReturnTransitions
from ...nn import Spec, static
from ...policies.controllers import Reactive
from ..protocol import Budget, Metrics, Phase
from .cql import State, conservative_update, first_state


class Cal_QL(eqx.Module):
    """The settings mean what they do in CQL."""

    conservatism: float = 1.0
    online_conservatism: float | None = None
    online_share: float | None = 0.5
    target_gap: float | None = None
    min_gap: float | None = -200.0
    max_gap: float | None = None
    gap_temperature: float = 1.0
    samples: int = static(10)
    max_backup: bool = static(True)
    entropy_backup: bool = static(False)
    cloning_steps: int = static(0)
    discount: float = 0.99
    polyak: float = 0.005
    lr: float = 3e-4
    actor_lr: float = 1e-4
    hidden: tuple[int, ...] = static((256, 256, 256))
    actor_hidden: tuple[int, ...] | None = static(None)
    batch: ReturnTransitions = ReturnTransitions()

    actions: ClassVar[str] = "continuous"

    def init(self, spec: Spec, key: Array) -> State:
        return first_state(self, spec, key)

    def update(self, state: State, batch: Batch, key: Array, online: bool = False) -> tuple[State, Metrics]:
        """Eq. 5.1: in the gap, the actor's actions count as worth at least what the data went on to earn."""
        return conservative_update(self, state, batch, key, online, floor=batch.to_go)

    def phases(self, budget: Budget) -> list[Phase]:
        update = partial(self.update, online=True)
        online = Phase("online", budget.online_steps, update, explorer=self.policy, online_share=self.online_share)
        return [Phase("offline", budget.steps, self.update), online]

    def policy(self, state: State) -> Reactive:
        return Reactive(state.soft.actor.net)
