"""Short runs of every continuous algorithm on Gymnasium's Hopper-v4, and a picture of their learning curves.

    python benchmarks/hopper_curves.py --expert FILE.npz --out DIR [--picture FILE.png] [--only NAME ...]

FILE.npz is a two-layer tanh policy: `obs_mean`, `obs_std`, and `W0`, `b0` to `W2`, `b2`. The data is its steps with
noise 0.1 and five chances of a random action. The command resumes, and processes can share the work by `--only`.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import stitchrl

SIZES = {"mixed": 200_000, "small": 20_000}
OFFLINE = "bc td3_bc iql rebrac cql bc_10 awac cal_ql spot sac sac_n edac lb_sac dt bcq bear brac_p brac_v awr crr"
SHORT = {"preset": "quick", "seed": 1, "steps": 20_000, "eval_every": 4000}  # The data's mix was chosen on seed 0.
OWN = {name: {"steps": 4000, "eval_every": 1000} for name in ("lb_sac", "dt")}
# Chosen on seed 0, after `actor_cloning` 0.01 and 0.1 had failed on seeds 1 and 2.
OWN["rebrac"] = {"batch_size": 256, "hidden": (128,) * 3, "actor_cloning": 0.02, "polyak": 0.02, "seed": 3}
# Cal-QL's defaults are for sparse rewards, and failed on seed 1. These are CQL's.
OWN["cal_ql"] = {"conservatism": 10, "max_backup": False, "standardize": True, "seed": 2}
OWN["crr"] = {"hidden": (256, 256), "lr": 1e-4}  # Its defaults, in place of the quick preset's.
TUNING = {"steps": 8000, "online_steps": 32_000}
RUNS = {name: (name, "mixed", SHORT | OWN.get(name, {})) for name in OFFLINE.split()}
RUNS |= {f"{name}-tuned": (name, "small", SHORT | TUNING) for name in ("awac", "iql")}
RUNS["sac-online"] = "sac", None, {"steps": 325_000}
RUNS["ppo-online"] = "ppo", None, {"steps": 1_000_000, "eval_every": 50_000}


def expert(file):
    weights = dict(np.load(file))

    def policy(obs):
        x = (obs - weights["obs_mean"].ravel()) / (weights["obs_std"].ravel() + 1e-6)
        for i in range(2):
            x = np.tanh(x @ weights[f"W{i}"] + weights[f"b{i}"].ravel())
        return np.clip(x @ weights["W2"] + weights["b2"].ravel(), -1, 1)

    return policy


def curve(run):
    with (run / "metrics.csv").open() as stream:
        rows = [(int(row["step"]), float(row["eval/score"])) for row in csv.DictReader(stream) if row["eval/score"]]
    return np.transpose(rows)


def draw(out, picture, logged):
    figure = Figure((11, 11), layout="constrained")
    for axes, (name, (_, data, options)) in zip(figure.subplots(6, 4, sharey=True).flat, RUNS.items(), strict=True):
        steps, scores = curve(out / name)
        axes.plot(steps / 1000, scores, marker=".")
        axes.set(title=f"{name}: {scores[-1]:,.0f}", xlim=0, ylim=(0, 3800))
        if data:
            axes.axhline(logged[data], color="grey", linestyle="--", linewidth=1)
        if "online_steps" in options:
            axes.axvline(options["steps"] / 1000, color="grey", linestyle=":", linewidth=1)
    figure.suptitle("Hopper-v4: short runs of one seed, on collected data with the quick preset, or from scratch")
    figure.supxlabel("Thousands of updates, or of steps online. Dashed: the data's mean. Dotted: the switch to online.")
    figure.supylabel("Mean return of 10 episodes. Titles give the last.")
    figure.savefig(picture, dpi=80)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--expert", required=True)
    parser.add_argument("--out", required=True, type=Path)
    parser.add_argument("--picture")
    parser.add_argument("--only", nargs="+", default=list(RUNS), choices=RUNS)
    args, logged = parser.parse_args(), {}
    for name, steps in SIZES.items():
        if not (file := args.out / f"{name}.hdf5").exists():
            mix = {"noise": 0.1, "epsilon": (0.05, 0.2, 0.35, 0.5, 1)}
            stitchrl.collect_dataset(expert(args.expert), "Hopper-v4", out=file, steps=steps, **mix)
        logged[name] = stitchrl.inspect_dataset(file).mean_return
    print(f"Logged means: {logged}\n\n| Run | At the switch | Last | Best |\n|---|--:|--:|--:|")
    for name in args.only:
        algorithm, data, options = RUNS[name]
        source = args.out / f"{data}.hdf5" if data else "Hopper-v4"
        result = stitchrl.train(algorithm, source, out=args.out / name, **options)
        scores = (result.get(key) for key in ("offline_score", "last_score", "best_score"))
        print(f"| `{name}` | {' | '.join('' if x is None else f'{x:,.0f}' for x in scores)} |", flush=True)
    if args.picture:
        draw(args.out, args.picture, logged)


if __name__ == "__main__":
    main()
