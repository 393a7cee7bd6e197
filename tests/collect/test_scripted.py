"""The scripted controllers. The figures are from OGBench's generators: see benchmarks/generators/agreement.py."""

from dataclasses import replace

import numpy as np
import pytest

from stitchrl.collect.recipes import RECIPES, chores, episodes, powder
from stitchrl.envs.manipulation.tables import Table


def played(name, count, **changes):
    arrays = episodes.play(replace(RECIPES[name], **changes), [(0, number) for number in range(count)])
    return {key: array.reshape(count, -1, *array.shape[1:]) for key, array in arrays.items()}


def carries(heights):
    return np.count_nonzero(np.diff(heights[(heights < 0.075) | (heights > 0.11)] > 0.11)) // 2


@pytest.mark.parametrize(("kind", "carried", "size"), [("play", 11, 0.312), ("noisy", 17.5, 0.568)])
def test_cubes_are_carried_as_often_as_in_the_original(kind, carried, size):
    data = played(f"cube-single-{kind}-v0", 3)
    assert np.mean([carries(heights) for heights in data["qpos"][..., 16]]) == pytest.approx(carried, rel=0.25)
    assert np.abs(data["actions"]).mean() == pytest.approx(size, rel=0.12)


@pytest.mark.parametrize(("kind", "pressed"), [("play", 30.9), ("noisy", 37.8)])
def test_buttons_are_pressed_as_often_as_in_the_original(kind, pressed):
    changes = np.diff(played(f"puzzle-3x3-{kind}-v0", 2)["button_states"], axis=1).any(2)
    assert changes.sum(1).mean() == pytest.approx(pressed, rel=0.2)


@pytest.mark.parametrize("kind", ["play", "noisy"])
def test_the_drawer_and_the_window_are_moved_and_the_cube_stays_in_view(kind):
    qpos = played(f"scene-{kind}-v0", 2)["qpos"]
    assert np.ptp(qpos[..., -2], axis=1).max() > 0.1 and np.ptp(qpos[..., -1], axis=1).max() > 0.1
    assert qpos[..., 15].max() < 0.29


def test_only_uncovered_cubes_are_moved_or_stacked_on():
    qpos, rng = np.zeros(35), np.random.default_rng(0)
    qpos[14:].reshape(3, 7)[:, :3] = (0.4, 0, 0.02), (0.41, 0, 0.06), (0.5, 0.2, 0.02)
    sight = chores.Sight(np.zeros(3), 0, 0, 0, qpos, np.zeros(0))
    chosen = [chores.choose(Table("cube-triple"), sight, 1, rng) for _ in range(20)]
    assert {(chore.column, *chore.target.round(2)) for chore in chosen} == {(21, 0.5, 0.2, 0.06), (28, 0.41, 0, 0.1)}


def test_patterns_are_fills_lines_and_squares_at_odds_of_one_three_three():
    source, kinds = powder.patterns(np.random.default_rng(0), 2), []
    for _ in range(1400):
        blocks = np.unique(next(source)[:, 1:], axis=0)
        width, height = np.ptp(blocks, axis=0)
        kinds.append(
            [len(blocks) == 64, (len(blocks), width * height) == (8, 0), len(blocks) == 4 * width == 4 * height]
        )
    assert np.all(np.sum(kinds, 1) == 1) and np.mean(kinds, 0) == pytest.approx(np.array([1, 3, 3]) / 7, abs=0.04)


def test_powderworld_begins_empty_and_half_of_its_strokes_go_on_a_pattern():
    data = played("powderworld-hard-play-v0", 20)
    assert len(np.unique(data["observations"][:, 0, 1:-1, 1:-1].reshape(-1, 6), axis=0)) == 1
    steps = np.diff(data["actions"][:, :999].reshape(20, -1, 3), axis=1)
    assert ((steps[..., 0] == 0) & (np.abs(steps).sum(2) == 1)).sum(1).mean() == pytest.approx(73.7, rel=0.1)
