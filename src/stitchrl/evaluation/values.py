"""The truth that off-policy estimates are compared with: discounted returns, by Monte Carlo."""

import numpy as np

from ..policies.base import Policy
from .rollout import Moment, Watcher, play
from .scoring import Scorer, episode_seeds

TRUTH = 2**31 + 2  # Sets these episodes' seeds apart from those of any evaluation or collection.


class _Discounting(Watcher):
    def __init__(self, count: int, discount: float, horizon: int | None) -> None:
        self.values, self.discount, self.horizon = np.zeros(count), discount, horizon or np.inf

    def see(self, step: int, ids: np.ndarray, moment: Moment) -> None:
        self.values[ids] += (step <= self.horizon) * self.discount ** (step - 1) * moment.rewards


def monte_carlo(policy: Policy, scorer: Scorer, discount: float, horizon: int | None, seed: int) -> dict[str, float]:
    """Every policy gets the same starts."""
    numbers, parts = np.arange(scorer.episodes), []
    seeds, envs = episode_seeds(seed, TRUTH, 0 * numbers, numbers), scorer.batch_for(len(numbers))
    for first in range(0, len(seeds), envs.num_envs):
        watcher = _Discounting(len(wave := seeds[first : first + envs.num_envs]), discount, horizon)
        parts.append((play(policy, envs, wave, None, watcher).returns, watcher.values))
    returns, values = np.concatenate(parts, axis=1)
    error = values.std(ddof=1) / len(values) ** 0.5
    return {"value": float(values.mean()), "standard_error": float(error), "mean_return": float(returns.mean())}
