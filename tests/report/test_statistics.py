import itertools

import numpy as np
import pytest
from scipy import stats

from stitchrl.report import statistics

RAGGED = [np.array([0.0, 10, 20]), np.array([40.0, 200]), np.array([60.0, 70, 80])]


def test_aggregates_of_ragged_tasks_by_hand():
    found = {name: value for name, (value, *_) in statistics.aggregates(RAGGED, 100).items()}
    assert found == pytest.approx({"iqm": 47.5, "mean": 200 / 3, "median": 70, "optimality_gap": 100 - 380 / 8})


def test_intervals_agree_with_scipys_bootstrap():
    scores = np.random.default_rng(0).normal(np.arange(0, 100, 10)[:, None], 15, (10, 5))
    references = {
        "iqm": lambda *tasks, axis: stats.trim_mean(np.concatenate(tasks, axis), 0.25, axis),
        "median": lambda *tasks, axis: np.median([task.mean(axis) for task in tasks], axis=0),
    }
    found = statistics.aggregates(list(scores))
    for name, statistic in references.items():
        expected = stats.bootstrap(tuple(scores), statistic, n_resamples=50_000, method="percentile", random_state=1)
        assert found[name][1:] == pytest.approx(tuple(expected.confidence_interval), abs=0.2)


def test_resampling_never_crosses_tasks():
    assert statistics.aggregates([np.full(3, 10.0), np.full(2, 90.0)])["mean"] == (50, 50, 50)


def test_profiles_are_strict_and_ties_count_half():
    assert statistics.profile(RAGGED, np.array([-1, 20, 200]))[0].tolist() == [1, 5 / 8, 0]
    found = statistics.improvements([[np.array([1.0, 2]), np.array([5.0])], [np.array([2.0]), np.array([0.0, 1])]])
    assert found[0, 1].tolist() == [0.625, 0.5, 0.75]
    assert found[1, 0].tolist() == [0.375, 0.25, 0.5]


def test_expected_online_performance_is_the_expected_best_of_a_budget():
    mean, deviation = statistics.expected_online_performance([3, 1, 4, 2])
    assert mean[:3].tolist() == [2.5, 3.125, 3.4375]
    assert deviation[2] == pytest.approx(np.std([max(draw) for draw in itertools.product([1, 2, 3, 4], repeat=3)]))
