"""DEHRL's quick preset on fresh seeds, with flat PPO on the same number of frames.

    python benchmarks/skills_scores.py --out DIR [--only NAME...]

Each seed is a run of its own, and the same command resumes. Minutes are the median of a whole `train` call. Frames are
those of the first evaluation that met the mark, by seed.
"""

import argparse
import csv
import json
import time
from pathlib import Path

import numpy as np

import stitchrl
from stitchrl.data.spaces import Discrete
from stitchrl.policies.base import View, make_keys
from stitchrl.policies.foreign import Uniform

FIVE, TWO = range(600, 605), range(600, 602)
FLAT = {"eval_every": 0, "eval_episodes": 100, "eval_temperature": 1.0, "snapshots": False, "entropy_weight": 0.03}
FLAT |= {"lr": 0.002, "epochs": 3, "batch.size": 512, "batch.envs": 128, "batch.length": 32}  # As DEHRL's.
CASES = {  # The algorithm, the environment, the seeds, the mark, and any settings.
    **{
        f"level{level}-{goal}": (
            "dehrl",
            f"overcooked-level{level}-{goal}-v0",
            FIVE if level == 1 else range(700, 705),
            90 if goal == "random" else 95,
            {},
        )
        for level, goal in ((1, "any"), (1, "fix"), (1, "random"), (2, "any"), (2, "fix"))
    },
    "images": ("dehrl", "visual-overcooked-level1-fix-v0", TWO, 95, {}),
    **{
        f"flat-level{level}-{goal}": ("ppo", f"overcooked-level{level}-{goal}-v0", TWO[:1], 95, FLAT | {"steps": steps})
        for level, goal, steps in (
            (1, "any", 500_000),
            (1, "fix", 500_000),
            (1, "random", 1_500_000),
            (2, "any", 3 * 10**6),
        )
    },
    **{
        f"explore-{levels}": (
            "dehrl",
            "explore2d-v0",
            FIVE if levels == 4 else TWO,
            900,
            {"subpolicies": [5] * (levels - 1), "intervals": [4] * (levels - 1)},
        )
        for levels in (2, 3, 4)
    },
    "minecraft": ("dehrl", "minecraft-v0", TWO[:1], None, {"eval_every": 0}),
    "distractor-masked": ("dehrl", "gridworld-distractor-v0", TWO[:1], None, {}),
    "distractor-plain": ("dehrl", "gridworld-distractor-v0", TWO[:1], None, {"inverse_mask": False}),
}


def directions(run):
    """Of the four, how many some sub-policy follows for at least two of its four steps, on average, from the start."""
    policy, envs = stitchrl.load_policy(run), stitchrl.make_vector_env("gridworld-distractor-v0", 500)
    obs, memory, start = envs.reset(seed=0)[0], policy.start(500), envs.place.copy()
    for step in range(4):
        actions, memory, extras = policy.step(memory, View(obs), make_keys(np.arange(500), step))
        obs = envs.step(actions)[0]
    moves = np.array([(envs.place - start)[extras["skills"][:, 0] == skill].mean(0) for skill in range(5)])
    return int((np.hstack([moves, -moves]).max(0) >= 2).sum())


def one(folder, algorithm, env, seed, mark, settings):
    if not (note := folder.with_suffix(".json")).exists():
        began, result = (
            time.perf_counter(),
            stitchrl.train(algorithm, env, preset="quick", seed=seed, out=folder, **settings),
        )
        score = directions(folder) if env.startswith("gridworld") else result.score
        note.write_text(json.dumps({"minutes": (time.perf_counter() - began) / 60, "score": score}))
    with (folder / "metrics.csv").open() as stream:
        met = [int(x["step"]) for x in csv.DictReader(stream) if mark and float(x.get("eval/score") or 0) >= mark]
    return json.loads(note.read_text()) | {"frames": f"{met[0] / 1e6:g}M" if met else "-"}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    args = parser.parse_args()
    for name in args.only:
        algorithm, env, seeds, mark, settings = CASES[name]
        runs = [one(args.out / f"{name}-{seed}", algorithm, env, seed, mark, settings) for seed in seeds]
        scores, frames = ", ".join(f"{run['score']:.0f}" for run in runs), ", ".join(run["frames"] for run in runs)
        print(f"| {name} | {scores} | {frames} | {np.median([run['minutes'] for run in runs]):.1f} |", flush=True)
    if "minecraft" in args.only:
        print("Random actions:", stitchrl.evaluate(Uniform(Discrete(11)), "minecraft-v0", episodes=100).score)


if __name__ == "__main__":
    main()
