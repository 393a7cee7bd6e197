"""The recipes of the mazes and of soccer, and the experts that play them."""

from dataclasses import replace

import numpy as np
import pytest

import stitchrl
from stitchrl.collect.recipes import RECIPES, episodes
from stitchrl.collect.recipes import maze as recipes
from stitchrl.envs.maze.layouts import LAYOUTS, cells_at


def places(name, count, first=0, **changes):
    """`[episodes, rows, 2]`, of the body or of what else begins at column `first` of `qpos`."""
    arrays = episodes.play(replace(RECIPES[name], **changes), [(0, number) for number in range(count)])
    return arrays["qpos"].reshape(count, -1, arrays["qpos"].shape[1])[..., first : first + 2]


@pytest.mark.parametrize(("body", "count", "share"), [("point", 100, 1), ("ant", 12, 0.9), ("humanoid", 12, 0.7)])
def test_a_stitch_episode_ends_four_cells_from_its_start(body, count, share):
    cells = cells_at(places(f"{body}maze-large-stitch-v0", count))
    assert np.mean(LAYOUTS["large"].moves[(*cells[:, 0].T, *cells[:, -1].T)] == 4) >= share


def test_an_exploring_ant_stays_near_where_it_began():
    xy = places("antmaze-large-explore-v0", 8, length=201)
    assert 0.3 < np.median(np.linalg.norm(xy[:, -1] - xy[:, 0], axis=1)) < 5


def test_the_ant_fetches_the_ball_and_dribbles_it_from_cell_to_cell():
    ball = places("antsoccer-arena-navigate-v0", 6, first=15, length=400)
    assert np.median(np.linalg.norm(np.diff(ball[:, ::50], axis=1), axis=2).sum(1)) > 10


def test_half_of_soccers_stitch_episodes_begin_beside_the_ball():
    ant, ball = (cells_at(places("antsoccer-medium-stitch-v0", 100, first, length=2)[:, 0]) for first in (0, 15))
    assert (ant == ball).all(1).mean() == pytest.approx(0.5, abs=0.12)


def test_navigation_covers_the_maze_and_heads_for_junctions_corners_and_dead_ends(maze):
    visited = np.unique(cells_at(stitchrl.load_dataset(maze).observations), axis=0)
    np.testing.assert_array_equal(visited, LAYOUTS["medium"].floor)
    corridors = {(3, 3), (4, 5), (5, 1), (5, 6), (6, 2)}
    assert {*map(tuple, LAYOUTS["medium"].floor.tolist())} - {
        *map(tuple, recipes.landmarks(LAYOUTS["medium"]).tolist())
    } == corridors
