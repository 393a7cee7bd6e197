"""From estimates and checks to a ranked table and a verdict for each policy."""

from typing import Any

import numpy as np

from . import checks
from .estimate import Estimate
from .study import WEIGHTED, Study, without_density

BETTER, NOT_BETTER, UNKNOWN = "better than the logs", "not better", "can't tell"
COVERED, FEWEST_EPISODES = 0.6, 5


def usual_estimators(study: Study) -> list[str]:
    """With one step an episode, weights do not pile up, and the doubly robust estimate needs no model to be right."""
    return ["dr", "snis"] if study.logs.horizon == 1 and not without_density(study.candidates) else ["mb_ff", "fqe"]


def examine(study: Study) -> dict[str, Any]:
    found = checks.variation(study), checks.hidden_information(study), checks.drift(study.logs)
    return dict(zip(("action_variation", "hidden_information", "drift"), found, strict=True))


def doubts_of_logs(study: Study, found: dict[str, Any], estimators: list[str], judged: int) -> list[str]:
    """Those that hold for every policy."""
    unbiased = estimators[0] in WEIGHTED and study.logs.log_probability is not None
    doubts = {
        f"the logged action is nearly a function of the observation ({found['action_variation']:.1%} of its variance "
        "is left), so the logs do not show what another would do": found["action_variation"] < checks.DETERMINED,
        "the logged probabilities depend on something that is not in the observations, which can mislead every "
        "estimator but is, snis and dr": (found["hidden_information"] or 0) > checks.HIDDEN and not unbiased,
        "the same state and action have other outcomes at other dates": bool(found["drift"]),
        f"only {judged} episodes are left to judge on": judged < FEWEST_EPISODES,
        "with one member, the error of the fit is unknown": study.settings.members < 2 and not unbiased,
        "one estimator has no other to agree with": len(estimators) < 2 and not unbiased,
    }
    return [text for text, holds in doubts.items() if holds]


def figures(estimate: Estimate, signal: int = 0) -> list[dict[str, Any]]:
    """For each policy. An interval is None where it has no bounds."""
    found = zip(
        estimate.value[:, signal].tolist(), estimate.margin()[:, signal].tolist(), estimate.troubles, strict=True
    )
    return [
        {"value": value, "interval": [value - half, value + half] if half < np.inf else None}
        | {"converged": not trouble, "trouble": trouble or None}
        for value, half, trouble in found
    ]


def table(
    study: Study,
    estimators: list[str],
    select: np.ndarray,
    judge: np.ndarray,
    doubts: list[list[str]],
    baseline: int | None,
) -> list[dict[str, Any]]:
    """A row for each policy, best first by its value on `select`. All else is from `judge`."""
    names, logged, count = study.candidates.names, study.logged(judge), len(study.candidates.names)
    estimates = {name: study.estimate(name, judge) for name in estimators}
    main, covered, lacking = estimates[estimators[0]], checks.coverage(study), without_density(study.candidates)
    sizes = study.weights(judge).effective_size() if len(lacking) < count else np.zeros(count)
    # Where enough episodes carry weight, importance sampling is a witness that shares no model with the others.
    witnesses = estimates | ({} if lacking or estimators[0] in WEIGHTED else {"snis": study.estimate("snis", judge)})
    parts = {name: figures(x) for name, x in estimates.items()}
    costs = {name: figures(main, 1 + number) for number, name in enumerate(study.logs.costs)}
    chosen, gain = study.estimate(estimators[0], select).value[:, 0], main - logged
    gains, versus = figures(gain), None if baseline is None else figures(main - main.only(baseline))
    lowest, highest = (gain.value - gain.margin(among=count))[:, 0], (gain.value + gain.margin())[:, 0]
    apart = {name: np.abs((x - main).value)[:, 0] > (x.margin() + main.margin())[:, 0] for name, x in witnesses.items()}
    rows = []
    for n in np.argsort(-chosen, kind="stable").tolist():
        reasons = [*doubts[n], *filter(None, [main.troubles[n]])]
        reasons += [f"only {covered[n]:.0%} of its actions are like logged ones"] * bool(covered[n] < COVERED)
        verdict = BETTER if lowest[n] > 0 else NOT_BETTER if highest[n] <= 0 else UNKNOWN
        for name, other in witnesses.items():
            opposed = (
                name in estimates and verdict != UNKNOWN and ((other - logged).value[n, 0] > 0) != (verdict == BETTER)
            )
            reasons += [f"{name} disagrees"] * bool(opposed or (apart[name][n] and not other.troubles[n]))
        if verdict == UNKNOWN and not reasons:
            reasons = ["its gain is within the uncertainty"]
        row = {"name": names[n], **parts[estimators[0]][n], "selection_value": float(chosen[n]), "gain": gains[n]}
        row |= {"verdict": UNKNOWN if reasons else verdict, "reasons": reasons, "coverage": float(covered[n])}
        row |= {"effective_sample_size": None if names[n] in lacking else float(sizes[n])}
        row |= {"estimates": {k: x[n] for k, x in parts.items()}, "costs": {k: x[n] for k, x in costs.items()}}
        rows.append(row | ({"over_baseline": versus[n]} if versus else {}))
    return rows
