"""Jobs as arrays on Slurm, through submitit."""

import getpass
import re
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ... import files, machine
from ...errors import UserError, require
from ...training.sweep_folder import SweepFolder
from . import jobs
from .plan import Cluster, Job

MAX_ARRAY, MAX_REQUEUES, WARNING_SECONDS = 1000, 1000, 90


def check(folder: SweepFolder) -> None:
    require("submitit", "cluster", "--cluster slurm")
    if not shutil.which("sbatch"):
        raise UserError("--cluster slurm needs Slurm's sbatch, which is not on this machine. Submit from a login node.")
    if not re.fullmatch(r"[\w/.,@+=-]+", str(folder.path)):
        raise UserError(f"Slurm's job scripts cannot name {folder.path}. Choose an --out with no spaces or symbols.")


@dataclass
class Task:
    """It travels beside the job script, so none of the user's names is ever in that."""

    folder: SweepFolder
    job: Job
    needs_gpu: bool
    command: list[str]

    def __call__(self) -> None:
        """Slurm sends SIGUSR2 before the time limit, and the job must queue itself again. It sends SIGTERM when it
        pre-empts or cancels, and requeues if it should. Either way the run first saves a checkpoint.
        """
        requeue: Any = signal.getsignal(signal.SIGUSR2)
        warned = False

        def warn(number: int, frame: Any) -> None:
            nonlocal warned
            warned = True
            signal.raise_signal(signal.SIGTERM)

        def stop(number: int, frame: Any) -> None:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            if warned:
                requeue(signal.SIGUSR2, frame)
            sys.exit(128 + number)

        signal.signal(signal.SIGUSR2, warn)
        signal.signal(signal.SIGTERM, stop)
        sys.argv = self.command
        jobs.run(self.folder, self.job, self.needs_gpu)
        if reason := self.folder.failure(self.job.name):
            raise RuntimeError(reason)

    def checkpoint(self) -> Any:
        return require("submitit.helpers", "cluster", "--cluster slurm").DelayedSubmission(self)


def submit(folder: SweepFolder, waiting: list[Job], cluster: Cluster) -> Iterator[None]:
    """Sets each job's `slurm_id`, and yields after each array."""
    submitit = require("submitit", "cluster", "--cluster slurm")
    executor = submitit.SlurmExecutor(folder.path / "logs" / "slurm", max_num_timeout=MAX_REQUEUES)
    variables = machine.thread_limits(cluster.cores) | {"STITCHRL_HOME": str(files.home().absolute())}
    variables |= {} if cluster.gpus else {"JAX_PLATFORMS": "cpu"}
    wanted = {name: getattr(cluster, name) for name in ("partition", "account", "qos", "constraint")}
    wanted |= {"gres": "gpu:1" * cluster.gpus, "mem": cluster.memory_gb and f"{round(1024 * cluster.memory_gb)}M"}
    executor.update_parameters(
        job_name="stitchrl",
        time=cluster.minutes,
        cpus_per_task=cluster.cores,
        array_parallelism=cluster.at_once,
        signal_delay_s=min(WARNING_SECONDS, 15 * cluster.minutes),
        stderr_to_stdout=True,
        additional_parameters={"requeue": True},
        setup=[f"export {name}={shlex.quote(value)}" for name, value in variables.items()],
        srun_args=[f"--cpus-per-task={cluster.cores}"],
        **{name: value for name, value in wanted.items() if value},
    )
    for first in range(0, len(waiting), MAX_ARRAY):
        array = waiting[first : first + MAX_ARRAY]
        try:
            queued = executor.submit_array([Task(folder, job, bool(cluster.gpus), sys.argv) for job in array])
        except submitit.core.utils.FailedJobError as error:
            raise UserError(f"Slurm refused the jobs: {' '.join(str(error).split())}") from error
        for job, one in zip(array, queued, strict=True):
            job.slurm_id = one.job_id
        yield


def queue() -> set[str]:
    """The user's jobs that wait or run."""
    command = ["squeue", "--noheader", "--array", "--all", "--format=%i", f"--user={getpass.getuser()}"]
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        raise UserError(f"Slurm does not answer ({done.stderr.strip()}). Any jobs go on: repeat the command later.")
    return set(done.stdout.split())
