"""The host's side of training: when to log, evaluate and checkpoint, and how to stop."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp

from ..algorithms.protocol import Phase
from ..errors import DivergedError
from . import checkpoint
from .checkpoint import Progress
from .engine import MAX_CHUNK, Engine, in_threads
from .online import Interaction, updates_in

CHUNK_SECONDS = 2.0  # Long enough to hide the cost of a call, and short enough to answer Ctrl-C.
MAX_ONLINE_CHUNK = 8192


@dataclass(frozen=True)
class Schedule:
    bounds: tuple[int, ...]  # The first step, and the end of each phase.
    log_every: int
    eval_every: int  # 0: only at the end of a phase.
    checkpoint_seconds: float

    def _due(self, step: int, every: int) -> bool:
        return step > self.bounds[0] and (step in self.bounds or (every > 0 and step % every == 0))

    def logs(self, step: int) -> bool:
        return self._due(step, self.log_every)

    def evaluates(self, step: int) -> bool:
        return step > 0 and self._due(step, self.eval_every)

    def next_stop(self, step: int) -> int:
        multiples = ((step // every + 1) * every for every in (self.log_every, self.eval_every) if every)
        return min(*multiples, *(bound for bound in self.bounds if bound > step))

    def phase_start(self, step: int) -> int:
        """Of the phase in which `step` was made."""
        return max(bound for bound in self.bounds if bound < step)


@dataclass
class Loop:
    engine: Engine
    schedule: Schedule
    evaluate: Callable[[Progress], dict[str, float]] | None  # Its names begin with "eval/".
    saved: Callable[[Progress], None]  # Called after each checkpoint.
    moved: Callable[[Progress], None]  # Called after each chunk of updates.
    interact: Callable[[int, Any], Interaction]  # From a seed, and what its checkpoint holds of the online phase.
    chunks: dict[Phase, int] = field(default_factory=dict)  # Steps in the next call. A phase's first one compiles.

    def fit(self, group: list[Progress]) -> None:
        """Train these seeds side by side to the end of the schedule, from wherever each of them stands."""
        for progress in group:
            progress.carry, stored = checkpoint.restore(self.engine, progress)
            progress.online = self.interact(progress.seed, stored) if stored else None
            self._forget_earlier_end(progress)
            if progress.saved_step is not None:  # It may have been stopped before the files that follow from that.
                self.saved(progress)
        while True:
            for progress in group:
                self._evaluate(progress)
            if min(progress.step for progress in group) == self.schedule.bounds[-1]:
                break
            self._train_to_checkpoint(group)

    def _train_to_checkpoint(self, group: list[Progress]) -> None:
        """There is one before each evaluation, after `checkpoint_seconds`, and on a signal to stop."""
        deadline = time.monotonic() + self.schedule.checkpoint_seconds
        with _deferred_signals() as signals:
            step = self._advance(group)
            while not (signals or self.schedule.evaluates(step) or time.monotonic() >= deadline):
                step = self._advance(group)
            for progress in group:
                if progress.step > self.schedule.bounds[0]:
                    self._save(progress)

    def _advance(self, group: list[Progress]) -> int:
        """Make one chunk of steps with the seeds that are furthest behind, and return the step that it reached."""
        step = min(progress.step for progress in group)
        phase, behind = self.engine.phase_at(step), [progress for progress in group if progress.step == step]
        chunk = self.chunks.get(phase, 0)
        stop = min(step + max(chunk, 1), self.schedule.next_stop(step), *(p.step for p in group if p.step > step))
        for progress in behind if step in self.schedule.bounds else ():
            progress.carry = self.engine.enter(progress.carry, phase)
            progress.online = self.interact(progress.seed, None) if phase.explorer else None
        began = time.perf_counter()
        if phase.explorer:
            carries = in_threads(lambda p: p.online.advance(p.carry, step, stop - step), behind)
        else:
            carries = self.engine.advance([p.carry for p in behind], [p.seed for p in behind], step, stop - step)
        jax.block_until_ready(carries)
        seconds = time.perf_counter() - began
        for progress, carry in zip(behind, carries, strict=True):
            progress.carry, progress.step = carry, stop
            if chunk and stop > 0:
                progress.timed_updates += stop - step
                progress.seconds += seconds / len(behind)
            self._require_finite(progress, carry.totals)
            self._log(progress, phase)
            self.moved(progress)
        longest = MAX_ONLINE_CHUNK if phase.explorer else MAX_CHUNK
        self.chunks[phase] = max(1, min(longest, int(CHUNK_SECONDS * (stop - step) / seconds)))
        return stop

    def _log(self, progress: Progress, phase: Phase) -> None:
        step, every, totals = progress.step, self.schedule.log_every, progress.carry.totals
        if not self.schedule.logs(step):
            return
        start = self.schedule.phase_start(step)
        since = max((step - 1) // every * every - start, 0)
        updates, names = updates_in(phase, since, step - start), self.engine.metric_names[phase]
        row = {f"train/{name}": float(totals[name]) / updates for name in names if updates}
        held_out = self.engine.validate(progress.carry.state, progress.seed, step)
        row |= {f"validation/{name}": value for name, value in held_out.items()}
        progress.rows.setdefault(step, {}).update(row | (progress.online.summary(since) if phase.explorer else {}))
        if step % every == 0:
            progress.carry = progress.carry._replace(totals=jax.tree.map(jnp.zeros_like, totals))

    def _evaluate(self, progress: Progress) -> None:
        recorded = any(name.startswith("eval/") for name in progress.rows.get(progress.step, ()))
        if self.evaluate and self.schedule.evaluates(progress.step) and not recorded:
            scores = self.evaluate(progress)
            progress.rows.setdefault(progress.step, {}).update(scores)
            self._save(progress)

    def _forget_earlier_end(self, progress: Progress) -> None:
        """A run that is extended drops what it recorded only because it ended, and so equals an unbroken one."""
        for step, row in list(progress.rows.items()):
            for name in list(row):
                if not (self.schedule.evaluates if name.startswith("eval/") else self.schedule.logs)(step):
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
                if progress.saved_step is not None
                else "There is no checkpoint yet"
            )
            raise DivergedError(
                f"{name} became non-finite by step {progress.step:,} of seed {progress.seed}. {kept}. "
                "Add --debug to find the first such value; a lower --lr often helps."
            )


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Hold Ctrl-C and SIGTERM until the block ends, since the state is in pieces while an update consumes it.

    A second Ctrl-C stops at once. A second SIGTERM does not, since schedulers send several.
    """
    caught: list[int] = []

    def hold(number: int, frame: object) -> None:
        if caught and number == signal.SIGINT:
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
