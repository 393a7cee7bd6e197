"""Whether bfloat16 products cost any score: the same seeds, batches and evaluation episodes in both precisions.

    python benchmarks/precision_scores.py --out DIR [--door PATH_OF_MINARI_DOOR_HUMAN]

Runs resume, so two processes with `--only` can fill one folder side by side, and a third prints the table.
"""

import argparse
from pathlib import Path

import numpy as np
from peers import AGENTS

import stitchrl

MAZE = {"dataset": "pointmaze-medium-navigate-v0", "source": "generate", "steps": 8000, "eval_episodes": 20}
CASES = {
    **{f"{name}, quick": {"algorithm": name, "preset": "quick", "plan": name != "gcbc", **MAZE} for name in AGENTS},
    # Raw coordinates and small advantages are where rounding is likeliest to hurt.
    "gcivl, paper at 3x256": {"algorithm": "gcivl", "hidden": (256,) * 3, "batch_size": 256, "plan": True, **MAZE},
}
NOISY = ("qrl, quick", "iql, door")  # Six seeds left the sign of their difference in doubt.
PRECISIONS = ("float32", "bfloat16")


def interval(differences):
    return f"{differences.mean():+.1f} ± {differences.std(ddof=1) / len(differences) ** 0.5:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", required=True, type=Path)
    parser.add_argument("--door", help="Minari's D4RL/door/human-v2, for IQL")
    parser.add_argument("--only", choices=PRECISIONS)
    args = parser.parse_args()
    door = {"algorithm": "iql", "dataset": args.door, "steps": 8000, "eval_every": 0, "eval_episodes": 50}
    lines, pooled = ["| Run | Score | float32 | bfloat16 | Difference |\n|---|---|--:|--:|--:|"], {}
    for number, (label, case) in enumerate((CASES | ({"iql, door": door} if args.door else {})).items()):
        results = [
            stitchrl.train(
                **case, seed=100, seeds=14 if label in NOISY else 6, precision=p, out=args.out / f"{number}-{p}"
            )
            for p in ([args.only] if args.only else PRECISIONS)
        ]
        for kind, key in (("alone", "scores"), ("planned", "planned_scores")):
            if key in results[0] and not args.only:
                exact, rounded = (np.array(result[key]) for result in results)
                pooled.setdefault(kind, []).extend(rounded - exact)
                lines.append(
                    f"| {label} | {kind} | {exact.mean():.1f} | {rounded.mean():.1f} | {interval(rounded - exact)} |"
                )
    lines += [f"| All {len(all_)} pairs | {kind} | | | {interval(np.array(all_))} |" for kind, all_ in pooled.items()]
    print("\n".join(lines))


if __name__ == "__main__":
    main()
