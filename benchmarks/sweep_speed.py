"""A sweep of small runs beside the same runs one after another, as commands and in one process.

python benchmarks/sweep_speed.py

Each contestant starts with no compiled programs.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=10_000)
parser.add_argument("--width", type=int, default=64)
parser.add_argument("--runs", type=int, default=8)
options = parser.parse_args()
settings, rates = (
    {"steps": options.steps, "hidden": f"{options.width},{options.width}"},
    np.geomspace(1e-4, 1e-3, options.runs).tolist(),
)
loop = f"import stitchrl\nfor lr in {rates}: stitchrl.train('iql', '../logs.npz', lr=lr, **{settings})"
flags = [f"--{name}={value}" for name, value in settings.items()]
CONTESTANTS = {
    "sweep": [["-m", "stitchrl", "sweep", "../sweep.yaml"]],
    "commands": [["-m", "stitchrl", "train", "iql", "../logs.npz", f"--lr={lr}", *flags] for lr in rates],
    "one process": [["-c", loop]],
}

with tempfile.TemporaryDirectory() as scratch:
    rng, rows, seconds = np.random.default_rng(0), 100_000, {}
    arrays = {"observations": rng.normal(size=(rows, 17)), "actions": rng.uniform(-1, 1, (rows, 6))}
    np.savez(Path(scratch, "logs.npz"), **arrays, rewards=rng.random(rows), timeouts=np.arange(rows) % 1000 == 999)
    sweep = {"algorithms": "iql", "datasets": "../logs.npz", "settings": settings, "grid": {"lr": rates}}
    Path(scratch, "sweep.yaml").write_text(json.dumps(sweep))
    for name, commands in CONTESTANTS.items():
        (folder := Path(scratch, name)).mkdir()
        start, variables = time.perf_counter(), os.environ | {"STITCHRL_HOME": str(folder / "home")}
        for words in commands:
            subprocess.run([sys.executable, *words], cwd=folder, env=variables, check=True, capture_output=True)
        seconds[name] = time.perf_counter() - start
        print(f"{name}: {seconds[name]:.1f} s, {seconds[name] / seconds['sweep']:.2f} times the sweep's", flush=True)
