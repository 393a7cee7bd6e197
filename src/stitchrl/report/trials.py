"""A trial is one seed of one run. They are read from run folders, from sweeps and from tables of scores."""

import csv
import json
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from .. import files
from ..data.tables.columns import Columns, listed, plain
from ..data.tables.read import sources_of
from ..data.tables.values import Field, Log
from ..errors import UserError
from ..training.run import Run
from ..training.sweep_folder import SweepFolder

NAMES = {"algorithm": "algorithm algo method agent", "dataset": "dataset task env", "seed": "seed run"}
NAMES |= {"score": "score value", "step": "step index", "phase": "phase"}
PHASES, SHARE = ("offline", "online", "regret"), "Phases done"


@dataclass
class Trial:
    algorithm: str
    dataset: str
    seed: Any
    where: str
    score: float | None = None
    trouble: str = ""  # Why there is no score.
    curve: dict[float, float] = field(default_factory=dict)
    axis: str = "Step"
    switch: float | None = None  # The step at which fine-tuning began.
    regret: float | None = None
    chosen: dict[str, Any] = field(default_factory=dict)  # What the user chose, which sets it apart on any dataset.
    settings: dict[str, Any] = field(default_factory=dict)  # What sets it apart from others on the same dataset.
    data: dict[str, Any] = field(default_factory=dict)  # What sets its dataset apart from others of that name.
    protocol: str = ""
    is_recorded: bool = False  # Whether `chosen` is known to be all that differs from the preset.
    videos: list[Path] = field(default_factory=list)


def find(paths: list[Path]) -> list[Trial]:
    """A folder stands for the runs below it, and a sweep's for its present runs. Each counts once."""
    seen: set[Path] = set()

    def below(path: Path) -> Iterator[Trial]:
        if (real := path.resolve()) in seen:
            return
        seen.add(real)
        if path.is_file():
            yield from _of_table(path)
        elif (path / "provenance.json").is_file() and (config := Run(path).config()):
            yield from _of_run(path, config)
        elif jobs := (sweep := SweepFolder(path)).jobs():
            for job in jobs:
                failure, folder = sweep.failure(job["name"]), path / job["name"]
                found = [*below(folder)] if folder.is_dir() else []
                if not found and job["config"]:
                    found = _planned(folder, job["config"])
                elif not (found or sweep.log(job["name"], "done").exists()):
                    script, seed = Path(job["program"]).name, job["point"]["seed"]
                    found = [Trial(script, job["dataset"], seed, str(folder), trouble="unfinished")]
                yield from (replace(x, trouble=f"failed: {failure}") if failure and x.trouble else x for x in found)
        else:
            for folder in files.naturally(Path(entry) for entry in os.scandir(path) if entry.is_dir()):
                yield from below(folder)

    if lacking := [path for path in paths if not path.exists()]:
        raise UserError(f"There is no run or table {lacking[0]}.")
    return [trial for path in paths for trial in below(path)]


def _planned(path: Path, config: dict[str, Any], trouble: str = "not started") -> list[Trial]:
    data, env = config["dataset"] or {}, config["env"] or {}
    algorithm = config.get("algorithm") or {"name": config["policy"], "sha256": None}
    chosen = {"preset": config["preset"] != "paper" and config["preset"], "file": algorithm["sha256"]}
    chosen |= {"init": config.get("init", {}).get("run")}
    trial = Trial(
        "auto" if "auto" in config else algorithm["name"],
        data.get("name") or Path(data.get("path", "")).stem or env.get("id") or "data",
        None,
        str(path),
        trouble=trouble,
        is_recorded="changed" in config,
        switch=config.get("phases", {}).get("offline") if config.get("phases", {}).get("online") else None,
        chosen={name: x for name, x in chosen.items() if x} | config.get("changed", {}),
        settings=config["settings"] | {"precision": config.get("precision"), "columns": data.get("columns")},
        data={"source": data.get("source"), "data": data.get("sha256"), "env": env.get("id"), "env file": env},
    )
    return [replace(trial, seed=seed) for seed in config["seeds"]]


