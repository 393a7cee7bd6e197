"""Finding and loading saved policies."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..catalogue import d4rl, ogbench
from ..catalogue.datasets import SOURCES, find_file
from ..data import Dataset
from ..data.spaces import width
from ..errors import UserError
from ..training.run import Run
from .data import load_dataset

POLICY_FILE = "policy.safetensors"
NO_DISTANCE = (
    "--plan needs a policy for goals that are places of up to three numbers, or else a learned goal distance between "
    "vectors: gcivl, gciql, qrl, crl, hiql or saw, without images."
)


def is_published_policy(path: Path) -> bool:
    return (path.is_file() and path.suffix in (".pkl", ".hdf5", ".h5")) or (path / "saved_model.pb").is_file()


def run_of(file: Path) -> Run | None:
    """The run that a saved policy or a snapshot lies in."""
    folder = next((folder for folder in file.resolve().parents[:2] if folder.name.startswith("seed-")), None)
    return Run(folder.parent) if folder and Run(folder.parent).config() else None


def policy_files(policy: str | Path | Mapping[str, Any]) -> list[Path]:
    """The files of a run (one for each seed), of one seed's folder, or the file itself."""
    path = Path(policy["out"] if isinstance(policy, Mapping) else policy).expanduser()
    if path.is_file() or path.name == POLICY_FILE or is_published_policy(path):
        return [path]
    if (path / POLICY_FILE).is_file():
        return [path / POLICY_FILE]
    run = Run(path)
    if (config := run.config()) is None or config["kind"] != "train":
        raise UserError(f"{path} is not a training run or a saved policy. For a function, write my_file.py:policy.")
    return [run.seed_folder(seed) / POLICY_FILE for seed in config["seeds"]]


def load_policy(
    policy: str | Path | Mapping[str, Any], *, algorithm: Any = None, plan: bool = False, dataset: Any = None
) -> Any:
    """A saved policy, from its file, a seed's folder, or a run (its first seed); or one of DOPE's or D4RL's.

    If it holds your own layers, name their file or class as `algorithm`. `plan` adds the planner, which needs the data
    that the policy was trained on: give `dataset` if that has moved, or if the policy has left its run folder.
    """
    from ..policies import published, saving
    from ..training import compile_cache
    from .configure import choose

    if is_published_policy(file := policy_files(policy)[0]):
        return published.load(file)
    if not file.is_file():
        raise UserError(
            f"{file.parent} has no policy yet. Repeat the run's train command, or name another seed's folder."
        )
    compile_cache.enable()
    loaded = saving.load(file, None if algorithm is None else choose(algorithm).user_names)
    return with_planner(loaded, dataset, file) if plan else loaded


def with_planner(policy: Any, dataset: Any = None, file: Path | None = None) -> Any:
    from ..policies.planner import Planner, plan

    if hasattr(policy, "unplanned"):
        return policy
    if not (getattr(policy, "needs_goal", False) and getattr(policy, "about", {}).get("planner")):
        raise UserError(NO_DISTANCE)
    planner = Planner(**{"graph": "learned"} | policy.about["planner"])
    if policy.steps_between is None and not planner.maps(policy.goal_columns, width(policy.fields)):
        raise UserError(NO_DISTANCE)
    data = _training_data(policy.about["dataset"], file) if dataset is None else load_dataset(dataset)
    return plan(policy, data, planner)


def _training_data(trained_on: dict[str, Any], file: Path | None) -> Dataset:
    """The file with the hash that the policy was trained on, from where its run or its published name says it is."""
    config = run.config() if file and (run := run_of(file)) else None
    places = [Path(config["dataset"]["path"])] if config and config["dataset"] and config["dataset"]["path"] else []
    if trained_on["name"] in ogbench.scores() | d4rl.table():
        places += [found[0] for source in SOURCES if (found := find_file(trained_on["name"], source))]
    for place in places:
        if (
            place.exists()
            and (data := load_dataset(place, columns=trained_on.get("columns"))).provenance.sha256
            == trained_on["sha256"]
        ):
            return data
    name = trained_on["path"] or "arrays from Python"
    raise UserError(
        f"The planner needs the training data ({name}), which has moved or changed. Name it with --dataset."
    )
