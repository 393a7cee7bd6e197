"""OGBench's 85 datasets.

The scores are the per cent success in arXiv:2410.20092v2, as reprinted in ChristianLin0420/treewm (BASELINES.md).
"""

import csv
from functools import cache
from pathlib import Path

from .. import files

AGENTS = ("gcbc", "gcivl", "gciql", "qrl", "crl", "hiql")


@cache
def scores() -> dict[str, dict[str, float]]:
    """For each dataset, the mean (`hiql`) and standard deviation (`hiql_std`) of each agent."""
    with Path(__file__).with_name("ogbench_scores.csv").open() as stream:
        return {row.pop("dataset"): {key: float(value) for key, value in row.items()} for row in csv.DictReader(stream)}


def env_id(name: str) -> str:
    """`antmaze-large-navigate-v0` is scored in `antmaze-large-v0`."""
    *family, _, version = name.split("-")
    return "-".join([*family, version])


def official_paths(name: str) -> list[Path]:
    """Where the published file is looked for, in order."""
    return [files.home() / "datasets" / "official" / f"{name}.npz", Path.home() / ".ogbench" / "data" / f"{name}.npz"]


def generated_path(name: str, variant: str = "") -> Path:
    return files.home() / "datasets" / "generated" / f"{name}{variant}.npz"


def paper_scores(name: str, algorithm: str) -> dict[str, float | str | None] | None:
    """The paper's score for this agent, and its best of the six."""
    if (row := scores().get(name)) is None:
        return None
    best = max(AGENTS, key=lambda agent: row[agent])
    return {"score": row.get(algorithm), "best": row[best], "best_algorithm": best}
