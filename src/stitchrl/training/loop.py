"""The host's side of training: when to log, evaluate and checkpoint, and how to stop."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import jax
import jax.numpy as jnp

from ..errors import DivergedError
from . import checkpoint
from .checkpoint import Progress
from .engine import MAX_CHUNK, Engine

CHUNK_SECONDS = 2.0  # Long enough to hide the cost of a call, and short enough to answer Ctrl-C.


@dataclass(frozen=True)
class Schedule:
    steps: int
    log_every: int
    eval_every: int  # 0: only at the end.
    checkpoint_seconds: float

    def due(self, step: int, every: int) -> bool:
        return step > 0 and (step == self.steps or (every > 0 and step % every == 0))

    def next_stop(self, step: int) -> int:
        return min(self.steps, *((step // every + 1) * every for every in (self.log_every, self.eval_every) if every))


@dataclass
class Loop:
    engine: Engine
    schedule: Schedule
    evaluate: Callable[[Progress], dict[str, float]] | None  # Its names begin with "eval/".
    saved: Callable[[Progress], None]  # Called after each checkpoint.
    moved: Callable[[Progress], None]  # Called after each chunk of updates.
    chunk: int = 0  # Updates in the next call. 0 until the first, which compiles and is not timed.

    def fit(self, group: list[Progress]) -> None:
        """Train these seeds together to the end of the schedule, from wherever each of them stands."""
        for progress in group:
            progress.carry = checkpoint.restore(self.engine, progress)
            self._forget_earlier_end(progress)
            if progress.step:  # The run may have been stopped between a checkpoint and the files that follow from it.
                self.saved(progress)
        while True:
            for progress in group:
                self._evaluate(progress)
            if min(progress.step for progress in group) == self.schedule.steps:
                break
            self._train_to_checkpoint(group)
        for progress in group:  # Memory does not grow with the number of seeds that take turns.
            progress.carry = None

    def _train_to_checkpoint(self, group: list[Progress]) -> None:
        """There is one before each evaluation, after `checkpoint_seconds`, and on a signal to stop."""
        deadline = time.monotonic() + self.schedule.checkpoint_seconds
        with _deferred_signals() as signals:
            step = self._advance(group)
            while not (signals or self.schedule.due(step, self.schedule.eval_every) or time.monotonic() >= deadline):
                step = self._advance(group)
            for progress in group:
                self._save(progress)

    def _advance(self, group: list[Progress]) -> int:
        """Make one compiled call, and return the step that it reached."""
        step = min(progress.step for progress in group)
        stop = min(step + max(self.chunk, 1), self.schedule.next_stop(step), *(p.step for p in group if p.step > step))
        began = time.perf_counter()
        # Seeds that are ahead still take part, and their results are dropped: the program stays the same.
        carries = self.engine.advance([p.carry for p in group], [p.seed for p in group], step, stop - step)
        jax.block_until_ready(carries)
        seconds = time.perf_counter() - began
        for progress, carry in zip(group, carries, strict=True):
            if progress.step == step:
                progress.carry, progress.step = carry, stop
                if self.chunk:
                    progress.timed_updates += stop - step
                    progress.seconds += seconds / len(group)
                self._require_finite(progress, carry.totals)
                self._log(progress)
                self.moved(progress)
        self.chunk = max(1, min(MAX_CHUNK, int(CHUNK_SECONDS * (stop - step) / seconds)))
        return stop

    def _log(self, progress: Progress) -> None:
        step, every, totals = progress.step, self.schedule.log_every, progress.carry.totals
        if self.schedule.due(step, every):
            held_out = self.engine.validate(progress.carry.state, progress.seed, step)
            row = {f"train/{name}": float(total) / ((step - 1) % every + 1) for name, total in totals.items()}
            progress.rows.setdefault(step, {}).update(row | {f"validation/{k}": v for k, v in held_out.items()})
            if step % every == 0:
                progress.carry = progress.carry._replace(totals=jax.tree.map(jnp.zeros_like, totals))

    def _evaluate(self, progress: Progress) -> None:
        recorded = any(name.startswith("eval/") for name in progress.rows.get(progress.step, ()))
        if self.evaluate and self.schedule.due(progress.step, self.schedule.eval_every) and not recorded:
            scores = self.evaluate(progress)
            progress.rows.setdefault(progress.step, {}).update(scores)
            self._save(progress)

    def _forget_earlier_end(self, progress: Progress) -> None:
        """A run that is extended drops what it recorded only because it ended, and so equals an unbroken one."""
        for step, row in list(progress.rows.items()):
            for name in list(row):
                every = self.schedule.eval_every if name.startswith("eval/") else self.schedule.log_every
                if not self.schedule.due(step, every):
                    del row[name]
            if not row:
                del progress.rows[step]

    def _save(self, progress: Progress) -> None:
        self._require_finite(progress, progress.carry)
        checkpoint.save(progress)
        self.saved(progress)

    def _require_finite(self, progress: Progress, tree: object) -> None:
        if name := checkpoint.first_non_finite(tree):
            kept = (
                f"The checkpoint of step {progress.saved_step:,} is kept"
                if progress.saved_step
                else "There is no checkpoint yet"
            )
            raise DivergedError(
                f"{name} became non-finite by step {progress.step:,} of seed {progress.seed}. {kept}. "
                "Add --debug to find the first such value; a lower --lr often helps."
            )


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Hold Ctrl-C and SIGTERM until the block ends, since the state is in pieces while an update consumes it.

    A second signal stops at once.
    """
    caught: list[int] = []

    def hold(number: int, frame: object) -> None:
        if caught:
            raise KeyboardInterrupt
        caught.append(number)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.getsignal(number) for number in numbers}
    previous = {number: handler for number, handler in previous.items() if handler not in (None, signal.SIG_IGN)}
    for number in previous:
        signal.signal(number, hold)
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if caught:
        signal.raise_signal(caught[0])
