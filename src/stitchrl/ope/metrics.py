"""How good a set of estimates is, by the rules of DOPE (Fu et al. 2021, arXiv:2103.16596)."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy  # It loads each of its parts at first use.

from ..errors import UserError

CAP = 2.0  # On scaled estimates. There is no floor.


class Metrics(NamedTuple):
    """The first three are on a scale where the worst truth is 0 and the best is 1."""

    abs_error: float
    rank_correlation: float  # Spearman's. NaN if every estimate is the same.
    regret: float  # How far the best of the k highest estimates falls short. Ties go to the later policy.
    raw_abs_error: float
    sharpe_ratio: float  # SCOPE-RL's: that best one's gain over the logs, over the deviation of the k. NaN if k is 1.


def score(truth: Any, estimates: Any, k: int = 1, *, logged: float | None = None) -> Metrics:
    """Each is a sequence, a mapping from names, or a result of `evaluate_offline` or `true_values`.

    `logged` is the value of the logging policy, for the Sharpe ratio. By default it is the mean truth.
    """
    truth, estimates = paired(truth, estimates, k)
    top = truth[np.argsort(_scaled(truth, estimates)[1], kind="stable")[-k:]]
    gain, deviation = max(0, top.max() - (truth.mean() if logged is None else logged)), top.std(ddof=k > 1)
    raw = np.abs(estimates - truth).mean(), gain / deviation if deviation else np.nan
    return Metrics(*map(float, (*_three(*_scaled(truth, estimates), k), *raw)))


def bootstrap(truth: Any, estimates: Any, k: int = 1, *, resamples: int = 1000, seed: int = 0) -> dict[str, Any]:
    """The `mean` and `std` of DOPE's three metrics over resampled policies. Undefined values are skipped."""
    truth, estimates = _scaled(*paired(truth, estimates, k))
    drawn = np.random.default_rng(seed).integers(len(truth), size=(resamples, len(truth)))
    found = zip(Metrics._fields, map(np.ma.masked_invalid, _three(truth[drawn], estimates[drawn], k)), strict=False)
    return {
        name: {"mean": float(np.ma.filled(x.mean(), np.nan)), "std": float(np.ma.filled(x.std(), np.nan))}
        for name, x in found
    }


def paired(truth: Any, estimates: Any, k: int = 1) -> tuple[np.ndarray, np.ndarray]:
    sides = [truth, estimates]
    results = [side for side in sides if isinstance(side, Mapping) and isinstance(side.get("policies"), list)]
    if len(discounts := {side["discount"] for side in results}) > 1:
        raise UserError(f"The truths and the estimates have different discounts: {sorted(discounts)}. Use one.")
    sides = [{row["name"]: row["value"] for row in x["policies"]} if any(x is r for r in results) else x for x in sides]
    if any(named := [isinstance(side, Mapping) for side in sides]):
        if not all(named):
            raise UserError("Give both the truths and the estimates by name, or both as sequences in the same order.")
        if lacking := sides[1].keys() - sides[0].keys():
            raise UserError(f"There is no truth for {min(lacking)}.")
        sides = [[side[name] for name in sides[0] if name in sides[1]] for side in sides]
    truth, estimates = (np.asarray(side, float) for side in sides)
    if truth.ndim != 1 or truth.shape != estimates.shape:
        raise UserError(f"There must be one estimate for each truth, not shapes {estimates.shape} and {truth.shape}.")
    if not np.isfinite(truth).all() or np.isnan(estimates).any():
        raise UserError("A truth or an estimate is missing. Leave that policy out.")
    if len(truth) < 2 or not np.ptp(truth):
        raise UserError("The metrics are scaled by the range of the truths, so at least two of them must differ.")
    if not 1 <= k <= len(truth):
        raise UserError(f"k must be from 1 to the number of policies, {len(truth)}, not {k}.")
    return truth, estimates


def _scaled(truth: np.ndarray, estimates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (truth - truth.min()) / np.ptp(truth), np.minimum((estimates - truth.min()) / np.ptp(truth), CAP)


def _three(truth: np.ndarray, estimates: np.ndarray, k: int) -> tuple[Any, Any, Any]:
    """Along the last axis."""
    x, y = (scipy.stats.rankdata(side, axis=-1) - (side.shape[-1] + 1) / 2 for side in (truth, estimates))
    chosen = np.take_along_axis(truth, np.argsort(estimates, kind="stable")[..., -k:], -1).max(-1)
    with np.errstate(invalid="ignore"):
        correlation = (x * y).sum(-1) / np.sqrt((x * x).sum(-1) * (y * y).sum(-1))
        return np.abs(estimates - truth).mean(-1), correlation, 1 - chosen / truth.max(-1)
