"""An online phase: act, store the step, and update. The simulator is on the host, so the steps are separate calls."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..algorithms.protocol import Phase
from ..collect.experience import Experience, Layout
from ..data import Batch, Rollout, Rollouts, Window, Windows
from ..data.spaces import Fields
from ..policies import View
from ..policies.learned import act
from .engine import EXPLORE, SAMPLE, UPDATE, Carry, Engine, key_for


class Interaction:
    """One seed's part in the online phase. `state()` goes into its checkpoint."""

    def __init__(self, engine: Engine, make_envs: Callable[[int], Any], fields: Fields, seed: int, stored: Any) -> None:
        self.engine, self.phase, self.sampler = engine, engine.phases[-1], engine.algorithm.batch
        self.structure, self.seed = jax.tree.structure(engine.shapes), np.uint32(seed)
        envs, to_go = make_envs(getattr(self.sampler, "envs", 1)), getattr(self.sampler, "to_go", None)
        obs, leaves = np.zeros((envs.num_envs, engine.spec.obs_size), np.float32), jax.tree.leaves(engine.shapes)
        self.first = jax.device_get(engine.run("start", lambda: self._explorer(_zeros(leaves)).start()))
        self.memory = {name: np.repeat(x[None], envs.num_envs, 0) for name, x in self.first.items()}
        extras = jax.eval_shape(self._act, leaves, self.memory, obs, None, np.zeros(2, np.uint32))[2]
        shapes = {name: x.shape[1:] for name, x in extras.items()}
        to_go = to_go and partial(to_go, discount=engine.discount)
        self.experience = Experience(envs, fields, engine.units.actions, seed, shapes, to_go)
        if stored:
            self.memory = {name: stored[f"memory/{name}"].copy() for name in self.memory}
            if not self.experience.resume(stored):
                note = "Note: the environment did not repeat its episode from its seed, so a new one begins."
                print(note, file=sys.stderr)

    def state(self) -> dict[str, np.ndarray]:
        return self.experience.state() | {f"memory/{name}": x for name, x in self.memory.items()}

    def advance(self, carry: Carry, step: int, count: int) -> Carry:
        """Make `count` steps. The carry travels as a list of arrays: taking it apart for each call would cost more."""
        experience, leaves, end = self.experience, jax.tree.leaves(carry), step + count
        envs, run = experience.envs.num_envs, self.engine.run
        update, drawn = partial(self._update, experience.layout), None
        while step < end:
            turn = experience.steps % envs
            clock = np.array([self.seed, step - turn], np.uint32)
            if drawn is None or turn == 0:
                self._clear_memories()
                drawn = run("act", self._act, leaves, self.memory, experience.obs, experience.mask, clock)
            taken = min(envs - turn, end - step)
            experience.step(taken, np.asarray(drawn[0]), {name: np.asarray(x) for name, x in drawn[2].items()})
            for name, array in self.memory.items():
                array[turn : turn + taken] = np.asarray(drawn[1][name])[turn : turn + taken]
            step += taken
            if updates_in(self.phase, experience.steps - taken, experience.steps):
                clock = np.array([self.seed, step - 1], np.uint32)
                leaves = run("learn", update, leaves, self.engine.data, self._rows(step), clock, donate=0)
        return jax.tree.unflatten(self.structure, leaves)

    def _clear_memories(self) -> None:
        """Of the environments whose episode is about to begin."""
        if self.memory and (beginning := self.experience.beginning()):
            for name, array in self.memory.items():
                array[beginning] = self.first[name]

    def _rows(self, step: int) -> np.ndarray:
        """The online steps for one update. A row of NaN leaves its place in the batch to the dataset."""
        experience, size = self.experience, self.sampler.size
        if isinstance(self.sampler, Rollouts):
            rows = experience.rows.copy()
            experience.forget()
            return rows
        rng, data = np.random.default_rng([int(self.seed), step]), self.engine.dataset
        drawn = rng.integers(experience.size, size=size)
        windows = isinstance(self.sampler, Windows)
        rows = experience.windows(drawn, self.sampler.length) if windows else experience.rows.take(drawn, axis=0)  # type: ignore[attr-defined]
        if data is not None:
            share = self.phase.online_share
            online = (
                rng.binomial(size, experience.size / (experience.size + data.steps)) if share is None else share * size
            )
            rows[round(online) :] = np.nan
        return rows

    def _explorer(self, leaves: list[Array]) -> Any:
        assert self.phase.explorer
        return self.phase.explorer(jax.tree.unflatten(self.structure, leaves).state)

    def _act(self, leaves: list[Array], memory: Any, obs: Array, mask: Array | None, clock: Array) -> Any:
        keys = jax.random.key_data(jax.random.split(key_for(clock[0], EXPLORE, clock[1]), len(obs)))
        view = View(obs, None, obs[:, 0] * 0, mask)
        return act(self._explorer(leaves), self.engine.units, 1.0, 0.0, (memory, view, keys))

    def _update(self, layout: Layout, leaves: list[Array], data: Any, rows: Array, clock: Array) -> list[Array]:
        engine, steps, (seed, step) = self.engine, layout.unpack(jnp.nan_to_num(rows).reshape(-1, layout.width)), clock
        steps |= {name: steps[name] > 0 for name in ("terminated", "ended", "mask", "next_mask") if name in steps}
        steps |= {name: engine.units.obs(steps[name]) for name in ("obs", "next_obs")}
        steps["action"] = engine.units.action(steps["action"].astype(int if engine.spec.discrete else float))
        steps["reward"] = self.sampler.reward_scale * steps["reward"] + self.sampler.reward_shift  # type: ignore[attr-defined]
        batch: Any = Batch(*(steps.get(name) for name in Batch._fields))
        logged = data and engine.gather(data, engine.draw(data, key_for(seed, SAMPLE, step)))
        if isinstance(self.sampler, Windows):
            steps = {name: x.reshape(*rows.shape[:2], *x.shape[1:]) for name, x in steps.items()}
            valid = jnp.pad(~steps["ended"][:, :-1], ((0, 0), (1, 0)), constant_values=True)
            batch = Window(*(steps[name] for name in Window._fields[:5]), valid, valid * 0)  # type: ignore[call-arg]
        if isinstance(self.sampler, Rollouts):
            steps["extras"] = {name[7:]: x for name, x in steps.items() if name.startswith("extras/")}
            batch = Rollout(*(steps.get(name) for name in Rollout._fields))  # type: ignore[arg-type]
            batch = jax.tree.map(lambda x: x.reshape(-1, self.sampler.envs, *x.shape[1:]), batch)  # type: ignore[attr-defined]
            batch = batch._replace(logged=logged)
        elif logged:
            is_logged = jnp.isnan(rows.reshape(len(rows), -1)[:, 0])
            batch = type(batch)(*map(partial(_mixed, is_logged), batch._fields, logged, batch))
        carry = jax.tree.unflatten(self.structure, leaves)
        carry = engine.absorb(carry, *engine.update(carry.state, batch, key_for(seed, UPDATE, step), self.phase))
        return jax.tree.leaves(carry)

    def summary(self, since: int) -> dict[str, float]:
        """Of the training episodes that ended after the phase's step `since`, and the regret over all of them."""
        ends, returns, successes = np.reshape(self.experience.finished, (-1, 3)).T
        row = {"episodes": float(len(ends))}
        if (ends > since).any():
            row["return"] = float(returns[ends > since].mean())
        if (successes >= 0).any():
            row["training_regret"] = float((successes <= 0).mean())
        return {f"online/{name}": value for name, value in row.items()}


def updates_in(phase: Phase, first: int, last: int) -> int:
    """How many updates follow the phase's steps after `first`, up to `last`."""
    return max(0, last // phase.update_every - max(first, phase.warmup_steps) // phase.update_every)


def _zeros(shapes: list[Any]) -> list[Array]:
    return [jnp.zeros(x.shape, x.dtype) for x in shapes]


def _mixed(is_logged: Array, name: str, logged: Array | None, online: Array | None) -> Array | None:
    if name.endswith("mask") and (logged is None) != (online is None):  # The side with no mask allows everything.
        logged, online = (True if side is None else side for side in (logged, online))  # type: ignore[misc, assignment]
    elif logged is None or online is None:
        return logged
    return jnp.where(is_logged.reshape(-1, *(1,) * (max(jnp.ndim(logged), jnp.ndim(online)) - 1)), logged, online)  # type: ignore[arg-type]
