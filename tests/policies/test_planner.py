from pathlib import Path

import numpy as np
import pytest
from toys import TINY, TINY_FLAGS, assert_exports, episodes_of, table

import stitchrl
from stitchrl.policies import Policy, View, saving
from stitchrl.policies.planned import spread
from stitchrl.policies.planner import Planner, least_joining, plan
from stitchrl.workflows.train import rehearse

ANGLES = np.linspace(0.3, 2 * np.pi - 0.3, 2000)
RING = (20 * np.stack([np.cos(ANGLES), np.sin(ANGLES)], 1)).astype(np.float32)  # A letter C, with a gap of 12.


class ShortSighted(Policy):
    """Heads straight for its goal, and measures straight lines."""

    fields = property(lambda _: {"": (2,)})

    def step(self, memory, view, keys):
        gap = view.goal - view.obs
        return gap / np.maximum(np.linalg.norm(gap, axis=1, keepdims=True), 1), memory, {}

    def distance(self, obs, goals):
        return np.linalg.norm(obs - goals, axis=-1)

    def distances(self, obs, goals):
        return self.distance(obs[:, None], goals)


def test_it_goes_the_long_way_round_through_the_data_and_follows_a_changed_goal():
    policy = plan(
        ShortSighted(), episodes_of(RING, RING, 20), Planner(states=100, min_reach=4, every=1, graph="learned")
    )
    memory, obs = policy.start(1), RING[:1]
    for goal in (RING[-1:], RING[1000:1001]):
        for _ in range(130):
            action, memory, _ = policy.step(memory, View(obs, goal), np.zeros((1, 2), np.uint32))
            obs = obs + action
            assert np.linalg.norm(RING - obs, axis=1).min() < 0.5
        np.testing.assert_allclose(obs, goal, atol=1e-3)


def test_an_agent_that_is_stuck_tries_other_states():
    policy = plan(
        ShortSighted(), episodes_of(RING, RING, 20), Planner(states=100, min_reach=4, every=1, graph="learned")
    )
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


@pytest.mark.parametrize("graph", ["learned", "moves"])
def test_a_planned_score_stands_beside_the_plain_one(cli, maze, graph):
    flags = (
        "--planner.graph",
        graph,
        "--steps",
        20,
        "--eval-episodes",
        1,
        "--planner.states",
        30,
        *TINY_FLAGS,
        "--json",
    )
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


def walks(moves, seed=0):
    """Random walks in a room of 30 by 20, with a wall up its middle that stops at y = 15."""
    rng, places = np.random.default_rng(seed), []
    place = rng.uniform(0, (13, 20), (400, 2)) + np.outer(rng.integers(2, size=400), [17, 0])
    for step in range(100):
        heading = rng.uniform(0, 2 * np.pi, 400) if step % 10 == 0 else heading  # noqa: F821
        places.append(place := moves(place, 0.3 * np.column_stack([np.cos(heading), np.sin(heading)]), rng))
    places = np.float32(np.stack(places, 1).reshape(-1, 2))
    return episodes_of(places, places, 100)


def in_room(place, move, rng):
    for axis in np.eye(2):
        after = (place + axis * move).clip(0, (30, 20))
        place = np.where(((np.abs(after[:, 0] - 15) < 2) & (after[:, 1] < 15))[:, None], place, after)
    return place


def teleporting(lands):
    def moves(place, move, rng):
        inside = np.linalg.norm(place - (5, 8), axis=1, keepdims=True) < 1
        return np.where(inside, np.array(lands)[rng.integers(len(lands), size=len(place))], in_room(place, move, rng))

    return moves


def trapped(place, move, rng):
    """Half of the jumps land on an island."""
    return np.where(place[:, :1] > 40, place, teleporting([(28.0, 2), (50, 2)])(place, move, rng))


