"""One file or frame, as DuckDB sees it. Its columns go by number in every query, so no name can be taken for SQL."""

import csv
import gzip
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ... import machine
from ...errors import UserError, require
from .columns import listed

KINDS = {".csv": "csv", ".tsv": "csv", ".txt": "csv", ".parquet": "parquet", ".pq": "parquet"}
KINDS |= {".jsonl": "json", ".ndjson": "json", ".json": "json"}
MAX_COLUMNS, MAX_DEPTH, MAX_LINE, TITLE_LINES, SAMPLE = 10_000, 8, 2_000_000, 30, 2048
NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
NUMERIC = re.compile("u?(tiny|small|big|huge)?int(eger)?|float|double|decimal|boolean")


def kind_of(path: Path) -> str | None:
    return KINDS.get(Path(path.name.lower().removesuffix(".gz")).suffix)


def literal(text: Any) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def connect() -> Any:
    """DuckDB would otherwise download extensions, and spill into the current folder."""
    options = {"autoinstall_known_extensions": False, "temp_directory": "", "threads": machine.cores()}
    connection = require("duckdb", "tables", "A table").connect(config=options)
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false; SET python_enable_replacements = false")
    return connection


class Source:
    """`columns` gives each name's expression. `types` are "number", "text", "list", "time" or "zoned"."""

    def __init__(self, connection: Any, given: Any, decimal: str = "") -> None:
        self.connection, self.path = connection, given if isinstance(given, Path) else None
        self.label, self.kind = str(self.path or "The table"), kind_of(self.path) if self.path else "frame"
        self.columns, self.types, self.delimiter, self._decimal = dict[str, str](), dict[str, str](), ",", decimal
        self._file = literal(re.sub(r"[*?\[]", r"[\g<0>]", str(self.path and self.path.absolute())))
        if self.kind is None:
            raise UserError(f"{self.label} is not a table. The names of those end in .csv, .tsv, .parquet or .jsonl.")
        if self.path and not self.path.stat().st_size:
            raise UserError(f"{self.label} is empty (0 bytes). Export it again.")
        with self.explaining():
            if self.kind == "csv":
                self.header, types = self._read_header(), None
            else:
                if self.kind == "frame":
                    connection.register("frame", _flat(given) if isinstance(given, Mapping) else given)
                relation = connection.sql(f"FROM {self._scan()}")
                self.header, types = relation.columns, relation.types
        for number, name in enumerate(self.header):
            self._add(name.strip() or f"column {number + 1}", f"c{number}", types and types[number], 0)

    def _add(self, name: str, expression: str, kind: Any, depth: int) -> None:
        if depth > MAX_DEPTH or len(self.columns) >= MAX_COLUMNS:
            raise UserError(
                f"{self.label} has over {MAX_COLUMNS:,} columns, or nests them over {MAX_DEPTH} deep: the limits."
            )
        if name in self.columns:
            raise UserError(f"{self.label} has two columns called {name!r}. Rename one.")
        what = "text" if kind is None else kind.id
        if what == "struct":
            for child, own in kind.children:
                self._add(f"{name}.{child}", f"struct_extract({expression}, {literal(child)})", own, depth + 1)
            return
        if what in ("list", "array"):
            while (kind := kind.children[0][1]).id in ("list", "array"):
                expression = f"flatten({expression})"
            self.types[name] = "list"
        elif what.startswith(("timestamp", "date")):
            self.types[name] = "zoned" if "zone" in what else "time"
        else:
            self.types[name] = "number" if NUMERIC.fullmatch(what) else "text"
            expression = f"({expression} ->> '$')" if str(kind) == "JSON" else expression
        self.columns[name] = expression

    def _read_header(self) -> list[str]:
        """The header is the first line that is as full as the data. Any title stands above it."""
        assert self.path
        with (gzip.open if self.path.suffix.lower() == ".gz" else open)(
            self.path, "rt", encoding="utf-8-sig", newline=""
        ) as file:
            lines = [line for _ in range(2 * TITLE_LINES) if (line := file.readline(MAX_LINE))]
        if any(len(line) == MAX_LINE for line in lines):
            raise UserError(f"{self.label} has a line of over {MAX_LINE:,} characters, the limit.")
        best, header = (0, 0), None
        for delimiter in ",;\t|":
            rows = list(csv.reader(lines, delimiter=delimiter))
            widths = Counter(len(row) for row in rows if len(row) > 1)
            for width, count in widths.items():
                full = max(sum(map(bool, row)) for row in rows if len(row) == width)
                heads = (
                    n for n, row in enumerate(rows) if len(row) == width and sum(map(bool, row)) >= max(2, full - 1)
                )
                first = next(heads, None)
                named = first is not None and not all(re.fullmatch(r"[\d\s.,;eE+-]*", cell) for cell in rows[first])
                if first is not None and named and (count, width) > best:
                    best, header, self.delimiter, self._skip = (count, width), rows[first], delimiter, first + 1
        if header is None:
            raise UserError(
                f"{self.label} has no header. Put a line of column names above the data, with commas between."
            )
        return header

    def _scan(self, numbers: Collection[str] = ()) -> str:
        if self.kind == "frame":
            return "frame"
        if self.kind == "parquet":
            return f"read_parquet({self._file}, hive_partitioning = false)"
        if self.kind == "json":
            dates = "dateformat = '%Y-%m-%d', timestampformat = '%Y-%m-%d~'"  # Times stay text, for us to judge.
            limits = f"maximum_depth = {MAX_DEPTH + 3}, map_inference_threshold = -1, field_appearance_threshold = 0"
            return f"read_json({self._file}, {dates}, {limits}, hive_partitioning = false)"
        native = {self.columns[name] for name in numbers}
        columns = ", ".join(
            f"'c{n}': '{'DOUBLE' if f'c{n}' in native else 'VARCHAR'}'" for n in range(len(self.header))
        )
        dialect = f"delim = {literal(self.delimiter)}, quote = '\"', escape = '\"', skip = {self._skip}, header = false"
        dialect += f", decimal_separator = {literal(self.decimal)}" if native else ""
        dialect += ", auto_detect = false, hive_partitioning = false"
        return f"read_csv({self._file}, {dialect}, columns = {{{columns}}})"

    def table(self, numbers: Collection[str] = ()) -> str:
        """For a FROM clause. A CSV's `numbers` are parsed as it is read, which is fast but stops at any text."""
        return f"{self._scan(numbers)} AS source({', '.join(f'c{n}' for n in range(len(self.header)))})"

    def text(self, name: str) -> str:
        return f"nullif(trim(({self.columns[name]})::VARCHAR), '')"

    def query(self, select: str, rest: str = "") -> list[tuple]:
        with self.explaining():
            return self.connection.execute(f"SELECT {select} FROM {self.table()} {rest}").fetchall()

    @cached_property
    def sample(self) -> dict[str, list[str]]:
        """The first values of each column that are not empty, as text."""
        rows = self.query(
            ", ".join(f"({x})::VARCHAR" for x in self.columns.values()),
            f"LIMIT {min(SAMPLE, 2**16 // len(self.columns) + 20)}",
        )
        if not rows:
            raise UserError(f"{self.label} has no rows. Export it again.")
        columns = zip(self.columns, zip(*rows, strict=True), strict=True)
        return {name: [text for x in values if x and (text := x.strip())] for name, values in columns}

    @cached_property
    def decimal(self) -> str:
        texts = (x for name, values in self.sample.items() if self.types[name] == "text" for x in values if "," in x)
        commas = [text for text in texts if re.fullmatch(NUMBER, text.replace(",", "."))]
        if self._decimal or not commas:
            return self._decimal or "."
        if self.delimiter != ";" and all(re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text) for text in commas):
            raise UserError(
                f"{self.label}: the comma in {listed(commas, 1)} may mark decimals or thousands. For decimals give "
                "--decimal , and otherwise save the numbers without it."
            )
        return ","

    @contextmanager
    def explaining(self) -> Iterator[None]:
        duckdb = require("duckdb", "tables", "A table")
        try:
            yield
        except UnicodeDecodeError as error:
            raise UserError(f"{self.label} is not UTF-8 text. Save it as UTF-8.") from error
        except (duckdb.Error, csv.Error, OSError, EOFError) as error:
            cause = " ".join(re.split(r"\n\n|\nPossible|\nLINE", str(error))[0].split())[:400]
            if "reached an invalid state" in cause:
                cause = "Its lines end in more than one way, or a quotation mark is not closed. Save it again."
            raise UserError(f"{self.label} cannot be read as a table. {cause}") from error


def _flat(arrays: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """DuckDB takes one-dimensional arrays only."""
    flat: dict[str, np.ndarray] = {}
    for name, array in ((str(name), np.asarray(values)) for name, values in arrays.items()):
        parts = (
            {name: array}
            if array.ndim < 2
            else {f"{name}.{n}": x for n, x in enumerate(array.reshape(len(array), -1).T)}
        )
        flat |= {key: np.array(x, object if x.dtype.kind == "U" else None, ndmin=1) for key, x in parts.items()}
    if len(lengths := {len(array): name for name, array in flat.items()}) != 1:
        raise UserError(f"The arrays must all have one length, and have: {lengths}.")
    return flat
