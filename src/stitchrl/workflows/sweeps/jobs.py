"""What a worker does with jobs: check them, time them, and run them. JAX is loaded only here, in the worker."""

import gc
import importlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from io import StringIO
from pathlib import Path
from typing import Any

from ... import files, locks
from ...errors import DivergedError, UserError
from ...training.run import as_json
from ...training.sweep_folder import SweepFolder
from .plan import Job

TRIAL_STEPS = 8


def load() -> None:
    gc.set_threshold(50_000, 20, 20)  # JAX makes millions of objects that last, so searching them finds little.
    importlib.import_module("..train", __package__)
    gc.freeze()  # The collection after each run then passes over the libraries.


def check(jobs: list[Job]) -> list[dict[str, Any]]:
    """The config that each will have. They share a dataset, which is fetched if `source` asks for that."""
    from ..train import rehearse

    configs, kept = [], dict[Any, Any]()
    for job in jobs:
        try:
            configs.append(as_json(rehearse(job.program, job.dataset, kept, **job.arguments).record))
        except UserError as error:
            hint = " In a sweep's file, write it as source: official, or source: generate." * ("--source" in str(error))
            raise UserError(f"{job.label}: {error}{hint}") from None
    return configs


def pace(job: Job) -> tuple[float, float]:
    """The seconds for an update and for an evaluation, from a short run that is thrown away."""
    from ..evaluate import evaluate
    from ..train import train

    settings, steps = job.config["settings"], TRIAL_STEPS
    changes = {"seeds": 1, "eval_every": 0, "eval_episodes": 1, "plan": False, "track": ()}
    changes |= {"warmup_steps": 0} if "warmup_steps" in settings else {}
    arguments: dict[str, Any] = {name: x for name, x in job.arguments.items() if name != "online_steps"} | changes
    with tempfile.TemporaryDirectory() as folder, redirect_stderr(StringIO()):
        for trial in ("first", "second"):
            arguments["steps"] = steps
            result = train(job.program, job.dataset, **arguments, out=Path(folder, trial))
            if (steps := min(int(rate := result.updates_per_second or 1), 5000)) < 2 * TRIAL_STEPS:
                break
        env = job.arguments.get("env") if job.config["dataset"] else job.dataset
        own, began = job.program if job.config["algorithm"]["sha256"] else None, time.perf_counter()
        if job.config["env"]:
            evaluate(result, env, episodes=settings["eval_episodes"], algorithm=own)
    return 1 / rate, time.perf_counter() - began


def is_done(folder: SweepFolder, job: Job) -> bool:
    if job.is_script:
        return folder.log(job.name, "done").exists()
    result = folder.path / job.name / "result.json"
    return result.exists() and len(json.loads(result.read_bytes())["seeds"]) >= len(job.config["seeds"])


def run(folder: SweepFolder, job: Job, needs_gpu: bool = False) -> None:
    """A failure is written down, and not raised."""
    with _output_to(folder.log(job.name)):
        try:
            _script(folder, job) if job.is_script else _train(folder, job, needs_gpu)
        except Exception as error:
            traceback.print_exc()
            reason = str(error) if isinstance(error, UserError | DivergedError) else f"{type(error).__name__}: {error}"
            files.write(folder.log(job.name, "failed"), reason)
    gc.collect()  # The worker goes on to another dataset.


def _train(folder: SweepFolder, job: Job, needs_gpu: bool) -> None:
    import jax

    from ..train import train

    if needs_gpu and jax.default_backend() == "cpu":
        raise UserError(
            "The job was given a GPU, and JAX does not see it. Install JAX for it, as in: pip install 'jax[cuda13]'"
        )
    train(job.program, job.dataset, **job.arguments, out=folder.path / job.name)


def _script(folder: SweepFolder, job: Job) -> None:
    out = folder.path / job.name
    command = [sys.executable, job.program]
    for name, value in (({"dataset": job.dataset} if job.dataset else {}) | job.arguments | {"out": out}).items():
        command += [f"--{name}", *map(str, value)] if isinstance(value, list | tuple) else [f"--{name}={value}"]
    out.mkdir(parents=True, exist_ok=True)
    with locks.holding(folder.log(job.name, "lock")), subprocess.Popen(command) as child:

        def stop(number: int, frame: Any) -> None:
            child.terminate()
            caught.append(number)

        caught: list[int] = []
        before = signal.signal(signal.SIGTERM, stop)
        child.wait()
        signal.signal(signal.SIGTERM, before)
    if caught:
        signal.raise_signal(signal.SIGTERM)
    if child.returncode:
        raise UserError(f"The script ended with status {child.returncode}.")
    files.write(folder.log(job.name, "done"), "")


@contextmanager
def _output_to(file: Path) -> Iterator[None]:
    """That of libraries and child processes too."""
    file.parent.mkdir(parents=True, exist_ok=True)
    saved = {number: os.dup(number) for number in (1, 2)}
    with file.open("a") as stream:
        try:
            for number in saved:
                os.dup2(stream.fileno(), number)
            yield
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
            for number, copy in saved.items():
                os.dup2(copy, number)
                os.close(copy)
