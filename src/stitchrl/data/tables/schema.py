"""How a table's columns become vectors and actions. A dataset and its policies keep it, so the codes never change."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ... import machine
from ...errors import UserError
from ..spaces import Discrete, MultiDiscrete, discrete
from .columns import Columns, listed
from .values import Field, Log

MAX_CATEGORIES, MAX_WHOLE_ACTIONS = 1000, 100
UNSEEN = -1


@dataclass(frozen=True)
class Schema:
    columns: Columns
    observations: tuple[Field, ...]
    actions: tuple[Field, ...]

    def record(self) -> dict[str, Any]:
        described = {
            part: [asdict(f) | {"labels": list(f.labels)} for f in getattr(self, part)]
            for part in ("observations", "actions")
        }
        return {"columns": self.columns.given()} | described

    @staticmethod
    def stored(record: dict[str, Any] | None) -> "Schema | None":
        if not record:
            return None
        fields = (
            tuple(Field(**f | {"labels": tuple(f["labels"])}) for f in record[k]) for k in ("observations", "actions")
        )
        return Schema(Columns.of(record["columns"], {}), *fields)

    @property
    def choices(self) -> Discrete | MultiDiscrete | None:
        """Whole numbers with none left out are the actions themselves. Any other label counts from 0."""
        if not (self.actions and self.actions[0].labels):
            return None
        return discrete([len(f.labels) for f in self.actions], [f.labels[0] if counts(f) else 0 for f in self.actions])


def counts(field: Field) -> bool:
    first = field.labels[0]
    return isinstance(first, int) and field.labels == tuple(range(first, first + len(field.labels)))


def names_of(fields: Sequence[Field]) -> list[str]:
    """One for each column of the vector."""
    return [
        f"{f.name}={f.labels[k]}" if f.labels else f"{f.name}[{k}]" if f.kind == "list" else f.name
        for f in fields
        for k in range(f.width)
    ]


def infer(log: Log, rows: np.ndarray, options: int) -> Schema:
    """From these rows. `options` is the width of any mask."""
    columns = log.columns

    def labelled(name: str) -> Field:
        field = log.fields[name]
        if field.kind != "number":
            return field
        values = np.unique(log.values[name][rows])
        return replace(field, labels=tuple(int(x) if x.is_integer() else x for x in values[~np.isnan(values)].tolist()))

    def is_choice(name: str) -> bool:
        if name in columns.continuous or columns.action_low or columns.max_change or log.fields[name].kind == "list":
            return log.fields[name].kind == "label"
        values = log.values[name][rows]
        if name in columns.categorical or log.fields[name].kind == "label":
            return True
        return not (values - np.rint(values) != 0)[~np.isnan(values)].any() and (
            bool(options) or len(np.unique(values)) <= MAX_WHOLE_ACTIONS
        )

    observations = [
        labelled(name) if name in columns.categorical else log.fields[name] for name in columns.observations
    ]
    if wide := next((field for field in observations if len(field.labels) > MAX_CATEGORIES), None):
        raise UserError(
            f"{log.label}: {wide.name!r} has {len(wide.labels):,} different labels, and an observation may have "
            f"{MAX_CATEGORIES:,}. If it is an id or a date, leave it out with --ignore."
        )
    choices, actions = [name for name in columns.actions if is_choice(name)], [log.fields[n] for n in columns.actions]
    if len(choices) == len(actions):
        actions = list(map(labelled, choices))
        if len(actions) == 1 and options and all(isinstance(label, int) for label in actions[0].labels):
            first = max(0, actions[0].labels[-1] + 1 - options)
            actions = (
                [replace(actions[0], labels=tuple(range(first, first + options)))]
                if first <= min(1, actions[0].labels[0])
                else actions
            )
    elif mixed := [field.name for field in actions if field.labels or field.name in columns.categorical]:
        raise UserError(
            f"{log.label}: actions must be all labels or all amounts, and only {listed(mixed)} holds labels."
        )
    return Schema(columns, tuple(observations), tuple(actions))


def codes(log: Log, field: Field, name: str, rows: Any) -> np.ndarray:
    """The place among the field's labels of each value in the column `name`, or UNSEEN."""
    values, places = log.values[name][rows], {label: place for place, label in enumerate(field.labels)}
    if log.fields[name].kind == "label":
        table = np.array([*(places.get(label, UNSEEN) for label in log.fields[name].labels), UNSEEN])
        return table[np.nan_to_num(values, nan=-1).astype(int)]
    found = np.searchsorted(field.labels, values).clip(max=len(places) - 1)
    return np.where(np.take(field.labels, found) == values, found, UNSEEN)


def vectors(log: Log, fields: Sequence[Field], rows: np.ndarray, names: Sequence[str] = ()) -> np.ndarray:
    """These columns side by side, with a 1 among zeros for a label. An unseen label is all zeros."""
    width = sum(field.width for field in fields)
    if 4 * width * len(rows) > machine.memory() / 2:
        raise UserError(
            f"{log.label}: {len(rows):,} rows of {width:,} numbers would fill over half of the memory, the limit. "
            "Each label of a category is a number. Leave out some columns or rows."
        )
    table, size = np.zeros((len(rows), width), np.float32), max(256, 2**18 // width)
    whole = len(rows) == log.rows and bool((rows[1:] > rows[:-1]).all())
    for first in range(0, len(rows), size):  # A block at a time stays in the processor's cache.
        block, column = table[first : first + size], 0
        chosen = slice(first, first + size) if whole else rows[first : first + size]
        for field, name in zip(fields, names or [field.name for field in fields], strict=True):
            if field.labels:
                found = codes(log, field, name, chosen)
                block[np.arange(len(block)), column + found.clip(0)] = found != UNSEEN
            else:
                block[:, column : column + field.size] = log.values[name][chosen].reshape(len(block), -1)
            column += field.width
    return table


def actions_of(log: Log, schema: Schema, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The actions, and for each row whether it has one that the schema knows."""
    if (space := schema.choices) is None:
        amounts = vectors(log, schema.actions, rows)
        return np.nan_to_num(amounts, posinf=0, neginf=0), np.isfinite(amounts).all(1)
    found = np.stack([codes(log, field, field.name, rows) for field in schema.actions], axis=1)
    return (found.clip(0) + space.start).reshape(len(rows), *space.shape), (found != UNSEEN).all(1)
