import json
import shutil
import tempfile
from pathlib import Path

import gymnasium
import h5py
import minari
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage
from toys import save_hdf5, table

import stitchrl
from stitchrl.data import Dataset, Transitions, cache, io

NAMES = {"ogbench": "x.npz", "d4rl": "x.hdf5", "minari": "x-v0", "minari-arrow": "x-v0", "minari-parquet": "x-v0"}


@st.composite
def datasets(draw):
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    final = draw(st.booleans())
    ends = np.cumsum(np.array(draw(st.lists(st.integers(1, 5), min_size=1, max_size=4))) + final)
    rows, episodes = ends[-1], len(ends)
    plain = rng.normal(size=(rows, 3)).astype(draw(st.sampled_from(["float32", "float64"])))
    named = {"arm/joints": plain, "camera": rng.integers(256, size=(rows, 2, 2, 3), dtype=np.uint8)}
    actions = draw(st.sampled_from([rng.normal(size=(rows, 2)).astype("float32"), rng.integers(4, size=rows)]))
    rewards = draw(st.sampled_from([None, rng.normal(size=rows)]))
    if final:
        actions[ends - 1] = 0
        if rewards is not None:
            rewards[ends - 1] = 0
    extras = draw(
        st.sampled_from([{}, {"qpos": rng.normal(size=(rows, 2, 2)), "part/success": rng.random(rows) < 0.5}])
    )
    flags = rng.random((2, episodes)) < 0.5
    return Dataset(draw(st.sampled_from([plain, named])), actions, ends, *flags, rewards, final, extras)


def assert_same(found, expected):
    assert found.final_observations == expected.final_observations
    assert found.arrays().keys() == expected.arrays().keys()
    for key, array in expected.arrays().items():
        np.testing.assert_array_equal(found.arrays()[key], array, err_msg=key, strict=True)
    for key in ("ends", "terminated", "truncated"):
        np.testing.assert_array_equal(getattr(found, key), getattr(expected, key), err_msg=key)


@given(datasets(), st.lists(st.sampled_from(list(NAMES)), min_size=2, max_size=2))
@settings(max_examples=150, deadline=None, derandomize=True, database=None)
def test_conversions_keep_every_step_boundary_and_extra(original, formats):
    dataset = original
    with tempfile.TemporaryDirectory() as folder:
        for number, format in enumerate(formats):
            io.write(dataset, path := Path(folder, str(number), NAMES[format]), format)
            assert_same(dataset := io.read(path), original)


@pytest.mark.parametrize(
    ("name", "episodes", "steps", "mean_return", "problems"),
    [
        ("minari/D4RL/door/human-v2", 25, 6729, 802.81, 0),
        ("d4rl/maze2d-umaze-v1-sparse.hdf5", 137, 10000, 815 / 137, 2),
        ("d4rl/soccer_physical_10_episodes.hdf5", 20, 20000, 713.39, 5),
    ],
)
def test_real_files_give_their_known_counts_in_every_format(real, name, episodes, steps, mean_return, problems):
    assert len(stitchrl.inspect_dataset(real / name).problems) == problems
    for format, out in NAMES.items():
        stitchrl.convert_dataset(real / name, Path(format, out), format=format)
        found = stitchrl.inspect_dataset(Path(format, out))
        assert (found.episodes, found.steps) == (episodes, steps)
        assert found.mean_return == pytest.approx(mean_return, abs=0.01)


def test_d3rlpys_doubled_terminals_do_not_split_episodes(real):
    found = stitchrl.inspect_dataset(real / "d3rlpy/cartpole_v1.1.0.h5")
    assert (found.episodes, found.terminated, found.mean_return) == (1582, 1448, pytest.approx(63.13, abs=0.01))


def test_the_door_keeps_its_environment_and_start_states_through_other_formats(real):
    original = io.read(real / "minari/D4RL/door/human-v2")
    stitchrl.convert_dataset(original.provenance.path, "door.hdf5")
    stitchrl.convert_dataset("door.hdf5", "door-v0")
    assert io.read(Path("door-v0")).metadata == original.metadata
    assert minari.MinariDataset("door-v0/data").env_spec.id == "AdroitHandDoor-v1"


