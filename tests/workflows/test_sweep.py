import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import pytest
import slurm
from toys import TINY, contents, save_hdf5, table

import stitchrl
from stitchrl import UserError
from stitchrl.training.engine import Engine
from stitchrl.workflows.sweeps import plan

SETTINGS = {"steps": 4, "hidden": [16, 16], "batch_size": 32}
LONG = {"algorithms": "iql", "datasets": "logs.hdf5", "grid": {"lr": [0.001, 0.002]}}
LONG |= {"settings": SETTINGS | {"steps": 10_000, "log_every": 1000, "checkpoint_seconds": 0.1}}
SCRIPT = """import sys, pathlib, neighbour
flags = dict(word[2:].split("=", 1) for word in sys.argv[1:])
if flags["word"] == "crash":
    sys.exit(3)
pathlib.Path(flags["out"], "seen").write_text(f"{neighbour.VALUE} {flags['word']} {flags['seed']}")
"""


@pytest.fixture(autouse=True)
def logs():
    save_hdf5("logs.hdf5", table())


def saved(sweep):
    Path("sweep.yaml").write_text(json.dumps(sweep))
    return "sweep.yaml"


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_grids_draws_and_suites():
    ranges = {"lr": {"log_uniform": [1e-5, 1e-1]}, "batch_size": {"integers": [1, 3]}}
    sweep = {"algorithms": ["bc", {"name": "iql", "grid": {"expectile": [0.7, 0.9]}}], "datasets": ["a", "b"]}
    jobs, few = (plan.read(sweep | {"random": ranges, "draws": draws}, "")[0] for draws in (200, 5))
    assert len(jobs) == 3 * 2 * 200 and [job.point for job in few[:5]] == [job.point for job in jobs[:5]]
    assert sum(job.point["lr"] < 1e-3 for job in jobs[:200]) == pytest.approx(100, abs=20)
    assert {job.point["batch_size"] for job in jobs} == {1, 2, 3}
    sizes = {name: len(plan.read({"suite": name}, "")[0]) for name in ("ogbench", "corl", "corl-finetune")}
    assert sizes == {"ogbench": 85 * 6, "corl": 30 * 10, "corl-finetune": 10 * 6}
    for given, steps in (({"steps": 5}, 1_000_000), ({"online_steps": 7}, 7)):
        assert plan.read({"suite": "corl-finetune", "settings": given}, "")[0][0].arguments["online_steps"] == steps


def test_a_switch_that_a_file_turns_off_is_off():
    jobs, _, _ = plan.read({"algorithms": "hiql", "datasets": "a", "grid": {"plan": ["true", "false"]}}, "")
    assert [job.arguments["plan"] for job in jobs] == [True, False]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"algoritms": "bc"}, ["algoritms", "algorithms"]),
        ({"grid": {"lr": []}}, ["lr is empty"]),
        ({"random": {"lr": {"uniform": [2, 1]}}, "draws": 2}, ["LOW below HIGH"]),
        ({"grid": {name: list(range(100)) for name in "abcdef"}}, ["10,000 runs"]),
        ({"cluster": {"partition": "a\nrm x"}}, ["partition"]),
        ({"algorithms": ["iql", "bc"], "grid": {"expectile": [0.7]}}, ["bc on logs.hdf5", "expectile"]),
        ({"datasets": ["logs.hdf5", "absent.hdf5"]}, ["absent.hdf5"]),
    ],
)
def test_a_mistake_anywhere_is_found_before_anything_starts(cli, change, words):
    cli("sweep", saved({"algorithms": "bc", "datasets": "logs.hdf5"} | change)).refused(*words)
    assert not Path("runs").exists()


def test_runs_that_differ_in_a_float_compile_the_same_program(monkeypatch):
    programs, run = [], Engine.run

    def spy(self, name, function, *arguments, **options):
        if name in self.phases:
            programs.append(jax.jit(function).lower(*arguments).as_text())
        return run(self, name, function, *arguments, **options)

    monkeypatch.setattr(Engine, "run", spy)
    runs = [stitchrl.train("iql", "logs.hdf5", steps=1, lr=x, expectile=x, **TINY).out for x in (0.5, 0.25)]
    assert len(programs) == 2 and programs[0] == programs[1]
    assert contents(runs[0])["metrics.csv"] != contents(runs[1])["metrics.csv"]


