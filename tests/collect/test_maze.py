import shutil
from pathlib import Path

import numpy as np
import pytest

import stitchrl
from stitchrl.collect import maze as recipes
from stitchrl.envs.maze.layouts import LAYOUTS, cells_at

NAME = "pointmaze-teleport-stitch-v0"


@pytest.mark.parametrize("name", recipes.RECIPES)
def test_every_recipe_gives_the_published_layout_and_real_dynamics(name):
    recipe, dataset = recipes.RECIPES[name], stitchrl.generate_dataset(name, episodes=10, out="x.npz")
    assert recipe.episodes * (recipe.rows - 1) == 1_000_000
    assert (dataset.lengths.tolist(), dataset.validation.episodes) == ([recipe.rows] * 10, 1)
    with np.load("x.npz") as file:
        assert {file[key].dtype.name for key in ("observations", "actions", "qpos", "qvel")} == {"float32"}
        assert np.flatnonzero(file["terminals"]).tolist() == (dataset.ends - 1).tolist()
    envs, rows = stitchrl.make_vector_env(name, recipe.rows - 1), slice(recipe.rows - 1)
    envs.reset(seed=0)
    envs.qpos[:] = dataset.extras["qpos"][rows]
    np.testing.assert_allclose(envs.step(dataset.actions[rows])[0], dataset.observations[1 : recipe.rows], atol=1e-4)


def test_a_stitch_episode_ends_four_cells_from_its_start():
    dataset, layout = recipes.generate("pointmaze-large-stitch-v0", 100, 0, 0), LAYOUTS["large"]
    starts, ends = (cells_at(dataset.observations[rows]) for rows in (dataset.starts, dataset.ends - 1))
    assert set(layout.moves[(*starts.T, *ends.T)]) == {4}


def test_navigation_covers_the_maze_and_heads_for_junctions_corners_and_dead_ends(maze):
    visited = np.unique(cells_at(stitchrl.load_dataset(maze).observations), axis=0)
    np.testing.assert_array_equal(visited, LAYOUTS["medium"].floor)
    corridors = {(3, 3), (4, 5), (5, 1), (5, 6), (6, 2)}
    assert {*map(tuple, LAYOUTS["medium"].floor.tolist())} - {
        *map(tuple, recipes.landmarks(LAYOUTS["medium"]).tolist())
    } == corridors


def test_the_seed_alone_decides_the_file(monkeypatch):
    first = stitchrl.generate_dataset(NAME, episodes=30, seed=5, out="a.npz")
    monkeypatch.setattr(recipes, "BLOCK", 7)
    assert (
        stitchrl.generate_dataset(NAME, episodes=30, seed=5, out="b.npz").provenance.sha256 == first.provenance.sha256
    )
    np.testing.assert_array_equal(recipes.generate(NAME, 3, 5, 0).actions, first.actions[: 3 * 201])
    for other in (first.validation, recipes.generate(NAME, 3, 6, 0)):
        assert not np.array_equal(other.actions[:201], first.actions[:201])


def test_regenerated_data_is_never_taken_for_the_official_file(cli, maze, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("STITCHRL_HOME", str(tmp_path / "home"))
    name = "pointmaze-medium-navigate-v0"
    cli("data", "inspect", name).refused("official", "--source generate")
    (official := Path(".ogbench/data", f"{name}.npz")).parent.mkdir(parents=True)
    shutil.copy(maze, official)
    assert stitchrl.inspect_dataset(name).source == "generate"
    stitchrl.convert_dataset(maze, "other.hdf5")
    assert stitchrl.inspect_dataset("other.hdf5").source == "generate"
    with np.load(maze) as file:
        np.savez(official, **{key: file[key] for key in ("observations", "actions", "terminals")})
    assert stitchrl.inspect_dataset(name).source == "official"
    assert stitchrl.inspect_dataset(stitchrl.load_dataset(name)).source == "official"
    assert stitchrl.inspect_dataset(stitchrl.load_dataset(name).select([0])).source == "file"
