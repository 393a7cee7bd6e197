"""Scores of the quick preset on regenerated PointMaze data, with and without the planner.

python benchmarks/planner_scores.py --out DIR [--algorithms gcivl hiql] [--datasets NAME ...]
"""

import argparse
from pathlib import Path

import stitchrl
from stitchrl.collect.recipes import RECIPES


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", required=True, type=Path)
    parser.add_argument("--algorithms", nargs="+", default=["gcivl"])
    parser.add_argument("--datasets", nargs="+", default=[name for name in RECIPES if name.startswith("point")])
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    print("| Dataset | Algorithm | Alone | With the planner | By seed | Paper's best |\n|---|---|--:|--:|---|--:|")
    for name in args.datasets:
        for algorithm in args.algorithms:
            # The preset and the planner were tuned on seed 0.
            options = {"preset": "quick", "source": "generate", "plan": True, "seed": 200, "seeds": args.seeds}
            result = stitchrl.train(algorithm, name, out=args.out / f"{algorithm}-{name}", **options)
            each = ", ".join(f"{score:.0f}" for score in result.planned_scores)
            scores = f"{result.score:.0f} | {result.planned_score:.0f} | {each} | {result.paper['best']:.0f}"
            print(f"| `{name}` | {algorithm} | {scores} |", flush=True)


if __name__ == "__main__":
    main()
