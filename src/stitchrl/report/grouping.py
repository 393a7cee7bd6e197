"""Which trials are seeds of one experiment. An arm is an algorithm with its settings, and is named by what differs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from .trials import Trial

Cells = dict[str, dict[str, list[Trial]]]  # By arm and dataset.
IDLE = ("checkpoint_seconds", "snapshots", "memory_gb", "log_every")  # No score depends on them.
SOURCES = {"official": "official", "generate": "regenerated", "file": "local file", None: "source unknown"}
HASHES = ("file", "code", "data")


def group(trials: list[Trial]) -> Cells:
    names, cells, seen = _dataset_names(trials), Cells(), Counter[tuple[str, str, Any]]()
    keys = _differing(trial.chosen for trial in trials) | {"preset", "planner"}
    for algorithm, own in _by(trials, lambda trial: trial.algorithm).items():
        alike = _by(own, lambda t: (names[id(t)], repr([t.chosen.get(key) for key in sorted(keys)])))
        finished = ([trial.settings for trial in one if not trial.trouble] for one in alike.values())
        hidden = set[str]().union(*map(_differing, finished))
        for trial in own:
            shown = {key: x for key, x in (trial.settings | trial.chosen).items() if key in hidden}
            parts = _words(shown | {key: x for key, x in trial.chosen.items() if key in keys})
            seen[place := (_named(algorithm, parts), names[id(trial)], trial.seed)] += 1
            arm = _named(algorithm, parts + [f"repeat {seen[place]}"] * (seen[place] > 1))
            cells.setdefault(arm, {}).setdefault(names[id(trial)], []).append(trial)
    return cells


def short_names(cells: Cells) -> dict[str, str]:
    """The arms that are their algorithm's only one, and the algorithm of each."""
    algorithms = {arm: next(iter(row.values()))[0].algorithm for arm, row in cells.items()}
    counts = Counter(algorithms.values())
    return {arm: name for arm, name in algorithms.items() if counts[name] == 1 and name not in cells}


def renamed(tree: Any, names: dict[str, str]) -> Any:
    if isinstance(tree, dict):
        return {names.get(key, key): renamed(value, names) for key, value in tree.items()}
    if isinstance(tree, list):
        return [renamed(value, names) for value in tree]
    return names.get(tree, tree) if isinstance(tree, str) else tree


def _dataset_names(trials: list[Trial]) -> dict[int, str]:
    names, sources = {}, {(trial.dataset, trial.data.get("source")) for trial in trials}
    for (name, source), own in _by(trials, lambda trial: (trial.dataset, trial.data.get("source"))).items():
        keys = _differing(trial.data for trial in own)
        kinds = list(dict.fromkeys(repr(trial.data.get("env file")) for trial in own))
        shared = sum(other == name for other, _ in sources) > 1
        for trial in own:
            parts = [SOURCES[source]] * (shared or source == "generate")
            parts += _words({key: x for key, x in trial.data.items() if key in keys - {"env file"}})
            if "env file" in keys and "env" not in keys:
                parts.append(f"environment {kinds.index(repr(trial.data.get('env file'))) + 1}")
            names[id(trial)] = _named(name, parts)
    return names


def _by(trials: list[Trial], key: Callable[[Trial], Any]) -> dict[Any, list[Trial]]:
    groups = defaultdict(list)
    for trial in trials:
        groups[key(trial)].append(trial)
    return groups


def _differing(records: Iterable[dict[str, Any]]) -> set[str]:
    first, *others = [*records] or [{}]
    others = [other for other in others if other != first]
    return {key for other in others for key in first | other if first.get(key) != other.get(key)} - set(IDLE)


def _words(values: dict[str, Any]) -> list[str]:
    def word(key: str, value: Any) -> str:
        if key == "preset":
            return f"{value} preset"
        if key == "planner":
            return "with the planner"
        return f"{key}={str(value)[:8] if key in HASHES else value}"

    return [word(key, value) for key, value in sorted(values.items())]


def _named(name: str, parts: list[str]) -> str:
    return f"{name} ({', '.join(parts)})" if parts else name
