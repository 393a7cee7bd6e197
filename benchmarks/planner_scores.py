"""Scores of the quick preset on regenerated data, with and without the planner on learned distances.

python benchmarks/planner_scores.py --out DIR [--algorithms gcivl hiql] [--datasets NAME ...] [--no-plan]
"""

import argparse
import time
from pathlib import Path

import stitchrl
from stitchrl.collect.recipes import RECIPES


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", required=True, type=Path)
    parser.add_argument("--algorithms", nargs="+", default=["gcivl"])
    parser.add_argument("--datasets", nargs="+", default=[name for name in RECIPES if name.startswith("point")])
    parser.add_argument("--seed", type=int, default=200)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--plan", action=argparse.BooleanOptionalAction, default=True)
    args = parser.parse_args()
    print("| Dataset | Algorithm | Alone | With the planner | By seed | Paper's best | Minutes |")
    print("|---|---|--:|--:|---|--:|--:|")
    for name in args.datasets:
        stitchrl.load_dataset(name, source="generate")
        for algorithm in args.algorithms:
            # The preset and the planner were tuned on seeds 0 to 2.
            options = {
                "preset": "quick",
                "source": "generate",
                "plan": args.plan,
                "seed": args.seed,
                "seeds": args.seeds,
                "planner.graph": "learned",
            }
            began = time.perf_counter()
            result = stitchrl.train(algorithm, name, out=args.out / f"{algorithm}-{name}", **options)
            each = ", ".join(f"{score:.0f}" for score in result.get("planned_scores", result.scores))
            planned, minutes = f"{result.planned_score:.0f}" if args.plan else "", (time.perf_counter() - began) / 60
            cells = f"`{name}`", algorithm, f"{result.score:.0f}", planned, each, f"{result.paper['best']:.0f}"
            print("|", " | ".join(cells), f"| {minutes:.1f} |", flush=True)


if __name__ == "__main__":
    main()
