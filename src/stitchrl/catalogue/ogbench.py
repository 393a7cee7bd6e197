"""OGBench's 85 datasets.

The scores are the per cent success in arXiv:2410.20092v2, as reprinted in ChristianLin0420/treewm (BASELINES.md).
"""

import csv
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from .. import files
from ..data.io import validation_path
from ..errors import unknown

AGENTS = ("gcbc", "gcivl", "gciql", "qrl", "crl", "hiql")
HOST = "https://rail.eecs.berkeley.edu/datasets/ogbench"
FORMS = ("", "-oraclerep", "-singletask", *(f"-singletask-task{task}" for task in range(1, 6)))


class Name(NamedTuple):
    """`scene-play-singletask-v0` is made from the file `scene-play-v0`, and scored in `scene-singletask-v0`."""

    family: str
    kind: str
    form: str

    def __str__(self) -> str:
        return f"{self.family}-{self.kind}{self.form}-v0"

    @property
    def file(self) -> str:
        return f"{self.family}-{self.kind}-v0"

    @property
    def env_id(self) -> str:
        return f"{self.family}{self.form}-v0"

    @property
    def is_single_task(self) -> bool:
        return self.form.startswith("-singletask")


@cache
def scores() -> dict[str, dict[str, float]]:
    """For each dataset, the mean (`hiql`) and standard deviation (`hiql_std`) of each agent."""
    with Path(__file__).with_name("ogbench_scores.csv").open() as stream:
        return {row.pop("dataset"): {key: float(value) for key, value in row.items()} for row in csv.DictReader(stream)}


def split(name: str) -> Name | None:
    """The parts of anything that is shaped like a dataset's name."""
    parts = re.fullmatch(rf"(.+?)-(\w+)({'|'.join(FORMS)})-v0", name)
    return Name(*parts.groups()) if parts else None


@cache
def names() -> dict[str, Name]:
    """The 85, and their relabelled forms."""
    published = [parts for name in scores() if (parts := split(name))]
    forms = (name._replace(form=f) for f in FORMS for name in published if not (f and "powder" in name.family))
    return {str(name): name for name in forms}


def parse(name: str) -> Name | None:
    return names().get(name)


def official_paths(name: str) -> list[Path]:
    """Where the published file is looked for, in order."""
    return [files.home() / "datasets" / "official" / f"{name}.npz", Path.home() / ".ogbench" / "data" / f"{name}.npz"]


def download(name: str, folder: Path | None = None, mirror: str | None = None) -> Path:
    """Fetch whichever of a dataset's two files is missing. Returns the path of the training set."""
    from .download import fetch, hosts

    if (parts := parse(name)) is None:
        raise unknown("dataset", name, names(), "See: stitchrl list datasets")
    places = official_paths(parts.file)
    path = folder / places[0].name if folder else next(filter(Path.exists, places), places[0])
    cure = (
        f"Put {path.name} and {validation_path(path).name} in {path.parent}, set STITCHRL_MIRROR to a host that has "
        f"them, or {regenerating(parts)}"
    )
    for file in (validation_path(path), path):  # Once the training set is there, the dataset is whole.
        fetch(hosts(HOST, mirror), file, cure)
    return path


def regenerating(name: Name) -> str:
    """How to do without the official file."""
    return f"use regenerated data: --source generate, or stitchrl data generate {name.file}"


def paper_scores(name: str, algorithm: str) -> dict[str, float | str | None] | None:
    """The paper's score for this agent, and its best of the six."""
    if (row := scores().get(name)) is None:
        return None
    best = max(AGENTS, key=lambda agent: row[agent])
    return {"score": row.get(algorithm), "best": row[best], "best_algorithm": best}
