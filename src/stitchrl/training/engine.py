"""Sampling and many updates in one compiled call. The engine never asks which algorithm it is running."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property, partial
from itertools import accumulate
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax, random

from ..algorithms.protocol import Algorithm, Budget, Metrics, Phase, phases_of
from ..data.dataset import Dataset
from ..data.sampling import Batch, Index, Rows, Table
from ..data.sequences import Rollout, Rollouts, Window, Windows
from ..errors import UserError
from ..nn import Spec, precision, vision
from ..policies.base import View
from ..policies.learned import Units

MAX_CHUNK = 64  # Rows for this many updates are drawn at once, which costs much less than drawing them one by one.
INIT, SAMPLE, UPDATE, VALIDATE, EXPLORE = range(5)  # Each purpose has its own stream of keys.
VALIDATION_BATCHES = 4


class Carry(NamedTuple):
    state: Any
    totals: Metrics  # Sums of the metrics since they were last logged.
    average: Any = None  # With `average_steps`: the updates so far, and a running mean of `Engine.products`.


class Data(NamedTuple):
    table: Table
    usable: Index
    units: Units
    floats: tuple[Any, ...] = ()  # The algorithm's. As arguments, they can change with no new compilation.


class KeyRandom:
    """A JAX key behind the `Random` interface of sampling."""

    def __init__(self, key: Array) -> None:
        self.key = key

    def _next(self) -> Array:
        self.key, key = random.split(self.key)
        return key

    def integers(self, low: Any, high: Any, size: int) -> Array:
        return random.randint(self._next(), (size,), low, high)

    def random(self, size: int) -> Array:
        return random.uniform(self._next(), (size,))


def key_for(seed: Array, purpose: int, step: Array | int = 0) -> Array:
    """Keys depend on the seed and the step alone, so it does not matter where a run is stopped or cut into calls."""
    return random.fold_in(random.fold_in(random.key(seed), purpose), jnp.asarray(step).astype(jnp.uint32))


def _as_arrays(tree: Any) -> Any:
    """Python numbers would otherwise be weakly typed at the start, and not after a resume."""
    return jax.tree.map(lambda leaf: jnp.array(leaf, jnp.result_type(leaf)), tree)


def _validation_keys(seed: Array, step: Array) -> Array:
    return random.split(key_for(seed, VALIDATE, step), VALIDATION_BATCHES)


class Engine:
    """Steps count through the phases. Those of pretraining are negative, so that step 0 is where the rest begins."""

    def __init__(
        self,
        algorithm: Algorithm,
        spec: Spec,
        dataset: Dataset | None,
        units: Units,
        precision: str,
        budget: Budget | None = None,
        shift_probability: float = 0.0,
        average_steps: int = 0,
    ) -> None:
        self.algorithm, self.spec, self.dataset, self.units, self.precision = algorithm, spec, dataset, units, precision
        self.budget, self.discount = budget or Budget(1), getattr(algorithm, "discount", 0.99)
        self.phases, self.takes_floats = phases_of(algorithm, self.budget), True
        first = -sum(phase.steps for phase in self.phases if phase.name == "pretraining")
        self.bounds = tuple(accumulate((phase.steps for phase in self.phases), initial=first))
        self.shift_probability, self.average_steps = shift_probability, average_steps
        self.data: Any = dataset and self._put(dataset, self._table(dataset))
        held_out = dataset and dataset.validation
        self.validation = held_out and self._put(held_out, self._table(held_out))
        self.start_from: Callable[[Engine, Carry], Carry] | None = None  # Replaces parts of a seed's first carry.
        self._compiled: dict[Any, Callable[..., Any]] = {}
        # Several programs hold each of these two. An inlined `jit` changes no program, and traces them only once.
        self._first_state = jax.jit(self._new_state, inline=True)
        self._traced_update = jax.jit(self._update_with_floats, static_argnums=0, inline=True)

    def _table(self, dataset: Dataset) -> Table:
        if len(dataset.actions) >= 2**31:
            raise UserError(f"{dataset.label} has {len(dataset.actions)} rows, and the limit is 2**31 - 1.")
        frames = self.spec.image[0] if self.spec.image else 1
        return Table.of(dataset, self.algorithm.batch.columns(dataset, self.discount), frames, self.units.history)

    def _put(self, dataset: Dataset, table: Table) -> Data:
        # On a CPU, this shares the memory of a cached float32 dataset and copies nothing.
        floats = tuple(leaf for leaf in jax.tree.leaves(self.algorithm) if type(leaf) is float)
        return jax.device_put(Data(table, self.algorithm.batch.index(dataset), self.units, floats))

    def _update_with_floats(self, phase: Phase, floats: tuple[Any, ...], *arguments: Any) -> tuple[Any, Metrics]:
        if floats:
            given = iter(floats)
            algorithm = jax.tree.map(lambda leaf: next(given) if type(leaf) is float else leaf, self.algorithm)
            phase = phases_of(algorithm, self.budget)[self.phases.index(phase)]
        return self.update(*arguments, phase)  # type: ignore[call-arg]

    def _update(self, phase: Phase, data: Data | None, state: Any, batch: Any, key: Array) -> tuple[Any, Metrics]:
        return self._traced_update(phase, data.floats if data and self.takes_floats else (), state, batch, key)

    def holding(self, data: Data, keys: Callable[..., Array], *arguments: Any) -> Data:
        """`data`, with at least the rows of the batches whose keys are `keys(*arguments)`."""
        return data

    def phase_at(self, step: int) -> Phase:
        """The phase that goes on from `step`, or at the end the last."""
        return self.phases[sum(step >= bound for bound in self.bounds[1:-1])]

    @cached_property
    def metric_names(self) -> dict[Phase, list[str]]:
        """Finding them runs the algorithm's code once, without compiling it."""

        def metrics(phase: Phase, data: Data | None, key: Array) -> Metrics:
            batch = data and self.gather(data, self.draw(data, key))
            if phase.explorer and (not data or isinstance(self.algorithm.batch, Rollouts)):
                batch = self._blank_batch(phase, batch, key)
            return self._update(phase, data, self._first_state(key), batch, key)[1]

        def names() -> dict[Phase, list[str]]:
            return {x: list(jax.eval_shape(partial(metrics, x), self.data, random.key(0))) for x in self.phases}

        with suppress(Exception):  # It may branch on a float. Any other fault shows again below.
            return names()
        self.takes_floats = False
        return names()

    def _blank_batch(self, phase: Phase, logged: Batch | None, key: Array) -> Any:
        """A batch of the shapes that the environment will give."""
        sampler, spec = self.algorithm.batch, self.spec
        lead = (sampler.size, sampler.length) if isinstance(sampler, Windows) else (sampler.size,)
        lead = (sampler.length, sampler.envs) if isinstance(sampler, Rollouts) else lead
        obs, flag = jnp.zeros((*lead, spec.obs_size)), jnp.zeros(lead, bool)
        action = jnp.zeros((*lead, *self.units.actions.shape), int if spec.discrete else float)
        if isinstance(sampler, Windows):
            return Window(obs, action, flag * 1.0, obs, flag, flag, flag * 0)
        if not isinstance(sampler, Rollouts):
            return Batch(obs, action, flag * 1.0, obs, flag, to_go=flag * 1.0)
        assert phase.explorer
        explorer = phase.explorer(self._first_state(key))
        extras = explorer.step(explorer.start(), View(obs[0, 0]), key, jnp.ones(()))[2]
        extras = {name: jnp.zeros(lead + x.shape) for name, x in extras.items()}
        return Rollout(obs, action, flag * 1.0, obs, flag, flag, extras, logged=logged)

    @cached_property
    def shapes(self) -> Carry:
        return jax.eval_shape(self._init, np.uint32(0))

    def init(self, seed: int) -> Carry:
        fresh = self.run("init", self._init, np.uint32(seed))
        return self.start_from(self, fresh) if self.start_from else fresh

    def enter(self, carry: Carry, phase: Phase) -> Carry:
        """The carry with which a phase begins."""
        state = self.run(("enter", phase), phase.enter, carry.state) if phase.enter else carry.state
        return carry._replace(state=state, totals=jax.tree.map(jnp.zeros_like, carry.totals))

    def advance(self, carries: list[Carry], seeds: list[int], step: int, count: int) -> list[Carry]:
        """Make `count` updates from `step`, for each seed. The carries are consumed.

        On a CPU each seed has a thread, which keeps cores busier than splitting one small network's products between
        them. On an accelerator they share one program.
        """
        assert count <= MAX_CHUNK
        if len(seeds) == 1 or jax.default_backend() == "cpu":
            return in_threads(partial(self.advance_one, step, count), carries, seeds, [self.data] * len(seeds))
        return self.advance_together(carries, seeds, step, count)

    def advance_one(self, step: int, count: int, carry: Carry, seed: int, data: Data) -> Carry:
        phase, numbers = self.phase_at(step), (np.uint32(seed), np.int32(step), np.int32(count))
        return jax.block_until_ready(self.run(phase, partial(self._advance, phase), carry, data, *numbers, donate=0))

    def advance_together(self, carries: list[Carry], seeds: list[int], step: int, count: int) -> list[Carry]:
        phase = self.phase_at(step)

        def together(carries: list[Carry], *rest: Any) -> list[Carry]:
            stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *carries)
            result = jax.vmap(partial(self._advance, phase), (0, None, 0, None, None))(stacked, *rest)
            return [jax.tree.map(lambda leaf: leaf[i], result) for i in range(len(carries))]  # noqa: B023

        arguments = carries, self.data, np.array(seeds, np.uint32), np.int32(step), np.int32(count)
        return self.run((phase, len(seeds)), together, *arguments)

    def validate(self, state: Any, seed: int, step: int, held_out: Any = None) -> dict[str, float]:
        """The metrics of updates on held-out batches. The updates themselves are dropped, and never computed."""
        if not (held_out := held_out or self.validation):
            return {}
        phase = self.phase_at(step - 1)

        def metrics(state: Any, data: Data, seed: Array, step: Array) -> Metrics:
            def one(key: Array) -> Metrics:
                batch = self.gather(data, self.draw(data, key))
                return self._update(phase, data, state, batch, random.fold_in(key, UPDATE))[1]

            return jax.tree.map(jnp.mean, lax.map(one, _validation_keys(seed, step)))

        clock = np.uint32(seed), np.int32(step)
        data = self.holding(held_out, _validation_keys, *clock)
        return {name: float(x) for name, x in self.run(("validate", phase), metrics, state, data, *clock).items()}

    def draw(self, data: Data, key: Array) -> tuple[Rows, Array | None]:
        """A batch's rows, and how far the images of each are shifted."""
        rng, sampler = KeyRandom(key), self.algorithm.batch
        rows = sampler.draw(rng, data.usable, self.discount)
        if not self.shift_probability:
            return rows, None
        shifts = rng.integers(-vision.SHIFT, vision.SHIFT + 1, 2 * sampler.size).reshape(-1, 2)
        return rows, shifts * (rng.random(1) < self.shift_probability)  # As in OGBench, whole batches are left alone.

    def gather(self, data: Data, drawn: tuple[Rows, Array | None]) -> Any:
        """A batch in the algorithm's units."""
        sampler, (rows, shifts) = self.algorithm.batch, drawn

        def observed(raw: Array) -> Array:
            return data.units.obs(
                raw if shifts is None else vision.shifted(raw, self.spec.image, shifts, self.spec.parts)
            )

        batch = sampler.gather(data.table, rows, self.spec.discrete)
        conversions = dict.fromkeys(sampler.observation_fields, observed)
        if steps := data.units.history:
            now = slice(steps * len(data.units.obs_shift), (steps + 1) * len(data.units.obs_shift))
            conversions |= dict.fromkeys(("value_goal", "actor_goal"), lambda raw: data.units.goal(raw[:, now]))
        conversions |= dict.fromkeys(("action", "next_action"), data.units.action)
        given = {name: array for name in conversions if (array := getattr(batch, name, None)) is not None}
        return batch._replace(**{name: conversions[name](array) for name, array in given.items()})

    def update(self, state: Any, batch: Any, key: Array, phase: Phase | None = None) -> tuple[Any, Metrics]:
        with precision.use(self.precision):
            state, metrics = (phase or self.phase_at(0)).update(state, batch, key)
        return state, {name: jnp.mean(value, dtype=jnp.float32) for name, value in metrics.items()}

    def absorb(self, carry: Carry, state: Any, metrics: Metrics) -> Carry:
        """The carry after an update that gave this state and these metrics."""
        totals = carry.totals | {name: carry.totals[name] + value for name, value in metrics.items()}
        if not self.average_steps:
            return Carry(state, totals)
        count, share = carry.average[0] + 1, 1 / jnp.minimum(carry.average[0] + 1, self.average_steps)

        def blend(mean: Array, new: Array) -> Array:
            return mean + share * (new - mean) if jnp.issubdtype(mean.dtype, jnp.floating) else new

        return Carry(state, totals, (count, jax.tree.map(blend, carry.average[1], self._products(state))))

    def products(self, carry: Carry) -> tuple[Any, Any]:
        """What training hands over: the controller, and any learned distance that the planner can use."""
        return carry.average[1] if self.average_steps else self._products(carry.state)

    def _products(self, state: Any) -> tuple[Any, Any]:
        distance = None if self.spec.image else getattr(self.algorithm, "distance", None)
        return self.algorithm.policy(state), distance and distance(state)

    def _new_state(self, key: Array) -> Any:
        state = self.algorithm.init(self.spec, key)
        for path, leaf in jax.tree.leaves_with_path(state):
            if not isinstance(leaf, Array | np.ndarray | np.generic | int | float):
                raise UserError(
                    f"An algorithm's state must hold only arrays, but state{jax.tree_util.keystr(path)} is {leaf!r}. "
                    "Make that field static, or use the layers in stitchrl.nn."
                )
        return _as_arrays(state)

    def _init(self, seed: Array) -> Carry:
        totals = {name: jnp.zeros((), jnp.float32) for names in self.metric_names.values() for name in names}
        state = self._first_state(key_for(seed, INIT))
        return Carry(state, totals, _as_arrays((0, self._products(state))) if self.average_steps else None)

    def _advance(self, phase: Phase, carry: Carry, data: Data, seed: Array, step: Array, count: Array) -> Carry:
        steps = step + jnp.arange(MAX_CHUNK)
        drawn = jax.vmap(lambda t: (self.draw(data, key_for(seed, SAMPLE, t)), key_for(seed, UPDATE, t)))(steps)

        def one(i: Array, carry: Carry) -> Carry:
            rows, key = jax.tree.map(lambda leaf: leaf[i], drawn)
            return self.absorb(carry, *self._update(phase, data, carry.state, self.gather(data, rows), key))

        # `count` is traced, so calls of every length run the same program and give the same bits.
        return lax.fori_loop(0, count, one, carry)

    def run(self, name: Any, function: Callable[..., Any], *args: Any, donate: Any = ()) -> Any:
        """Call `function`, which is compiled once for each `name`."""
        if name not in self._compiled:
            options = {"xla_cpu_prefer_vector_width": 512} if jax.default_backend() == "cpu" else None
            self._compiled.setdefault(name, jax.jit(function, donate_argnums=donate, compiler_options=options))
        return self._compiled[name](*args)


def in_threads(function: Callable[..., Any], *columns: list[Any]) -> list[Any]:
    if len(columns[0]) == 1:
        return [function(*(column[0] for column in columns))]
    with ThreadPoolExecutor(len(columns[0])) as pool:
        return list(pool.map(function, *columns))
