"""Reasons, found in the logs, for which estimators could agree and all be wrong."""

import numpy as np

from ..data.spaces import Box
from .logs import Logs
from .study import Study

DETERMINED = 0.05  # The share of the actions' variance that the observations must leave unexplained.
HIDDEN = 0.05  # Nats by which logged probabilities may beat the best guess from the observations.
RARE = 0.01  # The share of logged actions that are too unlikely to count as covered.
PERIODS, SHUFFLES, FEATURES = 4, 300, 128
DRIFT = 0.002  # The share of an outcome's variance that its period must explain.


def variation(study: Study) -> float:
    """The share of the logged actions' variance that their observations do not explain."""
    logs, rows = study.logs, study.logs.sample
    taken = logs.taken[rows].astype(float)
    if not (total := taken.var(0).sum()):
        return 0.0
    left = np.square(taken - study.behaviour.mean(rows)).sum(1).mean()
    if logs.log_probability is not None and not isinstance(logs.space, Box):
        left = min(left, 1 - np.exp(logs.log_probability[rows]).mean())
    return float(min(left / total, 1))


def hidden_information(study: Study) -> float | None:
    """How much more the logged probabilities know of the action than the observations do, in nats a dimension."""
    logs, rows = study.logs, study.logs.sample
    if logs.log_probability is None:
        return None
    gaps = logs.log_probability[rows] - study.behaviour.log_probability(rows)[:, 0]
    return float((gaps.mean() - 2 * gaps.std() / len(gaps) ** 0.5) / max(logs.space.shape, default=1))


def coverage(study: Study) -> np.ndarray:
    """For each policy, the share of its actions at logged states that the logging policy might also have taken."""
    logs, behaviour = study.logs, study.behaviour
    rows = logs.sample[:: max(1, len(logs.sample) // 4096)]
    actions = study.candidates.actions[rows]
    if logs.by_option:
        return np.einsum("rpo,ro->p", actions, behaviour.mean(rows) > min(RARE, 0.1 / logs.space.size)) / len(rows)
    likely = behaviour.log_probability(rows, actions) >= np.quantile(behaviour.log_probability(rows), RARE)
    return (likely & ~study.candidates.beyond[rows]).mean(0)


def drift(logs: Logs) -> float | None:
    """How much of an outcome's variance follows the calendar, given the state and the action. None: there are no times.

    One fit for all periods leaves residuals. Each period then gets its own offset and its own effect of the action.
    It is 0 unless that explains more than it does with the episodes in any of a few hundred random orders.
    """
    data, rng, rows = logs.dataset, np.random.default_rng(0), logs.sample
    times = data.extras.get("time", np.zeros(len(logs.time)))[data.starts]
    if times.ndim != 1 or len(np.unique(times)) < 3 * PERIODS:
        return None
    rows = rows[logs.has_next[rows]] if logs.has_next[rows].mean() > 0.5 else rows
    x = np.hstack([logs.units.obs(logs.obs[rows]), taken := logs.taken[rows]], dtype=float)  # type: ignore[list-item, arg-type]
    bends = np.maximum(x @ rng.normal(size=(x.shape[1], FEATURES)) / x.shape[1] ** 0.5 + rng.normal(size=FEATURES), 0)
    x, y = np.hstack([x, bends]), np.hstack([logs.signals[rows], logs.obs[rows + logs.has_next[rows]] - logs.obs[rows]])
    x, y = x - x.mean(0), (y - y.mean(0))[:, y.std(0) > 0] / y.std(0)[y.std(0) > 0]
    residuals = y - x @ np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T @ y)
    left, sizes, _ = np.linalg.svd(np.column_stack([taken, np.ones(len(rows))]), full_matrices=False)
    basis = left[:, sizes > 1e-6 * sizes[0]][:, :32]
    owners, owner = np.unique(logs.episode[rows], return_inverse=True)

    def explained(order: np.ndarray) -> float:
        period = (np.argsort(order) * PERIODS // len(order))[owner]
        effects = (basis[period == number].T @ residuals[period == number] for number in range(PERIODS))
        return float(np.max(sum(np.square(effect).sum(0) for effect in effects), initial=0) * PERIODS / len(rows))

    found = explained(np.argsort(times[owners], kind="stable"))
    by_chance = found <= DRIFT or any(explained(rng.permutation(len(owners))) >= found for _ in range(SHUFFLES))
    return 0.0 if by_chance else found
