"""Workers on this machine, each on cores of its own. One that dies is replaced, and takes only its own job with it."""

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import suppress
from typing import Any

import numpy as np

from ... import machine, processes


class Workers:
    def __init__(self, count: int) -> None:
        cores, size = machine.core_numbers(), max(1, machine.cores() // count)
        self.shares = [np.take(cores, range(k * size, (k + 1) * size), mode="wrap").tolist() for k in range(count)]
        self.pools: dict[int, Any] = {}
        self.pids: dict[int, Future] = {}
        self.busy: dict[Future, tuple[int, int]] = {}

    def _pool(self, slot: int) -> Any:
        if slot not in self.pools:
            self.pools[slot] = processes.pool(1, machine.thread_limits(len(self.shares[slot])), self.shares[slot])
            self.pids[slot] = self.pools[slot].submit(os.getpid)
        return self.pools[slot]

    def each(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[tuple[int, Future]]:
        """Each item's number and outcome, as they end."""
        waiting, free = list(enumerate(items))[::-1], list(range(len(self.shares)))[::-1]
        while waiting or self.busy:
            while waiting and free:
                (number, item), slot = waiting.pop(), free.pop()
                self.busy[self._pool(slot).submit(function, item)] = number, slot
            for future in wait(self.busy, return_when=FIRST_COMPLETED).done:
                number, slot = self.busy.pop(future)
                if isinstance(future.exception(), BrokenExecutor):
                    self.pools.pop(slot).shutdown()
                free.append(slot)
                yield number, future

    def warm(self, function: Callable[[], Any]) -> None:
        for slot in range(len(self.shares)):
            self._pool(slot).submit(function)

    def close(self) -> None:
        """A run that is still going saves a checkpoint first."""
        for slot in self.pools:
            with suppress(ProcessLookupError, BrokenExecutor):
                os.kill(self.pids[slot].result(), signal.SIGTERM)
        wait(self.busy)
        for pool in self.pools.values():
            pool.shutdown()
