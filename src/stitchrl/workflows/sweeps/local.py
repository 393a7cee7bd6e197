"""Workers on this machine, each on cores of its own. One that dies is replaced, and takes only its own job with it."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from typing import Any

import loky
import numpy as np

from ... import machine


def _settle(cores: list[int], parent: int, command: list[str]) -> None:
    def outlive_no_one() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGTERM)

    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, cores)
    sys.argv = command
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The sweep passes Ctrl-C on, once.
    threading.Thread(target=outlive_no_one, daemon=True).start()


class Workers:
    def __init__(self, count: int) -> None:
        cores = (
            sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else list(range(os.cpu_count() or 1))
        )
        size = max(1, machine.cores() // count)
        self.shares = [np.take(cores, range(k * size, (k + 1) * size), mode="wrap").tolist() for k in range(count)]
        self.pools: dict[int, Any] = {}
        self.busy: dict[Future, tuple[int, int]] = {}

    def _pool(self, slot: int) -> Any:
        if slot not in self.pools:
            arguments, threads = (
                (self.shares[slot], os.getpid(), sys.argv),
                machine.thread_limits(len(self.shares[slot])),
            )
            self.pools[slot] = loky.ProcessPoolExecutor(1, initializer=_settle, initargs=arguments, env=threads)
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
                if isinstance(future.exception(), loky.BrokenProcessPool):
                    self.pools.pop(slot).shutdown()
                free.append(slot)
                yield number, future

    def warm(self, function: Callable[[], Any]) -> None:
        for slot in range(len(self.shares)):
            self._pool(slot).submit(function)

    def close(self) -> None:
        """A run that is still going saves a checkpoint first."""
        for process in (process for pool in self.pools.values() for process in list(pool._processes.values())):
            with suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGTERM)
        wait(self.busy)
        for pool in self.pools.values():
            pool.shutdown()
