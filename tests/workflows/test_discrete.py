"""Discrete actions from a file to a score: d3rlpy's files, masks, and several choices a step."""

import gymnasium
import h5py
import numpy as np
import pytest
from toys import TINY, save_hdf5

import stitchrl


class Menu(gymnasium.Env):
    """Two choices, of 3 and 2 options, each worth its index. The observation says which first option is forbidden."""

    observation_space, action_space = gymnasium.spaces.Box(0, 1, (3,)), gymnasium.spaces.MultiDiscrete([3, 2])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.forbidden = self.np_random.integers(3)
        self.seen = np.eye(3, dtype=np.float32)[self.forbidden], {"action_mask": np.arange(5) != self.forbidden}
        return self.seen

    def step(self, action):
        assert action[0] != self.forbidden
        return self.seen[0], float(sum(action)), True, False, self.seen[1]


@pytest.mark.parametrize("out", ["menu.hdf5", "menu-v0"])
def test_masks_and_several_choices_go_from_collection_through_fine_tuning(out):
    data = stitchrl.collect_dataset("random", Menu, out=out, episodes=200)
    assert data.action_space.choices == (3, 2)
    options = TINY | {"lr": 0.01, "conservatism": 0.1, "exploration": 0.5, "eval_every": 0}
    result = stitchrl.train("cql", out, env=Menu, steps=300, online_steps=50, out="run", **options)
    policy = stitchrl.load_policy("run")
    assert result.algorithm == "discrete_cql"
    assert policy(np.eye(3), mask=~np.eye(3, 5, dtype=bool)).tolist() == [[2, 1], [2, 1], [1, 1]]


def d3rlpy_file(name):
    arrays = {"num_episodes": 2, "version": "2.1", "columns": ["observations", "actions", "rewards", "terminated"]}
    for i, length in enumerate((3, 2)):
        steps = np.arange(length, dtype=np.float32)[:, None]
        arrays |= {f"observations_{i}": steps + 10 * i, f"actions_{i}": steps % 2, f"rewards_{i}": steps + 1}
        arrays[f"terminated_{i}"] = i == 0
    return save_hdf5(name, arrays)


def test_d3rlpys_episodes_keep_every_step():
    data = stitchrl.load_dataset(d3rlpy_file("d3.h5"))
    assert data.observations.ravel().tolist() == [0, 1, 2, 10, 11] and data.actions.tolist() == [0, 1, 0, 0, 1]
    assert (data.returns.tolist(), data.terminated.tolist()) == ([6, 3], [True, False])


def test_a_d3rlpy_file_with_a_part_missing_names_it(cli):
    with h5py.File(d3rlpy_file("d3.h5"), "a") as file:
        del file["rewards_1"]
    cli("data", "inspect", "d3.h5").refused("rewards_1")


def test_cql_beats_the_logs_on_the_real_cartpole_file(real, optimised):
    file = real / "d3rlpy" / "cartpole_v1.1.0.h5"
    logged = stitchrl.inspect_dataset(file).mean_return
    assert logged == pytest.approx(63.13, abs=0.01)
    assert stitchrl.train("cql", file, env="CartPole-v1", preset="quick", steps=5000).score > 2 * logged
