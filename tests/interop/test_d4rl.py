"""The expected rows are those that D4RL's own functions gave for the same flags."""

import numpy as np
import pytest

import stitchrl
from stitchrl.interop import d4rl


class Limited:
    _max_episode_steps = 4


def table(terminals, timeouts=None, rows=20):
    number = np.arange(rows, dtype=float)
    arrays = {"observations": number[:, None], "actions": -number[:, None], "rewards": number}
    flags = {"terminals": terminals} | ({} if timeouts is None else {"timeouts": timeouts})
    return arrays | {key: np.isin(number, at) for key, at in flags.items()}


@pytest.mark.parametrize(
    ("dataset", "dropped", "ends"),
    [
        (table([2, 9], [6, 9, 15]), [6, 9, 15], [2, 6, 9, 15]),
        (table([5, 6]), [3, 9, 13, 17], [3, 5, 6, 9, 12, 15, 18]),
        (table([]), [3, 7, 11, 15], [3, 6, 9, 12, 15, 18]),
    ],
)
def test_the_published_views_keep_their_quirks(dataset, dropped, ends):
    pairs = d4rl.qlearning_dataset(Limited, dataset)
    rows = np.setdiff1d(range(19), dropped)
    assert pairs["rewards"].tolist() == rows.tolist() and np.array_equal(pairs["next_observations"][:, 0], rows + 1)
    assert np.array_equal(pairs["terminals"], dataset["terminals"][rows]) and pairs["actions"].dtype == np.float32
    assert np.array_equal(d4rl.qlearning_dataset(Limited, dataset, True)["terminals"], dataset["terminals"][:-1])
    episodes = list(d4rl.sequence_dataset(Limited, dataset | {"metadata/algorithm": b"SAC"}))
    assert [episode["rewards"][-1] for episode in episodes] == ends


def test_an_environment_has_d4rls_methods(capsys):
    path = stitchrl.generate_dataset("antmaze-umaze-v2", episodes=1, length=300).provenance.path
    env = d4rl.make("antmaze-umaze-v2")
    arrays = env.get_dataset(path)
    assert "regenerated" in capsys.readouterr().err and {"infos/qpos", "infos/qvel", "timeouts"} < arrays.keys()
    assert np.array_equal(arrays["terminals"], arrays["rewards"]) and arrays["rewards"].any()
    assert len(d4rl.qlearning_dataset(env, h5path=path)["rewards"]) == 299 and env._max_episode_steps == 700


def test_scores_are_fractions():
    assert d4rl.get_normalized_score("hopper-medium-v2", 3234.3) == 1
    assert d4rl.get_normalized_score(stitchrl.make_env("maze2d-umaze-v1"), np.array([23.85]))[0] == 0
    assert d4rl.reverse_normalized_score("kitchen-mixed-v0", 0.5) == 2
    with pytest.raises(stitchrl.UserError, match="Did you mean hopper-medium-v2"):
        d4rl.get_normalized_score("hoper-medium-v2", 0)
