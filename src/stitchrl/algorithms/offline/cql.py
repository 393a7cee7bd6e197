"""Conservative Q-learning (Kumar et al. 2020, arXiv:2006.04779), as in CORL. Every loss uses the weights from before.

Departures: both critics have `hidden`, where CORL's offline script deepens only the first. The actor starts orthogonal
like the critics, all with small output layers. `cloning_steps` clones the logged action, which CORL's does not.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import Array, random

from ...data import Batch, Transitions
from ...nn import Architecture, Spec, SpreadActor, Values, static
from ...policies.controllers import Reactive
from ..losses import backup
from ..protocol import Budget, Metrics, Phase, Trainable, either
from ..soft import Soft


class State(eqx.Module):
    soft: Soft
    log_multiplier: Trainable[Array]  # Of the Lagrange form.
    step: Array


class CQL(eqx.Module):
    conservatism: float = 10.0  # α: the weight of the gap between unseen and logged actions' values.
    online_conservatism: float | None = None  # None: the same.
    target_gap: float | None = None  # With one, a Lagrange multiplier scales the weight so as to hold the gap there.
    min_gap: float | None = None  # Each state's gap is clipped to these.
    max_gap: float | None = None
    gap_temperature: float = 1.0
    samples: int = static(10)  # From each of three proposals.
    max_backup: bool = static(False)  # Back up the best of `samples` next actions.
    entropy_backup: bool = static(False)
    cloning_steps: int = static(0)  # For these first updates, the actor imitates the data.
    discount: float = 0.99
    polyak: float = 0.005
    lr: float = 3e-4
    actor_lr: float = 3e-5
    hidden: tuple[int, ...] = static((256, 256, 256))
    actor_hidden: tuple[int, ...] | None = static(None)  # None: `hidden`.
    online_share: float | None = None  # Of an online batch. None: offline and online steps are drawn alike.
    batch: Transitions = Transitions()

    actions: ClassVar[str] = "continuous"
    run_defaults: ClassVar[dict[str, Any]] = {"standardize": True}

    def init(self, spec: Spec, key: Array) -> State:
        return first_state(self, spec, key)

    def update(self, state: State, batch: Batch, key: Array, online: bool = False) -> tuple[State, Metrics]:
        return conservative_update(self, state, batch, key, online)

    def phases(self, budget: Budget) -> list[Phase]:
        update = partial(self.update, online=True)
        online = Phase("online", budget.online_steps, update, explorer=self.policy, online_share=self.online_share)
        return [Phase("offline", budget.steps, self.update), online]

    def policy(self, state: State) -> Reactive:
        return Reactive(state.soft.actor.net)


# Cal-QL shares what follows. `cql` is either's settings.


def first_state(cql: Any, spec: Spec, key: Array) -> State:
    (actor_key, critic_key), start = random.split(key), {"initialiser": "orthogonal", "head_variance": 5e-5}
    actor_layers, layers = (Architecture(h, **start) for h in (cql.actor_hidden or cql.hidden, cql.hidden))  # type: ignore[arg-type]
    actor = SpreadActor(spec, actor_layers, actor_key, min_log_std=-20.0, learn_affine=True)
    soft = Soft.of(actor, Values(spec, layers, critic_key, count=2, action=True))
    return State(soft, Trainable.of(jnp.ones(()), optax.adam(cql.lr)), jnp.int32(0))


@dataclass(frozen=True)
class Proposals:
    """`[3 * samples, B]` actions for each state: uniform ones, then the actor's for the next state and for this."""

    actions: Array
    log_density: Array

    @staticmethod
    def of(actor: SpreadActor, batch: Batch, samples: int, key: Array) -> "Proposals":
        uniform_key, next_key, own_key = random.split(key, 3)
        uniform = random.uniform(uniform_key, (samples, *batch.action.shape), minval=-1, maxval=1)
        density = jnp.full(uniform.shape[:-1], -math.log(2) * uniform.shape[-1])
        drawn = (
            (uniform, density),
            actor(batch.next_obs).draw(next_key, samples),
            actor(batch.obs).draw(own_key, samples),
        )
        return Proposals(*map(jnp.concatenate, zip(*drawn, strict=True)))