@pytest.mark.parametrize("storage", ["hdf5", "arrow", "parquet"])
def test_we_read_what_minari_writes_and_it_reads_what_we_write(storage):
    spaces, rng = gymnasium.spaces, np.random.default_rng(0)
    pair = spaces.Tuple([spaces.Box(-9, 9, (2, 2), np.float64), spaces.Discrete(3)])
    space = spaces.Dict(pair=pair, image=spaces.Box(0, 255, (32, 32, 3), np.uint8))
    Path("theirs").mkdir()
    theirs = MinariStorage.new(Path("theirs/data").absolute(), space, spaces.Discrete(5), data_format=storage)

    def episode(steps):
        image = rng.integers(256, size=(steps + 1, 32, 32, 3), dtype=np.uint8)
        return EpisodeBuffer(
            observations={
                "pair": (rng.normal(size=(steps + 1, 2, 2)), rng.integers(3, size=steps + 1)),
                "image": image,
            },
            actions=rng.integers(5, size=steps),
            rewards=list(rng.normal(size=steps)),
            terminations=list(np.arange(steps) == steps - 1),
            truncations=[False] * steps,
            infos={"qpos": rng.normal(size=(steps + 1, 2))},
        )

    theirs.update_episodes([episode(steps) for steps in range(1, 13)])  # Past 10, where names sort wrongly.
    stitchrl.convert_dataset("theirs", "ours-v0", format="minari" + f"-{storage}" * (storage != "hdf5"))
    assert stitchrl.load_dataset("theirs").lengths.tolist() == list(range(1, 13))
    for expected, found in zip(theirs.get_episodes(range(12)), minari.MinariDataset("ours-v0/data"), strict=True):
        for key in ("observations", "actions", "rewards", "terminations", "truncations", "infos"):
            np.testing.assert_equal(getattr(found, key), expected[key], err_msg=key)


def test_minari_gets_no_invented_transition():
    arrays = table(4, terminals=np.array([0, 1, 0, 0]), timeouts=np.array([0, 0, 0, 1]))
    stitchrl.convert_dataset(save_hdf5("x.hdf5", arrays), "x-v0")
    fell, timed_out = minari.MinariDataset("x-v0/data")
    assert (len(fell), fell.terminations.tolist()) == (2, [False, True])
    np.testing.assert_array_equal(timed_out.observations, arrays["observations"][2:])


def test_ogbench_reads_what_we_write(maze):
    import ogbench

    theirs, ours = ogbench.load_dataset(maze, add_info=True), stitchrl.load_dataset(maze)
    assert theirs["observations"].shape == theirs["qvel"].shape == (20 * 1000, 2)
    np.testing.assert_array_equal(theirs["next_observations"], np.delete(ours.observations, ours.starts, axis=0))


def test_a_reset_that_no_flag_marks_ends_the_episode():
    obs = np.array([[0.0], [1], [10], [11]])
    arrays = table(
        4, rewards=np.arange(4.0), observations=obs, next_observations=obs + 1, timeouts=np.array([0, 0, 0, 1])
    )
    dataset = stitchrl.load_dataset(save_hdf5("x.hdf5", arrays))
    assert dataset.observations.ravel().tolist() == [0, 1, 2, 10, 11, 12]
    assert [(p["key"], p["row"]) for p in stitchrl.inspect_dataset("x.hdf5").problems] == [("terminals", 1)]


def test_flags_may_be_floats_or_columns_and_the_table_may_be_an_npz():
    clean = stitchrl.load_dataset(save_hdf5("clean.hdf5", arrays := table(terminals=np.arange(60) == 4)))
    columns = {key: arrays[key].astype("float32")[:, None] for key in ("rewards", "terminals", "timeouts")}
    assert_same(stitchrl.load_dataset(save_hdf5("columns.H5", arrays | columns)), clean)
    np.savez("flat.npz", **arrays)
    assert_same(stitchrl.load_dataset("flat.npz"), clean)
    np.savez("renamed.npz", **{key.replace("timeouts", "truncations"): array for key, array in arrays.items()})
    assert_same(stitchrl.load_dataset("renamed.npz"), clean)
    assert clean.terminated.tolist() == [True, False, False, False]


