"""Steers the shipped experts through the medium maze's five tasks, along the shortest path.

python benchmarks/experts/score.py [--video DIR]

They head for the next cell's centre, and in the last cell for the goal itself. Speed is along that heading.
"""

import argparse
from pathlib import Path

import numpy as np

from stitchrl.catalogue import environments
from stitchrl.collect import experts
from stitchrl.collect.experts.senses import length, unit
from stitchrl.collect.recipes.soccer import DRIBBLING_RANGE
from stitchrl.evaluation.scoring import Scorer
from stitchrl.evaluation.video import Camera
from stitchrl.policies.base import Policy

ENVS = {"ant": "antmaze-medium-v0", "ball": "antsoccer-medium-v0", "humanoid": "humanoidmaze-medium-v0"}


def aim(layout, places, targets):
    cells = layout.inside(targets)
    return np.where((layout.inside(places) == cells).all(1, keepdims=True), targets, layout.waypoints(places, cells))


def steer(env):
    """Actions, which way each tracked thing should move, and whether it is being moved."""
    body, thing = env.qpos[:, :2], env.tracked(slice(None))
    ahead = aim(env.layout, thing, env.goal)
    if env.kind != "soccer":
        return experts.walk(env, unit(ahead - body)), unit(ahead - body), np.ones(len(body), bool)
    near, walking = length(thing - body) <= DRIBBLING_RANGE, unit(aim(env.layout, body, thing) - body)
    actions = np.where(near, experts.dribble(env, ahead), experts.walk(env, walking))
    return actions, unit(ahead - thing), near[:, 0]


def score(name, episodes, noise, seed):
    env, rng = environments.named(ENVS[name]).make_batch(5 * episodes), np.random.default_rng(seed)
    env.reset(seed=seed, options={"task_id": np.repeat(np.arange(1, 6), episodes)})
    ids, success, way, steps = np.arange(env.num_envs), np.zeros(env.num_envs), 0.0, 0
    while len(ids):
        (actions, direction, moved), before = steer(env), env.tracked(ids)
        actions = np.clip(actions + noise * rng.standard_normal(actions.shape), -1, 1)
        _, success[ids], terminated, truncated, _ = env.advance(ids, actions[ids])
        way, steps = way + ((env.tracked(ids) - before) * direction[ids])[moved[ids]].sum(), steps + moved[ids].sum()
        ids = ids[~(terminated | truncated)]
    return 100 * success.reshape(5, -1).mean(1), way / steps * env.metadata["render_fps"]


class Steered(Policy):
    def __init__(self, env):
        self.env = env

    def start(self, count):
        return {"ids": np.arange(count)}

    def step(self, memory, view, keys):
        return steer(self.env)[0][memory["ids"]], memory, {}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--experts", nargs="+", default=ENVS, choices=ENVS)
    parser.add_argument("--episodes", type=int, default=20, help="for each task")
    parser.add_argument("--noise", type=float, nargs="+", default=(0, 0.2))
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--video", type=Path, metavar="DIR")
    args = parser.parse_args()
    print("| Expert | Action noise | Success, % | By task | Metres a second |\n|---|--:|--:|---|--:|")
    for name in args.experts:
        for noise in args.noise:
            tasks, speed = score(name, args.episodes, noise, args.seed)
            by_task = ", ".join(f"{x:.0f}" for x in tasks)
            print(f"| {name} | {noise} | {tasks.mean():.0f} | {by_task} | {speed:.2f} |", flush=True)
        if args.video:
            camera = Camera(Scorer(environments.named(ENVS[name]), 1))
            camera.film(Steered(camera.envs), args.seed, 0, args.video / name)


if __name__ == "__main__":
    main()
