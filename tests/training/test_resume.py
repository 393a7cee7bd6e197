import errno
import json
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import filelock
import numpy as np
import pytest
import yaml
from toys import ROOT, TINY, TINY_FLAGS, contents, save_hdf5, table

import stitchrl
from stitchrl import files, tensors
from stitchrl.nn import precision
from stitchrl.training import checkpoint
from stitchrl.workflows import train as train_module


def saved_step(run="run"):
    file = Path(run, "seed-0", checkpoint.FILE)
    return tensors.load(file, "checkpoint", 1)[1]["step"] if file.exists() else 0


@pytest.fixture
def logs():
    return save_hdf5("logs.hdf5", table())


def test_signals_and_a_full_disk_lose_nothing_but_time(logs, optimised):
    command = [
        sys.executable,
        "-m",
        "stitchrl",
        "train",
        "iql",
        logs,
        *TINY_FLAGS,
        "--steps",
        "60000",
        "--log-every",
        "700",
    ]
    subprocess.run([*command, "--out", "whole"], check=True, capture_output=True)
    for number, every, status in ((signal.SIGKILL, "0", -9), (signal.SIGINT, "999", 130), (signal.SIGTERM, "999", -15)):
        before, deadline = saved_step(), time.monotonic() + 120
        process = subprocess.Popen(
            [*command, "--out", "run", "--checkpoint-seconds", every],
            stderr=subprocess.PIPE,
        )
        while saved_step() == before and time.monotonic() < deadline:
            time.sleep(0.005)
        process.send_signal(number)
        assert b"Traceback" not in process.communicate()[1]
        assert process.returncode == status and before < saved_step() < 60000
    limit = f"import resource; resource.setrlimit({resource.RLIMIT_FSIZE}, (9000, 9000)); import stitchrl.__main__"
    before = saved_step()
    full = subprocess.run([sys.executable, "-c", limit, *command[3:], "--out", "run"], capture_output=True, text=True)
    assert (full.returncode, saved_step()) == (1, before) and "The disk is full" in full.stderr
    subprocess.run([*command, "--out", "run"], check=True, capture_output=True)
    assert contents("run") == contents("whole")
    assert not list(Path("run").rglob(".partial*"))


def test_a_failure_at_any_write_is_recovered_from(maze, monkeypatch):
    options = {"steps": 6, "eval_every": 4, "log_every": 3, "eval_episodes": 1, "env": "short.py:make", **TINY}
    Path("short.py").write_text(
        "import stitchrl\ndef make(): return stitchrl.make_env('pointmaze-medium-v0', max_episode_steps=3)"
    )
    write, writes = files.write, []

    def failing(path, content):
        writes.append(path)
        if len(writes) == fail_at:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content)

    monkeypatch.setattr(files, "write", failing)
    fail_at, engines = 0, {}
    build = train_module.Engine
    monkeypatch.setattr(train_module, "Engine", lambda *args: engines.get(0) or engines.setdefault(0, build(*args)))
    expected = stitchrl.train("gcbc", maze, out="whole", **options)
    for fail_at in range(1, len(writes) + 1):
        writes.clear()
        with pytest.raises(OSError, match="No space"):
            stitchrl.train("gcbc", maze, out=f"run{fail_at}", **options)
        assert stitchrl.train("gcbc", maze, out=f"run{fail_at}", **options).scores == expected.scores
        assert contents(f"run{fail_at}") == contents("whole")


def test_more_steps_and_seeds_extend_a_run(maze):
    options = {"eval_every": 10, "log_every": 4, "eval_episodes": 1, **TINY}
    whole = stitchrl.train("gcbc", maze, steps=20, seeds=2, out="whole", **options)
    stitchrl.train("gcbc", maze, steps=13, out="parts", **options)
    assert stitchrl.train("gcbc", maze, steps=20, seeds=2, out="parts", **options).scores == whole.scores
    assert contents("parts") == contents("whole")
    stitchrl.train("gcbc", maze, steps=20, seed=1, out="alone", **options)
    assert contents("alone")["seed-1/policy.safetensors"] == contents("whole")["seed-1/policy.safetensors"]


def test_seeds_that_train_together_resume_from_different_steps(logs, monkeypatch):
    execute = train_module.Training.execute
    monkeypatch.setattr(train_module.Training, "execute", lambda self, together: execute(self, True))
    for out, steps in (("whole", 20), ("early", 7), ("parts", 12)):
        stitchrl.train("bc", logs, steps=steps, seeds=2, out=out, **TINY)
    shutil.copytree("early/seed-1", "parts/seed-1", dirs_exist_ok=True)
    stitchrl.train("bc", logs, steps=20, seeds=2, out="parts", **TINY)
    assert contents("parts") == contents("whole")


