"""Columns as arrays. In numbers, NaN stands for a missing value and infinity for one that is no number."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...errors import UserError
from . import times
from .columns import Columns, matching
from .source import NUMBER, Source, literal

YES, NO = ("true", "yes", "y", "t", "on"), ("false", "no", "n", "f", "off")
ABSENT = ("na", "n/a", "#n/a", "nan", "null", "none", "-", "?")
MAX_LIST, MAX_LABELS = 4096, 100_000


@dataclass(frozen=True)
class Field:
    """A column, and what it holds: a "number", a "list" of `size` numbers, or a "label"."""

    name: str
    kind: str = "number"
    size: int = 1
    labels: tuple[Any, ...] = ()  # Text, or numbers that stand for themselves.

    @property
    def width(self) -> int:
        return len(self.labels) or self.size


def field_of(source: Source, name: str) -> Field:
    """By its first values. A column that is mostly numbers is one of numbers, and any text in it is a fault."""
    values = [value for value in source.sample[name] if value.lower() not in ABSENT]
    if source.types[name] == "list" or (values and all(re.fullmatch(r"(?s)\[.*\]", value) for value in values[:50])):
        sizes = source.query(f"len({_items(source, name)})", f"WHERE {source.columns[name]} IS NOT NULL LIMIT 1")
        if not 0 < (size := sizes[0][0] if sizes else 0) <= MAX_LIST:
            raise UserError(f"{source.label}: {name!r} holds lists of {size:,}, and the limits are 1 and {MAX_LIST:,}.")
        return Field(name, "list", size)
    numeric = sum(bool(re.fullmatch(r"[^\w(]{0,2}\(?[\d\s.,']*\d([eE][+-]?\d+)?\.?\)?\s?%?", x)) for x in values[:200])
    is_flag = {value.lower() for value in source.sample[name]} <= {*YES, *NO, "0", "1", *ABSENT} - {"none"}
    is_number = source.types[name] == "number" or is_flag or 2 * numeric >= len(values[:200]) > 0
    return Field(name, "number" if is_number else "label")


def _items(source: Source, name: str) -> str:
    if source.types[name] == "list":
        return source.columns[name]
    return f"regexp_extract_all({source.text(name)}, '[^\\s,;\\[\\]]+')"


def _among(words: Iterable[str]) -> str:
    return f"({', '.join(map(literal, words))})"


def _parsed(text: str, decimal: str) -> str:
    digits = f"translate({text}, ',.', '.x')" if decimal == "," else text
    words = f"WHEN lower({text}) IN {_among(YES)} THEN 1 WHEN lower({text}) IN {_among(NO)} THEN 0"
    other = f"CASE {words} WHEN lower({text}) NOT IN {_among(ABSENT)} THEN 'inf'::DOUBLE END"
    return f"coalesce(try_cast({digits} AS DOUBLE), {other})"


class Log:
    """The rows of some sources, in turn. `fields` are read into `values`, a label as its place in `labels`."""

    def __init__(self, sources: list[Source], fields: Iterable[Field], columns: Columns) -> None:
        self.sources, self.columns, self.fields = sources, columns, {field.name: field for field in fields}
        self.label = sources[0].label if len(sources) == 1 else f"{sources[0].label} and {len(sources) - 1} more"
        self.clock = times.Clock(sources[0], columns) if columns.time else None
        self._labels: dict[str, dict[int, str]] = {name: {} for name in self.fields}
        parts = [self._read(source) for source in sources]
        self.file_ends = np.cumsum([len(next(iter(part.values()))) for part in parts])
        joined = {key: _joined([part.pop(key) for part in parts]) for key in list(parts[0])}
        self.rows, self.values = int(self.file_ends[-1]), dict[str, np.ndarray]()
        self.episode = (joined["episode", 0], joined["episode", 1]) if columns.episode else None
        readings = [x for (key, _), x in joined.items() if key == "time"]
        self.time = self.clock.chosen(readings, self.label) if self.clock else None
        for number, (name, field) in enumerate(self.fields.items()):
            arrays = [joined.pop((number, k)) for k in range(field.size)]
            self.values[name] = np.stack(arrays, axis=1) if field.kind == "list" else arrays[0]
            if field.kind == "label":
                self._number_labels(field)

    def _read(self, source: Source) -> dict[tuple[Any, int], np.ndarray]:
        named = [*self.fields, *filter(None, (self.columns.episode, self.columns.time))]
        own = {name: matching((name,), list(source.columns), source.label)[0] for name in named}
        plain = [own[name] for name, field in self.fields.items() if field.kind == "number" and source.kind == "csv"]
        plain = [n for n in plain if all(re.fullmatch(NUMBER, x.replace(",", ".")) for x in source.sample[n][:20])]
        plain = [n for n in plain if n not in (own.get(self.columns.episode), own.get(self.columns.time))]
        arrays = None
        with suppress(UserError):
            arrays = self._fetch(source, own, plain) if plain else None
        arrays = arrays or self._fetch(source, own, [])
        for number, (name, field) in enumerate(self.fields.items()):
            if field.kind == "label":
                self._learn_labels(source, own[name], self._labels[name], arrays[number, 0])
        return arrays

    def _fetch(self, source: Source, own: Mapping[str, str], plain: list[str]) -> dict[tuple[Any, int], np.ndarray]:
        """Text comes as its hash, which is far cheaper than a string for each row."""
        exact = {*self.columns.actions, *self.columns.categorical}
        wanted: dict[tuple[Any, int], str] = {}
        lists = ""
        for number, field in enumerate(self.fields.values()):
            name = own[field.name]
            if field.kind == "label":
                wanted[number, 0] = _hashed(source.text(name))
                continue
            if field.kind == "list":
                lists += f", {_items(source, name)} AS list{number}"
                each = [_parsed(f"list{number}[{k + 1}]::VARCHAR", ".") for k in range(field.size)]
                each[0] = f"CASE WHEN len(list{number}) != {field.size} THEN 'inf'::DOUBLE ELSE {each[0]} END"
            elif name in plain or source.types[name] == "number":
                each = [source.columns[name]]
            else:
                each = [_parsed(source.text(name), source.decimal)]
            kind = "DOUBLE" if field.name in exact else "FLOAT"
            wanted |= {(number, k): f"coalesce(try_cast({x} AS {kind}), 'nan'::{kind})" for k, x in enumerate(each)}
        if self.columns.episode:
            text = source.text(own[self.columns.episode])
            digits = f"try_cast(regexp_extract({text}, '(\\d+)\\D*$', 1) AS DOUBLE)"
            wanted |= {
                ("episode", 0): _hashed(text),
                ("episode", 1): f"coalesce(try_cast({text} AS DOUBLE), {digits}, 0)",
            }
        if self.clock:
            readings = self.clock.readings(
                source, name := own[self.columns.time], _parsed(source.text(name), source.decimal)
            )
            wanted |= {("time", k): f"coalesce({x}, 'nan'::DOUBLE)" for k, x in enumerate(readings)}
        select = ", ".join(f"{expression} AS x{number}" for number, expression in enumerate(wanted.values()))
        with source.explaining():
            found = source.connection.execute(
                f"SELECT {select} FROM (SELECT *{lists} FROM {source.table(plain)})"
            ).fetchnumpy()
        return dict(zip(wanted, map(np.asarray, found.values()), strict=True))

    def _learn_labels(self, source: Source, name: str, known: dict[int, str], hashes: np.ndarray) -> None:
        """The first rows usually hold them all."""
        seen = "SELECT hash(x), x FROM (SELECT unnest(?::VARCHAR[]) AS x)"
        known |= dict(source.connection.execute(seen, [list(set(source.sample[name]))]).fetchall())
        if not np.isin(hashes, np.array([0, *known], np.uint64)).all():
            text = source.text(name)
            known |= dict(
                source.query(f"DISTINCT hash({text}), {text}", f"WHERE {text} IS NOT NULL LIMIT {MAX_LABELS + 1}")
            )
        if len(known) > MAX_LABELS:
            raise UserError(
                f"{source.label}: {name!r} has over {MAX_LABELS:,} different labels, the limit. Leave it out."
            )

    def _number_labels(self, field: Field) -> None:
        known = self._labels[field.name]
        hashes, labels = np.array(sorted([0, *known]), np.uint64), sorted(known.values())
        places = {label: place for place, label in enumerate(labels)}
        codes = np.array([places[known[h]] if h else np.nan for h in hashes.tolist()], np.float32)
        self.values[field.name] = codes[np.searchsorted(hashes, self.values[field.name])]
        self.fields[field.name] = replace(field, labels=tuple(labels))

    def place(self, row: int) -> tuple[Source, int]:
        file = int(np.searchsorted(self.file_ends, row, side="right"))
        return self.sources[file], int(row - (self.file_ends[file - 1] if file else 0))

    def where(self, name: str, row: int) -> str:
        """Rows count from 1, below the header."""
        source, own = self.place(row)
        return f"{source.label}: {name!r}, row {own + 1}"

    def written(self, name: str, row: int) -> str:
        source, own = self.place(row)
        text = source.text(matching((name,), list(source.columns), source.label)[0])
        value = source.query(text, f"LIMIT 1 OFFSET {own}")[0][0]
        return "nothing" if value is None else repr(value[:60])


def _hashed(text: str) -> str:
    return f"CASE WHEN {text} IS NULL THEN 0::UBIGINT ELSE hash({text}) END"


def _joined(arrays: list[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
