"""Per-decision importance sampling (Precup et al. 2000), on episodes of any length.

An episode that has terminated keeps its last weight, with no reward. One that was cut off hands its weight to the rest.
"""

import numpy as np

from .estimate import Estimate
from .logs import Logs

NOTHING = -1e4  # A log ratio that stands for a probability of 0.


class Weights:
    def __init__(self, logs: Logs, episodes: np.ndarray, log_ratios: np.ndarray | None = None) -> None:
        """`episodes` are sorted. `log_ratios` is `[rows, policies]`, for their `rows_in`. None: the logging policy."""
        self.logs, self.count, rows = logs, len(episodes), logs.rows_in(episodes)
        self.time, self.ended = logs.time[rows], np.flatnonzero(logs.terminated[rows])
        self.firsts, self.owner = np.flatnonzero(self.time == 0), np.cumsum(self.time == 0) - 1
        steps = np.zeros((len(rows), 1)) if log_ratios is None else np.maximum(log_ratios, NOTHING).astype(float)
        sums = np.cumsum(steps, axis=0)
        self.log = sums - (sums - steps)[self.firsts][self.owner] + np.log(logs.boost[self.time])[:, None]
        self.discounts = logs.discount ** np.arange(self.time.max() + 1)
        self.log_finished, self.log_total = self._totals(self.log)

    def _totals(self, log: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At each step, the log of the sum over the episodes that have terminated, and over all."""
        live, finished = np.full((2, len(self.discounts) + 1, log.shape[1]), -1e300)
        np.logaddexp.at(live, self.time, log)
        np.logaddexp.at(finished, self.time[self.ended] + 1, log[self.ended])
        finished = np.logaddexp.accumulate(finished)[:-1]
        return finished, np.logaddexp(live[:-1], finished)

    def effective_size(self) -> np.ndarray:
        """For each policy: the harmonic mean over the steps, each by its share in the logged return."""
        inverse = np.exp(self._totals(2 * self.log)[1] - 2 * self.log_total)
        inverse[self.log_total < NOTHING / 2] = 1  # No episode is left.
        shares = self.discounts * np.bincount(self.time)
        return shares.sum() / (shares @ inverse)

    def plain(self, signals: np.ndarray) -> Estimate:
        """`signals` is `[rows, policies or 1, signals]`."""
        weights = self.discounts[self.time, None] * np.exp(np.minimum(self.log, 100))
        each = np.add.reduceat(weights[..., None] * signals, self.firsts)
        return Estimate.of(each.mean(0), each - each.mean(0))

    def normalised(self, signals: np.ndarray) -> Estimate:
        shares = (np.exp(self.log - self.log_total[self.time]) * (self.log > NOTHING / 2))[..., None]
        means = np.zeros((*self.log_total.shape, signals.shape[-1]))
        np.add.at(means, self.time, shares * signals)
        errors = self.discounts[self.time, None, None] * shares * (signals - means[self.time])
        # What the terminated episodes, together, take from each step on by having no reward.
        finished, tails = self.log_finished[..., None], np.zeros((len(means) + 1, *means.shape[1:]))
        lost = self.discounts[:, None, None] * means * np.exp(finished - self.log_total[..., None])
        for t in reversed(range(len(means)) if len(self.ended) else ()):
            tails[t] = lost[t] + np.exp(finished[t] - finished[min(t + 1, len(means) - 1)]) * tails[t + 1]
        ended = self.ended[self.time[self.ended] + 1 < len(means)]
        errors[ended] -= np.exp(self.log[ended, :, None] - finished[self.time[ended] + 1]) * tails[self.time[ended] + 1]
        return Estimate.of(np.tensordot(self.discounts, means, 1), self.count * np.add.reduceat(errors, self.firsts))
