"""Wall time and peak memory of whole commands, each in a fresh process, on usual and on large inputs.

    python benchmarks/commands.py

It works in a temporary folder, and needs about 8 GB there.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MAZE = "pointmaze-giant-stitch-v0"
QUICK = f"train gcivl {MAZE} --preset quick --plan --planner.graph learned --out quick"
COMMANDS = [
    ("", "--help"),
    ("1.1M rows", f"data generate {MAZE}"),
    ("11M rows", f"data generate {MAZE} --episodes 50000"),
    ("1M rows", f"data inspect {MAZE}"),
    ("1M rows, 5,000 episodes", f"data convert {MAZE} maze-v0"),
    ("1M rows, 5,000 episodes", "data inspect maze-v0"),
    ("20,000 updates, 500 episodes", QUICK),
    ("250 episodes", "evaluate quick"),
    ("2,500 episodes", "evaluate quick --episodes 500"),
    ("500 episodes", "evaluate quick --plan"),
    ("0.15 GB", "train crl small.npz --steps 20 --seeds 2"),
    ("1.5 GB, first read", "train crl large.npz --steps 20 --out first"),
    ("1.5 GB, cached", "train crl large.npz --steps 20 --out second"),
    ("1.9 GB with next observations, first read", "train iql large.hdf5 --steps 200"),
]


def make_inputs():
    import h5py
    import numpy as np
    from peers import random_dataset

    for name, episodes in (("small", 1000), ("large", 10_000)):
        data = random_dataset(29, 8, episodes)
        ends = np.arange(1, len(data.actions) + 1) % 1001 == 0
        np.savez(f"{name}.npz", observations=data.observations, actions=data.actions, terminals=ends)
    rows = slice(7000 * 1001)
    with h5py.File("large.hdf5", "w") as file:
        file.update(observations=data.observations[rows], actions=data.actions[rows], rewards=data.rewards[rows])
        file.update(next_observations=data.observations[1:][rows], timeouts=ends[rows], terminals=ends[rows] & False)


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["STITCHRL_HOME"] = str(Path(folder, "home"))
        maker = multiprocessing.Process(target=make_inputs)  # A child starts with its parent's peak memory.
        maker.start()
        maker.join()
        print("| Command | Input | Seconds | Peak GB |\n|---|---|--:|--:|")
        for size, command in COMMANDS:
            began, quiet = time.perf_counter(), subprocess.DEVNULL
            process = subprocess.Popen([sys.executable, "-m", "stitchrl", *command.split()], stdout=quiet, stderr=quiet)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                raise SystemExit(f"Failed: stitchrl {command}")
            shown = command.replace(MAZE, "NAME").partition(" --out")[0]
            print(
                f"| `{shown}` | {size} | {time.perf_counter() - began:.2f} | {usage.ru_maxrss * 1024 / 1e9:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
