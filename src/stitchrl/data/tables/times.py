"""A table's times as seconds since 1970, or as the plain numbers that they are."""

import re
from datetime import UTC, datetime, timedelta
from itertools import compress, product
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from ...errors import UserError
from .columns import Columns
from .source import NUMBER, Source, literal

DAYS = ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%Y.%m.%d", "%d %b %Y", "%d-%b-%Y", "%d %B %Y")
DAYS += ("%b %d, %Y", "%B %d, %Y", "%b %d %Y")  # type: ignore[assignment]
HOURS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
HOURS += tuple(f",{hours}" for hours in HOURS[1:]) + tuple(f"{hours}%z" for hours in HOURS[1:4])  # type: ignore[assignment]
ZONE = r"\d:\d\d(:\d\d(\.\d+)?)? ?([zZ]|UTC|[+-]\d\d(:?\d\d)?)$"
UNITS = {"ms": 1e-3, "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
UNITS |= {"d": 86400, "day": 86400, "": 1}
HOUR = 3600


class Clock:
    """How the time column is written. `dated` if it holds dates, and `zoned` if they say their offset from UTC."""

    def __init__(self, source: Source, columns: Columns) -> None:
        self.name, kind, values = columns.time, source.types[columns.time], source.sample[columns.time][:200]
        counts = 2 * sum(bool(re.fullmatch(NUMBER, value.replace(",", "."))) for value in values) >= len(values)
        self.dated = bool(columns.date_format) or (kind != "number" and not counts)
        self.zoned = kind == "zoned" or any(re.search(ZONE, value) for value in values)
        self._days: list[list[str]] = [[columns.date_format]] if columns.date_format else []
        if self.dated and not self._days and kind == "text" and not re.match(r"\d{4}[-/]", values[0]):
            short = not re.search(r"\d{4}", values[0].partition(":")[0])
            spellings = [[day.replace("Y", "y" if short else "Y") + hours for hours in HOURS] for day in DAYS]
            tries = ", ".join(f"{_read(literal(values[0]), s)} IS NOT NULL" for s in spellings)
            known = list(compress(spellings, source.connection.execute(f"SELECT {tries}").fetchone()))
            # One for each order of day and month. Three short numbers with dots do not begin with a year.
            by_order = {
                tuple(re.findall("%[dmb]", s[0].replace("B", "b"))): s for s in reversed(known) if "y." not in s[0]
            }
            self._days = list(by_order.values())
            if not self._days:
                raise UserError(
                    f"{source.label}: {self.name!r} holds {values[0]!r}, which is not a number or a date that is "
                    "known. Say how it is written, as in --date-format '%d/%m/%Y %H:%M'."
                )

    def readings(self, source: Source, name: str, as_number: str) -> list[str]:
        """An expression for each way of reading it. Infinity stands for a time that cannot be read so."""
        if not self.dated:
            return [f"({source.columns[name]})::DOUBLE" if source.types[name] == "number" else as_number]
        if source.types[name] in ("time", "zoned"):
            return [f"epoch({source.columns[name]})"]
        text = source.text(name)
        ways = [_read(text, spellings) for spellings in self._days]
        ways = ways or [f"try_cast({text} AS {'TIMESTAMPTZ' if self.zoned else 'TIMESTAMP'})"]
        return [f"CASE WHEN {text} IS NOT NULL THEN coalesce(epoch({way}), 'inf'::DOUBLE) END" for way in ways]

    def chosen(self, readings: list[np.ndarray], where: str) -> np.ndarray:
        best, *others = sorted(readings, key=lambda times: np.isinf(times).sum())
        if others and not np.isinf(others[0]).any() and not np.array_equal(best, others[0], equal_nan=True):
            raise UserError(
                f"{where}: the dates in {self.name!r} can be read with the day first or the month first. Say which, as "
                "in --date-format '%d/%m/%Y %H:%M'."
            )
        return best


def _read(text: str, spellings: list[str]) -> str:
    return f"try_strptime({text}, [{', '.join(map(literal, spellings))}])"


def duration(text: str, dated: bool) -> float:
    parts = re.fullmatch(r"\s*(\d+\.?\d*)\s*([a-z]*)\s*", text.lower())
    unit = parts and (UNITS.get(parts[2]) or UNITS.get(parts[2].removesuffix("s")))
    if not (parts and unit and float(parts[1])) or (parts[2] and not dated):
        raise UserError(
            "--gap must be "
            f"{'a time such as 90s, 15min or 2h' if dated else 'a number above 0, in the units of the time column'}, "
            f"not {text!r}."
        )
    return float(parts[1]) * unit


def offsets(local: np.ndarray, zone: str) -> np.ndarray:
    """`[2, rows]`: the seconds by which a wall clock is ahead of UTC. They differ in the hour that it shows twice."""
    try:
        rules = ZoneInfo(zone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise UserError(
            f"Unknown time zone {zone!r}. Give one such as Europe/Berlin, America/New_York or UTC."
        ) from None
    halves, inverse = np.unique(local // (HOUR / 2), return_inverse=True)
    moments = [datetime.fromtimestamp(0, UTC) + timedelta(minutes=30 * half) for half in halves.tolist()]
    ahead = [rules.utcoffset(moment.replace(tzinfo=None, fold=fold)) for fold, moment in product((0, 1), moments)]
    return np.array([offset.total_seconds() for offset in ahead if offset is not None]).reshape(2, -1)[:, inverse]
