"""Off-policy estimators on policy sets, by DOPE's metrics.

    python benchmarks/ope_scores.py --out DIR --demonstrations DOOR_DATASET

It makes each set if need be, and keeps each result, so it resumes. The default has its usual four members. DOPE's other
estimators get one fit each, as in the paper, with the default's number of updates and widths.
"""

import argparse
import json
from pathlib import Path

import numpy as np

import stitchrl

TUNING = {"Hopper-v2": 200_000, "maze2d-umaze-dense-v1": 30_000, "cartpole_swingup": 50_000}
FRESH = {"HalfCheetah-v2": 160_000, "door-v0": 2_000_000, "walker_stand": 60_000}
OTHERS = ["mb_ar", "fqe", "fqe_d", "snis", "dr", "dice", "vpm"]
CLEARLY = 0.1  # Better than the logs by this share of the truths' range.


def result(folder, name, **options):
    if not (file := folder / name / "result.json").exists():
        paths = folder / "data.hdf5", folder / "policies"
        stitchrl.evaluate_offline(*paths, truth=folder / "truth.json", out=file.parent, **options)
    return json.loads(file.read_text())


def cells(metrics):
    means = (np.nanmean([np.float64(own[key]["value"]) for own in metrics]) for key in metrics[0])
    return " | ".join(f"{mean:.2f}" for mean in means)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--demonstrations", help="human demonstrations of door-v0")
    parser.add_argument("--tasks", nargs="+", default=[*TUNING, *FRESH])
    args = parser.parse_args()
    usual, others = {}, {}
    for task in args.tasks:
        if not (args.out / task / "truth.json").exists():
            shown = args.demonstrations if task == "door-v0" else None
            stitchrl.make_policy_set(task, steps=(TUNING | FRESH)[task], demonstrations=shown, out=args.out / task)
        usual[task] = result(args.out / task, "default")
        others |= {task: result(args.out / task, "others", estimator=OTHERS, members=1)} if task in FRESH else {}
    print(
        "| Task | Truths | Logs | Error | Rank correlation | Regret@1 | Held | Clearly better, told | Not better, "
        "told better |"
    )
    for task, found in usual.items():
        rows, logged = found["policies"], found["logged"]["value"]
        truths, told = (
            np.array([row["truth"] for row in rows]),
            np.array([row["verdict"][:6] == "better" for row in rows]),
        )
        clear, held = (
            truths > logged + CLEARLY * np.ptp(truths),
            [x["interval"][0] <= x["truth"] <= x["interval"][1] for x in rows],
        )
        groups = np.array(held), told[clear], told[truths <= logged]
        counts = " | ".join(f"{group.sum()} of {len(group)}" for group in groups)
        print(
            f"| `{task}` | {truths.min():.0f} to {truths.max():.0f} | {logged:.0f} | "
            f"{cells([found['metrics']['mb_ff']])} | {counts} |"
        )
    print("\n| Estimator, on the fresh tasks | Error | Rank correlation | Regret@1 |")
    for name, source in (("mb_ff", usual), *((name, others) for name in OTHERS)) if others else ():
        print(f"| `{name}` | {cells([source[task]['metrics'][name] for task in others])} |")


if __name__ == "__main__":
    main()
