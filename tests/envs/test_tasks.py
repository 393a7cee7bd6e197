"""Starts, goals, success and rewards, against the `ogbench` package."""

import gymnasium
import numpy as np
import ogbench.online_locomotion  # noqa: F401  (It registers the oracle's ids.)
import pytest
from ogbench.online_locomotion.wrappers import DMCHumanoidXYWrapper, GymXYWrapper

import stitchrl
from stitchrl.envs.maze.layouts import LAYOUTS, SOCCER, centres
from stitchrl.envs.registry import tasks_of

pytestmark = pytest.mark.filterwarnings("ignore:.*(Box|WARN)")
TABLES = (
    "cube-single cube-double cube-triple cube-quadruple cube-octuple scene puzzle-3x3 puzzle-4x4 puzzle-4x5 puzzle-4x6"
)


@pytest.mark.parametrize("name", TABLES.split())
def test_table_tasks_are_the_oracles(name):
    def numbers(task, end):
        parts = task[end].values() if end in task else [x for key, x in task.items() if key.startswith(end)]
        return np.hstack([np.ravel(part) for part in parts])

    tasks, theirs = tasks_of(f"{name}-v0"), gymnasium.make(f"{name}-v0", disable_env_checker=True).unwrapped.task_infos
    assert tasks.names == tuple(task["task_name"] for task in theirs)
    np.testing.assert_array_equal(tasks.starts, [numbers(task, "init") for task in theirs])
    np.testing.assert_array_equal(tasks.goals, [numbers(task, "goal") for task in theirs])


@pytest.mark.parametrize("size", SOCCER)
def test_soccer_tasks_are_the_oracles(size):
    oracle = gymnasium.make(f"antsoccer-{size}-v0").unwrapped
    np.testing.assert_array_equal(SOCCER[size].walls, oracle.maze_map)
    assert SOCCER[size].tasks == tuple((t["agent_init_ij"], t["ball_init_ij"], t["goal_ij"]) for t in oracle.task_infos)


@pytest.mark.parametrize(
    "name", ["antmaze-large", "humanoidmaze-medium", "antsoccer-arena", "cube-double", "scene", "puzzle-3x3"]
)
def test_starts_and_goals_are_distributed_as_the_oracles(name):
    count, oracle = 150, gymnasium.make(f"{name}-v0")
    np.random.seed(0)
    oracle.action_space.seed(0)
    theirs = np.array(
        [(obs, info["goal"]) for s in range(count) for obs, info in [oracle.reset(seed=s, options={"task_id": 3})]]
    )
    starts, info = stitchrl.make_vector_env(f"{name}-v0", count).reset(seed=0, options={"task_id": 3})
    ours = np.stack([starts, info["goal"]], axis=1)
    if "puzzle" in name:  # The oracle's first contact reading is left over from making the goal.
        theirs[:, 0, 18] = 0
    if "ant" in name:  # The MuJoCo of 2024 normalised a new state's quaternions.
        for first in (3, 18)[: 1 + ("soccer" in name)]:
            theirs[:, 0, first : first + 4] /= np.linalg.norm(theirs[:, 0, first : first + 4], axis=1, keepdims=True)
    spread = np.maximum(ours.std(0), theirs.std(0))
    assert (np.abs(ours.mean(0) - theirs.mean(0)) <= 0.6 * spread + 0.02).all()
    low, high = (np.percentile(x, 80, axis=0) - np.percentile(x, 20, axis=0) for x in (ours, theirs))
    assert (np.abs(low - high) <= 1.2 * spread + 0.02).all()


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("pointmaze-medium", ["agent"]),
        ("antmaze-medium", ["agent"]),
        ("humanoidmaze-medium", ["agent"]),
        ("antsoccer-arena", ["ball"]),
        ("cube-double", ["cube_0", "cube_1"]),
        ("scene", ["cube_0", "button_0", "button_1", "drawer", "window"]),
        ("puzzle-3x3", [f"button_{i}" for i in range(9)]),
    ],
)
@pytest.mark.parametrize("form", ["", "-singletask"])
def test_success_reward_and_termination_near_the_goal_are_the_oracles(name, parts, form):
    ours, oracle = (make(f"{name}{form}-v0").unwrapped for make in (stitchrl.make_env, gymnasium.make))
    batch, rng, outcomes, arm = ours.batch, np.random.default_rng(0), set(), "maze" not in name and "ant" not in name
    assert list(ours.part_names) == parts
    for seed in range(30):
        ours.reset(seed=seed, options={"task_id": 2})
        oracle.reset(options={"task_id": 2})
        if not arm and not form:
            oracle.set_goal(goal_xy=batch.goal[0].copy())
        elif "cube" in name and not form:
            oracle.data.mocap_pos[:] = batch.goal[0].reshape(-1, 3)
        near = batch.goal + rng.uniform(-1, 1, batch.goal.shape) * (0.035 if arm else 0.9) * rng.random()
        if "cube" in name or "scene" in name:
            near[0, 2 : 3 * name.count("double") + 3 : 3] = 0.02
        if buttons := batch.buttons.shape[1]:
            bits = slice(3, 5) if "scene" in name else slice(None)
            near[0, bits] = batch.goal[0, bits] != (rng.random(buttons) < 0.5 / buttons)
        near[0, :2] += 0.05 * (seed % 4 == 0) * (arm and "puzzle" not in name) + 1.2 * (seed % 4 == 0) * (not arm)
        batch.tasks.criterion.impose(np.array([0]), batch.qpos, batch.buttons, near)
        state = [batch.qpos[0].copy(), batch.qvel[0].copy(), *([batch.buttons[0].copy()] if buttons else [])]
        oracle.set_state(*state)
        if arm:  # It judges a single task's step by what it worked out after the one before.
            oracle.pre_step()
            oracle.post_step()
        action = np.zeros(ours.action_space.shape)
        (_, reward, ended, _, info), (_, *expected, _, theirs) = ours.step(action), oracle.step(action)
        assert [reward, ended, info["success"]] == [*expected, theirs["success"]]
        assert info["success"] == info["success_by_part"].all()
        assert not form or reward == info["success_by_part"].sum() - len(parts)
        outcomes.add(ended)
    assert outcomes == {False, True}


