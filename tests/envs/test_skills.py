"""DEHRL's domains obey their rules."""

from itertools import permutations
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from pytest import approx

import stitchrl
from stitchrl.envs.skills import minecraft as craft

RIGHT, LEFT, DOWN, UP = range(4)
CORNERS = {1: (0, 0), 2: (6, 0), 3: (0, 6), 4: (6, 6)}


def move(way):
    return [1 + 4 * leg + way for leg in (2, 0, 3, 1)]


def tour(order):
    """The shortest way through these corners that touches no other: it crosses by the middle column."""
    (x, y), ways = (3, 3), []
    for to_x, to_y in map(CORNERS.get, order):
        middle = 3 if x != to_x else x
        for axis, distance in ((0, middle - x), (1, to_y - y), (0, to_x - middle)):
            ways += [2 * axis + (distance < 0)] * abs(distance)
        x, y = to_x, to_y
    return [action for way in ways for action in move(way)]


def outcome(name, actions, seed=0):
    env = stitchrl.make_env(name)
    first, _ = env.reset(seed=seed)
    for step, action in enumerate(actions(first) if callable(actions) else actions, 1):
        _, reward, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            return step, reward
        assert reward == 0
    return None


def test_overcookeds_fewest_steps():
    assert outcome("overcooked-level0-any-v0", move(RIGHT)) == (4, 1)
    assert outcome("overcooked-level0-any-v0", move(LEFT) * 2) == (5, 0)
    assert [outcome("overcooked-level1-fix-v0", tour([corner])) for corner in CORNERS] == [(24, 1), *[(24, 0)] * 3]
    assert outcome("visual-overcooked-level1-any-v0", tour([3])) == (24, 1)
    assert min(outcome("overcooked-level2-any-v0", tour(order)) for order in permutations(CORNERS)) == (96, 1)
    won = [found for order in permutations(CORNERS) if (found := outcome("overcooked-level2-fix-v0", tour(order)))[1]]
    assert won == [(120, 1)]
    assert [outcome(f"overcooked-level{level}-any-v0", [0] * 300) for level in (1, 2)] == [(48, 0), (288, 0)]


def test_a_random_order_is_shown_and_takes_96_to_144_steps():
    found = {outcome("overcooked-level2-random-v0", lambda obs: tour(4 * obs[18:22]), seed) for seed in range(40)}
    assert found == {(96, 1), (120, 1), (144, 1)}


def test_random_actions_move_the_body_as_often_as_in_the_original():
    envs, rng, moves = stitchrl.make_vector_env("overcooked-level1-any-v0", 4000), np.random.default_rng(0), 0
    obs, _ = envs.reset(seed=0)
    for _ in range(48):
        before, (obs, *_) = obs, envs.step(rng.integers(17, size=4000))
        moves += (obs[:, :2] != before[:, :2]).any(1).mean()
    assert moves == approx(0.35, abs=0.03)


def test_every_pose_of_the_legs_has_its_own_picture():
    envs = stitchrl.make_vector_env("visual-overcooked-level1-fix-v0", 625)
    envs.reset(seed=0)
    envs._state()["legs"][:] = np.indices((5,) * 4).reshape(4, -1).T
    assert len(np.unique(envs._observe(np.arange(625), envs._parts), axis=0)) == 625


def test_gridworlds_food_toggles_and_walls_hold():
    env = stitchrl.make_env("gridworld-v0")
    first, _ = env.reset(seed=0)
    assert (first[42, 36], first[30, 12], first[0, 0], first[8, 8]) == (204, 102, 51, 0)
    steps = [env.step(action) for action in [1, 1, 3, 3, 3, 3, 3, 3, 4, 4] + [0] * 63]
    assert (steps[7][4]["position"].tolist(), steps[7][0][30, 12], steps[9][0][30, 12]) == ([5, 1], 255, 102)
    assert [step[3] for step in steps].index(True) == 72


def test_explore2d_is_scored_by_its_median_distance():
    assert stitchrl.evaluate(lambda obs: 2, "explore2d-v0", episodes=2).score == 1024
    result = stitchrl.evaluate(lambda obs: np.array([3.0, -1.0]), "explore2d-continuous-v0", episodes=2)
    assert result.score == approx(32 * 2**0.5) and "median final distance" in result.protocol


def test_minecrafts_walking_digging_building_and_saving():
    env = stitchrl.make_env("minecraft-v0").unwrapped
    world, first = env.batch, env.reset(seed=0)[0]

    def do(*actions):
        return [env.step(action) for action in actions][-1]

    start = world.poses[0].copy()
    do(*[craft.FORWARD] * 5, craft.RIGHT, *[craft.TURN_RIGHT] * 18, craft.FORWARD)
    assert world.poses[0] - start == approx([0.4, 0, -1, np.pi / 2, 0, 0])
    heights = [(do(action), world.poses[0, 1] - start[1])[1] for action in [craft.JUMP] + [craft.LOOK_UP] * 8]
    assert max(heights) == approx(1, abs=0.1) and heights[-1] == approx(0)
    env.reset(seed=0)
    assert (first[0] == first[0, 0]).all() and do(craft.PLACE)[4]["valid_operations"] == 1
    assert np.argwhere(world.worlds[0] == craft.BRICK).tolist() == [(craft.ORIGIN + np.array([0, -1, -5])).tolist()]
    seen, *_, info = do(craft.BREAK)
    assert info["valid_operations"] == 0 and np.array_equal(seen, first)
    assert do(craft.PLACE, *[craft.LOOK_DOWN] * 15, craft.BREAK, craft.BREAK, craft.PLACE)[4]["valid_operations"] == 2
    world.save_world("world.txt")
    picture = world.overview(side=64)
    env.reset(seed=0)
    world.load_world("world.txt")
    assert world.operations[0] == 2 and np.abs(world.overview(side=64) - picture.astype(int)).mean() < 0.1
    for line in ("99 0 0 brick", "3 brick"):
        Path("bad.txt").write_text(f"{Path('world.txt').read_text()}{line}\n")
        with pytest.raises(stitchrl.UserError, match="line 4003, is not a block"):
            world.load_world("bad.txt")


def test_montezuma_ends_with_the_first_life():
    env = stitchrl.make_env("montezuma-v0")
    env.reset(seed=0)
    assert env.action_space.n == 5
    steps = next(step for step in range(1, 200) if env.step(1)[2])  # Walking left falls off the ledge.
    assert steps > 5 and env.unwrapped.batch.consoles[0].lives() == 5


def test_the_reacher_sees_its_fingertip_first():
    import mujoco

    envs = stitchrl.make_vector_env("dehrl-reacher-v0", 1)
    envs.reset(seed=0)
    obs, data = envs.step(np.ones((1, 2)))[0], mujoco.MjData(envs.physics.model)
    data.qpos = envs.qpos[0]
    mujoco.mj_kinematics(envs.physics.model, data)
    assert obs[0, :4] == approx(
        [*data.body("fingertip").xpos[:2], *(data.body("target").xpos - data.body("fingertip").xpos)[:2]]
    )


@pytest.mark.parametrize("name", ["explore2d-v0", "gridworld-v0"])
def test_only_whole_numbers_in_range_are_choices(name):
    env = stitchrl.make_env(name).unwrapped
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.get_state()
    first, _ = env.reset(seed=0)
    for action in (-1, 5, 0.5, 1e30):
        with pytest.raises(stitchrl.UserError, match="whole numbers from 0 to 4"):
            env.step(action)
    np.testing.assert_array_equal(env.step(0.0)[0], first)