def _of_run(path: Path, config: dict[str, Any]) -> Iterator[Trial]:
    trials = _planned(path, config, "unfinished")
    if not (path / "result.json").exists():
        yield from trials
        return
    try:
        result, starts = (json.loads((path / name).read_bytes()) for name in ("result.json", "provenance.json"))
        with (path / "metrics.csv").open(newline="") as stream:
            rows = list(csv.DictReader(stream))
        for number, trial in enumerate(trials):
            own = [row for row in rows if row["seed"] == str(trial.seed)]
            regrets = [float(row[key]) for row in own if row.get(key := "online/training_regret")]
            for kind in ("", "planned_")[: 1 + bool(config["plan"])]:
                score, column = result[f"{kind}scores"][number], f"eval/{kind}score"
                yield replace(
                    trial,
                    score=score,
                    trouble=result["protocol"] if score is None else "",
                    curve={int(row["step"]): float(row[column]) for row in own if row.get(column) and row["step"]},
                    regret=regrets[-1] if regrets else None,
                    chosen=trial.chosen | ({"planner": True} if kind else {}),
                    settings=trial.settings | {"code": starts[-1].get("code")},
                    protocol=result["protocol"],
                    videos=[] if number or kind else sorted(path.glob("**/videos/*.mp4")),
                )
    except (OSError, ValueError, LookupError) as error:
        raise UserError(f"{path} is damaged ({type(error).__name__}: {error}). Repeat its command.") from error


def _of_table(path: Path) -> Iterator[Trial]:
    (source,) = sources_of([path], Columns())
    own = {plain(name): name for name in source.columns}
    names = {part: next((own[x] for x in usual.split() if x in own), "") for part, usual in NAMES.items()}
    if lacking := [part for part in list(NAMES)[:4] if not names[part]]:
        raise UserError(f"{path} has no column {listed(lacking)}. It needs algorithm, dataset, seed and score.")
    names = {part: name for part, name in names.items() if name}
    fields = [Field(name, "number" if part in ("score", "step") else "label") for part, name in names.items()]
    log = Log([source], fields, Columns(actions=tuple(names.values())))  # Actions are read in full precision.
    filled = ~np.all([np.isnan(values) for values in log.values.values()], axis=0)
    columns: dict[str, list[Any]] = {"step": [0] * log.rows, "phase": ["offline"] * log.rows}
    for part, name in names.items():
        values, labels = log.values[name], log.fields[name].labels
        if len(bad := np.flatnonzero(np.isinf(values) | np.isnan(values) & filled & (part != "score"))):
            raise UserError(f"{log.where(name, bad[0])} holds {log.written(name, bad[0])}, which is no {part}.")
        columns[part] = [labels[int(x)] if labels and x == x else x for x in values.tolist()]
    points: dict[tuple[str, ...], list[dict[tuple[int, float], float]]] = defaultdict(list)
    for row in np.flatnonzero(filled).tolist():
        algorithm, dataset, seed, score, step, phase = (columns[part][row] for part in NAMES)
        if phase.lower() not in PHASES:
            raise UserError(f"{log.where(names['phase'], row)} holds {phase!r}. The phases are {listed(PHASES)}.")
        repeats, place = points[algorithm, dataset, seed], (PHASES.index(phase.lower()), step)
        if all(place in repeat for repeat in repeats):
            repeats.append({})
        next(repeat for repeat in repeats if place not in repeat)[place] = score
    axis = SHARE if plain(names.get("step", "")) == "index" else "Step"
    for (algorithm, dataset, seed), repeats in points.items():
        yield from (_from_points(Trial(algorithm, dataset, seed, str(path), axis=axis), one) for one in repeats)


def _from_points(trial: Trial, points: dict[tuple[int, float], float]) -> Trial:
    """Online steps that begin anew follow the offline ones. The score is the last."""
    offline, online, regret = ({s: x for (p, s), x in sorted(points.items()) if p == k} for k in range(len(PHASES)))
    if trial.axis == SHARE:  # Evaluations that are only numbered need not be equally far apart in two runs.
        offline, online = ({n / len(x): y for n, y in enumerate(x.values(), 1)} for x in (offline, online))
    switch = max(offline) if offline and online else None
    shift = switch + (not min(online)) if switch is not None and min(online) <= switch else 0
    curve = offline | {step + shift: score for step, score in online.items()}
    if not curve or np.isnan(score := curve[max(curve)]):
        return replace(trial, trouble="no score")
    curve, regrets = {step: x for step, x in curve.items() if x == x}, [x for x in regret.values() if x == x]
    return replace(trial, score=score, curve=curve, switch=switch, regret=regrets[-1] if regrets else None)
