"""D4RL's tasks, against recordings from the old engine and against today's environments where they are the same."""

import sys

import gymnasium
import numpy as np
import pytest

import stitchrl
from stitchrl.catalogue import d4rl
from stitchrl.catalogue.environments import named
from stitchrl.collect.rollouts import Noisy
from stitchrl.envs.d4rl import maze2d, running
from stitchrl.envs.d4rl.kitchen import SUBTASKS
from stitchrl.envs.foreign import is_registered
from stitchrl.evaluation.scoring import Scorer

pytestmark = pytest.mark.filterwarnings("ignore:.*(Box|WARN)")
MASSES = {"Hopper": 15.265, "Walker2d": 22.698, "HalfCheetah": 14, "Ant": 0.879}


@pytest.mark.parametrize("name", ["Hopper", "HalfCheetah", "Ant"])
def test_rollouts_from_the_old_engine_replay(real, name):
    found = stitchrl.inspect_dataset(real / f"rollouts/{name.lower()}_legacy_expert.npz", env=f"{name}-v2", replay=True)
    assert found.replay.median_error < 1e-6 and found.replay.rows > 700


def test_rollouts_from_a_later_engine_do_not(real):
    found = stitchrl.inspect_dataset(real / "rollouts/hopper_v4_expert.npz", env="hopper-medium-v2", replay=True)
    assert found.replay.median_error > 1e-3


def test_the_real_maze2d_file_replays(real, cli):
    file = real / "d4rl/maze2d-umaze-v1-sparse.hdf5"
    assert (
        cli("data", "inspect", file, "--env", "maze2d-umaze-v1", "--replay", "--json").json["replay"]["max_error"]
        < 1e-6
    )


def test_the_door_demonstrations_give_their_stored_returns(real):
    folder = real / "minari/D4RL/door/human-v2"
    ours, today = (stitchrl.inspect_dataset(folder, env=env, replay=True).replay for env in (None, "AdroitHandDoor-v1"))
    assert (ours.env, ours.rows) == (
        "minari-door-v2",
        6729,
    ) and ours.max_return_error < 0.01 < 10 < today.max_return_error


@pytest.mark.parametrize("name", MASSES)
def test_a_runner_has_the_old_mass_and_gyms_rules(name, monkeypatch):
    """With our bodies put into Gymnasium's environment, every start, observation, reward and fall is the same."""
    monkeypatch.setattr(running, "RungeKutta", running.Physics)
    ours, theirs = stitchrl.make_env(f"{name}-v2").unwrapped, gymnasium.make(f"{name}-v4").unwrapped
    model = ours.batch.physics.model
    assert model.body_mass.sum() == pytest.approx(MASSES[name], abs=5e-4)
    theirs.model, theirs.data = model, type(theirs.data)(model)
    rng, falls, tolerance = np.random.default_rng(0), 0, 0.2 if name == "Ant" else 5e-6  # Gym's speed lags.
    for seed in range(8):
        assert ours.reset(seed=seed)[0][:1] == theirs.reset(seed=seed)[0][:1]
        for _ in range(60):
            theirs.set_state(ours.batch.qpos[0], ours.batch.qvel[0])
            action = rng.uniform(-1, 1, model.nu)
            (obs, reward, fell, *_), expected = ours.step(action), theirs.step(action)
            np.testing.assert_allclose([*obs[:27], fell], [*expected[0], expected[2]], atol=5e-6)
            assert reward == pytest.approx(expected[1], abs=tolerance)
            if fell:
                falls += 1
                break
    assert not obs[27:].any() and obs.size == (111 if name == "Ant" else expected[0].size)
    assert bool(falls) == (name != "HalfCheetah")


