"""`data inspect`: a summary of a dataset, and what is wrong with it."""

import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from .. import files
from ..catalogue import datasets, relabel
from ..data import Dataset
from ..data.checks import Problem, find_problems
from ..data.doctor import Doctor
from ..data.spaces import describe
from ..data.tables.columns import Columns, Unmapped
from ..errors import UserError
from .data import describe_dataset, open_any, tables_in
from .output import Result

FACTS = ("episodes", "steps", "terminated", "mean_return", "observations", "actions", "action_variation")


def inspect_dataset(
    dataset: Any,
    *,
    env: Any = None,
    source: str | None = None,
    replay: bool = False,
    out: str | Path | None = None,
    columns: str | Path | Mapping[str, Any] | None = None,
    **flags: Any,
) -> Result:
    """With `env`, it also says whether the data fits that environment. `out` is for a page of plots.

    `replay` plays logged steps again in `env`, or in the dataset's own environment, and reports how far they differ.
    For a table that does not say which column is what, the result has its `table_columns` and a `proposal`.
    """
    if page := out and Path(out).expanduser():
        page = page if page.suffix.lower() in (".html", ".htm") else page / "inspect.html"
        files.refuse_existing(page)
    mapping = Columns.of(columns, flags)
    try:
        opened = open_any(dataset, source, mapping)
    except Unmapped as reason:
        return _proposal(dataset, mapping, str(reason))
    problems, lengths, returns = find_problems(opened) + relabel.problems(opened), opened.lengths, opened.returns
    if opened.validation:
        problems += [replace(p, message=f"validation split: {p.message}") for p in find_problems(opened.validation)]
    sound = not any(problem.fatal for problem in problems)
    doctor = Doctor(opened) if sound else None
    figures = doctor.examine() if doctor else {}
    problems += doctor.found if doctor and not datasets.is_published(opened.provenance.name) else []
    actions, fit = _fit(opened, env, replay, problems)
    result = Result(
        describe_dataset(opened),
        mean_return=None if returns is None or not math.isfinite(returns.mean()) else float(returns.mean()),
        returns=_spread(returns) if sound and returns is not None else None,
        episode_steps={"min": int(lengths.min()), "mean": float(lengths.mean()), "max": int(lengths.max())},
        terminated=int(opened.terminated.sum()),
        observations=describe(opened.fields),
        actions=actions,
        **figures,
        extras=list(opened.extras),
        unused_columns=opened.metadata.get("table", {}).get("unused", []),
        env=datasets.env_id(opened),
        validation_episodes=opened.validation.episodes if opened.validation else 0,
        **fit,
        problems=[asdict(problem) for problem in problems],
    )
    if page:
        from ..report.doctor import write_page

        if doctor is None:
            raise UserError(f"{opened.label} cannot be drawn: {next(p.message for p in problems if p.fatal)}")
        facts = [
            [key.replace("_", " "), f"{x:,.4g}" if isinstance(x := result[key], float) else str(x)]
            for key in FACTS
            if result.get(key) is not None
        ]
        write_page(page, doctor, facts, result.problems)
        result["page"] = str(page)
    return result


def _spread(values: np.ndarray) -> dict[str, float]:
    return dict(zip(("min", "median", "max"), np.percentile(values, (0, 50, 100)).tolist(), strict=True))


def _fit(dataset: Dataset, env: Any, replay: bool, problems: list[Problem]) -> tuple[str | None, dict[str, Any]]:
    """The actions in words, and any replay. What does not fit the environment joins the problems."""
    actions, scorer = None, None
    if env is not None or replay:
        from ..catalogue import environments
        from ..evaluation.scoring import Scorer

        environment, reason = environments.of_dataset(dataset) if env is None else (environments.named(env), "")
        if environment is None:
            raise UserError(f"--replay needs an environment, and {reason}. Name one with --env.")
        scorer = Scorer(environment, 1)
        if other := environments.mismatch(dataset.label, datasets.env_id(dataset), environment):
            problems.append(Problem("env", 0, dataset.steps, other))
    try:
        actions = dataset.action_space
        if scorer:
            scorer.check(dataset.label, dataset.fields, actions, needs_goal=False)
    except UserError as error:
        problems.append(Problem("env" if actions else "actions", 0, dataset.steps, str(error), fatal=True))
    if not (replay and scorer):
        return str(actions) if actions else None, {}
    from ..catalogue.replay import replay as play_again

    fits = not any(problem.fatal for problem in problems)
    errors = Result(play_again(dataset, scorer.environment)) if fits else None
    return str(actions) if actions else None, {"replay": errors}


def _proposal(dataset: Any, mapping: Columns, reason: str) -> Result:
    from ..data.tables.propose import propose
    from ..data.tables.read import sources_of

    sources = sources_of(tables_in(dataset), mapping)
    described, proposal = propose(sources[0], mapping)
    rows = sum(source.query("count(*)")[0][0] for source in sources)
    problem = Problem("columns", 0, rows, reason.removesuffix(" stitchrl data inspect proposes one."), fatal=True)
    unknown = dict.fromkeys(("episodes", "steps", "mean_return"))
    return Result(
        path=sources[0].label,
        rows=rows,
        **unknown,
        table_columns=described,
        proposal=proposal,
        problems=[asdict(problem)],
    )
