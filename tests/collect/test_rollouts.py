import gymnasium
import numpy as np
import pytest
from toys import TINY

import stitchrl


def still(obs):
    return np.zeros((len(obs), 1))


@pytest.mark.parametrize("out", ["x.hdf5", "x.npz", "x-v0"])
def test_the_steps_are_the_environments_own(out):
    data = stitchrl.collect_dataset("random", "CartPole-v1", out=out, episodes=5)
    assert data.episodes == 5 and data.terminated.all()
    with gymnasium.make("CartPole-v1").unwrapped as env:
        for row in np.flatnonzero(data.logged):
            env.reset()
            env.state = data.observations[row].astype(float)
            obs, reward, terminated, *_ = env.step(int(data.actions[row]))
            np.testing.assert_allclose(data.observations[row + 1], obs, atol=1e-5)
            assert (data.rewards[row], row + 2 in data.ends) == (reward, terminated)
    assert stitchrl.train("bc", out, steps=1, eval_episodes=1, **TINY).env == "CartPole-v1"


def test_noise_levels_take_turns_in_the_users_units():
    data = stitchrl.collect_dataset(still, "Pendulum-v1", out="x.hdf5", episodes=6, noise=[0, 0.1, 5])
    actions = data.actions[data.logged].reshape(2, 3, 200)
    assert actions[:, 0].std() == 0 and actions[:, 1].std() == pytest.approx(0.2, rel=0.15)
    assert (actions[:, 2].min(), actions[:, 2].max()) == (-2, 2)


def test_a_seed_fixes_the_episodes_and_more_add_to_them():
    def collect(out, **options):
        return stitchrl.collect_dataset(still, "Pendulum-v1", out=out, epsilon=0.25, **options)

    few, many, other = (
        collect("a.hdf5", episodes=2),
        collect("b.hdf5", steps=601),
        collect("c.hdf5", episodes=2, seed=1),
    )
    assert many.episodes == 4 and np.mean(many.actions[many.logged] != 0) == pytest.approx(0.25, abs=0.06)
    np.testing.assert_array_equal(few.observations, many.observations[:402])
    assert not np.array_equal(few.observations, other.observations)


def test_bad_requests_lose_nothing(cli):
    words = "data", "collect", "random", "--env", "Pendulum-v1", "--out", "x.hdf5", "--episodes", 1
    cli(*words, "--epsilon", 2).refused("--epsilon")
    cli(*words, "--steps", 2).refused("not both")
    cli(*words[:3], *words[5:]).refused("--env")
    first = cli(*words, "--json").json
    cli(*words, "--seed", 1).refused("x.hdf5")
    assert first["steps"] == 200 and stitchrl.inspect_dataset("x.hdf5").sha256 == first["sha256"]
