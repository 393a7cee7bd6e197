"""Where a run came from, and how much of the machine it used."""

import csv
import os
import platform
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

from .. import files, locks, machine

PACKAGES = ("stitchrl", "jax", "jaxlib", "equinox", "optax", "numpy", "mujoco", "gymnasium", "numba", "duckdb")
PACKAGES += ("ale_py", "dm_control", "libsumo", "gymnasium_robotics")  # type: ignore[assignment]
# Any other variable may hold a secret.
VARIABLES = """CUDA_VISIBLE_DEVICES JAX_PLATFORMS MUJOCO_GL OMP_NUM_THREADS STITCHRL_THREADS XLA_FLAGS SLURM_JOB_ID
SLURM_ARRAY_JOB_ID SLURM_ARRAY_TASK_ID SLURM_CPUS_PER_TASK SLURM_RESTART_COUNT"""
SOURCE, USAGE_SECONDS = Path(__file__).parents[1], 10


@cache
def code() -> str:
    """A hash of all of stitchrl's source that a result can depend on."""
    own = (file for file in SOURCE.rglob("*") if file.suffix in (".py", ".csv", ".yaml"))
    return files.sha256(*sorted(file for file in own if file.relative_to(SOURCE).parts[0] not in ("cli", "report")))


@cache
def _commit() -> str | None:
    return _output("git", "-C", str(SOURCE), "rev-parse", "HEAD") if (SOURCE.parents[1] / ".git").exists() else None


def _output(*command: str) -> str | None:
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(command, capture_output=True, text=True, timeout=10, check=True).stdout.strip()
    return None


def start() -> dict[str, Any]:
    versions = {}
    for name in (name for name in PACKAGES if name in sys.modules):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    described = Path("/proc/cpuinfo")
    model = described.exists() and described.read_text().partition("model name")[2].partition("\n")[0].strip("\t: ")
    return {
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "command": shlex.join(sys.argv),
        "code": code(),
        "commit": _commit(),
        "python": sys.version.split()[0],
        "platform": platform.platform(),
        "processor": model or platform.processor(),
        "cores": machine.cores(),
        "memory_gb": round(machine.memory() / 1e9, 1),
        "packages": versions,
        "environment": {name: os.environ[name] for name in VARIABLES.split() if name in os.environ},
    }


@contextmanager
def watching(file: Path, gpu: bool) -> Iterator[None]:
    """Adds a row every ten seconds, and one at the end. The GPU's figures are those of the whole first visible card."""
    process, card = psutil.Process(), os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    ask = ("nvidia-smi", "--query-gpu=utilization.gpu,memory.used", "--format=csv,noheader,nounits", f"--id={card}")

    def sample() -> None:
        row = [datetime.now(UTC).isoformat(timespec="seconds"), process.cpu_percent(), process.memory_info().rss >> 20]
        with file.open("a", newline="") as stream:
            writer = csv.writer(stream, lineterminator="\n")
            if not stream.tell():
                writer.writerow(["time", "cpu_percent", "memory_mb", "gpu_percent", "gpu_memory_mb"])
            writer.writerow([*row, *((gpu and _output(*ask)) or ", ").split(", ")])

    process.cpu_percent()
    with locks.repeating(sample, USAGE_SECONDS):
        yield
    sample()
