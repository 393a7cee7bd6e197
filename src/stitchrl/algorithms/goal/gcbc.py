"""Goal-conditioned behavioural cloning (Lynch et al. 2019, arXiv:1903.01973), as in OGBench.

Departure: `guidance`, which is off by default.
"""

import equinox as eqx
import optax
from jax import Array

from ...data import GoalBatch, GoalTransitions
from ...nn import Actor, Guided, Spec, static
from ...policies.controllers import Reactive
from ..protocol import Metrics, Trainable
from .networks import make_actor


class GCBC(eqx.Module):
    discount: float = 0.99  # Matters only if the actor's goals are made geometric.
    lr: float = 3e-4
    hidden: tuple[int, ...] = static((512, 512, 512))
    const_std: bool = static(True)
    guidance: float = static(0.0)  # A clone mostly carries on as it was going. Above 0, it steers harder for its goal.
    batch: GoalTransitions = GoalTransitions()

    def init(self, spec: Spec, key: Array) -> Trainable[Actor]:
        return Trainable.of(make_actor(spec, self.hidden, self.const_std, key), optax.adam(self.lr))

    def actor_loss(self, actor: Actor, batch: GoalBatch) -> Array:
        """Whatever the episode went on to reach, its action was a way to get there."""
        return -actor(batch.obs, batch.actor_goal).log_prob(batch.action).mean()

    def update(self, state: Trainable[Actor], batch: GoalBatch, key: Array) -> tuple[Trainable[Actor], Metrics]:
        state, loss = state.step(optax.adam(self.lr), self.actor_loss, batch)
        return state, {"actor_loss": loss}

    def policy(self, state: Trainable[Actor]) -> Reactive:
        return Reactive(Guided(state.net, self.guidance) if self.guidance else state.net)
