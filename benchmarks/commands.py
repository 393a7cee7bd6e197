"""Time and peak memory of every command and of its Python verb, on a small input and on one ten times as large.

    python benchmarks/commands.py [--only inspect train] [--cpu]

Cold is a fresh process with empty caches of arrays, checksums and compiled programs, Numba's included. Warm is a fresh
process straight after it. Python is the verb in a process that has called it before, with those caches filled. The
peak is that of the largest single process, cold or warm. Inputs are made in a temporary folder, and downloads are
served on loopback.
"""

import argparse
import compileall
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr, suppress
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil

import stitchrl

MAZE, MAZE_DATA, PENDULUM = "pointmaze-teleport-v0", "pointmaze-teleport-navigate-v0", "Pendulum-v1"
OUT = Path("out")  # Whatever a call writes. It is emptied before each, so that nothing resumes.
VERBS = {"ope": "evaluate_offline", "truth": "true_values", "policy-set": "make_policy_set", "skills": "show_skills"}
VERBS |= {"report": "make_report"}
CALLED = set()  # The verbs that this process has timed, and so has loaded.


def call(command, size, *arguments, **options):
    """A row's input in words, its command line, and the same as a Python verb with its arguments."""
    words = [*command.split(), *arguments]
    for name, value in options.items():
        words += [f"--{name.replace('_', '-')}", value]
    words = [str(x) for word in words for x in (word if isinstance(word, list) else [word])]
    verb = f"{words[1]}_dataset" if words[0] == "data" else VERBS.get(command, command)
    return size, words, (verb, arguments, options) if verb in stitchrl.__all__ else None


@cache
def logs(episodes, suffix):
    """Random walks of 20 to 130 steps, with 13 numbers to see and 5 to choose."""
    import duckdb
    import numpy as np

    from stitchrl.data import Dataset, io

    rng, path = np.random.default_rng(episodes), Path(f"logs-{episodes}{suffix}")
    lengths, terminated = rng.integers(20, 131, episodes), rng.random(episodes) < 0.3
    obs = np.concatenate([rng.standard_normal((length, 13), np.float32).cumsum(0) for length in lengths])
    actions = np.tanh(0.1 * obs[:, :5] + rng.standard_normal((len(obs), 5), np.float32))
    rewards = (actions * obs[:, 5:10]).mean(1)
    if suffix != ".csv":
        io.write(Dataset(obs, actions, lengths.cumsum(), terminated, ~terminated, rewards), path)
        return path
    columns = {"episode": np.repeat(np.arange(episodes), lengths), "reward": rewards}
    columns |= {f"{name}_{k}": x.copy() for name, xs in (("obs", obs), ("action", actions)) for k, x in enumerate(xs.T)}
    duckdb.register("columns", columns).sql("FROM columns").write_csv(str(path))
    return path


@cache
def trained(algorithm, dataset, steps=50, **settings):
    """How well it acts does not matter here."""
    return stitchrl.train(algorithm, dataset, steps=steps, out=tempfile.mkdtemp(dir="."), **settings).out


@cache
def maze_run():
    stitchrl.generate_dataset(MAZE_DATA, episodes=10, out="maze.npz")
    return trained("gcbc", "maze.npz", hidden=(96, 96), env=MAZE, eval_episodes=1)


def table_run(width=96):
    return trained("bc", logs(30, ".csv"), hidden=(width, width))


def pendulum_run():
    if not (path := Path("pendulum.hdf5")).exists():
        stitchrl.collect_dataset("random", PENDULUM, episodes=3, out=path)
    return trained("bc", path, hidden=(96, 96), eval_episodes=1)


def inspect(episodes, suffix):
    kind = suffix[1:] if suffix.startswith(".") else "Minari"
    return call("data inspect", f"{kind}, {episodes:,} episodes", logs(episodes, suffix))


def convert(episodes, out, kind):
    return call("data convert", f"npz to {kind}, {episodes:,} episodes", logs(episodes, ".npz"), OUT / out)


def download(episodes):
    for ending in (".npz", "-val.npz"):
        shutil.copy(path := logs(episodes, ".npz"), Path("served", MAZE_DATA + ending))
    size = f"{2 * path.stat().st_size / 1e6:.0f} MB"
    return call("data download", size, MAZE_DATA, mirror=os.environ["STITCHRL_MIRROR"], out=OUT)


def generate(episodes):
    return call("data generate", f"maze, {episodes:,} episodes", MAZE_DATA, episodes=episodes, out=OUT / "maze.npz")


def collect(episodes):
    size = f"pendulum, {episodes:,} episodes"
    return call("data collect", size, pendulum_run(), episodes=episodes, out=OUT / "collected.hdf5")


def train(episodes, steps):
    size = f"iql, {episodes:,} episodes, {steps:,} updates"
    return call("train", size, "iql", logs(episodes, ".hdf5"), steps=steps, hidden=[96, 96], out=OUT)


def evaluate(episodes):
    return call("evaluate", f"maze, {5 * episodes:,} episodes", maze_run(), episodes=episodes)


def ope(episodes, steps):
    size, policies = f"fqe, 2 policies, {episodes:,} episodes, {steps:,} updates", [table_run(), "random"]
    return call("ope", size, logs(episodes, ".csv"), policies, estimator="fqe", steps=steps, members=2, out=OUT)


def truth(episodes):
    return call("truth", f"pendulum, {episodes:,} episodes", pendulum_run(), episodes=episodes)


