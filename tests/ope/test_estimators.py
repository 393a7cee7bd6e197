"""Every estimator on problems with known values."""

import numpy as np
import pytest
from ope import worlds
from pytest import approx

import stitchrl
from stitchrl.ope.importance import Weights
from stitchrl.ope.logs import Logs
from stitchrl.ope.study import ESTIMATORS

SMALL = {"discount": worlds.DISCOUNT, "hidden": (16, 16), "members": 1, "lr": 0.006, "steps": 1000}


@pytest.fixture(scope="module")
def tabular():
    policies = {"good": worlds.by_table(worlds.GOOD), "poor": worlds.by_table(worlds.POOR)}
    return stitchrl.evaluate_offline(
        worlds.tabular(20_000), policies, estimator=ESTIMATORS, costs="first option", **SMALL
    )


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_table_with_ragged_episodes_and_a_state_dependent_policy(name, tabular):
    """The logs are worth 4.6, and these two 5.3 and 3.7."""
    for row, chances in zip(tabular.policies, (worlds.GOOD, worlds.POOR), strict=True):
        assert row["estimates"][name]["value"] == approx(worlds.tabular_value(chances), rel=0.04)


def test_the_logged_return_and_costs_have_the_same_horizon(tabular):
    first = np.eye(worlds.OPTIONS)[0]
    assert tabular.horizon == worlds.HORIZON
    for row, chances in ((tabular.logged, worlds.LOGGING), (tabular.policies[0], worlds.GOOD)):
        assert row["value"] == approx(worlds.tabular_value(chances), rel=0.04)
        assert row["costs"]["first option"]["value"] == approx(worlds.tabular_value(chances, first), rel=0.05)


def test_a_linear_quadratic_problem():
    """The logs are worth -4.2, and the policy -2.6."""
    policy = worlds.Linear(-0.7, 0.6)
    (row,) = stitchrl.evaluate_offline(worlds.linear_quadratic(20_000), policy, estimator=ESTIMATORS, **SMALL).policies
    found = {name: figure["value"] for name, figure in row["estimates"].items()}
    assert found == approx(dict.fromkeys(ESTIMATORS, policy.value()), rel=0.04)


def test_nineteen_in_twenty_weighted_intervals_hold_the_truth():
    held, truth = [], worlds.tabular_value(worlds.GOOD)
    for seed in range(300):
        logs, episodes = Logs(worlds.tabular(400, seed), worlds.DISCOUNT), np.arange(400)
        rows = logs.rows_in(episodes)
        ratios = np.log((worlds.GOOD / worlds.LOGGING)[logs.obs[rows].argmax(1), logs.dataset.actions[rows]])
        weights = Weights(logs, episodes, ratios[:, None])
        found = (method(logs.signals[rows, None]) for method in (weights.plain, weights.normalised))
        held.append([abs(estimate.value.item() - truth) < estimate.margin().item() for estimate in found])
    assert np.mean(held, axis=0) == approx(0.945, abs=0.04)


def test_the_uniform_policy_on_a_real_bandit_log(real):
    """Open Bandit Pipeline 0.5.7 gives these for its inverse probability weighting, plain and self-normalised."""
    columns = {"observations": "user_feature_*", "actions": "item_id", "reward": "click", "bandit": True}
    options = {"estimator": ["is", "snis"], "steps": 200, "members": 1, "hidden": (8,)}
    (row,) = stitchrl.evaluate_offline(real / "csv" / "obd_bts_men.csv", "random", **columns, **options).policies
    assert [row["estimates"][name]["value"] for name in ("is", "snis")] == approx([0.00300863, 0.00318942], rel=1e-4)
