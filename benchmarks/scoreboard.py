"""Runs the scoreboard's sweep, or what is left of it, and prints its table.

python benchmarks/scoreboard.py --out DIR [--only DATASET...]
"""

import argparse
import json
from datetime import datetime
from pathlib import Path

import yaml

import stitchrl


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", nargs="+")
    args = parser.parse_args()
    sweep = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text())
    runs = stitchrl.sweep(sweep | ({"datasets": args.only} if args.only else {}), out=args.out).runs
    print("| Dataset | Chosen | Alone | With the planner | By seed | Paper's best | Minutes a seed |")
    for folder in (Path(run["out"]) for run in runs):
        result, log = json.loads((folder / "result.json").read_text()), (folder / "log.txt").read_text().splitlines()
        began, ended = (datetime.fromisoformat(line.split()[0]) for line in (log[0], log[-1]))
        each, minutes = (
            ", ".join(f"{x:.0f}" for x in result["planned_scores"]),
            (ended - began).seconds / 60 / sweep["seeds"],
        )
        scores = f"{result['score']:.0f} | {result['planned_score']:.0f} | {each} | {result['paper']['best']:.0f}"
        print(f"| `{result['dataset']['name']}` | {result['algorithm']} | {scores} | {minutes:.1f} |")


if __name__ == "__main__":
    main()
