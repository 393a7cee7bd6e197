"""`act`: a policy's recommendation for each row of a table."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..data.spaces import rows_of, width
from ..data.tables import write
from ..data.tables.columns import Columns, matching
from ..data.tables.episodes import arrange
from ..data.tables.read import sources_of
from ..data.tables.schema import UNSEEN, Schema, actions_of, codes, names_of, vectors
from ..data.tables.source import Source
from ..data.tables.values import Field, Log, field_of
from ..errors import UserError
from ..policies.base import View, make_keys
from .export import learned
from .output import Result, say

FAR = 0.25  # Of a column's range in training.
MOST_PROBABILITIES, CHUNK = 100, 256
READING = ("episode", "time", "gap", "timezone", "observations", "actions", "mask", "reward")


def act(
    policy: Any,
    table: Any,
    *,
    out: str | Path | None = None,
    columns: str | Path | Mapping[str, Any] | None = None,
    algorithm: Any = None,
    **flags: Any,
) -> Result:
    """`table` is a file or a frame. The new columns are the result's `columns`, or go to `out` beside its own.

    Columns are matched by the names that the policy was trained on. A row with a missing value gets no action.
    """
    if path := out and Path(out).expanduser():
        write.check(path)
    policy = replace(learned(policy, algorithm, "applied to a table"), temperature=0.0, noise=0.0, explains=True)
    if policy.needs_goal or policy.about.get("images"):
        raise UserError(
            "This policy needs goals or images, which a table does not give. Call it from Python, or export it."
        )
    if isinstance(table, str | Path) and not (table := Path(table).expanduser()).is_file():
        raise UserError(f"There is no file {table}.")
    given = Columns.of(columns, flags)
    (source,) = sources_of([table], given)
    log, schema = _read(policy, source, given)
    everything = np.arange(log.rows)
    obs = vectors(log, schema.observations, everything)
    remarks, usable = _flagged(policy, log, schema, obs)
    actions, chances = _recommend(policy, log, schema, obs, usable)
    added = _named(policy, schema, actions, chances, usable) | {"flags": remarks}
    flagged = np.flatnonzero(remarks != "")
    if len(flagged):
        say(
            f"Note: {len(flagged):,} of {log.rows:,} rows are flagged. The first is row {flagged[0] + 1}: "
            f"{remarks[flagged[0]]}."
        )
    result = Result(rows=log.rows, recommended=int(usable.sum()), flagged=len(flagged), added=list(added))
    if path:
        write.write(source, added, path)
    return Result(result, path=str(path)) if path else Result(result, columns=added)


def _read(policy: Any, source: Source, given: Columns) -> tuple[Log, Schema]:
    """Only what the policy needs is read. Its memory needs the order of the rows, and what was done in them."""
    names, schema, remembers = list(source.columns), Schema.stored(policy.about.get("table")), bool(policy.start(1))
    if schema is None:
        columns = given.resolved(names, source.label)
        fields = tuple(field_of(source, name) for name in columns.observations)
        if any(field.kind == "label" for field in fields) or sum(field.size for field in fields) != width(
            policy.fields
        ):
            raise UserError(
                f"This policy was not trained on a table. Name {width(policy.fields)} columns of numbers with "
                "--observations, in its order."
            )
        schema = Schema(columns, fields, ())
    before = {name: x for name, x in schema.columns.given().items() if name in READING}
    optional = {part: before.pop(part, ()) for part in ("episode", "time", "actions", "reward")}
    for part, wanted in optional.items() if remembers else ():
        if _has(wanted, names):
            before[part] = wanted
        elif (
            wanted
            and part in ("episode", "time")
            and not getattr(given, part)
            and len(source.query("1", "LIMIT 2")) > 1
        ):
            raise UserError(
                f"This policy remembers earlier steps, and {source.label} lacks its {part} column, {wanted!r}. Name "
                f"another with --{part}, or if the rows are one episode in order, give --{part} none."
            )
    parts = dict.fromkeys(
        ("episode", "time", "actions", "reward", "mask", "terminated", "truncated", "probability"), "none"
    )
    columns = Columns.of(parts | before, given.given()).resolved(names, source.label)
    if len(columns.observations) != len(schema.observations):
        raise UserError(
            f"This policy takes {len(schema.observations)} columns, and {len(columns.observations)} were named."
        )
    observations = tuple(
        replace(field, name=name) for field, name in zip(schema.observations, columns.observations, strict=True)
    )
    actions = tuple(replace(field, name=name) for field, name in zip(schema.actions, columns.actions, strict=False))
    fields = tuple(Field(field.name, field.kind, field.size) for field in (*observations, *actions))
    fields += (*(field_of(source, name) for name in columns.mask), *map(Field, filter(None, [columns.reward])))
    numbered = tuple(field.name for field in observations if field.labels)
    return Log([source], fields, replace(columns, categorical=numbered)), Schema(
        columns, observations, actions or schema.actions
    )


def _has(wanted: Any, names: list[str]) -> bool:
    try:
        return bool(matching(wanted, names, ""))
    except UserError:
        return False


def _flagged(policy: Any, log: Log, schema: Schema, obs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A remark for each row, and whether the policy can act on it."""
    remarks, usable = np.full(log.rows, "", object), np.ones(log.rows, bool)

    def remark(rows: np.ndarray, text: str, fatal: bool = False) -> None:
        remarks[rows] = np.where(remarks[rows] == "", "", remarks[rows] + "; ") + text
        usable[rows & fatal] = False

    read = {name: log.values[name] for name in (*schema.columns.observations, *schema.columns.mask)}
    read |= {} if log.time is None else {schema.columns.time: log.time}
    read |= {schema.columns.episode: np.where(log.episode[0] == 0, np.nan, 0)} if log.episode else {}
    for name, values in read.items():
        remark(np.isnan(values).reshape(log.rows, -1).any(1), f"missing {name}", fatal=True)
        remark(np.isinf(values).reshape(log.rows, -1).any(1), f"unreadable {name}", fatal=True)
    for field in (field for field in schema.observations if field.labels):
        remark(
            (codes(log, field, field.name, slice(None)) == UNSEEN) & np.isfinite(read[field.name]),
            f"unseen {field.name}",
        )
    amounts = np.repeat(
        [not field.labels for field in schema.observations], [field.width for field in schema.observations]
    )
    for name, values, is_amount, (low, high) in zip(
        names_of(schema.observations), obs.T, amounts, policy.about.get("ranges") or (), strict=False
    ):
        if is_amount:
            remark(
                np.isfinite(values) & (np.abs(values - (low + high) / 2) > (0.5 + FAR) * (high - low)),
                f"far out {name}",
            )
    if schema.columns.mask:
        remark(usable & ~_masks(log).any(1), "no action is allowed", fatal=True)
    return remarks, usable


