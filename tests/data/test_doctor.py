"""Each fault is planted in healthy logs, and must be found there and only there."""

import numpy as np
import pytest

import stitchrl

STEPS = 1200


@pytest.fixture
def log():
    rng = np.random.default_rng(0)
    episode = np.repeat(np.arange(12), 100)
    walks = rng.normal(size=(12, 100, 3)).cumsum(1).reshape(-1, 3) + 200 * rng.normal(size=(12, 3))[episode]
    observations = {f"obs_{name}": walk for name, walk in zip("abc", walks.T, strict=True)}
    return {"episode": episode, **observations, "action": rng.uniform(-1, 1, STEPS), "reward": rng.normal(size=STEPS)}


def only_problem(log, *words, **columns):
    (problem,) = stitchrl.inspect_dataset(log, **columns).problems
    assert all(word in problem["message"] for word in words), problem
    return problem


def test_healthy_logs_have_no_problem_even_with_the_last_action_in_them(log):
    log["action"] = np.repeat(log["action"][::4], 4)
    found = stitchrl.inspect_dataset(log | {"obs_last": np.roll(log["action"], 1)})
    assert found.problems == []
    assert found.returns["max"] == pytest.approx(log["reward"].reshape(12, -1).sum(1).max(), abs=1e-4)


def test_a_reset_with_no_flag_is_found_at_its_row(log):
    log["episode"][log["episode"] == 3] = 2
    assert only_problem(log, "jumps")["rows"] == [301]


def test_a_column_that_gives_away_the_reward_or_the_action(log):
    only_problem(log | {"obs_bill": np.exp(log["reward"])}, "obs_bill", "gives away", "'reward'")
    problems = stitchrl.inspect_dataset(log | {"obs_power": 40 * log["action"] + 3}).problems
    assert any("obs_power" in p["message"] and "gives away its own row's 'action'" in p["message"] for p in problems)


def test_actions_that_the_observation_decides(log):
    assert stitchrl.inspect_dataset(log).action_variation > 0.8
    only_problem(log | {"action": (log["obs_a"] - log["obs_b"] + log["obs_c"]) / 2000}, "all but decides")


def test_constant_columns_saturation_and_bounds(log):
    only_problem(log | {"obs_stuck": np.ones(STEPS)}, "'obs_stuck' never changes")
    clipped = np.clip(4 * log["action"], -1, 1)
    assert only_problem(log | {"action": clipped}, "at a bound")["count"] == (np.abs(clipped) > 0.9998).sum()
    log["action"][7] = 1.5
    assert only_problem(log, "outside its bounds", action_low=-1, action_high=1)["rows"] == [8]


def test_faults_in_the_ends_and_the_rewards(log):
    only_problem(log | {"reward": np.zeros(STEPS)}, "no success")
    only_problem(log | {"done": np.arange(STEPS) % 100 == 99}, "time limit")
    lasts = [49, 99, *range(199, STEPS, 100)]
    del log["episode"]
    problems = stitchrl.inspect_dataset(
        log | {"done": np.isin(np.arange(STEPS), [*lasts, *np.subtract(lasts, 1)])}
    ).problems
    assert [p["count"] for p in problems if "straight after another" in p["message"]] == [13]