def test_a_sweep_does_what_is_left_shows_failures_and_notices_new_data(cli):
    sweep = {
        "algorithms": "iql",
        "datasets": "logs.hdf5",
        "seeds": 2,
        "env": "Pendulum-v1",
        "grid": {"lr": [1e30, 0.001]},
    }
    file = saved(sweep | {"settings": SETTINGS | {"eval_episodes": 1}})
    done = cli("sweep", file, "--json")
    failed, good = json.loads(done.out)["runs"]
    assert (done.status, good["state"], failed["state"], "non-finite" in failed["error"]) == (1, "done", "failed", True)
    alone = stitchrl.train("iql", "logs.hdf5", env="Pendulum-v1", seeds=2, lr=0.001, eval_episodes=1, **SETTINGS)
    assert good["score"] == pytest.approx(alone.score, abs=1e-3)
    report = stitchrl.make_report("runs/sweep")
    assert report.scores["iql (lr=0.001)"]["logs"]["score"] == good["score"]
    assert [run["state"][:6] for run in report.unfinished] == ["failed"] * 2

    file = saved(sweep | {"settings": SETTINGS | {"eval_episodes": 1}, "grid": {"lr": [0.001]}})
    assert stitchrl.sweep(file).done == 1
    assert len(json.loads(Path(good["out"], "provenance.json").read_text())) == 1
    save_hdf5("logs.hdf5", table(80))
    found = stitchrl.sweep(file, dry_run=True)
    assert (found.left, found.done, found.estimated_seconds > 0) == (1, 0, True)
    assert not Path(found.runs[0]["out"]).exists()


def test_a_script_gets_its_flags_as_text_and_is_run_again_when_its_neighbour_changes():
    Path("script.py").write_text(SCRIPT)
    sweep = {"script": "script.py", "seed": 5, "grid": {"word": ["crash", "a b; $(c)"]}}
    for value in (1, 2):
        Path("neighbour.py").write_text(f"VALUE = {value}")
        failed, good = stitchrl.sweep(sweep).runs
        assert "status 3" in failed["error"]
        assert Path(good["out"], "seen").read_text() == f"{value} a b; $(c) 5"
    assert [run["state"] for run in stitchrl.make_report("runs/sweep").unfinished] == [f"failed: {failed['error']}"]


def test_a_sweep_that_is_killed_ends_as_an_unbroken_one():
    unbroken = stitchrl.sweep(LONG, out="unbroken")
    command = [sys.executable, "-m", "stitchrl", "sweep", saved(LONG), "--out", "broken"]
    with subprocess.Popen(command, start_new_session=True) as process:
        until(lambda: list(Path("broken").glob("*/seed-0/checkpoint.safetensors")))
        os.killpg(process.pid, signal.SIGKILL)
    assert not list(Path("broken").glob("*/result.json"))
    time.sleep(0.5)  # Its workers take a moment to die.
    for first, second in zip(unbroken.runs, stitchrl.sweep(LONG, out="broken").runs, strict=True):
        assert contents(first["out"]) == contents(second["out"])


@pytest.fixture
def cluster(monkeypatch):
    if not shutil.which("slurmctld") or subprocess.run([*slurm.AS_LOCALHOST, "true"]).returncode:
        pytest.skip("needs Slurm and root: make slurm")
    with tempfile.TemporaryDirectory() as folder, slurm.running(Path(folder)) as config:  # A socket's path is short.
        monkeypatch.setenv("SLURM_CONF", str(config))
        yield


def test_on_slurm_a_preempted_job_ends_as_an_unbroken_one_and_runs_its_file_as_submitted(cluster):
    Path("mine.py").write_text("from stitchrl.algorithms import ALGORITHMS\nclass Mine(ALGORITHMS['iql']): ...")
    sweep = LONG | {"algorithms": "mine.py:Mine", "cluster": {"cores": 1}, "track": "tensorboard"}
    sweep["settings"] = sweep["settings"] | {"steps": 60_000, "checkpoint_seconds": 1000}
    unbroken = stitchrl.sweep(sweep, out="unbroken")
    queued = stitchrl.sweep(sweep, out="queued", cluster="slurm", wait=False)
    source = Path("mine.py").rename("moved.py")
    runs = [Path(run["out"]) for run in queued.runs]
    until(lambda: all((run / "tensorboard").exists() for run in runs))
    subprocess.run(
        ["scancel", "--signal=USR2", json.loads(Path("queued/sweep.json").read_text())["jobs"][0]["slurm_id"]],
        check=True,
    )
    subprocess.run(["sbatch", "--wait", "--partition=urgent", "--cpus-per-task=2", "--wrap=true"], check=True)
    assert not any((run / "result.json").exists() for run in runs)
    source.rename("mine.py")
    assert stitchrl.sweep(sweep, out="queued", cluster="slurm").done == 2
    for first, run in zip(unbroken.runs, runs, strict=True):
        assert contents(first["out"]) == contents(run)
        assert "Resuming after" in (run / "log.txt").read_text()
        start = json.loads((run / "provenance.json").read_text())[-1]
        assert (start["cores"], start["environment"]["SLURM_RESTART_COUNT"]) == (1, "1")


def test_on_slurm_a_job_with_a_gpu_never_falls_back_to_the_cpu(cluster):
    if jax.default_backend() != "cpu":
        pytest.skip("there is a real GPU")
    sweep = {"algorithms": "bc", "datasets": "logs.hdf5", "settings": SETTINGS}
    assert "JAX does not see it" in stitchrl.sweep(sweep | {"cluster": {"gpus": 1}}, cluster="slurm").runs[0]["error"]
    with pytest.raises(UserError, match="Slurm refused"):
        stitchrl.sweep(sweep | {"cluster": {"partition": "absent"}}, cluster="slurm")