def _masks(log: Log) -> np.ndarray:
    return np.column_stack([log.values[name] > 0 for name in log.columns.mask])


def _recommend(
    policy: Any, log: Log, schema: Schema, obs: np.ndarray, usable: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Episodes advance together. One that lacks a logged action goes on as if the recommendation was followed."""
    space, columns, remembers = policy.actions, schema.columns, bool(policy.start(1))
    actions, chances = np.zeros((log.rows, *space.shape)), np.zeros((log.rows, space.size), np.float32)
    rows, last = np.arange(log.rows), np.ones(log.rows, bool)
    if remembers and usable.any():
        placed = np.isfinite(0 if log.time is None else log.time) & (
            log.episode[0] != 0 if log.episode else np.ones(log.rows, bool)
        )
        rows, last, *_ = arrange(log, rows[placed])
    last = (last | np.append(~usable[rows[1:]], True))[usable[rows]]
    rows = rows[usable[rows]]
    taken = np.full((len(rows), *space.shape), np.nan, np.float32)
    if columns.actions and len(rows):
        logged, known = actions_of(log, schema, rows)
        taken[known] = logged[known]
    rewards = (
        np.nan_to_num(np.roll(log.values[columns.reward][rows], 1), posinf=0) if columns.reward else np.zeros(len(rows))
    )
    stops = np.flatnonzero(last) + 1
    firsts = keeps = stops - np.diff(stops, prepend=0)
    # A memory that is short, and all in the log, lets the parts of a long episode advance together too.
    if remembers and not policy.controller.start() and not np.isnan(taken[~last]).any():
        keeps = np.union1d(firsts, np.arange(0, len(rows), CHUNK))
        firsts = np.maximum(keeps - max(policy.units.history, 1), firsts[np.searchsorted(stops, keeps, side="right")])
        stops = np.append(keeps[1:], len(rows))
    memory, at, masks = policy.start(len(firsts)), firsts, _masks(log) if columns.mask else None
    while len(at):
        view = View(obs[rows[at]], None, rewards[at], rows_of(masks, rows[at]), taken[at] if remembers else None)
        chosen, memory, extras = policy.step(memory, view, make_keys(np.zeros(len(at), int), 0))
        kept, going = at >= keeps, at + 1 < stops
        actions[rows[at[kept]]], chances[rows[at[kept]]] = chosen[kept], extras.get("probabilities", chosen)[kept]
        memory, at, keeps, stops = rows_of(memory, going), at[going] + 1, keeps[going], stops[going]
    return actions.reshape(log.rows, -1), chances


def _named(
    policy: Any, schema: Schema, actions: np.ndarray, chances: np.ndarray, usable: np.ndarray
) -> dict[str, np.ndarray]:
    space, fields, added = policy.actions, schema.actions, {}
    plain = ["action"] if actions.shape[1] == 1 else [f"action_{k}" for k in range(actions.shape[1])]
    if not hasattr(space, "choices"):
        amounts = np.where(usable[:, None], actions, np.nan).astype(np.float32).T
        return {f"recommended_{name}": x for name, x in zip(names_of(fields) or plain, amounts, strict=True)}
    starts = np.ravel(space.start).tolist()
    fields = fields or tuple(
        Field(n, labels=tuple(range(s, s + c))) for n, s, c in zip(plain, starts, space.choices, strict=True)
    )
    shares = np.split(np.where(usable[:, None], chances, np.float32("nan")), np.cumsum(space.choices)[:-1], axis=1)
    for field, start, chosen, own in zip(fields, starts, actions.T.astype(int), shares, strict=True):
        places = np.where(usable, chosen - start, -1)
        added[f"recommended_{field.name}"] = np.array([*field.labels, None], object)[places]
        added[f"recommended_{field.name}_probability"] = own[np.arange(len(own)), places]
        if len(field.labels) <= MOST_PROBABILITIES:
            added |= {
                f"probability_{name}": np.ascontiguousarray(x) for name, x in zip(names_of([field]), own.T, strict=True)
            }
    return added
