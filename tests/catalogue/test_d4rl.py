"""Names, checksums, true episodes, and which environment may score what."""

import csv
import hashlib
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from toys import ROOT

import stitchrl
from stitchrl.catalogue import d4rl, relabel
from stitchrl.data import io
from stitchrl.envs.registry import ENVS


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("STITCHRL_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("D4RL_DATASET_DIR", str(tmp_path / "d4rl"))


@pytest.fixture
def publish(monkeypatch):
    """Saves these arrays where D4RL keeps the file of that name, and makes the catalogue expect them."""

    def save(name, rows, width, action_size=2, **arrays):
        entry, rng = d4rl.table()[name], np.random.default_rng(0)
        (path := entry.official_paths[1]).parent.mkdir(exist_ok=True)
        usual = {"observations": rng.random((rows, width), "f"), "actions": rng.random((rows, action_size), "f")}
        with h5py.File(path, "w") as file:
            for key, array in (usual | {"rewards": np.zeros(rows, "f"), "terminals": np.zeros(rows)} | arrays).items():
                file.create_dataset(key, data=array, compression="gzip")
        if entry.sha256:
            monkeypatch.setitem(
                d4rl.table(), name, entry._replace(sha256=hashlib.sha256(path.read_bytes()).hexdigest())
            )
        return path

    return save


def marks(rows, *at):
    return np.isin(np.arange(rows), at)


def test_every_name_is_listed_with_its_environment_or_says_that_it_has_none(cli):
    listed = {row["name"]: row for row in cli("list", "datasets", "--json").json}
    assert len(d4rl.table()) == 155 and "D4RL/pen/human-v2" in listed
    for name in d4rl.table():
        simulated = not name.startswith(("carla", "bullet", "minigrid"))
        assert (listed[name]["env"] == name and name in ENVS) if simulated else listed[name]["note"] == "no environment"
    assert listed["hopper-medium-v1"]["note"] == "replaced by hopper-medium-v2"
    assert all(
        entry.fault.endswith(f"Use {entry.replacement}.") and "None" not in entry.fault
        for entry in d4rl.table().values()
        if entry.replacement
    )
    with pytest.raises(stitchrl.UserError, match="CARLA needs its own server"):
        stitchrl.make_env("carla-town-v0")


def test_files_and_references_are_the_published_ones():
    if not (table := ROOT.parent / "shared/facts/d4rl_datasets.csv").exists():
        pytest.skip("the published table is absent")
    for name, url, *returns in list(csv.reader(table.read_text().splitlines()))[1:]:
        entry = d4rl.table()[name]
        assert url.endswith(f"/offline_rl/{entry.file}")
        assert not returns[0] or entry.references == tuple(map(float, returns))


def test_a_file_with_another_checksum_is_refused_with_both(publish, cli):
    path = publish("hopper-medium-v2", 50, 11, 3)
    found = cli("data", "inspect", "hopper-medium-v2", "--json").json
    assert (found["source"], found["env"]) == ("official", "hopper-medium-v2")
    assert cli("data", "inspect", shutil.copy(path, "renamed.hdf5"), "--json").json["name"] == "hopper-medium-v2"
    path.write_bytes(cut := path.read_bytes()[:-100])
    for command in ("inspect", "download"):
        cli("data", command, "hopper-medium-v2").refused(found["sha256"], hashlib.sha256(cut).hexdigest())


def test_a_file_that_only_has_the_name_is_the_users_own(publish):
    original = d4rl.table()["hopper-medium-v2"]
    path = publish("hopper-medium-v2", 50, 11, 3)
    d4rl.table()["hopper-medium-v2"] = original
    found = stitchrl.inspect_dataset(path)
    assert (found.name, found.source, found.env) == ("", "file", None)


def test_a_remembered_checksum_is_forgotten_when_the_file_changes(monkeypatch):
    monkeypatch.setattr(io, "MIN_BYTES", 1)
    monkeypatch.setattr(io, "SETTLED", 0)
    (file := Path("file")).write_text("first")
    assert io.checksum(file) == io.checksum(file) == hashlib.sha256(b"first").hexdigest()
    assert len(list(Path("home/cache/checksums").iterdir())) == 1
    file.write_text("changed")
    assert io.checksum(file) == hashlib.sha256(b"changed").hexdigest()


def test_a_superseded_version_names_its_replacement(publish, cli):
    publish("hopper-medium-v1", 50, 11, 3, terminals=marks(50, 49))
    (problem,) = stitchrl.inspect_dataset("hopper-medium-v1").problems
    assert "Use hopper-medium-v2" in problem["message"] and not problem["fatal"]
    cli("data", "generate", "antmaze-umaze-v0").refused("Use antmaze-umaze-v2")
    cli("data", "generate", "door-human-v1").refused("cannot be remade")
    cli("data", "inspect", "door-human-v1").refused("stitchrl data download door-human-v1")


def test_an_old_file_with_no_timeouts_is_cut_at_the_limit(publish):
    publish("hopper-medium-v0", 2600, 11, 3, terminals=marks(2600, 99, 1099))
    data = stitchrl.load_dataset("hopper-medium-v0")
    assert data.ends.tolist() == [100, 1100, 2100, 2600] and data.terminated.tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize(("version", "timeouts"), [(0, (9, 19)), (2, (11, 23))])
def test_the_ant_walks_through_the_goal_and_is_never_paired_across_a_reset(publish, version, timeouts):
    seen = np.ones((30, 29), "f")
    seen[:, 0], seen[[0, 12, 24], 7:15], goal = np.arange(30) / 30, 0.05, marks(30, 5, 6, 7)
    flags = {"terminals": goal, "timeouts": marks(30, *timeouts)}
    publish(name := f"antmaze-umaze-v{version}", 30, 29, 8, observations=seen, rewards=goal * 1.0, **flags)
    data = stitchrl.load_dataset(name)
    assert data.ends.tolist() == [12, 24, 30] and not data.terminated.any()
    assert stitchrl.load_dataset(data).provenance.source == "official"
    batch = next(stitchrl.data.Transitions(2000).batches(relabel.ended_at_successes(data)))
    rows = np.rint(30 * batch.obs[:, 0])
    assert set(rows) == set(range(30)) - {11, 23, 29} and set(rows[batch.terminated]) == {5, 6, 7}
    stitchrl.convert_dataset(name, "copy.hdf5")
    with h5py.File("copy.hdf5") as copy:
        assert all(np.array_equal(copy[key], array) for key, array in flags.items())


def test_other_flags_that_are_not_terminations(publish):
    publish("kitchen-mixed-v0", 20, 60, 9, terminals=marks(20, 9, 19) * 1.0, infos=np.arange(20) // 10)
    kitchen = stitchrl.load_dataset("kitchen-mixed-v0")
    assert kitchen.ends.tolist() == [10, 20] and kitchen.truncated.all() and not kitchen.terminated.any()
    publish("flow-ring-random-v0", 1000, 3, 1, terminals=np.arange(1000) % 500 >= 99)
    ring = stitchrl.load_dataset("flow-ring-random-v0")
    assert ring.ends.tolist() == [500, 1000] and not ring.terminated.any()


def test_carla_loads_as_pictures_and_trains_unscored(publish):
    pictures = np.random.default_rng(0).integers(256, size=(60, 48, 48, 3), dtype=np.uint8)
    publish("carla-lane-v0", 60, 1, observations=pictures.reshape(60, -1) / np.float32(255), terminals=marks(60, 59))
    np.testing.assert_array_equal(stitchrl.load_dataset("carla-lane-v0").observations, pictures)
    result = stitchrl.train("iql", "carla-lane-v0", preset="quick", steps=2, hidden=[8], **{"batch.size": 4})
    assert result.score is None and "CARLA" in result.protocol and result.transforms["observations"] == "obs / 255"
    assert stitchrl.load_policy(result)(pictures[0]).shape == (2,)


def test_big_gzipped_arrays_read_as_h5py_reads_them(publish):
    path = publish("maze2d-open-v0", 100_001, 4, **{"infos/count": np.arange(400_004).reshape(-1, 2, 2).astype(">i4")})
    data = stitchrl.load_dataset("maze2d-open-v0")
    with h5py.File(path) as file:
        assert np.array_equal(data.observations, file["observations"]) and np.array_equal(
            data.extras["count"], file["infos/count"]
        )


def test_data_is_scored_only_in_its_own_task(publish, cli):
    publish("hopper-medium-v2", 50, 11, 3, terminals=marks(50, 49))
    train = "train", "bc", "hopper-medium-v2", "--steps", 1, "--eval-episodes", 1
    cli(*train, "--env", "Hopper-v5").refused("belongs to hopper-medium-v2", "my_file.py:make")
    result = cli(*train, "--env", "hopper-expert-v2", "--json").json
    assert "0 is -20.27, 100 is 3234.30" in result["protocol"]
    cli("evaluate", result["out"], "--env", "Hopper-v4").refused("another task")
    stitchrl.collect_dataset("random", "Hopper-v5", episodes=1, out="today.hdf5")
    cli("train", "bc", "today.hdf5", "--env", "hopper-medium-v2").refused("belongs to Hopper-v5")


def test_a_run_keeps_the_environment_that_it_began_with(publish, monkeypatch):
    """As one does that was begun before the file was recognised."""
    path, settings = publish("maze2d-open-v0", 50, 4), {"out": "run", "hidden": [4]}
    with monkeypatch.context() as patch:
        patch.setattr(d4rl, "by_file_name", lambda _: None)
        stitchrl.train("bc", path, steps=1, **settings)
    assert stitchrl.train("bc", path, steps=2, **settings).score is None
