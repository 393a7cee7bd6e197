"""Model-based estimates: the candidates themselves are played in the learned model, so memory and callables work."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, random

from ..collect.experience import Layout
from ..data.spaces import from_leaves
from ..policies.base import View, make_keys
from .candidates import Candidates, checked, in_blocks_of
from .dynamics import Learner, describe, states_of
from .estimate import Estimate
from .fitting import Settings, fit
from .logs import NEGLIGIBLE, Logs

STEPS, FEWEST, MOST = 25_000, 24, 4096  # For each policy and member: the steps to play, and limits on the episodes.


class Simulation:
    def __init__(self, logs: Logs, candidates: Candidates, settings: Settings, moved: Any, ordered: bool) -> None:
        self.logs, self.candidates, self.seed, self.states = logs, candidates, settings.seed, states_of(logs)
        self.columns, targets = describe(logs, self.states)
        logged = logs.signals[logs.dataset.logged]
        self.shift, self.scale = logged.mean(0), logged.std(0) + 1e-20
        self.limits = [(x.min(0), x.max(0)) for x in (self.states, logged)]
        sizes = logged.shape[1], len(self.columns.codebook), len(self.columns.smooth)
        targets["signals"] = (logs.signals - self.shift) / self.scale
        self.fit = fit(Learner(settings, sizes, ordered), logs, targets, moved, stop_early=True)
        self._step, self.can_end = jax.jit(self._advance), bool(logs.terminated.any())

    def _advance(self, members: list[Any], states: Array, actions: Array, step: Array) -> tuple[Array, Array, Array]:
        """On `[policies, members, episodes, ...]`. All stay within what the data has seen."""

        def one(number: int, state: Array, action: Array) -> tuple[Array, Array, Array]:
            model, columns = members[number].net, self.columns
            code_key, key = random.split(random.fold_in(random.fold_in(random.key(self.seed), step), number))
            signals, end, codes, alone, context = model(self.logs.units.obs(state[:, : self.logs.obs.shape[1]]), action)
            change = columns.change[0] + columns.change[1] * model.draw_change(alone, context, key)
            state = state.at[:, columns.smooth].add(change)
            state = state.at[:, columns.coded].set(jnp.asarray(columns.codebook)[random.categorical(code_key, codes)])
            signals = jnp.clip(self.shift + self.scale * signals, *self.limits[1])
            return jnp.clip(state, *self.limits[0]), signals, 1 - self.can_end * jax.nn.sigmoid(end)

        policies, _, count = states.shape[:3]
        rows = [
            [x[:, number].reshape(policies * count, -1) for x in (states, actions)] for number in range(len(members))
        ]
        found = [one(number, *own) for number, own in enumerate(rows)]
        return jax.tree.map(lambda *x: jnp.stack([y.reshape(policies, count, *y.shape[1:]) for y in x], 1), *found)

    def _play(self, members: list[Any], starts: np.ndarray) -> np.ndarray:
        """The returns, as `[members, starts, policies, signals]`. An episode carries its chance of still going on."""
        logs, names, rows = self.logs, self.candidates.names, len(members) * len(starts)
        policies = [in_blocks_of(x, rows) for x in self.candidates.policies]
        lead = len(names), len(members), len(starts)
        states = np.broadcast_to(self.states[starts], (*lead, self.states.shape[1]))
        weight, totals, signals = np.ones(lead), np.zeros((*lead, len(self.shift))), np.zeros((*lead, 1), np.float32)
        memories, layout = [policy.start(rows) for policy in policies], Layout(logs.dataset.fields)
        for step in range(logs.horizon):
            actions, keys = np.zeros((*lead, logs.space.size), np.float32), make_keys(np.arange(rows), step)
            for number in np.flatnonzero(weight.mean((1, 2)) > NEGLIGIBLE / 10):
                own = states[number].reshape(rows, -1)
                mask = own[:, layout.width :] > 0.5 if own.shape[1] > layout.width else None
                view = View(from_leaves(layout.unpack(own)), None, signals[number, ..., 0].ravel(), mask)
                chosen, memories[number], _ = policies[number].step(memories[number], view, keys)
                actions[number] = logs.encoded(checked(chosen, names[number], logs.space)).reshape(*lead[1:], -1)
            states, signals, going = jax.device_get(self._step(members, states, actions, np.uint32(step)))
            totals += weight[..., None] * signals
            weight *= logs.discount * going
            if weight.mean((1, 2)).max() <= NEGLIGIBLE / 10:
                break
        return totals.transpose(1, 2, 0, 3)

    def __call__(self, episodes: np.ndarray) -> tuple[Estimate, np.ndarray]:
        """And its value halfway through the fit. Many starts are sampled from, and few are repeated."""
        wanted = int(np.clip(STEPS / min(self.logs.horizon, 4 * self.logs.span), FEWEST, MOST))
        chosen = np.random.default_rng(self.seed).permutation(len(episodes))[:wanted]
        starts = np.tile(self.logs.dataset.starts[episodes[chosen]], wanted // len(chosen))
        played = self._play([*self.fit.states, self.fit.earlier[0]], starts)
        each = played.reshape(len(played), -1, len(chosen), *played.shape[2:]).mean(1)
        value, influence = each[:-1].mean((0, 1)), np.zeros((len(episodes), *played.shape[2:]))
        influence[chosen] = (each[:-1].mean(0) - value) * len(episodes) / len(chosen)
        return Estimate.of(value, influence, each[:-1].mean(1)), value + (each[-1] - each[0]).mean(0)
