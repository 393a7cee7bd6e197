"""Estimators that learn ζ, how much more often a policy would make each logged step, and reweigh the rewards by it.

DICE is BestDICE without its reward term (Yang et al. 2020, arXiv:2007.03438). VPM is the variational power method
(Wen et al. 2020, arXiv:2003.00722). Departures: ζ is bounded, and with a near horizon it also sees the time.
"""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, random

from ..algorithms import Metrics, Spec, Trainable, static
from .candidates import Candidates
from .estimate import Estimate
from .fitting import Settings, Step, Steps, applied, fit
from .heads import Heads
from .logs import Logs

LARGEST, POLYAK = 100.0, 0.1


def ratio(net: Heads, obs: Array, clock: Array, action: Array) -> Array:
    """It starts at 1, and is linear in the network's output until it nears its bounds."""
    positive = jax.nn.softplus(8 * net(obs, clock, action) + 4) / 4
    return net.mixed(LARGEST * jnp.tanh(positive / LARGEST), action)


class Learner(eqx.Module):
    """Both losses rest on the flow E[ζ (f - γ f')] = E[f₀] / span, which the true ζ meets for every function f."""

    settings: Settings = static()
    policies: int = static()
    by_option: bool = static()
    power: bool = static()  # VPM.
    whole: bool = static()  # No episode terminates, so the mean of ζ is 1.
    span: float = static()
    discount: float = static()
    batch: Steps = Steps()

    def optimiser(self) -> optax.GradientTransformation:
        return self.settings.optimiser(b1=0.9 * self.power, b2=0.99)

    def init(self, spec: Spec, key: Array) -> tuple[Any, Any]:
        own, other = (
            Heads(spec, self.settings.layers, k, self.policies, (), self.by_option) for k in random.split(key)
        )
        return Trainable.of(own, self.optimiser()), own if self.power else Trainable.of(other, self.optimiser())

    def imbalance(self, function: Any, batch: Step, arriving: Array, leaving: Array | None = None) -> Array:
        now, weight = batch.now, batch.now["known"][:, None] / batch.now["known"].mean()
        here = function(batch.obs, now["clock"], now["taken"])
        after = now["going"][:, None] * function(batch.next_obs, batch.next["clock"], batch.next["actions"])
        flow = weight * (arriving * here - self.discount * (arriving if leaving is None else leaving) * after)
        return jnp.sum(
            flow.mean(0) - function(batch.first_obs, batch.first["clock"], batch.first["actions"]).mean(0) / self.span
        )

    def own(self, net: Heads, batch: Step) -> Array:
        return ratio(net, batch.obs, batch.now["clock"], batch.now["taken"])

    def power_loss(self, net: Heads, old: Heads, batch: Step) -> Array:
        """One step of the power iteration, as a regression."""
        zeta = self.own(net, batch)
        loss = self.imbalance(lambda *at: ratio(net, *at), batch, zeta / 2, self.own(old, batch))
        return loss + self.whole * 0.5 * jnp.square(zeta.mean(0) - 1).sum()

    def saddle(self, nets: tuple[Heads, Heads], batch: Step) -> Array:
        """ζ climbs this, and ν descends it."""
        zeta = self.own(nets[0], batch)
        penalty = jnp.square(zeta).mean(0) / (2 * self.span) + self.whole * 0.5 * jnp.square(zeta.mean(0) - 1)
        return self.imbalance(nets[1].at, batch, zeta) - penalty.sum()

    def update(self, state: Any, batch: Step, key: Array) -> tuple[Any, Metrics]:
        (own, other), adam = state, self.optimiser()
        if self.power:
            own, loss = own.step(adam, self.power_loss, other, batch)
            return (own, optax.incremental_update(own.net, other, POLYAK)), {"loss": loss}
        loss, (up, down) = jax.value_and_grad(self.saddle)((own.net, other.net), batch)
        return (own.descend(adam, jax.tree.map(jnp.negative, up)), other.descend(adam, down)), {"loss": loss}


class Ratios:
    def __init__(self, logs: Logs, candidates: Candidates, settings: Settings, moved: Any, power: bool) -> None:
        last = (logs.time >= logs.horizon - 1) & (not logs.endless)
        self.logs, self.clock = logs, np.float32(0 if logs.endless else 4 / logs.horizon) * logs.time - 2
        self.known = np.where(last, logs.dataset.logged, logs.outcome_weight)
        self.whole = not logs.terminated.any()
        columns = {
            "actions": candidates.actions,
            "clock": self.clock,
            "known": self.known,
            "going": ~(logs.terminated | last),
        }
        learner = Learner(settings, len(candidates.names), logs.by_option, power, self.whole, logs.span, logs.discount)
        self.fit = fit(learner, logs, columns, moved)
        self._ratio = jax.jit(lambda state, obs, *rest: ratio(state[0].net, logs.units.obs(obs), *rest))

    def _sums(self, state: Any, rows: np.ndarray, firsts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each episode: the weighted signals, and what they are divided by."""
        logs, known = self.logs, self.known[rows, None, None]
        zeta = known * applied(self._ratio, state, logs.obs[rows], self.clock[rows], logs.taken[rows])[..., None]
        zeta *= logs.endless | (logs.time[rows, None, None] < logs.horizon)
        sums = (zeta * logs.signals[rows, None] * logs.span, zeta if self.whole else known)
        return np.add.reduceat(sums[0], firsts, dtype=float), np.add.reduceat(sums[1], firsts, dtype=float) + 1e-30

    def __call__(self, episodes: np.ndarray) -> tuple[Estimate, np.ndarray]:
        """And its value halfway through the fit."""
        rows = np.flatnonzero(np.isin(self.logs.episode, episodes))
        firsts = np.flatnonzero(self.logs.time[rows] == 0)
        (top, bottom), earlier = (
            [np.stack(part) for part in zip(*(self._sums(state, rows, firsts) for state in states), strict=True)]
            for states in (self.fit.states, self.fit.earlier)
        )
        members = top.sum(1) / bottom.sum(1)
        influence = ((top - members[:, None] * bottom) / bottom.mean(1, keepdims=True)).mean(0)
        return Estimate.of(members.mean(0), influence, members), (earlier[0].sum(1) / earlier[1].sum(1)).mean(0)
