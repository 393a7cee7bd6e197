"""`sweep`: every run that a file asks for, here or on a cluster. The same call does only what is left."""

import hashlib
import json
import math
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import Any

from .. import files, locks, machine, settings, user_code
from ..data.tables.columns import Columns
from ..errors import UserError, unknown
from ..training import provenance
from ..training.sweep_folder import SweepFolder
from . import resume
from .output import Result, say
from .sweeps import jobs as work
from .sweeps import plan, slurm
from .sweeps.frozen import Frozen
from .sweeps.local import Workers
from .sweeps.plan import Cluster, Job

POLL_SECONDS = 1, 30  # Slurm is asked often at first, and then ever more seldom.


def sweep(
    file: str | Path | Mapping[str, Any],
    *,
    out: str | Path | None = None,
    cluster: str | None = None,
    workers: int | None = None,
    dry_run: bool = False,
    wait: bool = True,
) -> Result:
    """`file` is a YAML file, or the same as a mapping. The result lists each run with its `state`.

    `dry_run` starts nothing, and estimates the time. With `cluster="slurm"`, `wait=False` returns once all is queued.
    """
    if cluster not in (None, "slurm"):
        raise unknown("cluster", str(cluster), ["slurm"], "The only one is slurm.")
    if workers is not None and workers < 1:
        raise UserError(f"--workers must be at least 1, not {workers}.")
    where = "The sweep" if isinstance(file, Mapping) else str(file)
    jobs, wanted, own = plan.read(
        file if isinstance(file, Mapping) else settings.read_file(Path(file).expanduser()), where
    )
    name = "sweep" if isinstance(file, Mapping) else Path(file).stem
    folder = SweepFolder(Path(out or own or Path("runs", name)).expanduser().absolute())
    if (folder.path / "config.yaml").exists() or folder.path.is_file():
        raise UserError(f"{folder.path} is in use for something else. Choose another --out.")
    if cluster:
        slurm.check(folder)
    frozen = cache(Frozen)
    # The count depends on the whole sweep, not on what is left, so a resumed run has the cores that it began with.
    count = min(workers or (1 if cluster or machine.has_gpu() else machine.cores()), len(jobs))
    with closing(Workers(count)) as pool:
        _check(jobs, frozen, pool)
        earlier = {job["name"]: job for job in folder.jobs()}
        if stale := earlier.keys() - {job.name for job in jobs}:
            say(
                f"Note: the settings, data or code of {len(stale):,} earlier runs have changed. They stay on disk, and "
                "no longer count."
            )
        left = [job for job in jobs if not work.is_done(folder, job)]
        say(f"Runs left: {len(left):,} of {len(jobs):,}, in {folder.path}")
        if dry_run:
            at_once = min(wanted.at_once if cluster else count, max(len(left), 1))
            return Result(_result(folder, jobs, set()), estimated_seconds=_estimate(left, pool, at_once))
        with locks.holding(folder.path):
            for job in jobs:
                job.slurm_id = earlier.get(job.name, {}).get("slurm_id", "")
            queued = slurm.queue() if cluster else set()
            left = [job for job in left if job.slurm_id not in queued]
            _freeze(left, frozen, folder)
            folder.store(list(map(asdict, jobs)))
            if cluster:
                pool.close()
                queued = _on_slurm(folder, jobs, left, wanted, wait)
            else:
                _here(folder, left, pool)
    return _result(folder, jobs, queued)


def _user_files(job: Job) -> list[str]:
    return [text for text in (job.program, job.dataset, job.arguments.get("env", "")) if user_code.names_file(text)]


def _check(jobs: list[Job], frozen: Any, pool: Workers) -> None:
    """Gives each job its config, and a name from all that its result depends on."""
    codes = [[provenance.code(), *(frozen(text).sha256 for text in _user_files(job))] for job in jobs]
    if not (is_script := jobs[0].is_script):
        pool.warm(work.load)
    elif not all(job.program.endswith(".py") for job in jobs):
        raise UserError("A sweep's script must be a Python file.")
    groups: dict[str, list[Job]] = {}
    for job in () if is_script else jobs:
        if "columns" in job.arguments:  # The file may change while the job waits.
            job.arguments["columns"] = Columns.of(job.arguments["columns"], {}).given()
        groups.setdefault(job.dataset, []).append(job)
    for number, outcome in pool.each(work.check, batches := list(groups.values())):
        if isinstance(error := outcome.exception(), UserError):
            raise UserError(str(error))
        for job, config in zip(batches[number], outcome.result(), strict=True):
            job.config = config
    hashed, named = cache(lambda text: files.sha256(*files.files_in(Path(text)))), dict[str, Job]()
    for job, code in zip(jobs, codes, strict=True):
        basis: list[Any]
        if is_script:
            basis = [job.dataset, job.arguments, job.dataset and Path(job.dataset).exists() and hashed(job.dataset)]
        else:
            basis = [resume.identity(job.config), job.config["phases"], (job.config["dataset"] or {}).get("name")]
            basis[0]["--precision"] = job.arguments.get("precision", "auto")  # What that means depends on the machine.
        digest = hashlib.sha256(json.dumps([basis, code], sort_keys=True, default=str).encode()).hexdigest()
        job.name = "-".join(filter(None, (plan.stem(job.program), plan.stem(job.dataset), digest[:10])))
        if (other := named.setdefault(job.name, job)) is not job:
            raise UserError(f"{other.label} and {job.label} are the same run. Keep one.")


