"""Loading, inspecting, downloading and converting datasets. None of it needs JAX."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from .. import files
from ..catalogue import d4rl, datasets, ogbench, relabel
from ..data import io
from ..data.checks import Problem, check_layout, find_problems
from ..data.dataset import Dataset
from ..data.spaces import describe
from ..errors import UserError
from .output import Result, say


def load_dataset(dataset: str | Path | Dataset, source: str | None = None, *, as_flagged: bool = False) -> Dataset:
    """A checked dataset, from a published name, a Minari id or a path.

    `source="generate"` takes stitchrl's regenerated copy of a published dataset, and makes it first if need be.
    `source="official"` downloads the published file if need be. Nothing else is downloaded.
    `as_flagged` keeps the episodes that one of D4RL's files marks, where the true ones differ.
    """
    opened = _open(dataset, source, as_flagged)
    splits = [opened, opened.validation] if opened.validation else [opened]
    problems = [(split, problem) for split in splits for problem in find_problems(split)]
    problems += [(opened, problem) for problem in relabel.problems(opened)]
    for split, problem in sorted(problems, key=lambda pair: not pair[1].fatal):
        if problem.fatal:
            raise UserError(f"{split.label}: {problem.message}")
        say(f"Note: {split.label}: {problem.message}")
    shapes = [(split.fields, split.actions.shape[1:], split.rewards is None) for split in splits]
    if shapes[0] != shapes[-1]:
        raise UserError(
            f"{splits[1].label} is taken as the validation split of {opened.label}, but its 'observations', 'actions' "
            "or 'rewards' have another shape from row 0 on. Rename it, or replace it."
        )
    return opened


def _open(dataset: str | Path | Dataset, source: str | None, as_flagged: bool = False) -> Dataset:
    if isinstance(dataset, Dataset):
        return _adopt(dataset)
    name = str(dataset)
    file = parts.file if (parts := ogbench.parse(name)) else name
    if source == "generate" and (parts or name in d4rl.table()) and not datasets.find_file(file, source):
        from .generate import generate_file

        generate_file(file)
    return datasets.open_dataset(name, source, as_flagged)


def _adopt(dataset: Dataset) -> Dataset:
    """A dataset from Python may have been built by hand or edited. Then it no longer stands for any file."""
    check_layout(dataset)
    origin, digest = dataset.provenance, dataset.digest()
    if not (origin.path and Path(origin.path).exists() and datasets.open_dataset(origin.path).digest() == digest):
        origin = replace(origin, source="generate" if origin.recipe else "file", path="", sha256=digest)
    return replace(dataset, provenance=origin, validation=dataset.validation and _adopt(dataset.validation))


def describe_dataset(dataset: Dataset) -> dict[str, Any]:
    """What runs and results record about their data."""
    sizes = {"episodes": dataset.episodes, "steps": dataset.steps}
    return (
        asdict(dataset.provenance)
        | sizes
        | {"validation_sha256": dataset.validation and dataset.validation.provenance.sha256}
    )


def inspect_dataset(
    dataset: str | Path | Dataset, *, env: Any = None, source: str | None = None, replay: bool = False
) -> Result:
    """A summary of a dataset and of what is wrong with it. With `env`, also whether it fits that environment.

    `replay` plays logged steps again in `env`, or in the dataset's own environment, and reports how far they differ.
    """
    opened = _open(dataset, source)
    problems, lengths, returns = find_problems(opened) + relabel.problems(opened), opened.lengths, opened.returns
    if opened.validation:
        problems += [replace(p, message=f"validation split: {p.message}") for p in find_problems(opened.validation)]
    actions, scorer = None, None
    if env is not None or replay:
        from ..catalogue import environments
        from ..evaluation.scoring import Scorer

        environment, reason = environments.of_dataset(opened) if env is None else (environments.named(env), "")
        if environment is None:
            raise UserError(f"--replay needs an environment, and {reason}. Name one with --env.")
        scorer = Scorer(environment, 1)
        if other := environments.mismatch(opened.label, datasets.env_id(opened), environment):
            problems.append(Problem("env", 0, opened.steps, other))
    try:
        actions = opened.action_space
        if scorer:
            scorer.check(opened.label, opened.fields, actions, needs_goal=False)
    except UserError as error:
        problems.append(Problem("env" if actions else "actions", 0, opened.steps, str(error), fatal=True))
    mean_return = math.nan if returns is None else float(returns.mean())
    replayed = {}
    if replay and scorer:
        from ..catalogue.replay import replay as play_again

        fits = not any(problem.fatal for problem in problems)
        replayed = {"replay": Result(play_again(opened, scorer.environment)) if fits else None}
    return Result(
        describe_dataset(opened),
        mean_return=mean_return if math.isfinite(mean_return) else None,
        episode_steps={"min": int(lengths.min()), "mean": float(lengths.mean()), "max": int(lengths.max())},
        terminated=int(opened.terminated.sum()),
        observations=describe(opened.fields),
        actions=actions and str(actions),
        extras=list(opened.extras),
        env=datasets.env_id(opened),
        validation_episodes=opened.validation.episodes if opened.validation else 0,
        **replayed,
        problems=[asdict(problem) for problem in problems],
    )


def download_dataset(names: str | Sequence[str], *, mirror: str | None = None, out: str | Path | None = None) -> Result:
    """Fetch the official files of one published dataset or of several, where they are not yet on this machine."""
    wanted = [names] if isinstance(names, str) else list(names)
    for name in wanted:
        datasets.require_downloadable(name)
    folder = None if out is None else Path(out).expanduser()
    return Result(files=[str(file) for name in wanted for file in datasets.download(name, folder, mirror)])


def convert_dataset(
    dataset: str | Path | Dataset, out: str | Path, *, format: str | None = None, source: str | None = None
) -> Result:
    """Save a dataset in another format. Every step, boundary and extra is kept."""
    path = Path(out).expanduser()
    files.refuse_existing(path)
    opened = load_dataset(dataset, source, as_flagged=True)
    written = io.write(opened, path, format)
    return Result(
        files=list(map(str, written)), episodes=opened.episodes, steps=opened.steps, source=opened.provenance.source
    )
