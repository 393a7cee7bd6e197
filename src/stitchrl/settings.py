"""Settings are the fields of nested dataclasses, by dotted name. Text from flags and files takes each field's type."""

import dataclasses
import math
import re
import types
import typing
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

import yaml

from .errors import UserError, unknown

Config = TypeVar("Config")
MAX_FILE_BYTES = 1 << 20
WORDS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def flatten(config: Any, prefix: str = "") -> dict[str, Any]:
    found: dict[str, Any] = {}
    for field in dataclasses.fields(config):
        value = getattr(config, field.name)
        if dataclasses.is_dataclass(value):
            found |= flatten(value, f"{prefix}{field.name}.")
        elif field.init:
            found[prefix + field.name] = value
    return found


def replace(config: Config, changes: Mapping[str, Any], prefix: str = "") -> Config:
    """A copy with those of the changes that name one of its fields."""
    hints, new = typing.get_type_hints(type(config)), {}
    for field in dataclasses.fields(config):  # type: ignore[arg-type]
        name, value = prefix + field.name, getattr(config, field.name)
        if dataclasses.is_dataclass(value):
            new[field.name] = replace(value, changes, f"{name}.")
        elif name in changes:
            new[field.name] = convert(name, changes[name], hints[field.name])
    return dataclasses.replace(config, **new)  # type: ignore[type-var]


def match(
    given: Mapping[str, Any], known: Iterable[str], where: str = "", others: Iterable[str] = ()
) -> dict[str, Any]:
    """The given settings under their proper names. `batch.size`, `batch-size` and `{batch: {size}}` are the same.

    `others` are names that a mistyped one may also have been meant for.
    """

    def key(name: str) -> str:
        return re.sub(r"[-._\s]", "_", name.strip().lower())

    names, found = {key(name): name for name in known}, {}

    def visit(tree: Mapping[Any, Any], prefix: str) -> None:
        for part, value in tree.items():
            text = f"{prefix}{part}"
            if name := names.get(key(text)):
                if name in found:
                    raise UserError(f"The setting {name} is given twice{where}. Keep one.")
                found[name] = value
            elif isinstance(value, Mapping) and any(other.startswith(key(text) + "_") for other in names):
                visit(value, f"{text}.")
            else:
                raise unknown(
                    f"setting{where}:", text, [*names.values(), *others], "See: stitchrl train ALGORITHM --help"
                )

    visit(given, "")
    return found


def convert(name: str, value: Any, hint: Any) -> Any:
    origin, options = typing.get_origin(hint), typing.get_args(hint)
    # YAML's aliases can make a small file's list too large to print.
    text = "a list or mapping" if isinstance(value, list | tuple | Mapping) else str(value).strip()
    if origin in (types.UnionType, typing.Union):
        if type(None) in options and text.lower() in ("none", "null"):
            return None
        return convert(name, value, options[0])
    if origin is Literal:
        if (option := {str(option).lower(): option for option in options}.get(text.lower())) is None:
            raise UserError(f"{name} must be one of {', '.join(map(str, options))}, not {text!r}.")
        return option
    if (origin or hint) in (tuple, list, Sequence):
        items = value if isinstance(value, list | tuple) else re.findall(r"[^\s,;()\[\]]+", text)
        return tuple(convert(name, item, options[0] if options else int) for item in items)
    if hint is bool:
        if text.lower() not in WORDS:
            raise UserError(f"{name} must be true or false, not {text!r}.")
        return WORDS[text.lower()]
    if hint in (int, float):
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not math.isfinite(number) or (hint is int and not number.is_integer()):
            kind = "a whole number, such as 1000 or 1e6" if hint is int else "a number, such as 0.5 or 3e-4"
            raise UserError(f"{name} must be {kind}, not {text!r}.")
        return hint(number)
    if hint is str and isinstance(value, list | tuple | Mapping):
        raise UserError(f"{name} must be text, not {text}.")
    return text if hint is str else value


class _Loader(yaml.BaseLoader):
    """Leaves every value as text for `convert`, where YAML would read `010` as 8. It constructs no objects."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_file(path: Path) -> dict[str, Any]:
    """The settings in a YAML file. A run's own `config.yaml` will do."""
    if not path.is_file():
        raise UserError(f"There is no config file {path}.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{path} is larger than 1 MB, the limit for a config file.")
    try:
        content = yaml.load(path.read_bytes(), _Loader) or {}
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold one 'name: value' a line.")
    return content["settings"] if {"format", "settings"} <= content.keys() else content
