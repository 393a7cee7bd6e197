"""Finding and loading saved policies."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..training.run import Run
from .data import load_dataset

POLICY_FILE = "policy.safetensors"
NO_DISTANCE = "--plan needs a learned goal distance, and this algorithm has none. Use gcivl, gciql, qrl, crl or hiql."


def policy_files(policy: str | Path | Mapping[str, Any]) -> list[Path]:
    """The files of a run (one for each seed), of one seed's folder, or the file itself."""
    path = Path(policy["out"] if isinstance(policy, Mapping) else policy).expanduser()
    if path.is_file():
        return [path]
    if (path / POLICY_FILE).is_file():
        return [path / POLICY_FILE]
    run = Run(path)
    if (config := run.config()) is None or config["kind"] != "train":
        raise UserError(f"{path} is not a training run or a saved policy. For a function, write my_file.py:policy.")
    found = [run.seed_folder(seed) / POLICY_FILE for seed in config["seeds"]]
    if missing := [file.parent.name for file in found if not file.is_file()]:
        raise UserError(
            f"{path} has no policy yet for {missing[0]}. Repeat its train command, or name one seed's folder."
        )
    return found


def load_policy(
    policy: str | Path | Mapping[str, Any], *, algorithm: Any = None, plan: bool = False, dataset: Any = None
) -> Any:
    """A saved policy, from its file, a seed's folder, or a run (its first seed).

    If it holds your own layers, name their file or class as `algorithm`. `plan` adds the planner, which needs the data
    that the policy was trained on: give `dataset` if that has moved.
    """
    from ..policies import saving
    from ..training import compile_cache

    compile_cache.enable()
    user_names = None
    if algorithm is not None:
        from .configure import choose

        user_names = choose(algorithm).user_names
    loaded = saving.load(policy_files(policy)[0], user_names)
    return with_planner(loaded, dataset) if plan else loaded


def with_planner(policy: Any, dataset: Any = None) -> Any:
    from ..policies.planner import Planner, plan

    if getattr(policy, "steps_between", None) is None:
        raise UserError(NO_DISTANCE)
    trained_on = policy.about["dataset"]
    if dataset is not None:
        data = load_dataset(dataset)
    elif not (trained_on["path"] and Path(trained_on["path"]).exists()):
        raise UserError(
            f"The planner needs the training data, which is not at {trained_on['path']!r}. Name it with --dataset."
        )
    elif (data := load_dataset(trained_on["path"])).provenance.sha256 != trained_on["sha256"]:
        raise UserError(
            f"{trained_on['path']} has changed since training. To plan through it anyway, name it with --dataset."
        )
    return plan(policy, data, Planner(**policy.about["planner"]))
