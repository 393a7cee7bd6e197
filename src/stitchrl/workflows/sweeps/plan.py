"""A sweep file, and the runs that it asks for."""

import itertools
import math
import random
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from ... import settings
from ...catalogue import published
from ...errors import UserError, unknown

MAX_RUNS = 10_000
OPTIONS = ("preset", "source", "env", "plan", "precision", "columns", "track")  # Passed on to `train`.
SWITCHES = ("plan", "save_replay")  # `train` does not convert these, and a file gives "false" as text.
SEARCH = ("settings", "grid", "random", "draws")
KEYS = ("algorithms", "script", "datasets", "suite", "seed", "seeds", "out", "cluster", *SEARCH, *OPTIONS)
# By name: the paper, whether it fine-tunes, a pattern for the datasets, and the seeds.
SUITES = {"ogbench": ("OGBench", False, ".*", 8), "ogbench-states": ("OGBench", False, "(?!visual|powder).*", 8)}
SUITES |= {"ogbench-pixels": ("OGBench", False, "(visual|powder).*", 4)}
SUITES |= {
    f"ogbench-{family}": ("OGBench", False, f"{family}-.*", 8)
    for family in ("pointmaze", "antmaze", "humanoidmaze", "antsoccer", "cube", "scene", "puzzle")
}
SUITES |= {"corl": ("CORL", False, ".*", 4), "corl-finetune": ("CORL", True, ".*", 4)}
SUITES |= {"corl-locomotion": ("CORL", False, "(hopper|halfcheetah|walker2d).*", 4)}
SUITES |= {"corl-adroit": ("CORL", False, "(pen|door|hammer|relocate).*", 4)}
SUITES |= {f"corl-{family}": ("CORL", False, f"{family}-.*", 4) for family in ("maze2d", "antmaze")}


@dataclass(frozen=True)
class Cluster:
    """What each job asks of Slurm."""

    partition: str = ""
    account: str = ""
    qos: str = ""
    constraint: str = ""
    minutes: int = 240  # A job that needs longer checkpoints and queues again.
    gpus: int = 0
    cores: int = 2
    memory_gb: float = 0.0  # 0: the cluster's default.
    at_once: int = 256

    def __post_init__(self) -> None:
        for name in ("partition", "account", "qos", "constraint"):
            if not re.fullmatch(r"[\w.,:@&|*\[\]()-]*", getattr(self, name), re.ASCII):
                raise UserError(f"The cluster's {name}, {getattr(self, name)!r}, is not a name that Slurm takes.")
        if self.gpus not in (0, 1) or min(self.minutes, self.cores, self.at_once) < 1 or self.memory_gb < 0:
            raise UserError("The cluster's gpus must be 0 or 1, and its minutes, cores and at_once at least 1.")


@dataclass
class Job:
    """One run with all of its seeds, or one call of a script."""

    program: str
    dataset: str
    point: dict[str, Any]  # The settings that vary.
    arguments: dict[str, Any]  # All of them.
    is_script: bool = False
    name: str = ""
    config: dict[str, Any] = field(default_factory=dict)  # As its run will store it.
    slurm_id: str = ""

    @property
    def label(self) -> str:
        varied = ", ".join(f"{name}={value}" for name, value in self.point.items())
        return self.program + f" on {self.dataset}" * bool(self.dataset) + f" ({varied})" * bool(varied)


def read(written: Mapping[str, Any], where: str) -> tuple[list[Job], Cluster, str]:
    """The jobs, what they ask of a cluster, and any `out`. Whether each can train is not yet checked."""
    top = _entries(written, KEYS, where)
    if suite := top.get("suite"):
        usual = _suite(suite)
        top = usual | top | {"settings": usual["settings"] | _mapping(top, "settings")}
    if ("script" in top) == ("algorithms" in top) or not (top.get("script") or top.get("datasets")):
        raise UserError(f"{where} needs algorithms and datasets, or a suite, or a script. See docs/sweeps.md.")
    first, count = (settings.convert(key, top.get(key, default), int) for key, default in (("seed", 0), ("seeds", 1)))
    if not (first >= 0 and 1 <= count <= MAX_RUNS):
        raise UserError(f"{where}: seed must be at least 0, and seeds is how many, from 1.")
    options, is_script, jobs = {key: top[key] for key in OPTIONS if key in top}, "script" in top, list[Job]()
    if is_script and options:
        raise UserError(f"{where}: {min(options)} is for algorithms. Put a script's own flags under settings.")
    options |= {key: _text(options[key], key) for key in options.keys() - {"columns", "track"}}
    datasets = (
        [_text(name, "A dataset") for name in _listed(top["datasets"], "datasets")] if "datasets" in top else [""]
    )
    seeds = [{"seed": seed} for seed in range(first, first + count)] if is_script else [{}]
    for entry in _listed(top.get("script") or top.get("algorithms"), "algorithms"):
        own = _entries(entry, ("name", *SEARCH), "an algorithm") if isinstance(entry, Mapping) else {"name": entry}
        search = {key: _mapping(top, key) | _mapping(own, key) for key in ("settings", "grid", "random")}
        points = _points(search["grid"], search["random"], own.get("draws", top.get("draws")))
        if len(jobs) + len(points) * len(datasets) * len(seeds) > MAX_RUNS:
            raise UserError(f"{where} asks for over {MAX_RUNS:,} runs, the limit. Split it.")
        taken = (
            {"dataset", "out", "seed"}
            if is_script
            else {"dataset", "algorithm", "out", "seed", "seeds", "debug", "config", "init"}
        )
        if clash := taken & {name for part in search.values() for name in part}:
            raise UserError(f"{where}: {min(clash)} is not a setting that a sweep can give. See docs/sweeps.md.")
        shared = options | ({} if is_script else {"seed": first, "seeds": count}) | search["settings"]
        for dataset, point, seed in itertools.product(datasets, points, seeds):
            arguments = shared | point | seed
            for key in () if is_script else arguments.keys() & SWITCHES:
                arguments[key] = settings.convert(key, arguments[key], bool)
            jobs.append(Job(_text(own.get("name"), "An algorithm's name"), dataset, point | seed, arguments, is_script))
    wanted = _entries(_mapping(top, "cluster"), [one.name for one in fields(Cluster)], "cluster")
    return jobs, settings.replace(Cluster(), wanted), _text(top["out"], "out") if "out" in top else ""


