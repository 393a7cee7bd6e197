"""`ope`: which policy to deploy, and whether it beats the logs, with no simulator."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .. import files, machine
from ..data import Dataset
from ..data.spaces import declaration, fits_in
from ..data.tables.columns import Columns
from ..data.tables.schema import Schema
from ..errors import UserError, unknown
from ..ope import metrics, verdict
from ..ope.candidates import as_policy, replayed
from ..ope.fitting import Settings
from ..ope.logs import Logs
from ..ope.study import ESTIMATORS, Study, require_densities, usual_steps
from ..report import offline as page
from ..training import compile_cache
from . import candidates, held_out
from .data import describe_dataset, open_like, tables_in
from .output import Result, progress_display, say

PAGE, RESULT = "ope.html", "result.json"


def evaluate_offline(
    dataset: Any,
    policies: Any,
    *,
    estimator: str | Sequence[str] = "auto",
    baseline: Any = None,
    costs: str | Sequence[str] = (),
    discount: float | None = None,
    temperature: float | None = None,
    truth: Any = None,
    steps: int | None = None,
    members: int = 4,
    hidden: Sequence[int] = Settings.hidden,
    lr: float = Settings.lr,
    seed: int = 0,
    source: str | None = None,
    algorithm: Any = None,
    columns: str | Path | Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    **flags: Any,
) -> Result:
    """Estimate each policy's discounted return from the logs, best first, and say whether to believe it.

    `policies` is one or a list of runs, saved policies, callables or "random", or a mapping from names to those. The
    first `estimator` ranks them, and any others must agree. `truth`, from `true_values` or its file, adds DOPE's
    metrics. With `out`, the result and a page of plots are saved in that folder.
    """
    wanted = [name.lower().replace("-", "_") for name in ([estimator] if isinstance(estimator, str) else estimator)]
    for name in set(wanted) - {"auto", *ESTIMATORS}:
        raise unknown("estimator", name, ESTIMATORS, f"The choices are auto, {', '.join(ESTIMATORS)}.")
    if not (wanted and 1 <= members <= 32 and 0 <= seed < 2**24 and lr > 0 and min(hidden, default=0) >= 1):
        raise UserError("--members must be from 1 to 32, --seed from 0 to 2**24 - 1, and --lr and --hidden above 0.")
    if steps is not None and not 1 <= steps < 2**31:
        raise UserError(f"--steps must be from 1 to 2**31 - 1, not {steps}.")
    if folder := out and Path(out).expanduser():
        files.refuse_existing(folder / PAGE, folder / RESULT)
    found, deployed = _with_baseline(candidates.find(policies, algorithm, temperature), baseline, algorithm)
    truths = page.read_truth(truth)
    discount = candidates.common_discount(found, truths["discount"] if truths and discount is None else discount)
    if truths and truths["discount"] != discount:
        raise UserError(f"Mixed discounts: the truths have {truths['discount']:g}. Give that as --discount.")
    if truths:  # Truths that cannot be compared are refused before the fitting, and not after it.
        metrics.paired({row["name"]: row["value"] for row in truths["policies"]}, {x.name: 0 for x in found})
    costs = [costs] if isinstance(costs, str) else list(costs)
    flags |= {"costs": costs} if costs and tables_in(dataset) else {}
    data = _data(dataset, source, Columns.of(columns, flags), found)
    if data.episodes < max(members, 2):
        raise UserError(f"{data.label} has {data.episodes} episodes, too few to hold any out. Cut it with --horizon.")
    if (needed := 4 * len(data.actions) * len(found) * (data.action_space.size + 16)) > machine.memory() / 2:
        raise UserError(f"These policies and rows need {needed / 1e9:.0f} GB, over half of the memory. Give fewer.")
    compile_cache.enable()
    logs = Logs(data, discount, costs or data.metadata.get("table", {}).get("columns", {}).get("costs", ()))
    names = [one.name for one in found]
    logs.log_probability  # noqa: B018 (bad probabilities are refused before any work)
    acted = replayed(names, [as_policy(one.policy, one.name, logs) for one in found], logs, seed)
    study = Study(logs, acted, Settings(steps or usual_steps(logs), members, tuple(hidden), lr, seed), _progress)
    wanted = list(
        dict.fromkeys(x for name in wanted for x in (verdict.usual_estimators(study) if name == "auto" else [name]))
    )
    for name in wanted:
        require_densities(acted, name)
    seen = held_out.seen_by([one.run for one in found], data)
    select, judge = _split(data, seen, len(found) - (deployed is not None) > 1, seed)
    say(
        f"Estimating {len(found)} policies by {', '.join(wanted)}, over {logs.horizon:,} steps at discount "
        f"{discount:g}."
    )
    checks = verdict.examine(study)
    general = verdict.doubts_of_logs(study, checks, wanted, len(judge))
    overlaps = {name: None if own is None else float(own[judge].mean()) for name, own in zip(names, seen, strict=True)}
    doubts = [
        general + [f"it was trained on {share:.0%} of the episodes that judge it" for share in [own] if share]
        for own in overlaps.values()
    ]
    rows = [
        row | {"overlap": overlaps[row["name"]]}
        for row in verdict.table(study, wanted, select, judge, doubts, deployed)
    ]
    logged = [verdict.figures(study.logged(judge), signal)[0] for signal in range(1 + len(logs.costs))]
    best = next(row for row in rows if deployed is None or len(rows) == 1 or row["name"] != names[deployed])
    result = Result(
        {"best": best["name"], "verdict": best["verdict"], "reasons": best["reasons"], "policies": rows},
        logged=logged[0] | {"costs": dict(zip(logs.costs, logged[1:], strict=True))},
        baseline=None if deployed is None else names[deployed],
        estimator=wanted[0],
        discount=discount,
        horizon=logs.horizon,
        episodes={"fit": data.episodes, "select": len(select) * (select is not judge), "judge": len(judge)},
        checks=checks | {"doubts": general},
        settings=vars(study.settings) | {"hidden": list(hidden)},
        dataset=describe_dataset(data),
        page=folder and str(folder / PAGE),
    )
    result |= page.against_truth(result, truths) if truths else {}
    if folder:
        files.write(folder / PAGE, page.page(result))
        files.write_json(folder / RESULT, result)
    return result


def _with_baseline(found: list[candidates.Candidate], baseline: Any, algorithm: Any) -> tuple[list, int | None]:
    """A run that is the baseline stands for its last policy."""
    if baseline is None:
        return found, None
    deployed = candidates.find(baseline, algorithm)[-1]
    for number, one in enumerate(found):
        same_file = one.file and deployed.file and one.file.resolve() == deployed.file.resolve()
        if same_file or (one.policy is deployed.policy and not one.file):
            return found, number
    return [*found, deployed._replace(name=f"{deployed.name} (baseline)")], len(found)


def _data(given: Any, source: str | None, columns: Columns, found: list[candidates.Candidate]) -> Dataset:
    """It is read as the policies' own data was, so that its labels get the same codes."""
    abouts = {one.name: about for one in found if (about := getattr(one.policy, "about", {})).get("dataset")}
    schemas = {name: schema for name, about in abouts.items() if (schema := Schema.stored(about.get("table")))}
    first = next(iter(schemas or abouts), None)
    for name, schema in schemas.items():
        if (schema.observations, schema.actions) != (schemas[first].observations, schemas[first].actions):  # type: ignore[index]
            raise UserError(f"{first} and {name} read different columns or labels. Evaluate them apart.")
    read = abouts[first]["dataset"].get("columns", {}) if first else {}
    data = open_like(given, source, columns, read, schemas.get(first or ""))
    spaces: list[Any] = [space for one in found if hasattr(space := getattr(one.policy, "actions", None), "choices")]
    # The policies may have options that these logs never took.
    if spaces and "action_space" not in data.metadata and fits_in(data.action_space, spaces[0]):
        return replace(data, metadata=data.metadata | {"action_space": declaration(spaces[0])})  # type: ignore[arg-type]
    return data


def _split(data: Dataset, seen: list[np.ndarray | None], choosing: bool, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The episodes to select on and to judge on: halves of those that no policy has seen, or failing that of all."""
    used = np.any(
        [np.zeros(data.episodes, bool), *(own for own in seen if own is not None and (~own).sum() > 1)], axis=0
    )
    free = np.flatnonzero(~used) if (~used).sum() > 1 else np.arange(data.episodes)
    order = np.random.default_rng([seed, 1]).permutation(free)
    return (np.sort(order[: len(free) // 2]), np.sort(order[len(free) // 2 :])) if choosing else (free, free)


@contextmanager
def _progress(what: str, total: int) -> Iterator[Callable[[int], None]]:
    lock, done = threading.Lock(), 0
    with progress_display(0, total, "updates", f"fitting {what}") as show:

        def moved(count: int) -> None:
            nonlocal done
            with lock:
                done += count
                show(done, f"Fitting {what}.")

        yield moved
