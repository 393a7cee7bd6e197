"""A table with more columns. Its own stay as they were."""

from pathlib import Path

import numpy as np

from ... import files
from ...errors import UserError
from .columns import listed
from .source import NUMBER, Source, kind_of, literal

FORMULA = r"^\s*[=+@\-]|^[\t\r]"


def check(path: Path) -> None:
    files.refuse_existing(path)
    if kind_of(path) is None or path.suffix.lower() == ".gz":
        raise UserError(f"{path} names no format. End it in .csv, .tsv, .parquet or .jsonl.")


def write(source: Source, added: dict[str, np.ndarray], path: Path) -> None:
    """NaN and None are left empty. In a CSV, text that a spreadsheet would run as a formula gets an apostrophe."""
    if taken := {name.strip().casefold() for name in source.header} & set(map(str.casefold, added)):
        raise UserError(f"{source.label} has a column {listed(taken)} already. Remove or rename it.")
    connection, kind = source.connection, kind_of(path)
    connection.register("added", {f"a{number}": values for number, values in enumerate(added.values())})
    table = f"{source.table()} POSITIONAL JOIN added"
    names = [name or f"column {number}" for number, name in enumerate((*source.header, *added), 1)]
    with source.explaining():
        relation = connection.sql(f"FROM {table}")
        values = [
            f"nullif({x}, 'nan')" if x[0] == "a" and own.id in ("float", "double") else x
            for x, own in zip(relation.columns, relation.types, strict=True)
        ]
        options = f"FORMAT {kind}"
        if kind == "csv":
            delimiter = "\t" if path.suffix.lower() == ".tsv" else source.delimiter.replace("\t", ",")
            values = [
                _cell(x, own.id, source.decimal if source.kind == "csv" else ".")
                for x, own in zip(values, relation.types, strict=True)
            ]
            names = [
                connection.execute(f"SELECT {_cell(literal(name), 'varchar', '.')}").fetchone()[0] for name in names
            ]
            options += f", DELIMITER {literal(delimiter)}"
        select = ", ".join(
            f'{x} AS "{name.replace(chr(34), chr(34) * 2)}"' for x, name in zip(values, names, strict=True)
        )
        with files.atomic(path) as partial:
            connection.execute(f"COPY (SELECT {select} FROM {table}) TO {literal(partial.absolute())} ({options})")


def _cell(value: str, kind: str, decimal: str) -> str:
    if kind in ("float", "double"):
        return f"replace({value}::VARCHAR, '.', {literal(decimal)})"
    if kind not in ("varchar", "enum"):
        return value
    is_number = f"regexp_full_match(replace(trim({value}), ',', '.'), {literal(NUMBER)})"
    is_formula = f"regexp_matches({value}, {literal(FORMULA)}) AND NOT {is_number}"
    return f"CASE WHEN {is_formula} THEN '''' || {value} ELSE {value} END"
