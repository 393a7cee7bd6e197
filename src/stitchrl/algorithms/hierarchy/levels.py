"""What one level of a hierarchy learns from a rollout: the bounty of its steps, and PPO's rows for them."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ...data import Rollout
from ...nn.moments import Moments
from ...policies.hierarchy import Hierarchy
from ..losses import advantages
from . import models
from .bounty import Bounty, Change
from .slicing import Steps, at, summed


class Pay(NamedTuple):
    """For each of a level's steps."""

    reward: Array
    final: Array  # Its return ends here, though the episode may go on.


def bounties(
    acting: Hierarchy, bounty: Bounty, batch: Rollout, level: int, own: Steps, above: Steps, moves: Array | None
) -> tuple[Pay, models.Intervals]:
    """A step is `final` if it closes an interval. `moves` are each frame's masked change, if there is a mask."""
    model, parent = acting.models[level], at(above.number, own.first)

    def changed(first: Array, last: Array) -> Change:
        plain = at(batch.next_obs, last) - at(batch.obs, first)
        return bounty.change(plain if moves is None else summed(moves, first, last), getattr(model.vision, "image", ()))

    obs = acting.seen(at(batch.obs, above.first))
    head = acting.head(level, at(batch.extras["skills"][..., level], above.first))
    predicted, expected = models.predict(model, acting.scales[level], bounty, obs, None, "l1" in bounty.distance)
    change, expected = changed(above.first, above.last), jnp.sum(expected * head, -1)
    raw, closes = bounty.raw(change, predicted, head), at(above.full, parent) & (own.last == at(above.last, parent))
    paid = closes * at(bounty.paid(raw, expected), parent)
    if bounty.extend:
        began = at(above.first, parent)
        early = bounty.raw(changed(began, own.last), *jax.tree.map(partial(at, rows=parent), (predicted, head)))
        due = ~closes & ((own.first - began) // acting.periods[level] % bounty.extend == 0)
        paid += due * bounty.paid(early, at(expected, parent))
    rows = models.Intervals(obs, head, change, raw, above.full * 1.0)
    return Pay(paid, closes), jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), rows)


def rows_for(
    acting: Hierarchy,
    returns: Moments,
    batch: Rollout,
    level: int,
    own: Steps,
    pay: Pay,
    discounts: tuple[float, float],
) -> dict[str, Array]:
    """As `[steps, envs, ...]`, with plain advantages and values. `discounts` are γ and λ."""
    net, extras = acting.levels[level], batch.extras
    age, head = at(extras["age"], own.first), acting.head(level, at(extras["skills"][..., level], own.first))
    obs, next_obs = (at(batch.obs, own.first), at(batch.next_obs, own.last)) if level else (batch.obs, batch.next_obs)
    rows = {"obs": acting.seen(obs), "head": head, "clock": acting.clock(level, age)}
    value = returns.plain(net(rows["obs"], head, rows["clock"])[1])
    later = returns.plain(net(acting.seen(next_obs), head, acting.clock(level, age + acting.periods[level]))[1])
    ended = at(batch.ended, own.last) | ~jnp.pad(own.known[1:], ((0, 1), (0, 0))) | pay.final
    later = jnp.where(ended, later, jnp.roll(value, -1, axis=0))  # The next step may have another sub-policy.
    steps = batch._replace(reward=pay.reward, terminated=pay.final, ended=ended)
    rows |= {"value": value, "advantage": advantages(steps, value, later, *discounts) * own.known}
    rows["weight"] = own.known / jnp.maximum(own.known.mean(), 1e-3)
    rows["drawn"] = at(extras["skills"][..., level - 1], own.first) if level else extras["drawn"]
    rows["log_prob"] = at(extras["log_probs"][..., level], own.first)
    return rows if level or batch.mask is None else rows | {"mask": batch.mask}
