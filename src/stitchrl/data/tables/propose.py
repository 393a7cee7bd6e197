"""A guess at what a table's columns are, for the user to check. Nothing is ever trained on it."""

import re
from typing import Any

from .columns import USUAL, Columns, plain
from .source import Source
from .values import field_of

HINTS = {
    "episode": "(^|_)(id|session|run|trial|patient|user|device)(_id)?$",
    "time": "time|date",
    "reward": "reward|click|profit|revenue|return|score|conversion",
    "terminated": "done|termin",
    "actions": "action|control|command|setpoint|dose|treatment|price|bid|item|arm|choice|decision",
}


def propose(source: Source, columns: Columns) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """A line on each column, and a mapping."""
    kinds = {name: field_of(source, name).kind for name in source.columns}
    described = [
        {"name": name, "kind": kind, "examples": [x[:30] for x in dict.fromkeys(source.sample[name])][:3]}
        for name, kind in kinds.items()
    ]
    mapping = columns.resolved(list(kinds), source.label).given()
    taken = {name for part in (*USUAL, "ignore") for name in _names(mapping.get(part, []))}
    left = [
        name for name in kinds if name not in taken and not re.fullmatch(r"column \d+|index|unnamed.*", name.lower())
    ]
    for part in ("actions", "reward", "time", "terminated", "episode"):
        if part not in mapping and (name := next((n for n in left if re.search(HINTS[part], plain(n))), None)):
            mapping[part] = [name] if part == "actions" else name
            left.remove(name)
    dates = [name for name in left if all(re.match(r"\d{4}-\d\d-\d\d", x) for x in source.sample[name][:20])]
    mapping.setdefault("observations", [name for name in left if name not in dates])
    if "probability" in mapping and not mapping.keys() & {"episode", "terminated", "truncated"}:
        mapping["bandit"] = True
    return described, mapping


def _names(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else value