@pytest.mark.parametrize("name", ["antmaze-large", "antsoccer-arena", "cube-single", "scene", "puzzle-4x4"])
def test_oracle_goals_are_the_oracles(name):
    goal = stitchrl.make_env(f"{name}-oraclerep-v0").reset(seed=0, options={"task_id": 4})[1]["goal"]
    expected = gymnasium.make(f"{name}-v0", use_oracle_rep=True).reset(options={"task_id": 4})[1]["goal"]
    assert goal.dtype == expected.dtype
    np.testing.assert_allclose(goal, expected, atol=2 if "ant" in name else 0.02)


def test_a_teleport_moves_the_ant_after_it_is_observed_to_an_exit_that_the_seed_chooses():
    layout, envs = LAYOUTS["teleport"], stitchrl.make_vector_env("antmaze-teleport-v0", 30)
    envs.reset(seed=0, options={"start": (5, 1), "goal": (1, 1)})
    envs.qpos[:, :2] = centres((5, 1))
    seen = envs.step(np.zeros((30, 8)))[0]
    assert np.abs(seen[:, :2] - centres((5, 1))).max() < 0.5
    np.testing.assert_array_equal(np.unique(envs.qpos[:, :2], axis=0), np.unique(centres(layout.exits), axis=0))
    np.testing.assert_array_equal(envs.qpos[:, 2:], seen[:, 2:15])


def test_a_locked_drawer_holds_and_an_escaped_cube_is_put_back_with_a_warning():
    envs = stitchrl.make_vector_env("scene-v0", 2)
    envs.reset(seed=0, options={"task_id": 1})
    state = envs.get_state()
    state["qpos"][:, -2], state["qvel"][:, -2], state["qpos"][1, 14] = -0.08, 0.5, 2.0
    envs.restore(state | {"button_states": [[0, 1], [1, 1]]})
    with pytest.warns(UserWarning, match="put back"):
        seen = envs.step(np.zeros((2, 5)))[0]
    locked, free = seen[:, envs.observation_fields["drawer_position"]].ravel() / 18 + 0.08
    assert locked < 1e-4 and free > 0.02 and 0.3 <= envs.qpos[1, 14] <= 0.45


@pytest.mark.parametrize(
    "name", ["online-ant", "online-ant-xy", "online-humanoid", "online-humanoid-xy", "online-antball"]
)
def test_online_tasks_follow_the_oracle(name, monkeypatch):
    def no_camera(self):  # The oracle's ball task draws once, only to place its camera.
        self.mujoco_renderer.viewer = type("Viewer", (), {"cam": type("Camera", (), {"lookat": [0, 0]}), "close": int})

    monkeypatch.setattr("ogbench.online_locomotion.ant_ball.AntBallEnv.render", no_camera, raising=False)
    ours, oracle = stitchrl.make_env(f"{name}-v0").unwrapped, gymnasium.make(f"{name.removesuffix('-xy')}-v0")
    if name.endswith("-xy"):
        oracle = DMCHumanoidXYWrapper(oracle, 200) if "humanoid" in name else GymXYWrapper(oracle, 100)
    inner, batch, rng = oracle.unwrapped, ours.batch, np.random.default_rng(0)
    inner.model.geom_margin[:] /= 2
    ours.reset(seed=1)
    oracle.reset(seed=1)
    gaps, ends, turns = [], [], []
    for step in range(1, 211):
        if step % 40 == 0:  # Stand it up, or throw it.
            batch.qpos[0, 2:7] = (1.3 if "humanoid" in name else 0.95, 1, 0, 0, 0)
            batch.qvel[0, :3] = 2, 1, 2
        inner.set_state(batch.qpos[0], batch.qvel[0])
        oracle.z = inner.cur_goal_xy = target = batch.target[0].copy()
        action = rng.uniform(-1, 1, ours.action_space.shape)
        (seen, reward, ended, *_), (expected, their_reward, their_end, *_) = ours.step(action), oracle.step(action)
        turned = not np.array_equal(target, batch.target[0])
        gaps += [(np.abs(seen - expected)[: -2 if turned else None].max(), abs(reward - their_reward))]
        ends, turns = [*ends, (ended, their_end)], turns + [step] * turned
    # The oracle measures the ant's speed from the last Runge-Kutta stage, and we from the step's end.
    assert (np.percentile(gaps, 90, axis=0) < (1e-6, 0.02 if name == "online-ant" else 1e-6)).all()
    assert all(a == b for a, b in ends) and any(a for a, _ in ends) == ("ant" in name)
    assert turns == {"online-ant-xy": [100, 200], "online-humanoid-xy": [200]}.get(name, [])
