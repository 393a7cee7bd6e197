from pathlib import Path

import numpy as np
import pytest
from toys import TINY_FLAGS, episodes_of

import stitchrl
from stitchrl.policies import Policy, View, saving
from stitchrl.policies.planner import Planner, least_joining, plan, spread

ANGLES = np.linspace(0.3, 2 * np.pi - 0.3, 2000)
RING = (20 * np.stack([np.cos(ANGLES), np.sin(ANGLES)], 1)).astype(np.float32)  # A letter C, with a gap of 12.


class ShortSighted(Policy):
    """Heads straight for its goal, and measures straight lines."""

    def step(self, memory, view, keys):
        gap = view.goal - view.obs
        return gap / np.maximum(np.linalg.norm(gap, axis=1, keepdims=True), 1), memory, {}

    def distance(self, obs, goals):
        return np.linalg.norm(obs - goals, axis=-1)

    def distances(self, obs, goals):
        return self.distance(obs[:, None], goals)


def test_it_goes_the_long_way_round_through_the_data_and_follows_a_changed_goal():
    policy = plan(ShortSighted(), episodes_of(RING, RING, 20), Planner(states=100, min_reach=4, every=1))
    memory, obs = policy.start(1), RING[:1]
    for goal in (RING[-1:], RING[1000:1001]):
        for _ in range(130):
            action, memory, _ = policy.step(memory, View(obs, goal), np.zeros((1, 2), np.uint32))
            obs = obs + action
            assert np.linalg.norm(RING - obs, axis=1).min() < 0.5
        np.testing.assert_allclose(obs, goal, atol=1e-3)


def test_an_agent_that_is_stuck_tries_other_states():
    policy = plan(ShortSighted(), episodes_of(RING, RING, 20), Planner(states=100, min_reach=4, every=1))
    memory, aims = policy.start(1), set()
    for _ in range(30):
        _, memory, extras = policy.step(memory, View(RING[:1], RING[-1:]), np.zeros((1, 2), np.uint32))
        aims.add(extras["aim"].tobytes())
    assert len(aims) >= 3


def test_the_reach_comes_from_the_data_and_ignores_a_stray_state():
    points = np.array([*range(50), *range(53, 102), 1000.0])
    assert least_joining(np.abs(points[:, None] - points)) == 4


def test_states_cover_rare_places_as_well_as_common_ones():
    pool = np.concatenate([np.linspace(0, 1, 5000), np.linspace(1, 10, 100)])[:, None]
    assert np.diff(np.sort(spread(pool, 20).ravel())).max() < 1
    assert sorted(spread(np.array([[0.0], [1], [0], [1]]), 20).ravel()) == [0, 1]


def test_a_planned_score_stands_beside_the_plain_one(cli, maze):
    flags = ("--steps", 20, "--eval-episodes", 1, "--planner.states", 30, *TINY_FLAGS, "--json")
    Path("data.npz").write_bytes(Path(maze).read_bytes())
    planned = cli("train", "gcivl", "data.npz", "--plan", "--out", "run", *flags).json
    assert cli("evaluate", "run", "--json").json.keys() & {"score", "planned_score"} == {"score"}
    assert cli("evaluate", "run", "--plan", "--json").json["planned_score"] == planned["planned_score"]
    Path("data.npz").rename("moved.npz")
    cli("evaluate", "run", "--plan").refused("data.npz", "--dataset")
    again = cli("evaluate", "run", "--plan", "--dataset", "moved.npz", "--json").json
    assert (again["score"], again["planned_score"]) == (planned["score"], planned["planned_score"])
    saving.save(policy := stitchrl.load_policy("run", plan=True, dataset="moved.npz"), Path("planned.safetensors"))
    np.testing.assert_array_equal(
        stitchrl.load_policy("planned.safetensors")([0, 0], [20, 20]), policy([0, 0], [20, 20])
    )
    assert (
        stitchrl.evaluate("planned.safetensors").items()
        >= {key: planned[key] for key in ("score", "planned_score")}.items()
    )
    assert str(Path.cwd()).encode() not in Path("planned.safetensors").read_bytes()
    with pytest.raises(stitchrl.UserError, match="shape"):
        stitchrl.load_policy("run", plan=True, dataset=episodes_of(np.zeros((4, 3)), np.zeros((4, 2)), 2))


def test_the_demo_reaches_its_goals(cli, optimised):
    result = cli(
        "train",
        "gcivl",
        "pointmaze-medium-navigate-v0",
        "--source",
        "generate",
        "--preset",
        "quick",
        "--plan",
        "--steps",
        8000,
        "--eval-episodes",
        10,
        "--json",
    ).json
    assert result["planned_score"] >= 95 and result["planned_score"] > result["score"]
    assert (result["dataset"]["source"], result["paper"]) == (
        "generate",
        {"score": 63, "best": 82, "best_algorithm": "qrl"},
    )