def policy_set(steps):
    sizes = {"steps": steps, "offline_steps": steps // 50, "data_steps": 10 * steps, "episodes": 2}
    return call("policy-set", f"pendulum, {steps:,} steps", PENDULUM, **sizes, out=OUT)


def skills(episodes):
    small = {"hidden": (24,), "model_width": 24, "batch.envs": 8, "batch.length": 16, "batch_size": 64, "top_hold": 1}
    run = trained("dehrl", "explore2d-continuous-v0", 128, preset="quick", eval_episodes=1, **small)
    return call("skills", f"plane, {episodes:,} episodes", run, episodes=episodes, out=OUT)


def sweep(runs):
    rates = [0.001 * (1 + number) for number in range(runs)]
    text = f"algorithms: [bc]\ndatasets: [{logs(150, '.hdf5')}]\nsettings: {{steps: 100, hidden: [96, 96]}}\n"
    Path("sweep.yaml").write_text(f"{text}grid: {{lr: {rates}}}\n")
    return call("sweep", f"bc, {runs} run{'s' * (runs > 1)}", "sweep.yaml", out=OUT)


def report(datasets):
    import numpy as np

    scores = np.random.default_rng(0).uniform(0, 100, (6, datasets, 7))
    rows = (f"method-{a},task-{d},{seed},{x}" for (a, d, seed), x in np.ndenumerate(scores))
    Path("scores.csv").write_text("\n".join(["algorithm,dataset,seed,score", *rows]))
    return call("report", f"{scores.size:,} scores", "scores.csv", out=OUT)


def export(width):
    return call("export", f"2 layers of {width:,}", table_run(width), OUT / "policy.onnx")


def act(episodes):
    return call("act", f"csv, {episodes:,} episodes", table_run(), logs(episodes, ".csv"), out=OUT / "acted.csv")


def sized(make, *small, **fixed):
    return [partial(make, *(scale * size for size in small), **fixed) for scale in (1, 10)]


ROWS = {
    "help": [partial(call, "--help", "")],
    "list": [partial(call, "list", kind, kind) for kind in ("algorithms", "envs", "datasets")],
    "inspect": [
        *sized(inspect, 1500, suffix=".npz"),
        *sized(inspect, 300, suffix="-v0"),
        *sized(inspect, 300, suffix=".csv"),
    ],
    "convert": [*sized(convert, 1500, out="x.hdf5", kind="hdf5"), *sized(convert, 300, out="x-v0", kind="Minari")],
    "download": sized(download, 1500),
    "generate": sized(generate, 70),
    "collect": sized(collect, 15),
    "train": sized(train, 1500, 150),
    "evaluate": sized(evaluate, 1),
    "ope": sized(ope, 60, 30),
    "truth": sized(truth, 15),
    "policy-set": sized(policy_set, 250),
    "skills": sized(skills, 30),
    "sweep": sized(sweep, 1),
    "report": sized(report, 3),
    "export": [partial(export, 96), partial(export, 320)],  # Ten times the weights.
    "act": sized(act, 300),
}


def clock(cpu):
    """With `cpu`, the seconds that this process and all below it have spent."""
    if not cpu:
        return time.perf_counter()
    seconds = 0.0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])
    return seconds


def empty(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)


def quietly(function, *arguments):
    with open(os.devnull, "w") as nowhere, redirect_stderr(nowhere):  # noqa: PTH123
        return function(*arguments)


def second_call(verb, arguments, options, cpu):
    for _ in range(1 if verb in CALLED else 2):
        empty(OUT)
        began = clock(cpu)
        getattr(stitchrl, verb)(*arguments, **options)
    CALLED.add(verb)
    return clock(cpu) - began


def fresh_process(words, cpu):
    """Its seconds, and its peak in GB."""
    empty(OUT)
    began = clock(cpu)
    with Path("log.txt").open("w") as log:
        process = subprocess.Popen([sys.executable, "-m", "stitchrl", *words], stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Failed: stitchrl {' '.join(words)}\n{Path('log.txt').read_text()}")
    return clock(cpu) - began, usage.ru_maxrss * 1024 / 1e9


class Served(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--cpu", action="store_true", help="count processor time, as on a busy machine, not wall time")
    chosen = parser.parse_args()
    compileall.compile_dir(Path(stitchrl.__file__).parent, quiet=1)  # As an installation does.
    # A child starts with its parent's peak memory, so this process loads nothing, and leaves Python's work to another.
    python = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Served, directory="served"))
    with tempfile.TemporaryDirectory() as folder, server, python:
        os.chdir(folder)
        Path("served").mkdir()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        caches = Path(folder, "home", "cache")
        os.environ.update(STITCHRL_HOME=str(caches.parent), NUMBA_CACHE_DIR=str(caches / "numba"))
        os.environ.update(STITCHRL_MIRROR=f"http://127.0.0.1:{server.server_port}", no_proxy="127.0.0.1")
        os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
        print("| Command | Input | Cold, s | Warm, s | Python, s | Peak GB |\n|---|---|--:|--:|--:|--:|")
        for row in (row for name in chosen.only for row in ROWS[name]):
            size, words, verb = python.submit(quietly, row).result()
            empty(caches)
            (cold, first), (warm, second) = (fresh_process(words, chosen.cpu) for _ in range(2))
            again = f"{python.submit(quietly, second_call, *verb, chosen.cpu).result():.2f}" if verb else ""
            command = " ".join(words[: 1 + (words[0] == "data")])
            print(
                f"| `{command}` | {size} | {cold:.2f} | {warm:.2f} | {again} | {max(first, second):.2f} |", flush=True
            )
        server.shutdown()


if __name__ == "__main__":
    main()