def _suite(name: Any) -> dict[str, Any]:
    if (name := _text(name, "suite").lower()) not in SUITES:
        raise unknown("suite", name, SUITES, f"The suites are {', '.join(SUITES)}.")
    paper, online, pattern, seeds = SUITES[name]
    rows = [
        row
        for row in published.rows()
        if (row.paper, row.online) == (paper, online) and re.fullmatch(pattern, row.dataset)
    ]
    table = {"algorithms": list(rows[0].scores), "datasets": [row.dataset for row in rows], "seeds": seeds}
    return table | {"settings": {"online_steps": 1_000_000} if online else {}}


def _entries(written: Mapping[Any, Any], known: Iterable[str], where: str) -> dict[str, Any]:
    found, names = {}, {name.removesuffix("s"): name for name in known} | {name: name for name in known}
    for key, value in written.items():
        if (name := names.get(re.sub(r"[-\s]", "_", str(key).strip().lower()))) is None:
            raise unknown(f"entry in {where}:", str(key), known, "A setting, such as steps or lr, goes under settings.")
        if name in found:
            raise UserError(f"{name} is given twice in {where}. Keep one.")
        found[name] = value
    return found


def _text(value: Any, what: str) -> str:
    if value is None or isinstance(value, list | tuple | Mapping) or value == "":
        raise UserError(f"{what} must be one word or path, not {value!r}.")
    return str(value)


def _listed(value: Any, what: str) -> list[Any]:
    if value is None or value in ("", [], {}):
        raise UserError(f"{what} is empty. Give a list, such as [a, b].")
    return list(value) if isinstance(value, list | tuple) else [value]


def _mapping(entries: dict[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(value := entries.get(key) or {}, Mapping):
        raise UserError(f"{key} must hold one 'name: value' a line, not {value!r}.")
    return {str(name).strip().replace("-", "_"): x for name, x in value.items()}


def _points(grid: dict[str, Any], ranges: dict[str, Any], draws: Any) -> list[dict[str, Any]]:
    """Every combination of the grid, with every draw. More draws leave the earlier ones as they were."""
    count = 1 if draws is None else settings.convert("draws", draws, int)
    if bool(ranges) != (draws is not None) or count < 1:
        raise UserError("Give random together with draws, which is how many, from 1.")
    if both := grid.keys() & ranges.keys():
        raise UserError(f"{min(both)} is in both grid and random. Keep one.")
    axes = [_listed(values, f"The grid's {name}") for name, values in grid.items()]
    if count * math.prod(map(len, axes)) > MAX_RUNS:
        raise UserError(f"The sweep asks for over {MAX_RUNS:,} runs, the limit. Split it.")
    drawn = [
        {name: _draw(name, x, random.Random(f"{name} {n}").random()) for name, x in ranges.items()}
        for n in range(count)
    ]
    drawn = list({repr(point): point for point in drawn}.values())
    return [dict(zip(grid, values, strict=True)) | point for values in itertools.product(*axes) for point in drawn]


def _draw(name: str, given: Any, share: float) -> Any:
    if isinstance(given, list | tuple) and given:
        return given[int(share * len(given))]
    kind, ends = next(iter(given.items())) if isinstance(given, Mapping) and len(given) == 1 else ("", ())
    if kind not in ("uniform", "log_uniform", "integers") or not isinstance(ends, list | tuple) or len(ends) != 2:
        raise UserError(f"random's {name} must be a list of choices, or uniform, log_uniform or integers: [LOW, HIGH].")
    low, high = (settings.convert(name, end, int if kind == "integers" else float) for end in ends)
    if not low < high or (kind == "log_uniform" and low <= 0):
        raise UserError(f"random's {name} needs LOW below HIGH, and for log_uniform above 0.")
    if kind == "integers":
        return low + int(share * (high - low + 1))
    value = low + share * (high - low) if kind == "uniform" else low * (high / low) ** share
    return min(max(float(f"{value:.4g}"), low), high)


def stem(text: str) -> str:
    """Safe as part of a folder's name, and in a job script."""
    return re.sub(r"[^A-Za-z0-9_-]+", "-", Path(text.rpartition(".py:")[2]).stem).strip("-")[:60]
