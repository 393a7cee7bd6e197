import numpy as np
import pytest

import stitchrl
from stitchrl.data.formats.rlds import SUITE
from stitchrl.data.spaces import flatten

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.mark.parametrize("name", SUITE)
def test_a_batch_steps_as_the_suite_itself_does(name):
    envs, rng = stitchrl.make_vector_env(name, 2), np.random.default_rng(0)
    for seed in range(3):
        envs.reset(seed=seed)  # The suite's own environment is left at the start of the last one's episode.
        for _ in range(40):
            actions = rng.uniform(-1, 1, envs.action_space.shape)
            (obs, rewards, *_), expected = envs.step(actions), envs._original.step(actions[1])
            fields = {key: np.reshape(value, (1, -1)) for key, value in expected.observation.items()}
            np.testing.assert_allclose(obs[1], flatten(fields)[0], rtol=1e-6, atol=1e-7)
            assert rewards[1] == pytest.approx(expected.reward, abs=1e-9)


@pytest.mark.parametrize(("name", "senses", "motors"), [("humanoid_walls", 137, 56), ("rodent_mazes", 107, 38)])
def test_a_walker_sees_and_feels_and_repeats_its_episode(opengl, name, senses, motors):
    before = np.random.get_state()[1].copy()
    with stitchrl.make_env(name) as env:
        first, again, other = ([env.reset(seed=seed)[0], env.step(np.zeros(motors))[0]][1] for seed in (1, 1, 2))
    camera = first.pop(key := "walker/egocentric_camera")
    assert camera.shape == (64, 64, 3) and camera.std() > 5 and sum(x.size for x in first.values()) == senses
    assert np.array_equal(camera, again[key])
    assert name == "humanoid_walls" or not np.array_equal(camera, other[key])  # Its first wall is out of sight.
    assert np.array_equal(first["walker/joints_vel"], again["walker/joints_vel"])
    assert np.array_equal(before, np.random.get_state()[1])


@pytest.mark.thorough
def test_a_policy_from_camera_and_joints_is_recorded_trained_and_scored(opengl):
    def short():
        return stitchrl.make_env("humanoid_corridor", max_episode_steps=4)

    data = stitchrl.collect_dataset("random", short, episodes=1, out="walk.hdf5")
    assert data.fields["walker/egocentric_camera"] == (64, 64, 3) and data.steps == 4
    settings = {"pixels.encoder": "patches", "batch.size": 4, "hidden": [8], "eval_episodes": 1}
    assert 0 <= stitchrl.train("bc", "walk.hdf5", env=short, steps=2, **settings).score <= 4
