"""How much of this machine the process may use."""

import os
from importlib.util import find_spec
from pathlib import Path

import psutil

# Each version of Linux's control groups: how /proc/self/cgroup names the controller, its folder, and its limit's file.
GROUPS = ("", "/sys/fs/cgroup", "memory.max"), ("memory", "/sys/fs/cgroup/memory", "memory.limit_in_bytes")


def core_numbers() -> list[int]:
    """Those that this process may run on."""
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else list(range(os.cpu_count() or 1))


def cores() -> int:
    return min(usable := len(core_numbers()), int(os.environ.get("SLURM_CPUS_PER_TASK") or usable))


def has_gpu() -> bool:
    """Whether JAX may well use one. Asking JAX would claim its memory."""
    plugins = find_spec("jax_plugins") or find_spec("libtpu")
    return bool(plugins) and os.environ.get("JAX_PLATFORMS") != "cpu" and os.environ.get("CUDA_VISIBLE_DEVICES") != ""


def thread_limits(count: int) -> dict[str, str]:
    """The variables that hold a new process's libraries to this many threads. `NPROC` is XLA's."""
    names = ("NPROC", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "STITCHRL_THREADS")
    return dict.fromkeys(names, str(count))


def threads() -> int:
    """For one batch of simulators."""
    return int(os.environ.get("STITCHRL_THREADS") or 0) or cores()


def memory() -> float:
    """In bytes: what is installed, or less if a container or a scheduler sets a limit."""
    limits = [psutil.virtual_memory().total]
    membership = Path("/proc/self/cgroup")
    own = dict(line.split(":", 2)[1:] for line in membership.read_text().splitlines()) if membership.exists() else {}
    for controller, root, name in GROUPS:
        group = Path(own.get(controller, "/").lstrip("/"))
        found = (Path(root, folder, name) for folder in (group, *group.parents))
        limits += [int(text) for file in found if file.exists() and (text := file.read_text().strip()).isdigit()]
    return min(limits)
