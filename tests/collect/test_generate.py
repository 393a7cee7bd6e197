"""`data generate`: the layout, the seed, stopping and resuming, and what is refused."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import stitchrl
from stitchrl.catalogue import ogbench
from stitchrl.collect import jobs
from stitchrl.collect.recipes import RECIPES, episodes, work
from stitchrl.data import io
from stitchrl.envs.maze.env import Maze

NAME = "pointmaze-teleport-stitch-v0"
OGBENCH = {name: recipe for name, recipe in RECIPES.items() if ogbench.parse(name)}


def test_the_recipes_are_as_large_as_the_papers_datasets():
    steps = {name: recipe.episodes * (recipe.length - 1) / 1e6 for name, recipe in OGBENCH.items()}
    published = {"antmaze-giant-navigate": 1, "antmaze-large-explore": 5, "antsoccer-medium-stitch": 4}
    published |= {"humanoidmaze-medium-stitch": 2, "visual-humanoidmaze-giant-navigate": 4, "scene-noisy": 1}
    published |= {"cube-triple-play": 3, "visual-puzzle-4x6-noisy": 5, "powderworld-medium-play": 3}
    assert len(steps) == 85 and {name: steps[f"{name}-v0"] for name in published} == published


@pytest.mark.parametrize("name", [name for name in OGBENCH if not name.startswith("visual")])
def test_an_episode_depends_on_its_seed_and_number_and_not_on_the_others(name):
    recipe = replace(RECIPES[name], length=12)
    both, alone = episodes.play(recipe, [(0, 0), (0, 1)]), episodes.play(recipe, [(0, 1)])
    for key, array in alone.items():
        np.testing.assert_array_equal(array, both[key][12:])
    for other in (both, episodes.play(recipe, [(1, 1)]), episodes.play(replace(recipe, seed=1), [(0, 1)])):
        assert not np.array_equal(other["actions"][:12], alone["actions"])


@pytest.mark.parametrize(
    ("name", "extras"),
    [
        ("pointmaze-giant-navigate-v0", {}),
        ("humanoidmaze-medium-navigate-v0", {}),
        ("antsoccer-medium-navigate-v0", {}),
        ("scene-play-v0", {"button_states": "int64"}),
        ("powderworld-easy-play-v0", {"observations": "uint8", "actions": "int32", "qpos": None, "qvel": None}),
    ],
)
def test_a_file_has_the_published_layout_and_real_dynamics(name, extras):
    dataset = stitchrl.generate_dataset(name, episodes=2, length=30, out="x.npz")
    assert (dataset.lengths.tolist(), dataset.validation.episodes) == ([30, 30], 1)
    kinds = dict.fromkeys(("observations", "actions", "qpos", "qvel"), "float32") | extras
    with np.load("x.npz") as file:
        assert {key: file[key].dtype.name if key in file else None for key in kinds} == kinds
        assert np.flatnonzero(file["terminals"]).tolist() == [29, 59]
    assert stitchrl.inspect_dataset("x.npz", replay=True).replay.median_error < 1e-3


def test_a_job_resumes_with_any_number_of_workers_and_leaves_no_file_until_then(cli, monkeypatch):
    whole = stitchrl.generate_dataset(NAME, episodes=30, seed=5, out="whole.npz").provenance.sha256
    monkeypatch.setitem(work.PIECE_ROWS, "pointmaze", 7 * 201)
    store, stored = jobs._store, []

    def stopping(units, *rest):
        if len(stored) == 2:
            raise KeyboardInterrupt
        stored.append(store(units, *rest))
        return units

    command = "data", "generate", NAME, "--episodes", 30, "--seed", 5, "--out", "new/x.npz", "--json"
    with monkeypatch.context() as patch:
        patch.setattr(jobs, "_store", stopping)
        assert cli(*command).status == 130
    assert [path.name[:16] for path in Path("new").iterdir()] == ["x.npz.unfinished"]
    monkeypatch.setattr(jobs, "SHORT", 0)
    resumed = cli(*command, "--workers", 3)
    assert resumed.json["sha256"] == whole and "42% was done before" in resumed.err
    assert resumed.json.items() <= stitchrl.inspect_dataset("new/x.npz").items()
    assert sorted(path.name for path in Path("new").iterdir()) == ["x-val.npz", "x.npz"]


def test_more_episodes_add_to_the_same_ones_and_a_changed_recipe_is_kept_apart():
    few, more = (stitchrl.generate_dataset(NAME, episodes=count) for count in (3, 5))
    np.testing.assert_array_equal(few.actions, more.actions[: 3 * 201])
    calm = stitchrl.generate_dataset(NAME, episodes=3, noise=0, length=20)
    assert calm.provenance.recipe == {"seed": 0, "episodes": 3, "noise": 0, "length": 20}
    np.testing.assert_allclose(np.linalg.norm(calm.actions, axis=1), 1, atol=1e-4)


def test_an_episode_that_diverges_is_played_again_and_the_others_are_kept(monkeypatch):
    recipe, numbers = replace(RECIPES[NAME], length=5), [(0, 0), (0, 1), (0, 2)]
    before, act = episodes.play(recipe, numbers)["qpos"].reshape(3, 5, 2), Maze._act

    def diverging(env, ids, actions):
        if np.isclose(env.qpos, before[1, 2]).all(1).any():
            raise stitchrl.DivergedError
        act(env, ids, actions)

    monkeypatch.setattr(Maze, "_act", diverging)
    after = episodes.play(recipe, numbers)["qpos"].reshape(3, 5, 2)
    assert (after == before).all((1, 2)).tolist() == [True, False, True]


def test_pictures_line_up_with_the_states(opengl, cli, monkeypatch):
    monkeypatch.setattr(work, "PICTURES_A_PIECE", 4)  # So that one piece holds rows of both splits.
    name, size = "visual-puzzle-3x3-play-v0", {"episodes": 2, "length": 3}
    pictures, states = (stitchrl.generate_dataset(own, **size) for own in (name, name.removeprefix("visual-")))
    (env := stitchrl.make_env(name).unwrapped).reset(seed=0)
    for drawn, source in ((pictures, states), (pictures.validation, states.validation)):
        np.testing.assert_array_equal(drawn.actions, source.actions)
        np.testing.assert_array_equal(drawn.observations, [env.restore(source.row(i)) for i in range(source.steps)])
    with np.load(states.provenance.path) as file:  # As the official file is: with no note.
        np.savez("theirs.npz", **{key: file[key] for key in file if "/" not in key and key != "stitchrl"})
    first = stitchrl.generate_dataset(name, states="theirs.npz", episodes=1)
    np.testing.assert_array_equal(first.observations, pictures.observations[:3])
    assert (first.provenance.source, first.provenance.recipe["states"]) == ("generate", "file")
    cli("data", "generate", "visual-puzzle-4x4-play-v0", "--states", "theirs.npz").refused("'qpos'", "30 columns")
    cli("data", "generate", "visual-puzzle-3x3-noisy-v0", "--states", states.provenance.path).refused("3x3-play")


def test_a_picture_shows_the_entrance_of_a_teleport_as_the_observation_does(opengl):
    name = "antmaze-teleport-navigate-v0"
    states = stitchrl.generate_dataset(name, episodes=1, length=2)
    jumped = states.extras["qpos"] + np.float32([[0], [4]]) * (np.arange(15) < 2)
    io.write(replace(states, extras=states.extras | {"qpos": jumped}, validation=None), Path("jumped.npz"))
    drawn = [
        stitchrl.generate_dataset(f"visual-{name}", states=path) for path in ("jumped.npz", states.provenance.path)
    ]
    np.testing.assert_array_equal(drawn[0].observations, drawn[1].observations)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("powderworld-hard-play-v0 --episodes 1900000", ("needs about 16,", "GB", "--episodes")),
        ("powderworld-easy-play-v0 --noise 0.1", ("no noise",)),
        ("antmaze-large-stitch-v0 --epsilon 0.1", ("no epsilon",)),
        ("cube-single-play-v0 --noise nan", ("--noise must be",)),
        ("cube-single-play-v0 --length 1", ("--length must be",)),
        ("cube-single-play-v0 --seed -1", ("--seed must be",)),
        ("cube-single-play-v0 --workers 0", ("--workers",)),
        ("cube-single-play-v0 --states x.npz", ("visual-",)),
        ("cube-single-play-singletask-v0", ("Generate cube-single-play-v0",)),
        ("cube-single-play-v0 --out ~/.ogbench/data/cube-single-play-v0.npz", ("official files",)),
    ],
)
def test_a_job_that_cannot_work_is_refused_before_it_starts(cli, home, words, message):
    cli("data", "generate", *words.split()).refused(*message)
    assert not list(home.rglob("*.unfinished*"))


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
