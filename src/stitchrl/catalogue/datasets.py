"""From a name or a path to a dataset."""

import os
from dataclasses import replace
from pathlib import Path

from ..data import io
from ..data.dataset import Dataset
from ..errors import UserError, unknown
from . import ogbench, relabel

SOURCES = ("official", "generate")


def minari_root() -> Path:
    return Path(os.environ.get("MINARI_DATASETS_PATH") or "~/.minari/datasets").expanduser()


def minari_ids() -> list[str]:
    """The Minari datasets on this machine."""
    root = minari_root()
    found = (path for depth in range(1, 5) for path in root.glob("*/" * depth + "data/metadata.json"))
    return sorted(path.parent.parent.relative_to(root).as_posix() for path in found)


def find_file(name: str, source: str | None = None) -> tuple[Path, str] | None:
    """The file for an OGBench name, and its source. With no source given, the official file comes first."""
    places = [(path, "official") for path in ogbench.official_paths(name)]
    places.append((ogbench.generated_path(name), "generate"))
    return next(((path, kind) for path, kind in places if source in (None, kind) and path.is_file()), None)


def open_dataset(name: str, source: str | None = None) -> Dataset:
    """Read a dataset. Only `source="official"` downloads one. Its values are not yet checked."""
    if source not in (None, *SOURCES):
        raise unknown("source", str(source), SOURCES, "The sources are official and generate.")
    if parts := ogbench.parse(name):
        if source == "official" and not find_file(parts.file, source):
            ogbench.download(name)
        if (found := find_file(parts.file, source)) is None:
            raise UserError(
                f"The official file for {name} is not on this machine. Download it with --source official or "
                f"stitchrl data download {parts.file}, put it at {ogbench.official_paths(parts.file)[0]}, or "
                f"{ogbench.regenerating(parts)}."
            )
        dataset = _named(io.read(found[0]), parts.file, found[1])
        return relabel.relabelled(dataset, parts) if parts.form else dataset
    path = Path(name).expanduser()
    if not name or not (path.exists() or (path := minari_root() / name).exists()):
        hint = "It is not a path either. See: stitchrl list datasets"
        raise unknown("dataset", name, [*ogbench.names(), *minari_ids()], hint)
    if source:
        raise UserError(f"--source chooses between the files of an OGBench name, and {name} is not one. Leave it out.")
    dataset = io.read(path)
    return _named(dataset, path.stem, "file") if path.stem in ogbench.scores() else dataset


def _named(dataset: Dataset, name: str, source: str) -> Dataset:
    origin = dataset.provenance
    if origin.recipe:  # What a regenerated file says of itself counts, not where it was put.
        return dataset
    return replace(dataset, provenance=replace(origin, name=origin.name or name, source=source))
