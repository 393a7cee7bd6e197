"""Intervals beside rliable's, and the time for a report on 1,000 runs.

python benchmarks/report_speed.py --curves corl_finetune_curves.csv.gz

rliable must be installed. The runs are copies of one real run, with made-up curves of 200 evaluations.
"""

import argparse
import copy
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import stitchrl
from stitchrl.report import statistics
from stitchrl.training.run import Run


def beside_rliable(curves, folder):
    from rliable import library, metrics

    def four(x):
        usual = metrics.aggregate_iqm(x), metrics.aggregate_mean(x), metrics.aggregate_median(x)
        return np.array([*usual, metrics.aggregate_optimality_gap(x, 100)])

    cells = stitchrl.make_report(curves, out=folder / "corl").scores
    scores = {name: np.array([cell["scores"] for cell in row.values()]) for name, row in cells.items()}
    start = time.perf_counter()
    ours = {name: np.array(list(statistics.aggregates(list(x)).values())) for name, x in scores.items()}
    middle = time.perf_counter()
    points, ends = library.get_interval_estimates({name: x.T for name, x in scores.items()}, four, reps=50_000)
    mine, theirs = middle - start, time.perf_counter() - middle
    print(f"Intervals: rliable {theirs:.1f} s, ours {mine:.2f} s, ratio {theirs / mine:.0f}")
    print(f"Largest difference in a value: {max(np.abs(ours[k][:, 0] - points[k]).max() for k in ours):.1e}")
    shares = (np.abs(ours[k][:, 1:].T - ends[k]) / np.maximum(np.ptp(ends[k], axis=0), 1e-9) for k in ours)
    print(f"Largest difference in an end, as a share of its interval: {max(x.max() for x in shares):.1%}")


def thousand_runs(folder):
    rng, steps = np.random.default_rng(0), np.arange(1, 201) * 5000
    data = {"observations": rng.random((40, 3)), "actions": rng.random((40, 1)), "timeouts": np.arange(40) % 10 == 9}
    result = stitchrl.train("bc", data, env="Pendulum-v1", steps=1, eval_episodes=1, out=folder / "one")
    config, starts = Run(result.out).config(), json.loads((folder / "one/provenance.json").read_text())
    for algorithm, dataset, seed in np.ndindex(10, 25, 4):
        own, run = copy.deepcopy(config) | {"seeds": [seed]}, Run(folder / f"runs/{algorithm}-{dataset}-{seed}")
        own["algorithm"]["name"], own["dataset"]["name"] = f"algorithm{algorithm}", f"dataset{dataset}"
        curve = (rng.uniform(20, 100) * np.tanh(steps / 3e5) + rng.normal(0, 3, 200)).tolist()
        run.path.mkdir(parents=True)
        run.begin(own, **starts[0])
        run.write_metrics([{"seed": seed, "step": t, "eval/score": x} for t, x in zip(steps, curve, strict=True)])
        run.finish(result | {"scores": curve[-1:], "protocol": "made up; last evaluation"})
    start = time.perf_counter()
    command = [sys.executable, "-m", "stitchrl", "report", folder / "runs", "--out", folder / "report"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    print(f"A report on 1,000 runs: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--curves", type=Path, help="CORL's fine-tuning curves; without them rliable is left out")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        thousand_runs(Path(scratch))
        if options.curves:
            beside_rliable(options.curves, Path(scratch))
