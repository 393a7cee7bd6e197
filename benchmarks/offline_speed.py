"""Milliseconds an update, beside CORL, d3rlpy, JAX-CORL and Unifloral in one run, on equal work.

    python benchmarks/offline_speed.py --corl PATH --jax-corl PATH --unifloral PATH --d3rlpy PYTHON

`--d3rlpy` is a Python that has d3rlpy. `--torch` is one that has PyTorch and JAX, for CORL, if this one does not. Each
peer waits in its own process, and the contestants take turns. Sampling is included, and compilation is not.
"""

import argparse
import platform
import statistics
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import jax
import numpy as np
from offline_peers.cases import CASES, EPISODES, ROWS, arrays
from update_speed import ours, race

from stitchrl import settings
from stitchrl.algorithms import ALGORITHMS
from stitchrl.data import Dataset

PEERS = {"corl": "CORL", "d3rlpy": "d3rlpy", "jax_corl": "JAX-CORL", "unifloral": "Unifloral"}
# Where our defaults differ from the work that the peers are given.
EQUAL = {
    "cal_ql": {"max_backup": False},
    "lb_sac": {"critics": 4},
    "bear": {"cloning_steps": 0},
    "crr": {"atoms": 1},
    "discrete_cql": {"double": True},
    "dt": {"target_return": 1.0, "return_scale": 0.001, "episode_steps": ROWS},
}


def contestant(name, precision, seeds=1):
    cut = np.ones(EPISODES, bool)
    data = Dataset(**arrays("discrete" in name), ends=ROWS * np.arange(1, EPISODES + 1), terminated=~cut, truncated=cut)
    return ours(settings.replace(ALGORITHMS[name](), EQUAL.get(name, {})), data, precision, seeds)


def peer(stack, which, name, args):
    python = {"d3rlpy": args.d3rlpy, "corl": args.torch}.get(which, sys.executable)
    command = [python, Path(__file__).with_name("offline_peers") / "worker.py", which, name]
    command += [getattr(args, which)] * (which != "d3rlpy")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    worker = stack.enter_context(subprocess.Popen(command, text=True, **pipes))

    def run(count):
        print(count + count % 2, file=worker.stdin, flush=True)  # Some actors learn on every second update.
        return int(worker.stdout.readline().split()[0])

    def ready():
        if worker.stdout.readline().strip() != "ready":
            sys.exit(f"This failed: {' '.join(map(str, command))}")
        return run

    return ready


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for which in PEERS:
        parser.add_argument("--" + which.replace("_", "-"))
    parser.add_argument("--torch", default=sys.executable)
    parser.add_argument("--algorithms", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1.0, help="of each contestant's turn")
    args = parser.parse_args()
    print(f"Python {platform.python_version()}, JAX {jax.__version__}, {jax.devices()[0].device_kind}\n")
    print(
        f"| Algorithm | {' | '.join(PEERS.values())} | Ours | To the fastest | To CORL | In float32, to the fastest |"
    )
    print("|---" + "|--:" * 8 + "|")
    table = []
    for name in args.algorithms:
        if not (present := [which for which in CASES[name] if getattr(args, which)]):
            continue
        with ExitStack() as stack:
            starting = [peer(stack, which, name, args) for which in present]
            mine = [contestant(name, precision) for precision in ("bfloat16", "float32")]
            *theirs, fast, exact = race([ready() for ready in starting] + mine, args.rounds, args.seconds)
        times = dict(zip(present, theirs, strict=True))
        table.append(ratios := (min(theirs) / fast, times.get("corl", 0) / fast, min(theirs) / exact))
        cells = [f"{times[which]:.3g}" if which in times else "" for which in PEERS] + [f"{fast:.3g}"]
        print(f"| `{name}` | {' | '.join(cells + [f'{x:.2f}' if x else '' for x in ratios])} |", flush=True)
    means = [f"{statistics.geometric_mean(filter(None, x)):.2f}" if any(x) else "" for x in zip(*table, strict=True)]
    print(f"| Geometric mean | | | | | | {' | '.join(means)} |")


if __name__ == "__main__":
    main()
