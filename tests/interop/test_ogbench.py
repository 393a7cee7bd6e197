import shutil
from pathlib import Path

import numpy as np
import ogbench as oracle
import pytest
from hosting import hosting
from toys import TINY

import stitchrl
from stitchrl.catalogue import relabel
from stitchrl.data import Transitions
from stitchrl.envs.registry import tasks_of
from stitchrl.interop import ogbench

pytestmark = pytest.mark.filterwarnings("ignore:.*(Box|WARN)")


def publish(name, folder, task=2):
    """Files in the published layout, whose states wander around a task's goal."""
    env, rng, rows = name.rsplit("-", 2)[0] + "-v0", np.random.default_rng(0), 60
    envs = stitchrl.make_vector_env(env.removeprefix("visual-"), 1)
    Path(folder).mkdir(parents=True, exist_ok=True)
    for suffix in ("", "-val"):
        arrays = {"terminals": np.isin(np.arange(rows), (19, 20, 59)), "observations": rng.random((rows, 1)) * 255}
        if "powder" in name:
            arrays |= {"actions": rng.integers(8, size=rows), "terminals": arrays["terminals"].astype(np.int32)}
        else:
            tasks, scale = tasks_of(env), 0.4 if "ant" in name else 0.02
            qpos, buttons = (np.zeros((rows, size)) for size in tasks.criterion.needs.values())
            tasks.criterion.impose(np.arange(rows), qpos, buttons, tasks.goals[task - 1])
            arrays |= {"qpos": (qpos + rng.normal(0, scale, qpos.shape)).astype(np.float32)}
            arrays |= {"qvel": rng.random((rows, envs.qvel.shape[1]), np.float32)}
            arrays |= {"actions": rng.random((rows, *envs.single_action_space.shape), np.float32)}
            arrays |= {"observations": rng.random((rows, *envs.single_observation_space.shape), np.float32) * 9}
            if buttons.shape[1]:
                arrays["button_states"] = (buttons != (rng.random(buttons.shape) < 0.1)).astype(np.int64)
        np.savez_compressed(Path(folder, f"{name}{suffix}.npz"), **arrays)


def assert_same(ours, theirs):
    assert ours.keys() == theirs.keys()
    for key, array in theirs.items():
        np.testing.assert_array_equal(ours[key], array, strict=True)


@pytest.mark.parametrize(
    ("name", "task"),
    [
        ("antmaze-large-stitch", 1),
        ("antsoccer-arena-navigate", 4),
        ("cube-double-play", 2),
        ("scene-noisy", 2),
        ("puzzle-3x3-play", 4),
    ],
)
def test_arrays_are_the_oracles_in_every_form(name, task):
    publish(f"{name}-v0", "data", task)
    for form in ("", "-oraclerep", "-singletask", "-singletask-task3"):
        env = oracle.make_env_and_datasets(f"{name}{form}-v0", env_only=True)
        for options in ({}, {"compact_dataset": True, "add_info": True}, {"add_info": True}):
            arguments = {"dataset_dir": "data", "dataset_only": True, "cur_env": env, **options}
            theirs = oracle.make_env_and_datasets(f"{name}{form}-v0", **arguments)
            for pair in zip(ogbench.make_env_and_datasets(f"{name}{form}-v0", **arguments), theirs, strict=True):
                assert_same(*pair)
        assert form != "-singletask" or set(theirs[0]["masks"]) == {0, 1}


@pytest.mark.parametrize("name", ["powderworld-easy-play-v0", "visual-scene-play-v0"])
def test_image_datasets_get_the_oracles_types(name):
    publish(name, "data")
    ours, theirs = (
        module.make_env_and_datasets(name, dataset_path=f"data/{name}.npz", dataset_only=True)
        for module in (ogbench, oracle)
    )
    assert_same(ours[1], theirs[1])
    assert_same(
        ogbench.load_dataset(f"data/{name}.npz", np.float64), oracle.load_dataset(f"data/{name}.npz", np.float64)
    )


