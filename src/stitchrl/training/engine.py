"""Sampling and many updates in one compiled call. The engine never asks which algorithm it is running."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax, random

from ..algorithms.protocol import Algorithm, Metrics
from ..data.dataset import Dataset
from ..data.sampling import Index, Rows, Table
from ..errors import UserError
from ..nn import Spec, precision
from ..policies.learned import Units

MAX_CHUNK = 64  # Rows for this many updates are drawn at once, which costs much less than drawing them one by one.
INIT, SAMPLE, UPDATE, VALIDATE = range(4)  # Each purpose has its own stream of keys.
VALIDATION_BATCHES = 4


class Carry(NamedTuple):
    state: Any
    totals: Metrics  # Sums of the metrics since they were last logged.


class Data(NamedTuple):
    table: Table
    usable: Index
    units: Units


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
    return random.fold_in(random.fold_in(random.key(seed), purpose), step)


class Engine:
    def __init__(self, algorithm: Algorithm, spec: Spec, dataset: Dataset, units: Units, precision: str) -> None:
        self.algorithm, self.spec, self.precision = algorithm, spec, precision
        self.data = self._put(dataset, units)
        self.validation = None if dataset.validation is None else self._put(dataset.validation, units)
        self._compiled: dict[Any, Callable[..., Any]] = {}

    def _put(self, dataset: Dataset, units: Units) -> Data:
        if len(dataset.actions) >= 2**31:
            raise UserError(f"{dataset.label} has {len(dataset.actions)} rows, and the limit is 2**31 - 1.")
        # On a CPU, this shares the memory of a cached float32 dataset and copies nothing.
        return jax.device_put(Data(Table.of(dataset), self.algorithm.batch.index(dataset), units))

    @cached_property
    def shapes(self) -> Carry:
        """The shapes of a carry. Finding them runs the algorithm's code once, without compiling it."""
        return jax.eval_shape(self._init, self.data, np.uint32(0))

    def init(self, seed: int) -> Carry:
        return self._run("init", self._init, self.data, np.uint32(seed))

    def advance(self, carries: list[Carry], seeds: list[int], step: int, count: int) -> list[Carry]:
        """Make `count` updates from `step`, for each seed. A single carry is consumed; several are trained together."""
        assert count <= MAX_CHUNK
        span = np.int32(step), np.int32(count)
        if len(seeds) == 1:
            return [self._run("one", self._advance, carries[0], self.data, np.uint32(seeds[0]), *span, donate=0)]

        def together(carries: list[Carry], *rest: Any) -> list[Carry]:
            stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *carries)
            result = jax.vmap(self._advance, (0, None, 0, None, None))(stacked, *rest)
            return [jax.tree.map(lambda leaf: leaf[i], result) for i in range(len(carries))]  # noqa: B023

        return self._run(len(seeds), together, carries, self.data, np.array(seeds, np.uint32), *span)

    def validate(self, state: Any, seed: int, step: int) -> dict[str, float]:
        """The metrics of updates on held-out batches. The updates themselves are dropped, and never computed."""
        if self.validation is None:
            return {}

        def metrics(state: Any, data: Data, seed: Array, step: Array) -> Metrics:
            def one(key: Array) -> Metrics:
                return self.update(state, self.gather(data, self.draw(data, key)), random.fold_in(key, UPDATE))[1]

            keys = random.split(key_for(seed, VALIDATE, step), VALIDATION_BATCHES)
            return jax.tree.map(jnp.mean, lax.map(one, keys))

        values = self._run("validate", metrics, state, self.validation, np.uint32(seed), np.int32(step))
        return {name: float(value) for name, value in values.items()}

    def draw(self, data: Data, key: Array) -> Rows:
        return self.algorithm.batch.draw(KeyRandom(key), data.usable, getattr(self.algorithm, "discount", 0.99))

    def gather(self, data: Data, rows: Rows) -> Any:
        """A batch in the algorithm's units."""
        sampler = self.algorithm.batch
        batch = sampler.gather(data.table, rows, self.spec.discrete)
        present = [name for name in sampler.observation_fields if getattr(batch, name) is not None]
        scaled = {name: data.units.obs(getattr(batch, name)) for name in present}
        return batch._replace(action=data.units.action(batch.action), **scaled)

    def update(self, state: Any, batch: Any, key: Array) -> tuple[Any, Metrics]:
        with precision.use(self.precision):
            state, metrics = self.algorithm.update(state, batch, key)
        return state, {name: jnp.mean(value, dtype=jnp.float32) for name, value in metrics.items()}

    def _init(self, data: Data, seed: Array) -> Carry:
        key = key_for(seed, INIT)
        state = self.algorithm.init(self.spec, key)
        for path, leaf in jax.tree.leaves_with_path(state):
            if not isinstance(leaf, Array | np.ndarray | np.generic | int | float):
                raise UserError(
                    f"An algorithm's state must hold only arrays, but state{jax.tree_util.keystr(path)} is {leaf!r}. "
                    "Make that field static, or use the layers in stitchrl.nn."
                )
        # Python numbers would otherwise be weakly typed here, and not after a resume.
        state = jax.tree.map(lambda leaf: jnp.array(leaf, jnp.result_type(leaf)), state)
        metrics = jax.eval_shape(lambda: self.update(state, self.gather(data, self.draw(data, key)), key)[1])
        return Carry(state, {name: jnp.zeros((), jnp.float32) for name in metrics})

    def _advance(self, carry: Carry, data: Data, seed: Array, step: Array, count: Array) -> Carry:
        steps = step + jnp.arange(MAX_CHUNK)
        drawn = jax.vmap(lambda t: (self.draw(data, key_for(seed, SAMPLE, t)), key_for(seed, UPDATE, t)))(steps)

        def one(i: Array, carry: Carry) -> Carry:
            rows, key = jax.tree.map(lambda leaf: leaf[i], drawn)
            state, metrics = self.update(carry.state, self.gather(data, rows), key)
            return Carry(state, {name: total + metrics[name] for name, total in carry.totals.items()})

        # `count` is traced, so calls of every length run the same program and give the same bits.
        return lax.fori_loop(0, count, one, carry)

    def _run(self, name: Any, function: Callable[..., Any], *args: Any, donate: Any = ()) -> Any:
        if name not in self._compiled:
            options = {"xla_cpu_prefer_vector_width": 512} if jax.default_backend() == "cpu" else None
            self._compiled[name] = jax.jit(function, donate_argnums=donate, compiler_options=options)
        return self._compiled[name](*args)
