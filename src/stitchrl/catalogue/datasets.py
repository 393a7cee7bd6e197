"""From a name or a path to a dataset."""

import re
from dataclasses import replace
from pathlib import Path

from .. import files
from ..data import io
from ..data.dataset import Dataset
from ..data.formats import rlds, tfrecord
from ..errors import UserError, unknown
from . import atari, d4rl, minari, ogbench, relabel, unplugged
from .d4rl_episodes import with_true_episodes

SOURCES = ("official", "generate")
CARLA_CAMERA = (48, 48, 3)


def names() -> list[str]:
    return [*ogbench.names(), *d4rl.table(), *atari.names(), *unplugged.table(), *minari.PUBLISHED, *minari.on_disk()]


def is_published(name: str) -> bool:
    return bool(
        ogbench.parse(name) or name in d4rl.table() | unplugged.table() or atari.parse(name) or name in minari.PUBLISHED
    )


def env_id(dataset: Dataset) -> str | None:
    """The id of the environment in which a dataset is scored, if it names one."""
    name, spec = dataset.provenance.name, dataset.metadata.get("eval_env") or dataset.metadata.get("env") or {}
    if published := ogbench.parse(name) or d4rl.table().get(name) or atari.parse(name):
        return published.env_id
    hand = re.fullmatch(rf"D4RL/({'|'.join(minari.ADROIT)})/\w+-v2", name)
    if hand and (spec.get("kwargs") or {}).get("reward_type") == "dense":
        return f"minari-{hand[1]}-v2"  # The id that it records has other contacts on today's MuJoCo.
    return spec.get("id")


def official_paths(name: str) -> list[Path]:
    """Where the file of one of OGBench's or D4RL's names is looked for, in order."""
    return entry.official_paths if (entry := d4rl.table().get(name)) else ogbench.official_paths(name)


def generated_path(name: str, variant: str = "") -> Path:
    return files.home() / "datasets" / "generated" / f"{name}{variant}.{'hdf5' if name in d4rl.table() else 'npz'}"


def find_file(name: str, source: str | None = None) -> tuple[Path, str] | None:
    """The file for such a name, and its source. With no source given, the official file comes first."""
    places = [*((path, "official") for path in official_paths(name)), (generated_path(name), "generate")]
    return next(((path, kind) for path, kind in places if source in (None, kind) and path.is_file()), None)


def download(name: str, folder: Path | None = None, mirror: str | None = None) -> list[Path]:
    """Fetch whatever is missing of a published dataset. Returns its files."""
    require_downloadable(name)
    if ogbench.parse(name):
        return [path := ogbench.download(name, folder, mirror), io.validation_path(path)]
    if name in unplugged.table():
        return unplugged.table()[name].download(folder, mirror)
    entry = d4rl.table().get(name)
    return [entry.download(folder, mirror) if entry else minari.download(name, folder, mirror)]


def require_downloadable(name: str) -> None:
    if replay := atari.parse(name):
        raise UserError(
            f"The DQN replay dataset no longer has a public host. For {name}, put the run's replay_logs folder in "
            f"{replay.path}, or give its path."
        )
    if not (is_published(name) or minari.is_id(name)):
        raise unknown("dataset", name, names(), "See: stitchrl list datasets")


def open_dataset(name: str, source: str | None = None, as_flagged: bool = False) -> Dataset:
    """Read a dataset. Only `source="official"` downloads one. Its values are not yet checked.

    With `as_flagged`, one of D4RL's keeps the episodes that its file marks, in place of the true ones.
    """
    if source not in (None, *SOURCES):
        raise unknown("source", str(source), SOURCES, "The sources are official and generate.")
    if parts := ogbench.parse(name):
        path, kind = published_file(parts.file, source)
        dataset = _named(io.read(path), parts.file, kind)
        return relabel.relabelled(dataset, parts) if parts.form else dataset
    if entry := d4rl.table().get(name):
        path, kind = published_file(name, source)
        dataset = _named(_read(path, entry, verify=kind == "official"), name, kind)
    elif replay := atari.parse(name):
        if source == "generate" or not replay.path.exists():
            require_downloadable(name)
        dataset = _named(io.read(replay.path, share=replay.per_cent / 100), name, "official")
    elif sharded := unplugged.table().get(name):
        if not all(map(Path.exists, shards := sharded.download() if source == "official" else sharded.shards)):
            raise UserError(f"{name} is not whole in {shards[0].parent}. Fetch it with: stitchrl data download {name}")
        dataset = _named(unplugged.tied(io.read_shards(shards, shards[0].parent), shards[0]), name, "official")
    else:
        dataset = _at_path(name, source)
    entry = d4rl.table().get(dataset.provenance.name)
    return with_true_episodes(dataset, entry) if entry and not as_flagged else dataset


def published_file(name: str, source: str | None) -> tuple[Path, str]:
    if source == "official" and not find_file(name, source):
        download(name)
    if found := find_file(name, source):
        return found
    entry = d4rl.table().get(name)
    raise UserError(
        f"The official file for {name} is not on this machine. Download it with --source official or stitchrl data "
        f"download {name}, or put it at {official_paths(name)[0]}"
        + (f"{entry.alternative}." if entry else f", or {ogbench.regenerating(ogbench.names()[name])}.")
    )


def _read(path: Path, entry: d4rl.Published | None, verify: bool = False) -> Dataset:
    if entry and verify and entry.sha256:  # First, since a download that was cut off would only show as damage.
        entry.check(path, io.checksum(path))
    return io.read(path, picture=CARLA_CAMERA if entry and entry.family == "carla" else None)


def _at_path(name: str, source: str | None) -> Dataset:
    path = Path(name).expanduser()
    if not path.exists() and (part := re.fullmatch(r"(.+)@(\d+(?:\.\d+)?)%", str(path))) and Path(part[1]).exists():
        dataset = io.read(Path(part[1]), share=float(part[2]) / 100)
        protocol = (env_id(dataset) or "").replace("-v0", f"-{part[2]}pct-v0")
        return _named(dataset, protocol, "file") if atari.parse(protocol) else dataset
    if (
        not source
        and name
        and (shards := rlds.shards_in(path) if path.is_dir() else [*filter(tfrecord.is_one, files.matching(name))])
    ):
        return unplugged.tied(io.read_shards(shards, path), shards[0])
    if not (name and path.exists()):
        if source == "official" and minari.is_id(name):
            return _named(io.read(minari.download(name)), name, source)
        if (found := minari.find(name)) is None:
            if name in minari.PUBLISHED:
                raise UserError(f"{name} is not on this machine. Fetch it with: stitchrl data download {name}")
            raise unknown("dataset", name, names(), "It is not a path either. See: stitchrl list datasets")
        path = found
    if source:
        raise UserError(f"--source chooses between the files of a published name, and {name} is not one. Leave it out.")
    dataset = _read(path, lookalike := d4rl.by_file_name(path))
    if entry := d4rl.by_checksum(dataset.provenance.sha256):
        return _named(dataset, entry.name, "official")
    if lookalike and not lookalike.sha256:  # Its name is all that there is to go by.
        return _named(dataset, lookalike.name, "file")
    if minari.roots()[1] in path.parents:
        return _named(dataset, name, "official")
    return _named(dataset, path.stem, "file") if path.stem in ogbench.scores() else dataset


def _named(dataset: Dataset, name: str, source: str) -> Dataset:
    origin = dataset.provenance
    if origin.recipe:  # What a regenerated file says of itself counts, not where it was put.
        return dataset
    return replace(dataset, provenance=replace(origin, name=origin.name or name, source=source))
