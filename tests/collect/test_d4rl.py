import h5py
import numpy as np
import pytest

import stitchrl
from stitchrl.workflows import runners


def test_maze2d_drives_from_goal_to_goal_as_the_real_file_does(real):
    ours = stitchrl.generate_dataset("maze2d-umaze-v1", episodes=1000, noise=0)
    theirs = stitchrl.load_dataset(real / "d4rl/maze2d-umaze-v1-sparse.hdf5")
    assert ours.lengths.mean() == pytest.approx(theirs.lengths.mean(), rel=0.1)
    for key in ("observations", "actions"):
        assert np.abs(getattr(ours, key)).mean(0) == pytest.approx(np.abs(getattr(theirs, key)).mean(0), rel=0.1)


def test_maze2d_arrives_and_is_paid_for_where_each_row_starts():
    data = stitchrl.generate_dataset("maze2d-large-dense-v1", episodes=60)
    assert data.episodes == 60 and not data.terminated.any() and data.provenance.source == "generate"
    assert np.hypot(*(data.observations[:, :2] - data.extras["goal"])[data.ends - 1].T).max() < 0.1
    np.testing.assert_allclose(data.rewards, np.exp(-np.hypot(*(data.observations[:, :2] - (7, 9)).T)), rtol=1e-5)
    assert stitchrl.inspect_dataset(data, replay=True).replay.max_error < 1e-4
    fewer = stitchrl.generate_dataset("maze2d-large-dense-v1", episodes=5)
    assert np.array_equal(fewer.actions, data.actions[: fewer.steps])


def test_the_ant_reaches_its_goals_from_anywhere():
    data = stitchrl.generate_dataset("antmaze-medium-play-v2", episodes=8, length=500, out="ant.hdf5")
    starts, ends = data.observations[data.starts, :2], data.observations[data.ends - 1, :2]
    goals = np.array([(20, 4), (0, 16), (16, 20)]) + 0.75
    assert data.lengths.tolist() == [500] * 8 and np.ptp(starts, axis=0).min() > 8 and data.validation is None
    assert (np.linalg.norm(ends[:, None] - goals, axis=2).min(1) < 2).sum() >= 7
    assert stitchrl.inspect_dataset("ant.hdf5", replay=True).replay.median_error < 1e-5


def test_locomotion_comes_from_one_sac_run(monkeypatch, tmp_path, cli):
    monkeypatch.setenv("STITCHRL_HOME", str(tmp_path))
    for name, value in {"EVERY": 100, "STRETCH": 200, "LONGEST": 400, "EPISODES": 3, "FINALISTS": 1}.items():
        monkeypatch.setattr(runners, name, value)
    monkeypatch.setitem(runners.LEVELS, "hopper", (0.1, 100))
    medium = stitchrl.generate_dataset("hopper-medium-v2", episodes=3)
    (step,) = medium.provenance.recipe["sac_steps"]
    assert step <= 200 and medium.episodes == 3 and max(runners.Teacher("hopper", 0).scores()) == 200
    both = stitchrl.generate_dataset("hopper-medium-expert-v2", episodes=6)  # It trains on, and the medium data stays.
    assert max(runners.Teacher("hopper", 0).scores()) == 400 and both.episodes == 6
    assert np.array_equal(both.actions[: len(medium.actions)], medium.actions)
    short, full = (stitchrl.generate_dataset(f"hopper-{kind}-replay-v2") for kind in ("medium", "full"))
    assert step - 100 < short.steps <= step and full.steps == 400
    assert np.array_equal(short.actions, full.actions[: len(short.actions)])
    with h5py.File(medium.provenance.path) as file:
        assert {"next_observations", "timeouts", "infos"} < file.keys()
    cli("data", "generate", "hopper-medium-v2", "--length", 5).refused("has no length")
