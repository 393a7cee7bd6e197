"""Learning on toy problems whose answers are known."""

from itertools import product

import numpy as np
import pytest
from toys import CELLS, corridor, episodes_of

import stitchrl
from stitchrl.data import Dataset

FAST = {"hidden": (32, 32), "batch_size": 128, "lr": 3e-3, "steps": 1500}
STATES = np.eye(CELLS, dtype=np.float32)
STARTS, GOALS = np.nonzero(1 - STATES)
NEAR = {"batch.actor_goals.geometric": True, "batch.actor_goals.horizon": 4, "discount": 0.9}
VALUES = {"polyak": 0.05, "expectile": 0.99}
AGENTS = {
    "gcbc": {},
    "gcivl": VALUES,
    "gciql": VALUES,
    "qrl": {"latent_size": 16},
    "crl": {"latent_size": 16, "alpha": 1.0},
    "hiql": VALUES | {"batch.subgoal_steps": 2, "batch.actor_goals.random": 0.5},
    "saw": VALUES | {"batch.subgoal_steps": 2, "batch.actor_goals.random": 0.5},
}


CASES = [("gcbc", False), ("gcivl", False), ("gciql", False), ("saw", True)]


@pytest.mark.parametrize(
    ("name", "discrete"),
    [
        pytest.param(*case, marks=[pytest.mark.thorough] * (case not in CASES))
        for case in product(AGENTS, (False, True))
    ],
)
def test_a_random_walk_teaches_the_way_along_a_corridor(name, discrete):
    policy = stitchrl.load_policy(stitchrl.train(name, corridor(discrete), **FAST, **NEAR, **AGENTS[name]))
    wrong = (policy(STATES[STARTS], STATES[GOALS]).ravel() > 0) != (GOALS > STARTS)
    assert wrong.sum() <= 2  # Of 30. Cloning the walk without its goals gets half of them wrong.
    if name == "gcbc":
        return
    learned, true = policy.distances(STATES, STATES)[STARTS, GOALS], np.abs(STARTS - GOALS)
    assert np.corrcoef(learned, true)[0, 1] > 0.9
    if name != "crl":  # Its distance is that of the data's own policy, and not the shortest.
        assert np.polyfit(true, learned, 1)[0] == pytest.approx(1, abs=0.3)


def two_steps(discrete):
    """Right pays 0 and then 1. Left pays 0.5 and ends the episode, and is the commoner."""
    right = np.random.default_rng(0).random(600) < 0.3
    rows = [row for go in right for row in ([(0, 1, 0.0), (1, 1, 1.0)] if go else [(0, 0, 0.5)])]
    state, choice, reward = map(np.array, zip(*rows, strict=True))
    actions = 3 + choice if discrete else 100 + 50.0 * choice[:, None]  # In the user's own units.
    ended = np.ones(600, bool)
    return Dataset(1000 + 10.0 * state[:, None], actions, np.cumsum(1 + right), ended, ~ended, reward)


@pytest.mark.parametrize("discrete", [False, True], ids=["continuous", "discrete"])
def test_iql_takes_the_delayed_reward_only_if_it_is_worth_waiting_for(discrete):
    for discount, expected in ((0.9, 4 if discrete else 150), (0.1, 3 if discrete else 100)):
        run = stitchrl.train("iql", two_steps(discrete), **FAST, polyak=0.05, discount=discount, inverse_temperature=20)
        assert stitchrl.load_policy(run)([1000.0]) == pytest.approx(expected, abs=0 if discrete else 3)


def test_bc_clones_the_mean_or_only_the_best_episodes():
    data = two_steps(False)
    mean = data.actions[data.starts].mean()
    for share, expected in ((1.0, mean), (0.2, 150)):
        assert stitchrl.load_policy(stitchrl.train("bc", data, **FAST, top_fraction=share))([1000.0]) == pytest.approx(
            expected, abs=3
        )


def test_a_truncation_is_not_a_termination():
    """One state that pays 1 for ever is worth 1 / (1 - discount), however often the log is cut."""
    data = episodes_of(np.zeros((400, 1)), np.zeros((400, 1)), 4, rewards=np.ones(400))
    run = stitchrl.train("iql", data, **FAST, polyak=0.1, discount=0.8, log_every=100)
    metrics = np.genfromtxt(f"{run.out}/metrics.csv", delimiter=",", names=True)
    assert metrics["trainq"][-1] == pytest.approx(5, abs=0.05)
