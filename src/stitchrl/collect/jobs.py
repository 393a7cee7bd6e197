"""Filling arrays on disk, piece by piece, in several processes. A job that is stopped goes on where it was."""

import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from .. import files, machine, processes
from ..errors import UserError

Arrays = dict[str, np.ndarray]
# Each process has a core to itself, so threads of its own would only contend.
ONE_THREAD = machine.thread_limits(1) | {"LP_NUM_THREADS": "0"}
SHORT = 3.0  # Seconds of work that are not worth starting processes for.


@dataclass(frozen=True)
class Job:
    """The rows come in units, such as episodes. What a unit holds must not depend on the others made with it."""

    columns: Arrays  # With no rows. They give the shapes and types.
    rows: int
    unit: int  # The rows in each but the last.
    width: int  # The most units in a piece.
    seconds: float  # About how long all of it takes one core.
    piece: Callable[[range], Callable[[], Arrays]]  # How to make these units' rows. It is sent to another process.

    @property
    def size(self) -> int:
        """In bytes."""
        return self.rows * sum(column.itemsize * math.prod(column.shape[1:]) for column in self.columns.values())


class Workshop:
    """A job's folder: a raw file for each array, and a byte for each unit that is safely in them."""

    def __init__(self, job: Job, folder: Path) -> None:
        self.job, self.folder, self.units = job, folder, -(-job.rows // job.unit)

    @property
    def done(self) -> np.ndarray:
        marks = self.folder / "done"
        return np.fromfile(marks, bool) if marks.exists() else np.zeros(self.units, bool)

    @property
    def rows_done(self) -> int:
        return min(int(self.done.sum()) * self.job.unit, self.job.rows)

    def finish(self, workers: int, report: Callable[[int], None]) -> Arrays:
        """Make what is missing, and return the arrays. `report` is told how many rows there are so far."""
        job, done = self.job, self.done
        for key in job.columns:
            (self.folder / key).touch()
        left = np.flatnonzero(~done)
        workers = 1 if job.seconds * len(left) / self.units < SHORT else min(workers, len(left))
        pieces = ((units, self.folder, units.start * job.unit, job.piece(units)) for units in self._cut(left, workers))
        for units in _run(pieces, workers):
            done[units] = True
            files.write(self.folder / "done", done.tobytes())
            report(self.rows_done)
        return {
            key: np.memmap(self.folder / key, column.dtype, "r", shape=(job.rows, *column.shape[1:]))
            for key, column in job.columns.items()
        }

    def _cut(self, left: np.ndarray, workers: int) -> Iterator[range]:
        """Runs of units, in a number that the workers can share evenly."""
        for run in np.split(left, np.flatnonzero(np.diff(left) > 1) + 1) if len(left) else ():
            count = min(len(run), workers * -(-len(run) // (workers * self.job.width)))
            yield from (range(part[0], part[-1] + 1) for part in np.array_split(run, count))


def _store(units: range, folder: Path, first_row: int, make: Callable[[], Arrays]) -> range:
    for key, array in make().items():
        with (folder / key).open("r+b") as stream:
            stream.seek(first_row * array[:1].nbytes)
            stream.write(np.ascontiguousarray(array).data)
            stream.flush()
            os.fsync(stream.fileno())
    return units


def _run(pieces: Iterator[tuple], workers: int) -> Iterator[range]:
    if workers == 1:
        yield from (_store(*piece) for piece in pieces)
        return
    with _processes(workers) as submit:
        running: set = set()
        while running := running | {submit(_store, *piece) for piece in islice(pieces, 2 * workers - len(running))}:
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in finished)


@contextmanager
def _processes(count: int) -> Iterator[Callable]:
    pool = processes.pool(count, ONE_THREAD)
    try:
        yield pool.submit
    except BrokenExecutor as error:
        raise UserError("A worker was killed, perhaps for memory. To resume, repeat with fewer --workers.") from error
    finally:
        pool.shutdown(kill_workers=True)
