from unittest import mock

import gymnasium
import numpy as np
import ogbench  # noqa: F401  (It registers the oracle's ids.)
import pytest
from scipy import stats

import stitchrl
from stitchrl.envs.powder.env import random_fields
from stitchrl.envs.powder.tasks import PALETTES, TASKS

LEVELS = list(PALETTES)


@pytest.mark.parametrize("level", LEVELS)
def test_tasks_are_the_oracles(level):
    theirs = gymnasium.make(f"powderworld-{level}-v0").unwrapped.task_infos
    assert list(TASKS[level].values()) == [(task["tol"], task["action_seq"]) for task in theirs]
    assert stitchrl.make_vector_env(f"powderworld-{level}-v0", 1).task_names == tuple(t["task_name"] for t in theirs)


@pytest.mark.parametrize(("level", "task"), [("easy", 3), ("medium", 4), ("medium", 5), ("hard", 2), ("hard", 3)])
def test_it_matches_cell_for_cell_given_the_same_random_fields(level, task):
    """The task's own script, which reaches the goal, and then random strokes."""
    ours, oracle = (make(f"powderworld-{level}-v0").unwrapped for make in (stitchrl.make_env, gymnasium.make))
    batch, rng, palette = ours.batch, np.random.default_rng(0), PALETTES[level]
    ours.reset(seed=0, options={"task_id": task})
    oracle.reset(options={"task_id": task})
    oracle._world, oracle.cur_goal_world = (
        oracle.pw.np_to_pw(batch.cells.reshape(1, 32, 32)).copy(),
        batch.goal.reshape(32, 32),
    )
    script = [(palette.index(element), x, y) for element, x, y in oracle.cur_task_info["action_seq"]]
    rewards, off_by_one = set(), 0
    for action in np.concatenate([script, rng.integers((len(palette), 8, 8), size=(250, 3))]).ravel():
        fields = random_fields(batch.counter[0].copy()).reshape(3, 1, 1, 32, 32)
        with mock.patch("numpy.random.rand", side_effect=list(fields)):
            expected, *theirs, _, _ = oracle.step(action)
        seen, reward, ended, _, _ = ours.step(action)
        np.testing.assert_array_equal(batch.cells[0], oracle._world[0, 0].ravel())
        assert [reward, ended] == theirs and np.abs(seen.astype(int) - expected).max() <= 1
        rewards, off_by_one = rewards | {reward}, off_by_one + (seen != expected).sum()
    assert rewards == {0, 1} and off_by_one < 30  # The wind is summed in another order, and its tint is rounded down.
    np.testing.assert_array_equal(ours.render(), np.kron(seen[..., :3], np.ones((6, 6, 1), np.uint8)))


def test_the_random_fields_are_uniform_and_independent():
    counter = np.array([2**64 - 5000], np.uint64)
    fields = np.hstack([random_fields(counter) for _ in range(40)])
    assert min(stats.kstest(field, "uniform").pvalue for field in fields) > 0.001
    assert np.abs(np.corrcoef([*fields, np.roll(fields[0], 1), np.roll(fields[0], 1024)]) - np.eye(5)).max() < 0.02


def test_a_choice_beyond_the_palette_is_any_element_and_one_beyond_the_space_is_refused():
    envs = stitchrl.make_vector_env("powderworld-medium-v0", 200)
    envs.reset(seed=0)
    counts = np.unique(envs.step(np.full(200, 7))[0][:, 0, 0, 3:], axis=0, return_counts=True)[1]
    assert len(counts) == 5 and counts.min() > 20
    for action in (8, -1, 0.5):
        with pytest.raises(stitchrl.UserError, match="whole numbers from 0 to 7"):
            envs.step(np.full(200, action))


def test_a_picture_restores_the_cells_and_the_stroke_whatever_the_wind():
    first, second = (stitchrl.make_vector_env("powderworld-hard-v0", 20) for _ in range(2))
    first.reset(seed=0)
    second.reset(seed=100)
    first.action_space.seed(0)
    for step in range(300):
        seen = first.step(first.action_space.sample())[0]
        if step > 290:
            assert np.array_equal(second.restore({"observations": seen})[..., 3:], seen[..., 3:])
            np.testing.assert_array_equal(second.cells, first.cells)
            chosen = first.pending[0, 0] + 1
            np.testing.assert_array_equal(second.pending[:, :chosen], first.pending[:, :chosen])
    assert np.abs(first.wind).max() > 2.5
    with pytest.raises(stitchrl.UserError, match="not a picture of Powderworld"):
        second.restore({"observations": seen * 0})
