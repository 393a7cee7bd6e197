"""Putting a table's rows in order, and finding where one episode ends and the next begins."""

from typing import NamedTuple

import numpy as np

from ...errors import UserError
from . import times
from .values import Log

STEADY, GAP = 0.9, 1.5  # If this share of the steps is about the usual length, one that is this much longer is a gap.


class Order(NamedTuple):
    rows: np.ndarray  # The table's, by episode and time.
    last: np.ndarray  # For each of those: whether the next does not follow from it.
    time: np.ndarray | None  # In UTC.
    gaps: np.ndarray  # The table's rows after which time is missing.


def arrange(log: Log, rows: np.ndarray) -> Order:
    """Only these rows count."""
    columns, time = log.columns, None if log.time is None else log.time[rows]
    owners, dated = _owners(log, rows), bool(log.clock and log.clock.dated)
    if np.any(owners[1:] < owners[:-1]):
        order = np.argsort(owners, kind="stable")
        rows, owners, time = rows[order], owners[order], None if time is None else time[order]
    if time is not None and log.clock and dated and not log.clock.zoned:
        time = _in_utc(log, rows, owners, time)
    if time is not None and not (columns.episode or dated or columns.bandit):
        owners = _split_where_it_restarts(owners, time)
    same = owners[1:] == owners[:-1]
    if time is not None and np.any(same & (time[1:] < time[:-1])):
        order = np.lexsort((time, owners))
        rows, time = rows[order], time[order]
    if columns.bandit or time is None:
        if columns.gap:
            raise UserError("--gap needs a --time column, and no --bandit.")
        return Order(rows, np.append(~same | columns.bandit, True), time, rows[:0])
    steps = np.diff(time)
    if len(twice := np.flatnonzero(same & (steps == 0))):
        cure = (
            "Remove one, name the --episode column that tells them apart, or if each row stands alone, give --bandit."
        )
        if log.clock and dated and not (log.clock.zoned or columns.timezone):
            cure += " If the clock was put back, give --timezone."
        first, second = rows[twice[0] : twice[0] + 2]
        raise UserError(
            f"{log.where(columns.time, second)} repeats the time of row {log.place(first)[1] + 1}, "
            f"{log.written(columns.time, second)}, in the same episode ({len(twice):,} such rows in all). {cure}"
        )
    gaps = same & (steps > _longest_step(log, steps[same], dated))
    return Order(rows, np.append(~same | gaps, True), time, rows[:-1][gaps])


def _owners(log: Log, rows: np.ndarray) -> np.ndarray:
    """Each row's episode, numbered by date, then by any number in its name, and then as they first appear.

    With no clock, no episode goes on in another file.
    """
    files = np.searchsorted(log.file_ends, rows, side="right")
    dates = log.time if log.clock and log.clock.dated else None
    if log.episode is None:
        return files * (dates is None)
    names, numbers = (array[rows] for array in log.episode)
    files *= log.clock is None
    firsts = np.flatnonzero(np.append(True, (names[1:] != names[:-1]) | (files[1:] != files[:-1])))
    named = np.unique(names[firsts], return_inverse=True)[1]
    _, first, owners = np.unique(files[firsts] * len(firsts) + named, return_index=True, return_inverse=True)
    begun = np.full(len(first), np.inf)
    if dates is not None:
        np.minimum.at(begun, owners, np.minimum.reduceat(dates[rows], firsts))
    ranks = np.argsort(np.lexsort((first, numbers[firsts[first]], files[firsts[first]], begun)))
    return np.repeat(ranks[owners], np.diff(firsts, append=len(rows)))


def _split_where_it_restarts(owners: np.ndarray, time: np.ndarray) -> np.ndarray:
    """A count of steps that only ever goes back to its first value marks episodes."""
    back = np.append(False, time[1:] < time[:-1]) & np.append(False, owners[1:] == owners[:-1])
    restarts = back.any() and time[0] == time.min() and (time[back] == time[0]).all()
    return np.cumsum(back | np.append(False, owners[1:] != owners[:-1])) if restarts else owners


def _in_utc(log: Log, rows: np.ndarray, owners: np.ndarray, local: np.ndarray) -> np.ndarray:
    """In the hour that a clock shows twice, the order of the rows says which is which."""
    name, same, steps = log.columns.time, owners[1:] == owners[:-1], np.diff(local)
    if not log.columns.timezone:
        back = np.flatnonzero(same & (steps < 0))
        if (
            len(back)
            and not log.columns.bandit
            and ((steps[back] >= -times.HOUR) & (steps[back] < -times.HOUR / 2)).all()
        ):
            raise UserError(
                f"{log.where(name, rows[back[0] + 1])} goes back by up to an hour, to "
                f"{log.written(name, rows[back[0] + 1])}. "
                "If the clock was put back, give its --timezone, such as Europe/Berlin. If not, give --timezone UTC."
            )
        return local
    first, second = times.offsets(local, log.columns.timezone)
    twice, later = np.flatnonzero(first > second), np.zeros(len(local), bool)
    nights = np.flatnonzero((np.diff(owners[twice]) != 0) | (np.abs(np.diff(local[twice])) > 2 * times.HOUR)) + 1
    for night in np.split(twice, nights):
        if len(back := np.flatnonzero(np.diff(local[night]) <= 0)) > 1 and not log.columns.bandit:
            raise UserError(
                f"{log.where(name, rows[night[back[1] + 1]])} lies in the hour that the clock showed twice, and those "
                "rows are not in order. Put them in the order that they were logged, or save the times with their "
                "offset."
            )
        later[night[back[0] + 1 :] if len(back) else night[:0]] = True
    return local - np.where(later, second, first)


def _longest_step(log: Log, steps: np.ndarray, dated: bool) -> float:
    columns = log.columns
    if columns.gap:
        return times.duration(columns.gap, dated) * (1 + 1e-6)
    if not len(steps) or np.mean(np.abs(steps / (usual := np.median(steps)) - 1) < GAP - 1) >= STEADY:
        return GAP * usual if len(steps) else np.inf
    if columns.episode or columns.terminated or columns.truncated:
        return np.inf
    raise UserError(
        f"{log.label} has no episodes, and the steps in {columns.time!r} are uneven, so it is not clear what a gap is. "
        "Give the longest step with --gap, name an --episode column, or if each row stands alone, give --bandit."
    )


def cut_at_horizon(last: np.ndarray, horizon: int) -> np.ndarray:
    if not horizon:
        return last
    ends = np.flatnonzero(last) + 1
    sizes = np.diff(ends, prepend=0)
    return last | ((np.arange(len(last)) - np.repeat(ends - sizes, sizes)) % horizon == horizon - 1)
