import gymnasium
import numpy as np
import ogbench  # noqa: F401  (It registers the oracle's ids.)
import pytest
from gymnasium.utils.env_checker import check_env

import stitchrl
from stitchrl.envs.maze.layouts import LAYOUTS, cells_at, centres

MAZES = list(LAYOUTS)


@pytest.mark.parametrize("maze", MAZES)
def test_it_follows_the_oracle_step_for_step(maze):
    oracle = gymnasium.make(f"pointmaze-{maze}-v0", terminate_at_goal=False).unwrapped
    ours = stitchrl.make_env(f"pointmaze-{maze}-v0", terminate_at_goal=False).unwrapped
    rng, touched, successes, jumps = np.random.default_rng(0), 0, 0, 0
    np.random.seed(0)
    for cell in LAYOUTS[maze].floor[:: 1 if maze == "teleport" else 3]:
        seen, _ = ours.reset(seed=int(rng.integers(999)), options={"start": cell, "goal": cell})
        oracle.reset()
        oracle.set_xy(seen)
        oracle.set_goal(goal_xy=ours.batch.goal[0].copy())
        for step in range(120):
            if step % 30 == 0:
                heading = rng.normal(size=2)
            action, before = np.clip(heading + rng.normal(0, 0.3, 2), -1, 1).astype(np.float32), oracle.get_xy()
            (seen, reward, *_, info), (expected, their_reward, *_, their_info) = ours.step(action), oracle.step(action)
            np.testing.assert_allclose(seen, expected, atol=1e-6, rtol=0)
            np.testing.assert_allclose(ours.batch.qvel[0], oracle.data.qvel, atol=1e-5, rtol=0)
            assert (reward, info["success"]) == (their_reward, their_info["success"])
            touched += not np.allclose(expected, before + 0.2 * action)
            successes += reward
            jumped = not np.array_equal(oracle.get_xy(), expected)
            assert jumped == (not np.array_equal(ours.batch.qpos[0], seen))
            if jumped:  # Each draws its own exit.
                assert ours.batch.qpos[0].tolist() in np.array(oracle._teleport_info["teleport_out_xys"]).tolist()
                oracle.set_xy(ours.batch.qpos[0])
                jumps += 1
    assert touched > 200 and successes > 10 and bool(jumps) == (maze == "teleport")


@pytest.mark.parametrize("maze", MAZES)
def test_maps_tasks_spaces_and_shortest_paths_are_the_oracles(maze):
    oracle, ours, layout = (
        gymnasium.make(f"pointmaze-{maze}-v0"),
        stitchrl.make_env(f"pointmaze-{maze}-v0"),
        LAYOUTS[maze],
    )
    assert (ours.observation_space, ours.action_space) == (oracle.observation_space, oracle.action_space)
    assert ours.spec.max_episode_steps == oracle.spec.max_episode_steps
    np.testing.assert_array_equal(layout.walls, oracle.unwrapped.maze_map)
    batch = stitchrl.make_vector_env(f"pointmaze-{maze}-v0", 200)
    for task, theirs in enumerate(oracle.unwrapped.task_infos, 1):
        starts, info = batch.reset(seed=0, options={"task_id": task})
        for noise in (starts - theirs["init_xy"], info["goal"] - theirs["goal_xy"]):
            assert 0.95 < np.abs(noise).max() <= 1
    starts, goals = np.random.default_rng(0).choice(centres(layout.floor), (2, 300))
    expected = [oracle.unwrapped.get_oracle_subgoal(*pair)[0] for pair in zip(starts, goals, strict=True)]
    np.testing.assert_array_equal(centres(layout.next_cells(cells_at(starts), cells_at(goals))), expected)


@pytest.mark.filterwarnings("ignore:.*Box observation space")
def test_gymnasiums_checker_passes():
    check_env(gymnasium.make("stitchrl/pointmaze-teleport-v0").unwrapped)


def wander(envs, steps, seed=0):
    actions = np.repeat(np.random.default_rng(seed).uniform(-1, 1, (steps // 50, 2)), 50, axis=0)
    return np.array([envs.step(np.tile(action, (envs.num_envs, 1)))[0] for action in actions])


def test_an_episode_does_not_depend_on_its_batch():
    many, one = (stitchrl.make_vector_env("pointmaze-teleport-v0", n, max_episode_steps=150) for n in (9, 1))
    many.reset(seed=100)
    one.reset(seed=107)
    np.testing.assert_array_equal(wander(many, 1000)[:, 7], wander(one, 1000)[:, 0])


def test_a_restored_state_has_the_same_future():
    first, second = (gymnasium.make_vec("stitchrl/pointmaze-teleport-v0", 8, max_episode_steps=70) for _ in range(2))
    first.reset(seed=0)
    wander(first, 100)
    second.set_state(first.get_state())
    np.testing.assert_array_equal(wander(second, 300, 1), wander(first, 300, 1))


def test_the_time_limit_truncates_and_the_next_step_resets():
    envs = stitchrl.make_vector_env("pointmaze-medium-v0", 2, max_episode_steps=2)
    envs.reset(seed=0)
    steps = [envs.step(np.zeros((2, 2))) for _ in range(3)]
    assert [step[3].all() for step in steps] == [False, True, False]
    assert ["goal" in step[4] for step in steps] == [False, False, True]


def test_bad_input_raises_at_once():
    env = stitchrl.make_env("pointmaze-medium-navigate-v0").unwrapped
    for task in (0, 6, 1.5, "1"):
        with pytest.raises(stitchrl.UserError, match="task_id must be a whole number from 1 to 5"):
            env.reset(options={"task_id": task})
    env.reset(seed=0)
    for action, message in (([np.nan, 0], "not finite"), ([0, 0, 0], "shape")):
        with pytest.raises(stitchrl.UserError, match=message):
            env.step(action)
    with pytest.raises(stitchrl.UserError, match="Did you mean pointmaze-large-v0"):
        stitchrl.make_env("pointmaze-larg-v0")
