"""Aggregates over tasks and their stratified bootstrap (Agarwal et al. 2021, arXiv:2108.13264).

`Scores` hold an array for each task, with an entry for each run. Tasks may have different numbers of runs.
"""

from collections.abc import Sequence

import numpy as np

Scores = Sequence[np.ndarray]
AGGREGATES = {"iqm": "IQM", "mean": "Mean", "median": "Median", "optimality_gap": "Optimality gap"}
TARGET, RESAMPLES, FEWER_RESAMPLES, LEVELS = 100.0, 50_000, 2000, (2.5, 97.5)
BLOCK = 1 << 17  # Numbers at a time, so that they stay in the processor's cache.


def _aggregates(pooled: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """From `[resamples, runs]` to `[4, resamples]`."""
    means, cut = np.add.reduceat(pooled, np.cumsum(sizes) - sizes, axis=1) / sizes, pooled.shape[1] // 4
    middle = np.sort(means)[:, [(len(sizes) - 1) // 2, len(sizes) // 2]]
    iqm = np.sort(pooled)[:, cut : pooled.shape[1] - cut].mean(1)
    return np.stack([iqm, means.mean(1), middle.mean(1), TARGET - np.minimum(pooled, TARGET).mean(1)])


def _draws(sizes: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`[count, runs]` places among the pooled runs. Each stays in its own task."""
    within = rng.random((count, sizes.sum())) * np.repeat(sizes, sizes)
    return within.astype(np.intp) + np.repeat(np.cumsum(sizes) - sizes, sizes)


def _weights(sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """How often each run is drawn. The first row is the data itself."""
    draws = _draws(sizes, FEWER_RESAMPLES + 1, rng)
    draws[0] = np.arange(draws.shape[1])
    places = draws + draws.shape[1] * np.arange(len(draws))[:, None]
    return np.bincount(places.ravel(), minlength=draws.size).reshape(draws.shape).astype(float)


def _sizes(scores: Scores) -> np.ndarray:
    return np.array(list(map(len, scores)))


def aggregates(scores: Scores, resamples: int = RESAMPLES) -> dict[str, tuple[float, float, float]]:
    """Each with the ends of its 95% interval."""
    pooled, sizes, rng = np.concatenate(scores), _sizes(scores), np.random.default_rng(0)
    step = max(1, BLOCK // len(pooled))
    counts = (min(step, resamples - done) for done in range(0, resamples, step))
    drawn = np.concatenate([_aggregates(pooled[_draws(sizes, count, rng)], sizes) for count in counts], axis=1)
    found = np.vstack([_aggregates(pooled[None], sizes).T, np.percentile(drawn, LEVELS, axis=1)])
    return dict(zip(AGGREGATES, map(tuple, found.T.tolist()), strict=True))


def _with_interval(values: np.ndarray) -> np.ndarray:
    return np.stack([values[0], *np.percentile(values[1:], LEVELS, axis=0)])


def profile(scores: Scores, thresholds: np.ndarray) -> np.ndarray:
    """`[3, thresholds]`: the share of the runs that score above each, and its interval."""
    above = np.concatenate(scores)[:, None] > thresholds
    return _with_interval(_weights(_sizes(scores), np.random.default_rng(0)) @ above / len(above))


def improvements(arms: Sequence[Scores]) -> dict[tuple[int, int], np.ndarray]:
    """For each pair, the chance that a run of the first beats one of the second on a random task, and its interval."""
    rng, found = np.random.default_rng(0), {}
    shares = [np.split(_weights(n := _sizes(arm), rng) / np.repeat(n, n), np.cumsum(n)[:-1], axis=1) for arm in arms]
    for first, second in zip(*(index.tolist() for index in np.triu_indices(len(arms), 1)), strict=True):
        tasks = zip(arms[first], arms[second], shares[first], shares[second], strict=True)
        wins = [(a @ (np.sign(x[:, None] - y) + 1) * b).sum(1) / 2 for x, y, a, b in tasks]
        found[first, second] = _with_interval(np.mean(wins, axis=0))
        found[second, first] = 1 - found[first, second][[0, 2, 1]]
    return found


def expected_online_performance(scores: Sequence[float]) -> np.ndarray:
    """`[2, budgets]`: the mean and deviation of the best of 1, 2, … policies drawn from these (arXiv:2110.04156)."""
    ordered, budgets = np.sort(scores), np.arange(1, len(scores) + 1)[:, None]
    chances = np.diff(np.linspace(0, 1, len(scores) + 1) ** budgets)
    means = chances @ ordered
    return np.stack([means, np.sqrt((chances * (ordered - means[:, None]) ** 2).sum(1))])
