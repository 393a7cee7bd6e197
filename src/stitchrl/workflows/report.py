"""`report`: many runs as one page, with tables and figures for a paper. It needs no JAX."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import files
from ..errors import UserError
from ..report import grouping, page, statistics, summary, trials
from .output import Result

MAX_RESAMPLES = 1_000_000


def make_report(runs: Any, *, out: str | Path | None = None, resamples: int = statistics.RESAMPLES) -> Result:
    """`runs` are runs, sweeps, folders that hold them, or tables of scores: one, or a list.

    In the result, an algorithm with one arm goes by its own name, and `labels` has any fuller one that the page shows.
    """
    if not 100 <= resamples <= MAX_RESAMPLES:
        raise UserError(f"--resamples must be from 100 to {MAX_RESAMPLES:,}, not {resamples}.")
    given = runs if isinstance(runs, list | tuple) else [runs]
    paths = [Path(one["out"] if isinstance(one, Mapping) else one).expanduser() for one in given]
    folder = Path(out).expanduser() if out else files.unused(Path("report"))
    files.refuse_existing(folder / page.PAGE)
    if not (found := trials.find(paths)):
        raise UserError(f"There is no run in {', '.join(map(str, paths))}.")
    numbers = summary.summarise(cells := grouping.group(found), resamples)
    contents = page.contents(numbers, cells)
    files.refuse_existing(*(folder / name for name in contents))
    for name, content in contents.items():
        files.write(folder / name, content)
    short = grouping.short_names(cells)
    numbers = grouping.renamed(numbers, short) | {"labels": {name: arm for arm, name in short.items()}}
    return Result(numbers, page=str(folder / page.PAGE), files=[str(folder / name) for name in contents])