@pytest.mark.usefixtures("opengl")
def test_the_originals_way_of_working(monkeypatch, tmp_path):
    name = "humanoidmaze-large-navigate-v0"
    publish(name, "published")
    monkeypatch.setenv("HOME", str(tmp_path))
    with hosting({path.name: path.read_bytes() for path in Path("published").iterdir()}) as host:
        monkeypatch.setenv("STITCHRL_MIRROR", host.url)
        env, train, held_out = ogbench.make_env_and_datasets(name, max_episode_steps=3)
        ogbench.download_datasets([name], dataset_dir="~/elsewhere")
    assert len(train["actions"]) == len(held_out["actions"]) == 57
    assert Path(f".ogbench/data/{name}.npz").exists() and Path(f"elsewhere/{name}-val.npz").exists()
    theirs = oracle.make_env_and_datasets(name, env_only=True)
    assert env.unwrapped.task_infos == theirs.unwrapped.task_infos
    obs, info = env.reset(options={"task_id": 2, "render_goal": True})
    assert info["goal"].shape == obs.shape and info["goal_rendered"].shape == env.render().shape == (200, 200, 3)
    steps = [env.step(env.action_space.sample()) for _ in range(3)]
    theirs.reset()
    assert [step[3] for step in steps] == [False, False, True]
    assert steps[0][4].keys() >= theirs.step(env.action_space.sample())[4].keys()
    env.unwrapped.set_state(steps[1][4]["prev_qpos"], steps[1][4]["prev_qvel"])
    np.testing.assert_array_equal(env.step(np.zeros(21))[4]["prev_qpos"], steps[0][4]["qpos"])


def test_bad_names_and_files_are_refused():
    with pytest.raises(stitchrl.UserError, match="Did you mean cube-double-play-v0"):
        ogbench.make_env_and_datasets("cube-doubel-play-v0")
    publish("cube-single-play-v0", ".")
    with pytest.raises(stitchrl.UserError, match="'qpos', of 28 columns"):
        ogbench.make_env_and_datasets("cube-double-play-singletask-v0", dataset_path="cube-single-play-v0.npz")
    Path("cut.npz").write_bytes(Path("cube-single-play-v0.npz").read_bytes()[:-99])
    np.savez("open.npz", observations=np.zeros((3, 1)), actions=np.zeros((3, 1)), terminals=np.zeros(3))
    for file, message in (("cut.npz", "truncated"), ("open.npz", "last row"), ("missing.npz", "no file")):
        with pytest.raises(stitchrl.UserError, match=message):
            ogbench.load_dataset(file)


def test_our_own_loader_relabels_alike_and_learners_stop_bootstrapping_at_successes(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("STITCHRL_HOME", str(tmp_path))
    publish("cube-double-play-v0", "datasets/official")
    name = "cube-double-play-singletask-v0"
    data, (_, theirs, _) = (
        stitchrl.load_dataset(name),
        oracle.make_env_and_datasets(name, "datasets/official", compact_dataset=True),
    )
    np.testing.assert_array_equal(data.rewards, theirs["rewards"])
    assert (data.episodes, data.provenance.name, stitchrl.inspect_dataset(name).env) == (
        3,
        name,
        "cube-double-singletask-v0",
    )
    batch = next(Transitions(size=2000).batches(relabel.ended_at_successes(data)))
    rows = (batch.obs[:, None] == theirs["observations"]).all(-1).argmax(1)
    np.testing.assert_array_equal(batch.terminated, theirs["masks"][rows] == 0)
    going = ~batch.terminated
    np.testing.assert_array_equal(batch.next_obs[going], theirs["observations"][rows[going] + 1])
    assert set(rows) >= set(np.flatnonzero(theirs["valids"])) and theirs["valids"][rows[going]].all()
    other = "cube-double-play-singletask-task5-v0"
    assert "no row completes the task" in cli("data", "inspect", other).out
    stitchrl.train("iql", name, steps=2, env="none", out="run", **TINY)
    stitchrl.train("dt", name, steps=2, env="none", out="dt", width=8, layers=1, batch_size=2)
    assert stitchrl.load_policy("dt").controller.target == data.returns.max()
    with pytest.raises(stitchrl.UserError, match="labels"):
        stitchrl.train("iql", other, steps=2, env="none", out="run", **TINY)


def test_replay_tells_the_right_environment_from_the_wrong_one(cli, maze):
    replay = cli("data", "inspect", maze, "--replay", "--json").json["replay"]
    assert replay["rows"] == 1000 and replay["max_error"] < 1e-4
    assert stitchrl.inspect_dataset(maze, env="pointmaze-large-v0", replay=True).replay.max_error > 0.1
    shutil.copy(Path(__file__).parent.parent / "envs/traces/antmaze-large.npz", "ant.npz")
    assert "median_error" in cli("data", "inspect", "ant.npz", "--replay", "--env", "antmaze-large-v0").out
    cli("data", "inspect", "ant.npz", "--replay").refused("--env")
    assert stitchrl.inspect_dataset("ant.npz", env="scene-v0", replay=True).replay is None
