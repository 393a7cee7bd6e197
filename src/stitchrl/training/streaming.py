"""Training on observations that stay on disk. Only the rows that the next updates will ask for are read, ahead of time.

The updates are the same program as in memory, with the same keys, so they learn the same.
"""

import os
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .. import machine
from ..data.cache import file_behind
from ..data.dataset import Dataset
from ..data.sampling import Table
from ..data.spaces import leaves
from .engine import MAX_CHUNK, SAMPLE, Carry, Data, Engine, in_threads, key_for

PAGE_BYTES = 1 << 26  # A page holds the rows of as many updates as fit in this, and of one at the least.
AHEAD = 2  # Pages being read while one is in use.
READERS = 8  # A disk serves several requests at once as fast as it serves one.
BEYOND = np.iinfo(np.int32).max


def should_stream(dataset: Dataset, memory_gb: float) -> bool:
    """Whether the observations are files that would fill over half of the memory. 0 GB stands for all there is."""
    arrays = [x for split in (dataset, dataset.validation) if split for x in leaves(split.observations).values()]
    on_device = (jax.devices()[0].memory_stats() or {}).get("bytes_limit", np.inf)
    memory = 1e9 * memory_gb or min(machine.memory(), on_device)
    return sum(x.nbytes for x in arrays if file_behind(x) is not None) > memory / 2


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Page:
    """Stands in for an array of which it holds only some rows."""

    rows: Any  # In rising order.
    values: Any

    def __getitem__(self, rows: Array) -> Array:
        return self.values[jnp.searchsorted(self.rows, rows)]


class Listener:
    """Stands in for a page, and notes which rows are asked for."""

    def __init__(self, page: Page, asked: list[Array]) -> None:
        self.page, self.asked = page, asked

    def __getitem__(self, rows: Array) -> Array:
        self.asked.append(rows.ravel())
        return self.page[rows]


class Source:
    """Reads rows past the array's memory map, whose pages would count towards the process's memory."""

    def __init__(self, array: np.ndarray) -> None:
        self.array, self.mapped = array, file_behind(array)
        if self.mapped is not None:
            self.file = os.open(str(self.mapped.filename), os.O_RDONLY)
            weakref.finalize(self, os.close, self.file)
            if hasattr(os, "posix_fadvise"):
                os.posix_fadvise(self.file, 0, 0, os.POSIX_FADV_RANDOM)

    def read(self, rows: np.ndarray, out: np.ndarray) -> None:
        if self.mapped is None:
            out[:] = self.array[rows]
            return
        size, buffer = self.array[:1].nbytes, out.reshape(-1).view(np.uint8).data
        for i, row in enumerate(rows.tolist()):
            if os.preadv(self.file, [buffer[i * size : (i + 1) * size]], self.mapped.offset + row * size) < size:
                raise OSError(f"{self.mapped.filename} has been cut short.")


class StreamingEngine(Engine):
    def __init__(self, *arguments: Any, **named: Any) -> None:
        self._sources: dict[int, dict[str, Source]] = {}
        self._pages: dict[tuple[int, int], Future] = {}  # By seed and number.
        self._fetcher, self._readers = ThreadPoolExecutor(1), ThreadPoolExecutor(READERS)
        super().__init__(*arguments, **named)

    def _put(self, dataset: Dataset, table: Table) -> Data:
        blank = {name: Page(np.zeros(1, np.int32), np.array(x[:1])) for name, x in table.observations.items()}
        data = super()._put(dataset, table._replace(observations=blank))
        self._sources[id(data)] = {name: Source(array) for name, array in table.observations.items()}
        return data

    def _asked(self, data: Data, keys: Array) -> Array:
        """The rows of observations that the batches with these keys hold."""

        def one(key: Array) -> Array:
            asked: list[Array] = []
            listeners = {name: Listener(page, asked) for name, page in data.table.observations.items()}
            self.gather(data._replace(table=data.table._replace(observations=listeners)), self.draw(data, key))
            return jnp.concatenate(asked)

        return jax.vmap(one)(keys).ravel()

    def holding(self, data: Data, keys: Callable[..., Array], *arguments: Any) -> Data:
        asked = self.run(("asked", keys), lambda data, *rest: self._asked(data, keys(*rest)), data, *arguments)
        rows, pages = np.unique(np.asarray(asked)), {}
        for name, source in self._sources[id(data)].items():
            values = np.empty((len(asked), *source.array.shape[1:]), source.array.dtype)
            list(self._readers.map(source.read, *(np.array_split(x, READERS) for x in (rows, values[: len(rows)]))))
            pages[name] = Page(np.pad(rows, (0, len(asked) - len(rows)), constant_values=BEYOND), values)
        return data._replace(table=data.table._replace(observations=jax.device_put(pages)))

    @cached_property
    def page_steps(self) -> int:
        rows = jax.eval_shape(self._asked, self.data, jax.random.split(jax.random.key(0), 1)).size
        row_bytes = sum(source.array[:1].nbytes for source in self._sources[id(self.data)].values())
        return min(max(PAGE_BYTES // (rows * row_bytes), 1), MAX_CHUNK)

    def _page_keys(self, seed: Array, number: Array) -> Array:
        return jax.vmap(partial(key_for, seed, SAMPLE))(number * self.page_steps + jnp.arange(self.page_steps))

    def _fetch(self, seed: int, number: int) -> Future:
        return self._fetcher.submit(self.holding, self.data, self._page_keys, np.uint32(seed), np.int32(number))

    def advance(self, carries: list[Carry], seeds: list[int], step: int, count: int) -> list[Carry]:
        while count:
            number, made = divmod(step, self.page_steps)
            wanted = [(seed, later) for later in range(number, number + AHEAD + 1) for seed in seeds]
            self._pages = {key: self._pages.get(key) or self._fetch(*key) for key in wanted}
            pages, length = [self._pages[seed, number].result() for seed in seeds], min(count, self.page_steps - made)
            carries = in_threads(partial(self.advance_one, step, length), carries, seeds, pages)
            step, count = step + length, count - length
        return carries