@pytest.mark.parametrize("name", ["door", "hammer", "pen", "relocate"])
def test_adroit_observes_and_pays_as_its_successor_does_but_for_the_sign(name):
    is_registered(successor := f"AdroitHand{name.title()}-v1")
    theirs, rng = gymnasium.make(successor).unwrapped, np.random.default_rng(0)
    minari, original = (stitchrl.make_env(env).unwrapped for env in (f"minari-{name}-v2", f"{name}-human-v1"))
    theirs.model.geom_margin[:] /= 2
    theirs.model.opt.disableflags = minari.batch.physics.model.opt.disableflags
    for env in (minari, original):
        np.testing.assert_allclose(env.reset(seed=3)[0], theirs.reset(seed=3)[0], atol=1e-12)
    for step in range(10):
        action = rng.uniform(-1, 1, theirs.action_space.shape)
        (obs, reward, *_), expected = minari.step(action), theirs.step(action)
        np.testing.assert_allclose([*obs, reward], [*expected[0], expected[1]], atol=1e-5)
        if step == 0:
            reach = {"door": obs[35:38], "hammer": obs[33:36] - obs[36:39], "relocate": obs[30:33], "pen": 0}[name]
            assert original.step(action)[1] == pytest.approx(reward - 0.2 * np.linalg.norm(reach), abs=2e-3)


@pytest.mark.parametrize(
    ("name", "low"),
    [
        ("hopper", 3300),
        ("walker2d", 4000),
        ("halfcheetah", 3900),
        ("door", 2500),
        ("hammer", 10_000),
        ("relocate", 3500),
    ],
)
def test_experts_from_the_old_engine_still_work(real, name, low):
    w = dict(np.load(real / f"policies/{name}_expert_policy.npz"))

    def expert(obs):
        x = (obs - w["obs_mean"].ravel()) / (w["obs_std"].ravel() + 1e-6)
        x = np.tanh(np.tanh(x @ w["W0"] + w["b0"].ravel()) @ w["W1"] + w["b1"].ravel()) @ w["W2"] + w["b2"].ravel()
        return np.clip(x * w.get("out_scale", 1) + w.get("out_shift", 0), -1, 1)

    dataset = f"{name}-expert-v{2 if name in d4rl.RUNNERS else 1}"
    random, best = d4rl.table()[dataset].references
    assert random + stitchrl.evaluate(expert, dataset, episodes=4).score / 100 * (best - random) > low


@pytest.mark.parametrize(
    ("name", "episodes", "tolerance"),
    [
        ("walker2d-random-v2", 100, 0.1),
        ("halfcheetah-random-v2", 20, 0.5),
        ("maze2d-large-v1", 256, 2),
        ("hammer-human-v1", 8, 0.3),
        ("flow-ring-random-v0", 10, 6),
        ("flow-merge-random-v0", 3, 8),
    ],
)
def test_random_actions_score_about_zero(name, episodes, tolerance):
    scorer = Scorer(named(name), episodes)
    assert abs(scorer(Noisy(None, scorer.actions, 0, 0), 0).score) < tolerance
    scorer.envs.close()


def test_maze2d_skips_the_simulator_only_where_that_changes_nothing():
    ours, simulated = (stitchrl.make_vector_env("maze2d-umaze-v1", 64) for _ in range(2))
    ours.reset(seed=0)
    rng, bounces = np.random.default_rng(0), 0
    for step in range(200):
        if step % 25 == 0:
            actions = rng.uniform(-1.5, 1.5, (64, 2))
        simulated.qpos[:], simulated.qvel[:] = ours.qpos, ours.qvel.clip(-maze2d.TOP_SPEED, maze2d.TOP_SPEED)
        simulated.physics.ctrl[:], before = actions, ours.qvel.copy()
        simulated.physics.step(np.arange(64))
        obs, rewards, *_ = ours.step(actions)
        np.testing.assert_allclose(obs, np.hstack([simulated.qpos, simulated.qvel]), atol=1e-7)
        np.testing.assert_array_equal(rewards, np.hypot(*(obs[:, :2] - 1).T) <= 0.5)
        bounces += (np.abs(obs[:, 2:] - before) > 1).sum()
    assert bounces > 100


