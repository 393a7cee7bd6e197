import json
import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest
from toys import TINY_FLAGS, save_hdf5, table

import stitchrl


def spoiled(key, row, value, **changes):
    arrays = table(**changes)
    arrays[key] = arrays[key].astype(float)
    arrays[key][row] = value
    return arrays


CHAIN = np.arange(61 * 3.0).reshape(61, 3)


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        (spoiled("observations", 7, np.nan), ["'observations', row 7"]),
        (spoiled("actions", 41, np.inf), ["'actions', row 41"]),
        (spoiled("rewards", 3, 1e39), ["'rewards', row 3"]),
        (spoiled("rewards", 45, np.nan, observations=CHAIN[:-1], next_observations=CHAIN[1:]), ["'rewards', row 45"]),
        (
            spoiled("next_observations", 25, np.nan, observations=CHAIN[:-1], next_observations=CHAIN[1:]),
            ["'next_observations', row 25"],
        ),
        (spoiled("terminals", 9, np.nan), ["'terminals'", "row 9"]),
        (table(actions=np.zeros((59, 1))), ["'actions' has 59 rows", "'observations' has 60"]),
        (table(rewards=np.zeros((60, 2))), ["'rewards'", "(60, 2)"]),
        (table(actions=np.array([b"left"] * 60)), ["'actions' must hold numbers"]),
        (table(actions=None), ["no 'actions'"]),
        (table(rewards=None), ["no 'rewards'", "gcivl"]),
        (table(0), ["is empty"]),
        (table(timeouts=np.ones(60)), ["no transitions"]),
        (table(actions=np.full((60, 2), 10**6)), ["limit", "floats"]),
        (table(observations=np.zeros((60, 32, 32, 3, 2), np.uint8)), ["height x width x channels"]),
    ],
)
def test_a_bad_table_is_refused_before_anything_is_written(cli, arrays, words):
    cli("train", "iql", save_hdf5("bad.hdf5", arrays), "--out", "run").refused("bad.hdf5", *words)
    assert not Path("run").exists()


def test_a_minari_fault_is_located_by_episode(cli):
    stitchrl.convert_dataset(save_hdf5("x.hdf5", table()), "x-v0")
    with h5py.File("x-v0/data/main_data.hdf5", "r+") as file:
        file["episode_2/observations"][5] = np.nan
    cli("train", "bc", "x-v0").refused("x-v0", "'episode_2/observations', row 5")
    with h5py.File("x-v0/data/main_data.hdf5", "r+") as file:
        del file["episode_1/observations"]
        file["episode_1/observations"] = np.zeros((19, 3))
    cli("train", "bc", "x-v0").refused("episode_1", "19 actions need 20")


@pytest.mark.parametrize("format", ["ogbench", "d4rl", "minari", "minari-arrow", "minari-parquet"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_cut_off_file_is_named(cli, format, share):
    name = {"ogbench": "cut.npz", "d4rl": "cut.hdf5"}.get(format, "cut")
    stitchrl.convert_dataset(save_hdf5("x.hdf5", table()), name, format=format)
    file = next(
        path for path in (Path(name), *Path(name).rglob("*_data.hdf5"), *Path(name).rglob("part-*")) if path.is_file()
    )
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    cli("data", "inspect", name).refused(name, "Export or download it again")


def test_inspect_lists_problems_and_succeeds(cli):
    found = cli("data", "inspect", save_hdf5("x.hdf5", spoiled("rewards", 3, np.nan, rows=50)), "--json").json
    assert [(p["key"], p["row"], p["fatal"]) for p in found["problems"]] == [
        ("rewards", 3, True),
        ("terminals", 49, False),
    ]
    assert (found["episodes"], found["steps"], found["mean_return"]) == (3, 50, None)


def test_an_unflagged_last_episode_is_kept_and_reported(cli):
    done = cli("train", "bc", save_hdf5("x.hdf5", table(50)), "--steps", 1, *TINY_FLAGS, "--json")
    assert done.json["dataset"]["steps"] == 50
    assert "the last episode (10 steps) has no end flag" in done.err


def test_data_that_does_not_fit_the_environment_is_refused(cli):
    save_hdf5("x.hdf5", table())
    cli("train", "bc", "x.hdf5", "--env", "pointmaze-medium-v0").refused("x.hdf5", "'observations'", "(3,)", "(2,)")
    save_hdf5("x.hdf5", table(actions=np.zeros(60, int)))
    cli("train", "bc", "x.hdf5", "--env", "Pendulum-v1").refused("'actions'", "discrete", "1 continuous")
    assert cli("data", "inspect", "x.hdf5", "--env", "Pendulum-v1", "--json").json["problems"][-1]["key"] == "env"
    save_hdf5("x.hdf5", table(actions=100 * table()["actions"]))
    cli("train", "bc", "x.hdf5", "--env", "Pendulum-v1").refused("'actions', row 0", "-2 to 2")


class Trap:
    def __reduce__(self):
        return Path("sprung").touch, ()


def test_pickles_are_never_loaded(cli):
    np.savez("x.npz", **table(observations=np.array([Trap()] * 60)))
    Path("x.pkl").write_bytes(pickle.dumps(Trap()))
    cli("data", "inspect", "x.npz").refused("'observations'", "Pickles")
    cli("data", "inspect", "x.pkl").refused("Pickles")
    assert not Path("sprung").exists()


@pytest.mark.parametrize(
    ("spec", "scored"),
    [
        ({"id": "Pendulum-v1", "entry_point": "trap:make", "max_episode_steps": 5}, True),
        ({"id": "Custom-v0", "entry_point": "trap:make"}, False),
        ({"id": "trap:Pendulum-v1"}, False),
        ({"id": "trap.py:make"}, False),
        ({"id": "Pendulum-v1", "additional_wrappers": [{"name": "Trap", "entry_point": "trap:make"}]}, False),
        ({"id": "Hopper-v5", "kwargs": {"xml_file": "./trap.xml"}}, False),
    ],
)
def test_a_minari_environment_is_made_only_from_a_known_id(cli, monkeypatch, tmp_path, spec, scored):
    Path("trap.py").write_text("open('sprung', 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    stitchrl.convert_dataset(save_hdf5("x.hdf5", table()), "x-v0")
    file = Path("x-v0/data/metadata.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"env_spec": json.dumps(spec)}))
    result = cli("train", "bc", "x-v0", "--steps", 1, *TINY_FLAGS, "--json").json
    assert (result["score"] is not None, result["protocol"].startswith("not scored")) == (scored, not scored)
    assert not Path("sprung").exists()


def test_nothing_is_overwritten(cli):
    Path("taken.npz").write_text("mine")
    Path("other-val.npz").write_text("mine")
    cli("data", "convert", save_hdf5("x.hdf5", table()), "taken.npz").refused("taken.npz exists")
    cli("data", "generate", "pointmaze-medium-stitch-v0", "--out", "other.npz").refused("other-val.npz exists")
    cli("train", "bc", "x.hdf5", "--out", ".").refused("in use")
    assert Path("taken.npz").read_text() == Path("other-val.npz").read_text() == "mine"
