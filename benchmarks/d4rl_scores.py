"""BC, TD3+BC and IQL with CORL's settings, on regenerated D4RL data.

python benchmarks/d4rl_scores.py runs/d4rl
"""

import argparse
from pathlib import Path

import stitchrl

DATASETS = ("maze2d-large-v1", "antmaze-umaze-v2", "hopper-medium-v2")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("out", type=Path)
parser.add_argument("--datasets", nargs="+", default=DATASETS)
parser.add_argument("--algorithms", nargs="+", default=("bc", "td3_bc", "iql"))
parser.add_argument("--seeds", type=int, default=2)
parser.add_argument("--steps", type=int, default=200_000)
args = parser.parse_args()

for name in args.datasets:
    data = stitchrl.inspect_dataset(name, source="generate")
    print(f"{name}: {data.episodes:,} episodes, {data.steps:,} steps, mean return {data.mean_return:.1f}", flush=True)
    for algorithm in args.algorithms:
        settings = {"steps": args.steps, "seeds": args.seeds, "eval_every": 0, "eval_episodes": 100}
        result = stitchrl.train(algorithm, name, source="generate", out=args.out / f"{algorithm}-{name}", **settings)
        print(f"{name} {algorithm}: {result.score:.1f} ({', '.join(f'{x:.1f}' for x in result.scores)})", flush=True)