@pytest.mark.parametrize(
    ("name", "corner"), [("umaze", (0, 8)), ("medium-play", (20, 20)), ("large-diverse", (32, 24))]
)
def test_the_ant_is_paid_once_at_a_goal_that_moves(name, corner):
    envs = stitchrl.make_vector_env(f"antmaze-{name}-v2", 50)
    obs = envs.reset(seed=0)[0]
    offsets = envs.goal - corner
    assert obs.shape == (50, 29) and np.abs(obs[:, :2]).max() <= 0.1
    assert 0 < offsets.min() < 0.3 and 1.2 < offsets.max() < 1.5
    envs.qpos[:25, :2] = envs.goal[:25]
    _, rewards, terminated, *_ = envs.step(np.zeros((50, 8)))
    assert rewards.tolist() == terminated.tolist() == [1] * 25 + [0] * 25


def test_the_kitchen_pays_each_subtask_once_and_ends_with_the_last():
    env = stitchrl.make_env("kitchen-mixed-v0").unwrapped
    obs, paid = env.reset(seed=0)[0], []
    assert obs.shape == (60,) and np.flatnonzero(obs[30:]).tolist() == [11, 12, 17, 18, 22, 23, 24, 25, 26, 29]
    for name in ("slide cabinet", "microwave", "microwave", "kettle", "bottom burner", "light switch"):
        first, values = SUBTASKS[name]
        env.batch.qpos[0, first : first + len(values)] = values
        paid.append(env.step(np.zeros(9))[1:3])
    assert paid == [(0, False), (1, False), (0, False), (1, False), (1, False), (1, True)]
    start = env.reset(seed=0)[0][0]
    assert env.step(np.eye(9)[0])[0][0] - start == pytest.approx(0.05, abs=0.03)  # Towards a place 0.16 further on.


def test_the_driver_model_earns_what_it_does_in_flow_itself():
    """Flow's own code of April 2020, on SUMO 1.8, gave -19 ± 12 and 383 ± 31 over 12 episodes."""
    ring, merge = (
        stitchrl.generate_dataset(f"flow-{road}-controller-v0", episodes=n) for road, n in (("ring", 12), ("merge", 3))
    )
    assert ring.returns.mean() == pytest.approx(-19, abs=12) and merge.returns.mean() == pytest.approx(383, abs=70)
    assert merge.observations.min() == pytest.approx(-1001 / 30) and merge.actions.min() < -1.5


def test_roads_that_are_open_together_do_not_disturb_each_other():
    def drive(*envs):
        for env in envs:
            env.reset(seed=1)
        return np.array([[env.step(np.ones(1))[0] for env in envs] for _ in range(5)])

    with stitchrl.make_env("flow-ring-v0") as first, stitchrl.make_env("flow-ring-v0") as second:
        alone, together = drive(first), drive(first, second)
        np.testing.assert_array_equal(together, alone.repeat(2, axis=1))
        state, expected = first.unwrapped.get_state(), first.step(np.ones(1))[0]
        second.reset(seed=2)
        second.unwrapped.set_state(state)
        np.testing.assert_array_equal(second.step(np.ones(1))[0], expected)


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [
        ("door-human-v1", "gymnasium_robotics", "robotics"),
        ("kitchen-mixed-v0", "gymnasium_robotics", "robotics"),
        ("flow-ring-v0", "libsumo", "traffic"),
        ("atari-pong-v0", "ale_py", "atari"),
        ("walker_walk", "dm_control.suite", "control"),
    ],
)
def test_a_missing_extra_gives_its_install_line(monkeypatch, name, module, extra):
    from stitchrl.envs.traffic.env import _road

    _road.cache_clear()
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(stitchrl.UserError, match=rf"pip install '.\[{extra}\]'"):
        stitchrl.make_env(name)
