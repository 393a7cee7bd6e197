"""What the verbs return, and what they say along the way. Progress always goes to standard error."""

import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

LOG_SECONDS = 15  # Between progress lines, where standard error is not a terminal.
_log: ContextVar[Path | None] = ContextVar("log", default=None)


class Result(dict[str, Any]):
    """What `--json` prints. Its keys also read as attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
    if file := _log.get():
        with suppress(OSError), file.open("a", encoding="utf-8") as stream:
            stream.write(f"{datetime.now(UTC):%FT%TZ} {text}\n")


@contextmanager
def logging_to(file: Path) -> Iterator[None]:
    """What is said goes there too, and so does any error."""
    token = _log.set(file)
    try:
        yield
    except BaseException:
        with suppress(OSError), file.open("a", encoding="utf-8") as stream:
            traceback.print_exc(file=stream)
        raise
    finally:
        _log.reset(token)


@contextmanager
def progress_display(
    done: int, total: int, unit: str = "updates", first: str = "compiling"
) -> Iterator[Callable[[int, str], None]]:
    """Yields a function that takes the amount done so far, and a remark. `first` stands until then."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    console = Console(stderr=True)
    columns = BarColumn(bar_width=20), TextColumn("{task.description}", markup=False)
    origin: tuple[float, int] | None = None  # Taken after the first update, which includes compilation.
    said = time.monotonic()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False
    ) as bar:
        task = bar.add_task(first, total=total, completed=done)

        def show(done: int, remark: str) -> None:
            nonlocal origin, said
            now = time.monotonic()
            origin = origin or (now, done)
            if done > origin[1]:
                rate = (done - origin[1]) / (now - origin[0])
                left = timedelta(seconds=round((total - done) / rate))
                text = f"{done:,} of {total:,} {unit}, {rate:,.1f}/s, {left} left. {remark}"
                bar.update(task, completed=done, description=text)
                if not console.is_terminal and now - said >= LOG_SECONDS:
                    say(text)
                    said = now

        yield show
