"""Worker processes that never outlive the one that started them."""

import os
import signal
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any


def pool(count: int, variables: Mapping[str, str], cores: Sequence[int] = ()) -> Any:
    """An executor whose workers have these variables, and stay on any `cores`."""
    import loky  # Unlike multiprocessing, it does not run the user's script again in each process.

    variables = {**variables, "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}  # It would replace a worker that has grown.
    return loky.ProcessPoolExecutor(count, initializer=_settle, initargs=(os.getpid(), sys.argv, cores), env=variables)


def _settle(parent: int, command: list[str], cores: Sequence[int]) -> None:
    """A worker leaves Ctrl-C and standard output to its parent."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGTERM)

    if cores and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, cores)
    sys.argv = command
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