def test_a_policys_weights_in_a_d4rl_file_are_carried_along():
    weights = {"metadata/policy/fc0/weight": np.ones((60, 3)), "metadata/algorithm": "SAC"}
    stitchrl.convert_dataset(save_hdf5("x.hdf5", table() | weights), "y.npz")
    stitchrl.convert_dataset("y.npz", "z.hdf5")
    dataset = stitchrl.load_dataset("z.hdf5")
    assert dataset.extras == {}
    assert dataset.metadata["attachments"] == {
        "metadata/algorithm": "SAC",
        "metadata/policy/fc0/weight": [[1] * 3] * 60,
    }


def test_big_files_unpack_once_into_a_disposable_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("STITCHRL_HOME", str(tmp_path / "home"))
    direct = io.read(path := Path(save_hdf5("x.hdf5", table())))
    monkeypatch.setattr(cache, "MIN_BYTES", 0)
    io.read(path)
    with monkeypatch.context() as patch:
        patch.setattr(io.d4rl, "read", None)
        again = io.read(path)
    assert isinstance(again.observations.base, np.memmap)
    assert_same(again, direct)
    assert next(Transitions(8).batches(again)).reward.tolist() == [1] * 8
    shutil.rmtree(tmp_path / "home" / "cache")
    assert_same(io.read(path), direct)
    save_hdf5("x.hdf5", table(rewards=np.zeros(60)))
    assert io.read(path).returns.tolist() == [0, 0, 0]


def test_a_minari_id_is_found_in_minaris_own_folder(monkeypatch, tmp_path):
    stitchrl.convert_dataset(save_hdf5("x.hdf5", table()), "root/team/task-v0")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "root"))
    assert stitchrl.load_dataset("team/task-v0").steps == 60
    assert json.loads(Path("root/team/task-v0/data/metadata.json").read_text())["total_episodes"] == 3


def test_many_episodes_are_cached_however_small_and_stay_editable(monkeypatch, tmp_path):
    monkeypatch.setenv("STITCHRL_HOME", str(tmp_path / "home"))
    stitchrl.convert_dataset(save_hdf5("x.hdf5", table()), path := Path("x-v0"))
    direct = io.read(path)
    monkeypatch.setattr(cache, "MIN_EPISODES", 3)
    io.read(path)
    monkeypatch.setattr(io.minari, "read", None)
    again = io.read(path)
    assert_same(again, direct)
    assert (again.metadata, again.provenance) == (direct.metadata, direct.provenance)
    again.rewards[:] = 0
    assert io.read(path).returns.tolist() == [20] * 3


@pytest.mark.parametrize("source", ["gone.hdf5", "."])
def test_a_virtual_array_is_read_only_from_its_own_file(source):
    with h5py.File(save_hdf5("x.hdf5", table(rewards=None, paid=np.ones(60))), "a") as file:
        layout = h5py.VirtualLayout((60,), float)
        layout[:] = h5py.VirtualSource(source, "paid", (60,))
        file.create_virtual_dataset("rewards", layout)
    if source == ".":
        assert stitchrl.load_dataset("x.hdf5").returns.tolist() == [20] * 3
    else:
        with pytest.raises(stitchrl.UserError, match="'rewards' keeps its values in another file"):
            stitchrl.load_dataset("x.hdf5")


def test_a_share_of_a_replay_is_handed_on_without_reading_the_rest(monkeypatch):
    frames, flags = np.ones((40, 8, 8), np.uint8), np.ones(2, bool)
    io.write(
        Dataset(frames, np.zeros(40, int), np.array([20, 40]), flags, ~flags, np.ones(40)), Path("x"), "dqn-replay"
    )
    whole, half = map(stitchrl.load_dataset, ("x", "x@50%"))
    assert stitchrl.load_dataset(whole).provenance == whole.provenance
    monkeypatch.setattr(io.dqn_replay, "read", None)
    assert stitchrl.load_dataset(half).steps == 20
