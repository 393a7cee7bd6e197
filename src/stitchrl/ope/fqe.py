"""Fitted Q evaluation (Le et al. 2019, arXiv:1903.08738), by squared error or over atoms (arXiv:2007.09055).

The network gives the mean signal over the steps that are left, which is near 1 in size whatever the discount.
Departures from DOPE's: it knows how many steps are left, all candidates share it, and the target follows it faster.
"""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, random

from ..algorithms import Metrics, Spec, Trainable, static
from ..nn.atoms import projection
from .candidates import Candidates
from .estimate import Estimate
from .fitting import Settings, Step, Steps, applied, fit
from .heads import Heads
from .logs import Logs

POLYAK, ATOMS = 0.1, 51
BACKUPS = 2.0  # The fewest that the target must have had, for each step of the span.


class Learner(eqx.Module):
    settings: Settings = static()
    policies: int = static()
    bounds: tuple[tuple[float, ...], ...] = static()  # The least and the greatest of each signal, and of 0.
    atoms: int = static()  # 1: squared error.
    by_option: bool = static()
    horizon: int = static()  # 0: none.
    discount: float = static()
    batch: Steps = Steps()

    def init(self, spec: Spec, key: Array) -> tuple[Trainable[Heads], Heads]:
        net = Heads(spec, self.settings.layers, key, self.policies, (len(self.bounds[0]), self.atoms), self.by_option)
        return Trainable.of(net, self.settings.optimiser()), net

    def span(self, left: Array) -> Array:
        """The value of 1 at each of the steps that are left."""
        if not self.horizon:
            return jnp.where(left > 0, 1 / (1 - self.discount), 0)
        return left * 1.0 if self.discount == 1 else -jnp.expm1(left * np.log(self.discount)) / (1 - self.discount)

    def outputs(self, net: Heads, obs: Array, left: Array, action: Array) -> Array:
        """`[rows, policies, signals, atoms]`: a mean, or probabilities."""
        out = net(obs, 4 * self.span(left) / self.span(jnp.array(self.horizon or 1)) - 2, action)
        return net.mixed(out if self.atoms == 1 else jax.nn.softmax(out), action)

    def support(self) -> Array:
        low, high = jnp.array(self.bounds)
        return jnp.linspace(low, high, self.atoms, axis=-1)

    def values(self, state: Any, obs: Array, left: Array, action: Array) -> Array:
        out = self.outputs(state[1], obs, left, action)
        return self.span(left)[:, None, None] * (out[..., 0] if self.atoms == 1 else (out * self.support()).sum(-1))

    def loss(self, net: Heads, batch: Step, left: Array, target: Array, weight: Array) -> Array:
        out = self.outputs(net, batch.obs, left, batch.now["taken"])
        errors = jnp.square(out - target) if self.atoms == 1 else -target * jnp.log(out + 1e-12)
        return jnp.mean(weight * errors.sum((2, 3)).mean(1))

    def update(self, state: Any, batch: Step, key: Array) -> tuple[Any, Metrics]:
        """Any step can stand for any time, so half of them get a number of steps left at random."""
        now, known = batch.now, batch.now["weight"] > 0
        left = jnp.full(len(known), 2)
        if self.horizon:
            drawn, own = random.randint(key, known.shape, 1, self.horizon + 1), self.horizon - now["time"]
            left = jnp.where(known, jnp.where((jnp.arange(len(known)) % 2 == 0) & (own > 0), own, drawn), 1)
        whole = self.span(left)[:, None]
        signal = now["signals"] / whole
        rest = self.discount * (~now["terminated"] * self.span(left - 1))[:, None] / whole
        following = self.outputs(state[1], batch.next_obs, left - 1, batch.next["actions"])
        if self.atoms == 1:
            target = jnp.clip(signal[:, None] + rest[:, None] * following[..., 0], *jnp.array(self.bounds))[..., None]
        else:
            shares = projection(signal[..., None] + rest[..., None] * self.support(), self.support())
            target = jnp.einsum("bkij,bpkj->bpki", shares, following)
        weight = jnp.where(left == 1, 1, now["weight"])
        net, loss = state[0].step(self.settings.optimiser(), self.loss, batch, left, target, weight)
        return (net, optax.incremental_update(net.net, state[1], POLYAK)), {"loss": loss}


class FQE:
    def __init__(self, logs: Logs, candidates: Candidates, settings: Settings, moved: Any, atoms: int = 1) -> None:
        self.logs, self.actions, logged = logs, candidates.actions, logs.signals[logs.dataset.logged]
        # Where episodes can end early, a shift of the rewards would change which policy is best.
        self.shift = logged.mean(0) * (logs.horizon == 1 or not logs.terminated.any())
        self.scale = np.sqrt(np.square(logged - self.shift).mean(0)) + 1e-20
        signals = (logs.signals - self.shift) / self.scale
        seen = signals[logs.dataset.logged]
        ends = np.minimum(seen.min(0), -1e-6), np.maximum(seen.max(0), 1e-6)
        shape = len(candidates.names), tuple(tuple(end.tolist()) for end in ends), atoms, logs.by_option
        self.learner = Learner(settings, *shape, 0 if logs.endless else logs.horizon, logs.discount)
        columns = {"signals": signals, "actions": self.actions, "time": logs.time, "weight": logs.outcome_weight}
        self.fit = fit(self.learner, logs, columns, moved, stop_early=logs.horizon == 1)
        self.short = settings.steps * POLYAK < BACKUPS * logs.span

        def values(state: Any, obs: Array, left: Array, action: Array) -> Array:
            found = self.learner.values(state, logs.units.obs(obs), left, action)
            return found * self.scale + self.learner.span(left)[:, None, None] * self.shift

        self._values = jax.jit(values)

    def _at_starts(self, states: list[Any], episodes: np.ndarray) -> np.ndarray:
        rows = self.logs.dataset.starts[episodes]
        inputs = self.logs.obs[rows], np.full(len(rows), self.logs.horizon), self.actions[rows]
        return np.stack([applied(self._values, state, *inputs) for state in states]).astype(float)

    def __call__(self, episodes: np.ndarray) -> tuple[Estimate, np.ndarray]:
        """And its value halfway through the fit."""
        each = self._at_starts(self.fit.states, episodes)
        estimate = Estimate.of(value := each.mean((0, 1)), each.mean(0) - value, each.mean(1))
        estimate = estimate.troubled(self.short, "too few --steps for this horizon")
        return estimate, self._at_starts(self.fit.earlier, episodes).mean((0, 1))

    def residuals(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values of the starts among `rows`, and each row's Bellman error, by members that have not seen them."""
        logs, left = self.logs, self.logs.horizon - self.logs.time[rows]

        def q(own: np.ndarray, at: np.ndarray, steps: np.ndarray, actions: np.ndarray) -> np.ndarray:
            return self.fit.unseen(self._values, logs, own, logs.obs[at], steps, actions[at])

        starts, after = rows[logs.time[rows] == 0], rows + logs.has_next[rows]
        later = q(rows, after, left - 1, self.actions) * ~logs.terminated[rows, None, None]
        errors = logs.signals[rows, None] + logs.discount * later - q(rows, rows, left, logs.taken)
        weight = np.where(left == 1, 1, logs.outcome_weight[rows])
        return q(starts, starts, np.full(len(starts), logs.horizon), self.actions), errors * weight[:, None, None]