@pytest.mark.parametrize(
    ("moves", "jumps"), [(in_room, False), (teleporting([(28.0, 2), (25, 3)]), True), (trapped, False)]
)
def test_the_map_goes_round_walls_and_takes_a_teleport_only_if_every_outcome_is_good(moves, jumps):
    policy, rng = plan(ShortSighted(), walks(moves), Planner(states=200, every=1)), np.random.default_rng(1)
    memory, path, goal = policy.start(8), [np.tile(np.float32([3, 2]), (8, 1))], np.float32([[27, 1]])
    for _ in range(220):
        action, memory, _ = policy.step(memory, View(path[-1], goal), np.zeros((8, 2), np.uint32))
        path.append(moves(path[-1], 0.3 * action, rng))
    np.testing.assert_allclose(path[-1], np.tile(goal, (8, 1)), atol=0.01)
    assert (np.abs(np.diff(path, axis=0)).max() > 5) == jumps


def test_a_goal_is_reached_where_episodes_only_ever_began():
    outwards = np.concatenate([RING[:1000:5], RING[:999:-5], RING[900:1100], RING[1100:900:-1]])
    policy = plan(ShortSighted(), episodes_of(outwards, outwards, 200), Planner(states=50, every=1))
    memory, obs = policy.start(1), RING[:1]
    for _ in range(200):
        action, memory, _ = policy.step(memory, View(obs, RING[-1:]), np.zeros((1, 2), np.uint32))
        obs = obs + action
        assert np.linalg.norm(RING - obs, axis=1).min() < 1
    np.testing.assert_allclose(obs, RING[-1:], atol=1e-3)


def test_networks_see_whether_the_goal_lies_ahead_or_to_the_left():
    turn = np.random.default_rng(0).normal(0, 0.2, (40, 500)).cumsum(1)
    velocity = np.stack([np.cos(turn), np.sin(turn)], -1)
    place = velocity.cumsum(1) + np.arange(40)[:, None, None] * (30, 10)
    obs = np.float32(np.concatenate([place, 7 * velocity[..., ::-1]], -1).reshape(-1, 4))
    settings = {"standardize": True, "slow_goals": 0.3, "goal_bearing": True, "holdout": 0}
    job = rehearse("gcbc", data := episodes_of(obs, obs[:, :1] * 0, 500), {}, **settings)
    now = np.float32([100, 50, 7 * 0.8, 7 * 0.6])  # It runs along (0.6, 0.8).
    ways = np.float32([[6, 8, 0, 0], [-8, 6, 0, 0], [-6, -8, 0, 0]])
    bearings = job.spec.join(job.units.obs(now), job.units.obs(now + ways))[:, -2:]
    np.testing.assert_allclose(bearings / bearings[0, 0], [[1, 0], [0, 1], [-1, 0]], atol=0.05)
    assert bearings[0, 0] > 2
    stitchrl.train("gcbc", data, steps=2, lr=0.1, guidance=0.5, out="run", **TINY, **settings)
    assert_exports("run", data)


def test_auto_goes_by_the_data_and_not_by_its_name(cli, maze):
    Path("hopper-medium-v2.npz").write_bytes(Path(maze).read_bytes())
    configs = [rehearse("auto", data, {}, preset="quick", plan=True).record for data in (maze, "hopper-medium-v2.npz")]
    assert configs[0]["settings"] == configs[1]["settings"] and configs[0]["settings"]["relative_goals"]
    arrays = table(2000)
    decided, whole = np.tanh(arrays["observations"][:, :1] / 4), (arrays["actions"][:, 0] > 0).astype(int)
    kinds = {"iql": {}, "bc": {"actions": decided}, "discrete_cql": {"actions": whole}, "gcivl": {"rewards": None}}
    for name, changes in kinds.items():
        assert rehearse("auto", table(2000, **changes), {}).record["algorithm"]["name"] == name
    cli("train", "auto", "Pendulum-v1").refused("auto starts afresh, on a dataset")


def test_the_demo_reaches_its_goals(cli, optimised):
    flags = "--source", "generate", "--preset", "quick", "--plan", "--steps", 3000, "--eval-episodes", 10, "--json"
    done = cli("train", "auto", "pointmaze-medium-navigate-v0", *flags)
    result = done.json
    assert result["planned_score"] >= 95 and result["planned_score"] > result["score"]
    assert (result["dataset"]["source"], result["paper"]["best"]) == ("generate", 82)
    assert "Why: An observation is a place of 2 numbers." in done.err