def _freeze(left: list[Job], frozen: Any, folder: SweepFolder) -> None:
    copy = cache(lambda text: frozen(text).copy_to(folder.path / "code") if user_code.names_file(text) else text)
    for job in left:
        job.program, job.dataset = copy(job.program), copy(job.dataset)
        job.arguments |= {"env": copy(job.arguments["env"])} if "env" in job.arguments else {}
        files.remove(folder.log(job.name, "failed"))


def _here(folder: SweepFolder, left: list[Job], pool: Workers) -> None:
    for done, (number, outcome) in enumerate(pool.each(partial(work.run, folder), left), 1):
        job = left[number]
        if outcome.exception():
            files.write(folder.log(job.name, "failed"), "Its process died, perhaps for want of memory.")
        reason = folder.failure(job.name)
        say(f"{done:,} of {len(left):,}: {job.name} " + (f"failed: {reason}" if reason else "is done."))


def _on_slurm(folder: SweepFolder, jobs: list[Job], left: list[Job], cluster: Cluster, wait: bool) -> set[str]:
    for _ in slurm.submit(folder, left, cluster):
        folder.store(list(map(asdict, jobs)))
    pause, before = float(POLL_SECONDS[0]), 0
    while (queued := slurm.queue() & {job.slurm_id for job in jobs}) and wait:
        if before != (before := len(queued)):
            say(
                f"{len(queued):,} jobs are on Slurm. They go on if you stop this, and the same command waits for them "
                "again."
            )
        time.sleep(pause := min(1.1 * pause, POLL_SECONDS[1]))
    for job in jobs:
        if not (job.slurm_id in queued or work.is_done(folder, job) or folder.failure(job.name)):
            files.write(folder.log(job.name, "failed"), f"Slurm's job {job.slurm_id} ended early. See logs/slurm.")
    return queued


def _estimate(left: list[Job], pool: Workers, at_once: int) -> float | None:
    """Runs with the same algorithm, networks and kind of environment are taken to go at the same pace."""
    if any(job.is_script for job in left):
        return None

    def kind(job: Job) -> str:
        shapes = {k: x for k, x in job.config["settings"].items() if not isinstance(x, float) and "steps" not in k}
        return repr([job.program, shapes, (job.config["env"] or {}).get("id", "").partition("-")[0]])

    samples = {kind(job): job for job in left}
    say("Timing a short run of each kind.")
    timed = {number: outcome.result() for number, outcome in pool.each(work.pace, list(samples.values()))}
    paces, seconds = {key: timed[number] for number, key in enumerate(samples)}, 0.0
    for job in left:
        (update, evaluation), steps = paces[kind(job)], sum(job.config["phases"].values())
        evaluations = math.ceil(steps / (job.config["settings"]["eval_every"] or steps)) * (1 + job.config["plan"])
        seconds += len(job.config["seeds"]) * (update * steps + evaluation * evaluations)
    return seconds / at_once


def _result(folder: SweepFolder, jobs: list[Job], queued: set[str]) -> Result:
    runs = []
    for job in jobs:
        path, error, done = folder.path / job.name, folder.failure(job.name), work.is_done(folder, job)
        state = "done" if done else "queued" if job.slurm_id in queued else "failed" if error else "left"
        score = json.loads((path / "result.json").read_bytes())["score"] if done and not job.is_script else None
        name = job.config["algorithm"]["name"] if job.config else Path(job.program).name
        is_variant = job.program.startswith(f"{name}_") and not user_code.names_file(job.program)  # bc_10 is not bc.
        facts = {"algorithm": job.program if is_variant else name}
        facts |= {"dataset": job.dataset, "settings": job.point, "seeds": job.config.get("seeds"), "state": state}
        facts |= {"source": (job.config.get("dataset") or {}).get("source"), "preset": job.config.get("preset")}
        runs.append(facts | {"score": score, "out": str(path), "error": error if state == "failed" else None})
    counts = {state: sum(run["state"] == state for run in runs) for state in ("done", "failed", "queued", "left")}
    return Result(out=str(folder.path), **counts, runs=runs)
