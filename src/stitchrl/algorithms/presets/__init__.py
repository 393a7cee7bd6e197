"""Presets, as data. Each layer lists only what differs, and an algorithm takes from it the settings that it has.

`ogbench.csv` holds the effective values of OGBench's `impls/hyperparameters.sh` (v1.2.1), one dataset a row. A column
such as `crl:alpha` is for that agent alone. The others hold for all agents, so a user's own algorithm inherits them.
"""

import csv
import fnmatch
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from ...errors import unknown
from . import corl

PRESETS = ("paper", "quick")


@cache
def ogbench_rows() -> dict[str, dict[str, str]]:
    with Path(__file__).with_name("ogbench.csv").open() as stream:
        return {row.pop("dataset"): row for row in csv.DictReader(stream)}


@cache
def _layers(name: str) -> list[dict[str, Any]]:
    return yaml.safe_load(Path(__file__).with_name(f"{name}.yaml").read_text(encoding="utf-8"))


def preset(
    name: str, algorithm: str | None, dataset: str, goals: bool, discrete: bool, online: str = "", images: bool = False
) -> dict[str, Any]:
    """The settings of a preset. `algorithm` is None for a user's own, and `online` is "", "finetune" or "scratch".

    `name` can also be one of CORL's datasets, for its settings on any data.
    """
    if name not in PRESETS:
        known = sorted({dataset for _, own, dataset in corl.configs() if own == algorithm})
        if name not in known:
            raise unknown(
                "preset",
                name,
                [*PRESETS, *known],
                "The presets are paper, quick, and CORL's datasets for this algorithm.",
            )
        dataset = name
    facts = {"algorithm": algorithm, "dataset": dataset, "goals": goals, "discrete": discrete, "online": online}
    facts["images"] = images
    settings = _matching("paper", facts)
    if goals:
        settings |= _ogbench(algorithm, dataset)
    elif algorithm and online != "scratch" and (published := corl.dataset_name(dataset)):
        settings |= corl.preset(algorithm, published, bool(online))
    settings |= _matching("quick", facts) if name == "quick" else {}
    return settings | _matching("dehrl", facts | {"preset": name})


def _matching(name: str, facts: dict[str, Any]) -> dict[str, Any]:
    def holds(fact: Any, wanted: Any) -> bool:
        return (
            any(fnmatch.fnmatchcase(str(fact), one) for one in wanted) if isinstance(wanted, list) else fact == wanted
        )

    layers = (layer for layer in _layers(name) if all(holds(facts[k], wanted) for k, wanted in layer["when"].items()))
    return {setting: value for layer in layers for setting, value in layer["set"].items()}


def _ogbench(algorithm: str | None, dataset: str) -> dict[str, Any]:
    settings = {}
    for column, value in ogbench_rows().get(dataset, {}).items():
        agent, _, setting = column.rpartition(":")
        if value and agent in ("", algorithm):
            settings[setting] = value
    if algorithm == "gcbc":  # Cloning cannot learn from goals that the episode never reached, and has no discount.
        settings.pop("batch.actor_goals.random", None)
        settings.pop("discount", None)
    if algorithm is None:  # These suit the paper's agents, and say nothing about the dataset.
        settings.pop("actor_loss", None)
        settings.pop("batch.size", None)
    return settings