def test_anything_else_is_refused_by_name(cli, logs):
    def train(*flags, algorithm="iql"):
        return cli(
            "train",
            algorithm,
            logs,
            *TINY_FLAGS,
            "--steps",
            4,
            "--seeds",
            2,
            "--precision",
            "float32",
            "--out",
            "run",
            *flags,
        )

    assert train().status == 0
    before = contents("run")
    train("--expectile", 0.9).refused("expectile was 0.7 and is now 0.9")
    train("--steps", 8).refused("--steps", "schedule")
    train("--seeds", 1).refused("--seeds 2")
    train("--seed", 1).refused("--seed was 0")
    train("--precision", "bfloat16").refused("--precision was float32")
    train("--env", "Pendulum-v1").refused("--env")
    train(algorithm="bc").refused("the algorithm was iql")
    with filelock.FileLock("run/.lock"):
        train().refused("Another process")
    save_hdf5(logs, table(rewards=np.zeros(60)))
    train().refused("the dataset (sha256)")
    assert contents("run") == before


def test_an_edited_algorithm_file_is_refused_and_a_moved_dataset_is_not(cli, maze):
    shutil.copy(ROOT / "examples" / "own_algorithm.py", "mine.py")
    shutil.copy(maze, "data.npz")
    flags = (*TINY_FLAGS, "--env", "none", "--out", "run", "--json")
    assert cli("train", "mine.py:FilteredBC", "data.npz", "--steps", 2, *flags).status == 0
    Path("data.npz").rename("moved.npz")
    assert cli("train", "mine.py:FilteredBC", "moved.npz", "--steps", 4, *flags).json["steps"] == 4
    Path("mine.py").write_text(Path("mine.py").read_text().replace("error**2", "error**4"))
    cli("train", "mine.py:FilteredBC", "moved.npz", "--steps", 6, *flags).refused("the algorithm's file")


def test_a_run_keeps_the_precision_it_began_with(logs, monkeypatch):
    stitchrl.train("bc", logs, steps=2, precision="float32", out="run", **TINY)
    monkeypatch.setattr(precision, "cpu_features", lambda: {"avx512_bf16"})
    assert stitchrl.train("bc", logs, steps=4, out="run", **TINY).precision == "float32"
    assert yaml.safe_load(Path("run/config.yaml").read_text())["precision"] == "float32"
    assert len(json.loads(Path("run/provenance.json").read_text())) == 2


EXPLODES = """
import equinox as eqx, jax.numpy as jnp
from stitchrl.algorithms import Reactive, Transitions
from stitchrl.nn import Actor, Architecture

class Explodes(eqx.Module):
    batch: Transitions = Transitions(4)
    def init(self, spec, key):
        return Actor(spec, Architecture((4,)), key), 25.5
    def update(self, state, batch, key):
        return (state[0], state[1] - 1), {"odd_loss": jnp.log(state[1])}
    def policy(self, state):
        return Reactive(state[0])
"""


def test_a_non_finite_loss_stops_the_run_and_debug_finds_it(cli, logs):
    Path("bad.py").write_text(EXPLODES)
    command = ("train", "bad.py:Explodes", logs, "--steps", 100, "--eval-every", 10, "--out", "run")
    stopped = cli(*command)
    assert stopped.status == 1 and "odd_loss" in stopped.err and "step 20 is kept" in stopped.err
    assert saved_step() == 20 and not Path("run/result.json").exists()
    assert np.isfinite(stitchrl.load_policy("run")(np.zeros(3))).all()
    message = cli(*command, "--debug").err.splitlines()[-1]
    assert all(part in message for part in ("update 27", "metrics.odd_loss", "log", "bad.py:11")), message


def test_the_compile_cache_hits_in_a_new_process(logs, python, optimised):
    script = f"""
import jax, stitchrl, sys
hits = []
jax.monitoring.register_event_listener(lambda event, **_: hits.append(event.rpartition("/")[2]))
stitchrl.train("bc", {logs!r}, steps=2, hidden=(7, 5), out=sys.argv[1])
print(hits.count("cache_hits"))
"""
    assert int(python("-c", script, "a")) < int(python("-c", script, "b"))
    assert contents("a") == contents("b")
