"""Every number in a report, as JSON."""

import re
from collections import defaultdict
from typing import Any

import numpy as np

from ..catalogue import published
from . import statistics
from .grouping import IDLE, Cells
from .trials import Trial

MOST_COMPARED, THRESHOLDS = 12, 101
PROTOCOL = ("steps", "online_steps", "score_evals", "planner")  # With every setting that begins with `eval_`.


def summarise(cells: Cells, resamples: int) -> dict[str, Any]:
    done = {arm: {name: [t for t in own if not t.trouble] for name, own in row.items()} for arm, row in cells.items()}
    done = {arm: {name: own for name, own in row.items() if own} for arm, row in done.items()}
    datasets = list(dict.fromkeys(name for row in cells.values() for name in row))
    raw = {name for row in done.values() for name, own in row.items() if own[0].protocol.startswith("raw")}
    scored = [name for name in datasets if any(name in row for row in done.values())]
    counted = [name for name in scored if name not in raw] or scored
    scores = {
        arm: [np.array([trial.score for trial in row[name]]) for name in counted]
        for arm, row in done.items()
        if counted and row.keys() >= set(counted)
    }
    nothing: dict[str, Any] = dict.fromkeys(statistics.AGGREGATES)
    aggregates = {arm: _aggregates(scores[arm], resamples) if arm in scores else nothing for arm in cells}
    leading = sorted(scores, key=lambda arm: -aggregates[arm]["iqm"])[:MOST_COMPARED]
    pairs = statistics.improvements([scores[arm] for arm in leading])
    return {
        "algorithms": list(cells),
        "datasets": datasets,
        "aggregated_over": counted,
        "raw_returns": [name for name in datasets if name in raw],
        "scores": {arm: {name: _cell(own) for name, own in row.items()} for arm, row in done.items()},
        "aggregates": aggregates,
        "profiles": _profiles({arm: scores[arm] for arm in leading}),
        "probability_of_improvement": {
            arm: {other: pairs[i, k][0] for k, other in enumerate(leading) if k != i} for i, arm in enumerate(leading)
        },
        "probability_of_improvement_intervals": {
            arm: {other: pairs[i, k][1:].tolist() for k, other in enumerate(leading) if k != i}
            for i, arm in enumerate(leading)
        },
        "expected_online_performance": _online_performance(done),
        "published": [
            {"algorithm": arm, "dataset": name} | found
            for arm, row in done.items()
            for name, own in row.items()
            for found in _published(own[0])
        ],
        "missing": [{"algorithm": arm, "dataset": name} for arm in cells for name in datasets if name not in done[arm]],
        "unfinished": [
            {"algorithm": arm, "dataset": name, "seed": trial.seed, "run": trial.where, "state": trial.trouble}
            for arm, row in cells.items()
            for name, own in row.items()
            for trial in own
            if trial.trouble
        ],
    }


def _cell(trials: list[Trial]) -> dict[str, Any]:
    """Means over the seeds. A figure that any seed lacks is left out."""
    by_seed: dict[str, list[Any]] = {
        "score": [trial.score for trial in trials],
        "last": [trial.curve[max(trial.curve)] if trial.curve else None for trial in trials],
        "best": [max(trial.curve.values()) if len(trial.curve) > 1 else None for trial in trials],
        "offline": [None if trial.switch is None else trial.curve.get(trial.switch) for trial in trials],
        "regret": [trial.regret for trial in trials],
    }
    cell: dict[str, Any] = {"seeds": [trial.seed for trial in trials], "scores": by_seed["score"]}
    cell["protocol"] = trials[0].protocol
    for name, values in by_seed.items():
        cell |= {} if None in values else {name: float(np.mean(values)), f"{name}_std": float(np.std(values))}
    return cell


def _aggregates(scores: statistics.Scores, resamples: int) -> dict[str, Any]:
    """With one run on a task there is nothing to resample, and an interval would be too narrow."""
    found, repeated = statistics.aggregates(scores, resamples), min(map(len, scores)) > 1
    intervals = {f"{name}_interval": list(ends) if repeated else None for name, (_, *ends) in found.items()}
    return {name: value for name, (value, *_) in found.items()} | intervals | {"runs": sum(map(len, scores))}


def _profiles(scores: dict[str, list[np.ndarray]]) -> dict[str, Any]:
    if not scores:
        return {}
    pooled = np.concatenate([task for own in scores.values() for task in own])
    low, high = min(pooled.min(), 0), max(pooled.max(), 0)
    spacing = 10.0 ** np.ceil(np.log10((high - low) / (2 * THRESHOLDS) or 1))
    thresholds = spacing * np.arange(np.floor(low / spacing) - 1, np.ceil(high / spacing) + 1)
    shares = {arm: statistics.profile(own, thresholds).tolist() for arm, own in scores.items()}
    keys = ("share", "low", "high")
    return {arm: {"thresholds": thresholds.tolist()} | dict(zip(keys, x, strict=True)) for arm, x in shares.items()}


def _online_performance(done: Cells) -> dict[str, Any]:
    """Over an algorithm's choices of settings, on each dataset and under one protocol."""
    draws: dict[tuple[str, str], dict[Any, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for row in done.values():
        for name, (first, *others) in row.items():
            protocol = first.protocol, first.chosen.get("planner"), first.chosen.get("preset")
            mean = float(np.mean([trial.score or 0 for trial in (first, *others)]))
            draws[name, first.algorithm][protocol].setdefault(repr(first.chosen), mean)
    found: dict[str, Any] = {}
    for (name, algorithm), protocols in draws.items():
        several = [own for own in protocols.values() if len(own) > 1]
        for number, own in enumerate(several, 1):
            mean, deviation = statistics.expected_online_performance(list(own.values())).tolist()
            label = algorithm + f" (protocol {number})" * (len(several) > 1)
            found.setdefault(name, {})[label] = {"mean": mean, "std": deviation}
    return found


def _published(trial: Trial) -> list[dict[str, Any]]:
    """The papers' scores for this algorithm and dataset, with what differs from theirs."""
    name, chosen = re.sub(r"[-+ ]", "_", trial.algorithm.lower()), trial.chosen.keys() - set(IDLE)
    if name == "bc" and trial.chosen.get("top_fraction") == 0.1:
        name, chosen = "bc_10", chosen - {"top_fraction"}
    online = trial.switch is not None
    protocol = {key for key in chosen if key in PROTOCOL or key.startswith("eval_")}
    protocol -= {"online_steps"} if trial.chosen.get("online_steps") == 1_000_000 else set()
    differs = ["data"] * (trial.data.get("source") != "official")
    differs += ["preset"] * bool(chosen - protocol - {"online_steps"})
    differs += ["protocol"] * bool(protocol or trial.chosen.get("preset") == "quick")
    found = []
    for row in published.rows() if "file" not in chosen else ():
        if (row.dataset, row.online) == (trial.dataset, online):
            own = list(dict.fromkeys(differs + ["protocol"] * (row.paper == "D4RL")))  # Ours is CORL's.
            marks = {"credit": published.CREDITS[row.paper], "differs": own if trial.is_recorded else ["unknown"]}
            for key in (name, f"{name}_p", f"{name}_v"):  # BRAC has two forms.
                if key in row.scores:
                    found.append({"paper": row.paper + f" {key}" * (key != name), "score": row.scores[key]} | marks)
    return found
