"""From tables to a dataset."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ...errors import UserError
from ..checks import LISTED, Problem
from ..dataset import Dataset, Provenance
from ..formats.d4rl import with_outcomes
from ..spaces import MASK, declaration
from .columns import Columns, Unmapped, listed
from .episodes import arrange, cut_at_horizon
from .schema import UNSEEN, Schema, actions_of, codes, infer, vectors
from .source import Source, connect
from .values import Field, Log, field_of

PROBABILITY = "action_probability"


def sources_of(given: Sequence[Any], columns: Columns) -> list[Source]:
    connection = connect()
    return [Source(connection, one, columns.decimal) for one in given]


def read(given: Sequence[Any], columns: Columns, schema: Schema | None = None) -> Dataset:
    """`given` are paths, or one frame. With a `schema`, the columns become numbers as they did before."""
    sources = sources_of(given, columns)
    columns = columns.resolved(list(sources[0].columns), sources[0].label)
    if lacking := [part for part in ("observations", "actions") if not getattr(columns, part)]:
        raise Unmapped(
            f"{sources[0].label} does not say which columns are its {' and '.join(lacking)}. It has "
            f"{listed(sources[0].columns)}. Name them with --{' and --'.join(lacking)}, or in --columns FILE.yaml. "
            "stitchrl data inspect proposes one."
        )
    ends = (columns.episode, columns.time, columns.terminated, columns.truncated, columns.horizon, columns.bandit)
    if not any(ends) and len(sources) == 1:
        raise Unmapped(
            f"{sources[0].label} does not say where its episodes end. Name an --episode, --time or --terminated "
            "column, give a --horizon, or if each row stands alone, give --bandit."
        )
    return _Reading(Log(sources, _fields(sources[0], columns, schema), columns), schema).dataset()


def _fields(source: Source, columns: Columns, schema: Schema | None) -> list[Field]:
    fields = {name: field_of(source, name) for name in (*columns.observations, *columns.actions, *columns.mask)}
    fields |= {
        name: replace(fields[name], kind="label")
        for name in columns.categorical
        if name in fields and _has_text(source, name)
    }
    if schema:
        known = (*schema.observations, *schema.actions)
        if (len(schema.observations), len(schema.actions)) != (len(columns.observations), len(columns.actions)):
            raise UserError(
                f"The run that this continues takes {listed(field.name for field in known)}. Name the same."
            )
        fields |= {
            name: Field(name, f.kind, f.size)
            for name, f in zip((*columns.observations, *columns.actions), known, strict=True)
        }
    if columns.next_observations:
        if len(columns.next_observations) != len(columns.observations):
            raise UserError(
                f"{source.label} has {len(columns.next_observations)} columns of next observations for "
                f"{len(columns.observations)} of observations. Name one for each, or give --next-observations none."
            )
        fields |= {
            name: replace(fields[of], name=name)
            for name, of in zip(_following(columns), columns.observations, strict=True)
        }
    numbers = filter(None, (columns.reward, columns.terminated, columns.truncated, columns.probability, *columns.costs))
    return list((fields | {name: Field(name) for name in numbers}).values())


def _has_text(source: Source, name: str) -> bool:
    return source.types[name] == "text" and not all(
        x.lstrip("+-").replace(source.decimal, "", 1).isdigit() for x in source.sample[name]
    )


def _following(columns: Columns) -> list[str]:
    """The next observations in the order of the observations: by name if they are called next_ and that."""
    named = {name.casefold()[5:]: name for name in columns.next_observations}
    own = [name.casefold() for name in columns.observations]
    return [named[name] for name in own] if named.keys() == set(own) else list(columns.next_observations)


def _loosely(label: Any) -> str:
    return unicodedata.normalize("NFKC", str(label)).casefold().rstrip(".")


def _wanted(field: Field | None) -> str:
    """What is wrong with a value that cannot be read, and the cure. The time column has no field."""
    if field is None:
        return "which is not a time like the others. Correct it."
    if field.kind == "list":
        return f"which is not a list of {field.size} numbers. Correct it."
    return (
        "which is not a finite number. Write numbers with no units or thousands marks, or if they are labels, give "
        "--categorical."
    )


class _Reading:
    def __init__(self, log: Log, schema: Schema | None) -> None:
        self.log, self.columns, self.known, self.notes = log, log.columns, schema, list[Problem]()

    def note(self, name: str, rows: np.ndarray, text: str) -> None:
        if len(rows):
            source, first = self.log.place(rows[0])
            place = f"{source.label}, " * (len(self.log.sources) > 1) + f"{name!r}, row {first + 1}"
            shown = [self.log.place(row)[1] + 1 for row in rows[:LISTED]]
            more = f" (and {len(rows) - 1:,} more)" * (len(rows) > 1)
            self.notes.append(Problem(name, first + 1, len(rows), f"{place}{more}: {text}", rows=shown))

    def _holes(self) -> dict[str, np.ndarray]:
        """For each column with any, which rows have no value. Text that should be a number is refused."""
        log, holes = self.log, {}
        for name, values in (log.values | ({} if log.time is None else {self.columns.time: log.time})).items():
            if not np.isfinite(values).all():
                if len(bad := np.flatnonzero(np.isinf(values).reshape(log.rows, -1).any(1))):
                    fault = _wanted(log.fields.get(name))
                    raise UserError(f"{log.where(name, bad[0])} holds {log.written(name, bad[0])}, {fault}")
                holes[name] = np.isnan(values).reshape(log.rows, -1).any(1)
        return holes | ({self.columns.episode: log.episode[0] == 0} if log.episode and not log.episode[0].all() else {})

    def _drop(self, holes: dict[str, np.ndarray], among: np.ndarray) -> np.ndarray:
        """Which of these rows lack a value in one of these columns."""
        lacking = np.zeros(self.log.rows, bool)
        for name, hole in holes.items():
            if len(rows := np.flatnonzero(hole & among)) and self.columns.missing == "refuse":
                raise UserError(
                    f"{self.log.where(name, rows[0])} has no value ({len(rows):,} such rows in all). Fill it in, or "
                    "give --missing drop to leave such rows out and cut their episodes there."
                )
            self.note(name, rows, "no value. The row is left out, and its episode is cut there.")
            lacking[rows] = True
        return lacking

    def _flag(self, name: str, rows: np.ndarray) -> np.ndarray:
        values = np.nan_to_num(self.log.values[name][rows]) if name else np.zeros(len(rows))
        if len(bad := rows[((values != 0) & (values != 1)).reshape(len(rows), -1).any(1)]):
            raise UserError(
                f"{self.log.where(name, bad[0])} holds {self.log.written(name, bad[0])}, and must be true or false."
            )
        return values > 0

    def _steps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None, bool]:
        """The rows in order, which are last, which terminate, their times, and whether the last are only outcomes."""
        log, columns, holes = self.log, self.columns, self._holes()
        used = {*log.values, *filter(None, (columns.episode, columns.time))}
        filled = ~np.all(list(holes.values()), axis=0) if len(holes) == len(used) else np.ones(log.rows, bool)
        self.note(columns.observations[0], np.flatnonzero(~filled), "an empty row, which is left out.")
        filled &= ~self._drop(
            {name: holes.pop(name) for name in (columns.episode, columns.time) if name in holes}, filled
        )
        if not filled.any():
            raise UserError(f"{log.label} has no row with values. Export it again.")
        rows, last, time, gaps = arrange(log, np.flatnonzero(filled))
        self.note(
            columns.time,
            gaps,
            "a gap in time follows, so the episode is cut there, as a truncation. If that is a normal step, give a "
            "longer --gap.",
        )
        terminated, truncated = self._flag(columns.terminated, rows), self._flag(columns.truncated, rows)
        unacted = np.all([holes.get(name, ~filled)[rows] for name in columns.actions], axis=0)
        ended = terminated | truncated
        early = ended & ~last & np.append((ended if columns.episode else unacted)[1:] | unacted[1:], False)
        self.note(
            columns.terminated or columns.truncated,
            rows[early & ~np.roll(unacted, -1)],
            "the end is flagged on the next row too. Only the last flag counts.",
        )
        terminated, last = terminated | np.roll(terminated & early, 1) & unacted, last | ended & ~early
        finals = bool(unacted[last].all() and not columns.bandit and not np.roll(last, 1)[last].any())
        for name in (columns.terminated, columns.truncated):  # A blank flag is false.
            holes.pop(name, None)
        for name in holes.keys() - set(columns.observations) if finals else ():
            holes[name][rows[last]] = False
        lacking = self._drop(holes, filled)[rows]
        terminated &= last
        last = cut_at_horizon(last | np.append(lacking[1:], False), columns.horizon)
        if finals and not unacted[last & ~lacking].all():  # Some are cut, and all must end alike.
            finals, lacking = False, lacking | unacted
            last = last | np.append(unacted[1:], False)
            terminated = terminated | np.append((terminated & unacted)[1:], False)
        if lacking.all():
            raise UserError(f"{log.label} has no row with all of its values.")
        kept = ~lacking if lacking.any() else slice(None)
        return rows[kept], last[kept], (terminated | columns.bandit)[kept], None if time is None else time[kept], finals

    def dataset(self) -> Dataset:
        log, columns = self.log, self.columns
        rows, last, terminated, time, finals = self._steps()
        extras = {"row": rows + 1} | ({} if time is None else {"time": time})
        extras |= {f"costs/{name}": np.nan_to_num(log.values[name][rows]) for name in columns.costs}
        if columns.mask:
            extras[MASK] = np.column_stack([self._flag(name, rows) for name in columns.mask])
        if columns.probability:
            extras[PROBABILITY] = chances = np.nan_to_num(log.values[columns.probability][rows], nan=1)
        schema = self._schema(rows, extras[MASK].shape[1] if columns.mask else 0)
        if columns.probability and len(bad := rows[(chances <= 0) | (chances > 1) & bool(schema.choices)]):
            raise UserError(
                f"{log.where(columns.probability, bad[0])} holds {log.written(columns.probability, bad[0])}, which is "
                "no probability of a logged action."
            )
        (actions, known), observations = actions_of(log, schema, rows), vectors(log, schema.observations, rows)
        if len(bad := rows[~known & ~(last & finals)]):
            name = columns.actions[0]
            raise UserError(
                f"{log.where(name, bad[0])} holds an action, {log.written(name, bad[0])}, that the first run never "
                "saw. Train a new run."
            )
        rewards = np.nan_to_num(log.values[columns.reward][rows]) if columns.reward else None
        if finals and rewards is not None and rewards[last].any():
            raise UserError(
                f"{log.where(columns.reward, rows[last][rewards[last] != 0][0])} has a reward but no action. A row's "
                "reward must be the one for its own action: move each reward up by one row."
            )
        actions[last & finals] = 0
        ends = np.flatnonzero(last) + 1
        metadata: dict[str, Any] = {"table": schema.record() | {"dated": bool(log.clock and log.clock.dated)}}
        metadata |= {"action_space": declaration(schema.choices)} if schema.choices else {}
        dataset = Dataset(observations, actions, ends, terminated[last], ~terminated[last], rewards, finals, extras)
        if columns.next_observations and not finals:
            dataset = with_outcomes(dataset, {"": vectors(log, schema.observations, rows, _following(columns))})
        used = {*log.values, columns.episode, columns.time, *columns.ignore}
        metadata["table"]["unused"] = [name for name in log.sources[0].columns if name not in used]
        metadata |= {"notes": list(map(asdict, self.notes))} if self.notes else {}
        return replace(dataset, metadata=metadata, provenance=Provenance(format="table"))

    def _schema(self, rows: np.ndarray, options: int) -> Schema:
        if self.known is None:
            schema = infer(self.log, rows, options)
        else:
            parts = ((self.known.observations, self.columns.observations), (self.known.actions, self.columns.actions))
            schema = Schema(
                self.columns, *(tuple(replace(f, name=n) for f, n in zip(*part, strict=True)) for part in parts)
            )
        for field in (field for field in (*schema.observations, *schema.actions) if field.labels):
            if self.known and field in schema.observations:
                unseen = rows[codes(self.log, field, field.name, rows) == UNSEEN]
                self.note(field.name, unseen, "a label that the first run never saw. It counts as none of its labels.")
            spellings = Counter(_loosely(label) for label in field.labels)
            if twins := [label for label in field.labels if spellings[_loosely(label)] > 1]:
                first = rows[codes(self.log, field, field.name, rows) == field.labels.index(twins[0])]
                self.note(
                    field.name, first, f"{listed(twins)} count as different labels. If they are one, spell them alike."
                )
        return schema
