"""GCIVL at the paper's preset, trained by OGBench's own code and by ours on the same regenerated data.

    python benchmarks/learning_alike.py --ogbench PATH --out DIR [--steps N] [--picture FILE.png]

Each side has its own first weights and batches, so our seeds show how far two runs differ by chance. Both are scored in
the same episodes. Finished runs in DIR are kept.
"""

import argparse
import csv
import json
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure
from peers import ogbench_agent

import stitchrl
from stitchrl.catalogue import environments
from stitchrl.evaluation.scoring import Scorer
from stitchrl.policies import Policy

NAME, EPISODES, LOG_EVERY, EVAL_EVERY = "pointmaze-medium-navigate-v0", 20, 250, 1000
LOGGED = {"value_loss": "value/value_loss", "actor_loss": "actor/actor_loss", "value": "value/v_mean"}
TITLES = {"train/value_loss": "Value loss", "train/actor_loss": "Actor loss", "train/value": "Mean value"}
TITLES |= {"eval/score": "Success, %"}


class Theirs(Policy):
    needs_goal = True

    def __init__(self, agent):
        self.agent = agent

    def step(self, memory, view, keys):
        padded = (np.resize(x, (5 * EPISODES, x.shape[1])) for x in (view.obs, view.goal))  # One shape to compile.
        actions = self.agent.sample_actions(*padded, seed=jax.random.key(0), temperature=0.0)
        return np.asarray(actions)[: len(keys)], memory, {}


def theirs(checkout, data, steps, file):
    """OGBench's published command for this dataset sets only alpha, to its default."""
    if not file.exists():
        np.random.seed(0)
        (agent, sampler), rows, infos = ogbench_agent(checkout, "gcivl", data), [], []
        scorer = Scorer(environments.of_dataset(data)[0], EPISODES)
        for step in range(1, steps + 1):
            agent, info = agent.update(sampler.sample(agent.config["batch_size"]))
            infos.append({f"train/{ours}": float(info[name]) for ours, name in LOGGED.items()})
            if step % LOG_EVERY == 0:
                rows.append({"step": step} | {k: np.mean([x[k] for x in infos[-LOG_EVERY:]]) for k in infos[0]})
            if step % EVAL_EVERY == 0:
                rows[-1]["eval/score"] = scorer(Theirs(agent), 0, step).score
        file.write_text(json.dumps(rows))
    return json.loads(file.read_text())


def ours(steps, seed, out):
    every = {"log_every": LOG_EVERY, "eval_every": EVAL_EVERY, "eval_episodes": EPISODES}
    stitchrl.train("gcivl", NAME, source="generate", steps=steps, seed=seed, out=out, **every)
    with (out / "metrics.csv").open() as file:
        return [{key: float(x) for key, x in row.items() if x} for row in csv.DictReader(file)]


def curve(rows, key):
    return np.array([(row["step"], row[key]) for row in rows if key in row]).T


def draw(runs, picture):
    figure = Figure((11, 2.9), layout="constrained")
    for axes, (key, title) in zip(figure.subplots(1, 4), TITLES.items(), strict=True):
        for name, rows in runs.items():
            axes.plot(*curve(rows, key), "k--" if name == "OGBench" else "-", label=name)
        axes.set(title=title, xlabel="Updates")
    figure.axes[0].legend()
    figure.suptitle(f"GCIVL at the paper's preset, on regenerated {NAME}")
    figure.savefig(picture, dpi=85)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ogbench", required=True, help="a checkout of OGBench")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--picture")
    args, data = parser.parse_args(), stitchrl.load_dataset(NAME, "generate")
    args.out.mkdir(parents=True, exist_ok=True)
    runs = {"OGBench": theirs(args.ogbench, data, args.steps, args.out / f"ogbench-{args.steps}.json")}
    runs |= {f"Ours, seed {seed}": ours(args.steps, seed, args.out / f"seed-{seed}") for seed in (0, 1)}
    print("| Run |", *(f"{title} |" for title in TITLES.values()), "\n|---|" + "--:|" * len(TITLES))
    for name, rows in runs.items():
        later = ((steps > args.steps / 2, values) for steps, values in (curve(rows, key) for key in TITLES))
        print(f"| {name} |", *(f"{values[kept].mean():.3g} |" for kept, values in later))
    if args.picture:
        draw(runs, args.picture)


if __name__ == "__main__":
    main()