def next_values(cql: Any, soft: Soft, next_obs: Array, key: Array) -> Array:
    actions, log_prob = soft.actor.net(next_obs).draw(key, cql.samples if cql.max_backup else 1)
    q = soft.target(next_obs, action=actions).min(0)
    value = q - soft.temperature * log_prob if cql.entropy_backup else q
    return jnp.take_along_axis(value, q.argmax(0)[None], axis=0)[0]


def critic_loss(
    critics: Values, cql: Any, batch: Batch, target: Array, proposals: Proposals, weight: Array, floor: Array | None
) -> tuple[Array, Metrics]:
    """Eq. 4, with the soft maximum over actions estimated by importance sampling. As in the authors' code the sum is
    not divided by the number of samples, so a `target_gap` includes its logarithm.
    """
    values = critics(batch.obs, action=jnp.concatenate([batch.action[None], proposals.actions]))
    q, proposed = values[:, 0], values[:, 1:]
    if floor is not None:
        proposed = jnp.maximum(proposed, jnp.where(jnp.arange(3 * cql.samples)[:, None] < cql.samples, -jnp.inf, floor))
    soft_max = cql.gap_temperature * jax.nn.logsumexp((proposed - proposals.log_density) / cql.gap_temperature, axis=1)
    gaps = jnp.clip(soft_max - q, cql.min_gap, cql.max_gap).mean(1)
    loss = jnp.square(q - target).mean(1).sum() + weight * jnp.sum(gaps - either(cql.target_gap, 0))
    return loss, {"critic_loss": loss, "gap": gaps.mean(), "q": q.mean()}


def actor_loss(actor: SpreadActor, cql: Any, state: State, batch: Batch, key: Array) -> tuple[Array, Metrics]:
    action, log_prob = (policy := actor(batch.obs)).draw(key)
    merit = state.soft.critics.net(batch.obs, action=action).min(0)
    if cql.cloning_steps:
        merit = jnp.where(state.step < cql.cloning_steps, policy.log_prob(batch.action), merit)
    loss = jnp.mean(state.soft.temperature * log_prob - merit)
    return loss, {"actor_loss": loss, "entropy": -log_prob.mean(), "temperature": state.soft.temperature}


def conservative_update(
    cql: Any, state: State, batch: Batch, key: Array, online: bool, floor: Array | None = None
) -> tuple[State, Metrics]:
    (own_key, next_key, proposal_key), soft, adam = random.split(key, 3), state.soft, optax.adam(cql.lr)
    actor, metrics = soft.actor.step(optax.adam(cql.actor_lr), actor_loss, cql, state, batch, own_key, has_aux=True)
    tuned = soft.tune_temperature(batch.obs, cql.actor_lr, own_key).log_temperature
    target = backup(batch, cql.discount, next_values(cql, soft, batch.next_obs, next_key))
    weight = jnp.asarray(either(cql.online_conservatism, cql.conservatism) if online else cql.conservatism)
    multiplier, proposals = state.log_multiplier, Proposals.of(soft.actor.net, batch, cql.samples, proposal_key)
    if cql.target_gap is not None:
        weight *= jnp.minimum(jnp.exp(multiplier.net), 1e6)
    critics, more = soft.critics.step(adam, critic_loss, cql, batch, target, proposals, weight, floor, has_aux=True)
    if cql.target_gap is not None:  # It climbs the penalty, until it reaches its limit.
        slope = weight * (more["gap"] - cql.target_gap)
        multiplier = multiplier.descend(adam, jnp.where((multiplier.net > math.log(1e6)) & (slope > 0), 0, -slope))
    soft = Soft(actor, tuned, soft.critics, soft.target).with_critics(critics, cql.polyak)
    return State(soft, multiplier, state.step + 1), metrics | more | {"conservatism": weight}
