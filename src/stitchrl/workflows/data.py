"""Loading, downloading and converting datasets. None of it needs JAX."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from .. import files
from ..catalogue import d4rl, datasets, ogbench, relabel
from ..data import declared, io
from ..data.checks import check_layout, find_problems
from ..data.dataset import Dataset
from ..data.formats import d4rl as flat
from ..data.formats import minari, rlds
from ..data.formats.table import under
from ..data.spaces import leaves
from ..data.tables.columns import FOR_ANY_DATA, LIMITS, Columns
from ..data.tables.schema import Schema
from ..data.tables.source import kind_of
from ..errors import UserError
from .output import Result, say


def load_dataset(
    dataset: Any,
    source: str | None = None,
    *,
    as_flagged: bool = False,
    columns: str | Path | Mapping[str, Any] | None = None,
    **flags: Any,
) -> Dataset:
    """A checked dataset, from a published name, a Minari id, a path, several tables, a frame, or arrays by name.

    `source="generate"` takes stitchrl's regenerated copy of a published dataset, and makes it first if need be.
    `source="official"` downloads the published file if need be. Nothing else is downloaded.
    `as_flagged` keeps the episodes that one of D4RL's files marks, where the true ones differ.
    `columns`, a YAML file or a mapping, and any other keywords say which column is what: see `Columns`.
    """
    return checked(open_any(dataset, source, Columns.of(columns, flags), as_flagged))


def checked(opened: Dataset) -> Dataset:
    splits = [opened, opened.validation] if opened.validation else [opened]
    problems = [(split, problem) for split in splits for problem in find_problems(split)]
    problems += [(opened, problem) for problem in relabel.problems(opened)]
    for split, problem in sorted(problems, key=lambda pair: not pair[1].fatal):
        if problem.fatal:
            raise UserError(f"{split.label}: {problem.message}")
        say(f"Note: {split.label}: {problem.message}")
    shapes = [(split.fields, split.actions.shape[1:], split.rewards is None) for split in splits]
    if shapes[0] != shapes[-1]:
        raise UserError(
            f"{splits[1].label} is taken as the validation split of {opened.label}, but its 'observations', 'actions' "
            "or 'rewards' have another shape from row 0 on. Rename it, or replace it."
        )
    return opened


def open_any(
    dataset: Any, source: str | None, columns: Columns, as_flagged: bool = False, schema: Schema | None = None
) -> Dataset:
    """Its values are not yet checked."""
    if isinstance(dataset, Mapping) and columns.given().keys() <= set(FOR_ANY_DATA) and not columns.observations:
        arrays = {name: np.asarray(array) for name, array in leaves(dataset).items()}
        flat.rename_aliases(arrays)
        if under("observations", arrays) and arrays.keys() & {"terminals", "timeouts", "episode_starts"}:
            dataset = flat.from_table("The arrays", arrays, {})
    if tables := tables_in(dataset):
        if source:
            raise UserError(
                "--source chooses between the files of a published name, and a table has none. Leave it out."
            )
        return declared.with_limits(_from_tables(dataset, tables, columns, schema), columns)
    opened = _adopt(dataset) if isinstance(dataset, Dataset) else _by_name(dataset, source, as_flagged)
    return declared.with_limits(declared.with_fields(opened, columns), columns)


def open_like(
    dataset: Any, source: str | None, columns: Columns, before: Mapping[str, Any], schema: Schema | None
) -> Dataset:
    """Checked, and read as a run read its own data, except where `columns` says otherwise."""
    whole = bool(tables_in(dataset)) == bool(schema)
    inherited = {
        name: x
        for name, x in before.items()
        if name in LIMITS or (whole and name not in ("ignore", "categorical", "continuous", "costs"))
    }
    return checked(open_any(dataset, source, Columns.of(inherited, columns.given()), schema=schema))


def tables_in(dataset: Any) -> list[Any]:
    """The files of a table, from its path, its folder, a pattern or a list of those; or else a frame."""
    if isinstance(dataset, list | tuple):
        if lacking := [one for one in dataset if not (isinstance(one, str | Path) and tables_in(one))]:
            raise UserError(
                f"Only the files of tables can be read together, and {lacking[0]} is not one, or is not there."
            )
        return list(dict.fromkeys(path for one in dataset for path in tables_in(one)))
    if not isinstance(dataset, str | Path):
        return [] if isinstance(dataset, Dataset) else [dataset]
    if not str(dataset) or datasets.is_published(str(dataset)):
        return []
    if not (folder := Path(dataset).expanduser()).is_dir():
        return [path for path in files.matching(str(dataset)) if kind_of(path) and not minari.data_folder(path)]
    inside = [] if minari.data_folder(folder) or rlds.shards_in(folder) else folder.iterdir()
    return files.naturally(
        x for x in inside if kind_of(x) and x.suffix not in (".txt", ".json") and x.name[0] not in "._"
    )


def _from_tables(given: Any, tables: list[Any], columns: Columns, schema: Schema | None) -> Dataset:
    from ..data.tables.read import read

    if not isinstance(tables[0], Path):
        dataset = read(tables, columns, schema)
        return replace(dataset, provenance=replace(dataset.provenance, sha256=dataset.digest()))
    with ThreadPoolExecutor(1) as pool:
        sha256, dataset = pool.submit(io.checksum, *tables), read(tables, columns, schema)
    path = Path(os.path.commonpath([x.resolve() for x in tables]) if isinstance(given, list | tuple) else given)
    return replace(
        dataset, provenance=replace(dataset.provenance, path=str(path.expanduser().resolve()), sha256=sha256.result())
    )


def _by_name(dataset: str | Path, source: str | None, as_flagged: bool) -> Dataset:
    name = str(dataset)
    file = parts.file if (parts := ogbench.parse(name)) else name
    if source == "generate" and (parts or name in d4rl.table()) and not datasets.find_file(file, source):
        from .generate import generate_file

        generate_file(file)
    return datasets.open_dataset(name, source, as_flagged)


def _adopt(dataset: Dataset) -> Dataset:
    """A dataset from Python may have been built by hand or edited. Then it no longer stands for any file."""
    check_layout(dataset)
    origin, digest = dataset.provenance, dataset.digest()
    stored = origin.path and origin.format != "table" and Path(origin.path).exists()
    if stored and origin.format == "dqn-replay":  # Its path stands for all of it, which may be a hundred times more.
        stored = io.checksum(Path(origin.path)) == origin.sha256
    if not (stored and datasets.open_dataset(origin.path).digest() == digest):
        origin = replace(origin, source="generate" if origin.recipe else "file", path="", sha256=digest)
    return replace(dataset, provenance=origin, validation=dataset.validation and _adopt(dataset.validation))


def describe_dataset(dataset: Dataset) -> dict[str, Any]:
    """What runs and results record about their data."""
    sizes: dict[str, Any] = {"episodes": dataset.episodes, "steps": dataset.steps}
    said = dataset.metadata.get("table", {}).get("columns", {}) | dataset.metadata.get("limits", {})
    said |= {"observations": fields} if (fields := dataset.metadata.get("fields")) else {}
    sizes |= {"columns": said} if said else {}
    return (
        asdict(dataset.provenance)
        | sizes
        | {"validation_sha256": dataset.validation and dataset.validation.provenance.sha256}
    )


def download_dataset(names: str | Sequence[str], *, mirror: str | None = None, out: str | Path | None = None) -> Result:
    """Fetch the official files of one published dataset or of several, where they are not yet on this machine."""
    wanted = [names] if isinstance(names, str) else list(names)
    for name in wanted:
        datasets.require_downloadable(name)
    folder = None if out is None else Path(out).expanduser()
    return Result(files=[str(file) for name in wanted for file in datasets.download(name, folder, mirror)])


def convert_dataset(
    dataset: Any, out: str | Path, *, format: str | None = None, source: str | None = None, **columns: Any
) -> Result:
    """Save a dataset in another format. Every step, boundary and extra is kept."""
    path = Path(out).expanduser()
    files.refuse_existing(path)
    opened = load_dataset(dataset, source, as_flagged=True, **columns)
    written = io.write(opened, path, format)
    return Result(
        files=list(map(str, written)), episodes=opened.episodes, steps=opened.steps, source=opened.provenance.source
    )
