"""A 100-episode evaluation beside a Gymnasium loop, stepping beside EnvPool, and opening a file beside h5py.

python benchmarks/d4rl_speed.py evaluation stepping opening
"""

import argparse
import contextlib
import io
import os
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

import h5py
import numpy as np

import stitchrl
from stitchrl import machine
from stitchrl.catalogue.environments import named
from stitchrl.evaluation.scoring import Scorer

# Ours, Gymnasium's nearest, and EnvPool's. Their time limits are cut to keep the benchmark short.
TASKS = {
    "Hopper-v2": ("Hopper-v4", "Hopper-v4", 1000),
    "HalfCheetah-v2": ("HalfCheetah-v4", "HalfCheetah-v4", 300),
    "Walker2d-v2": ("Walker2d-v4", "Walker2d-v4", 1000),
    "Ant-v2": ("Ant-v4", "Ant-v4", 200),
    "maze2d-large-v1": ("PointMaze_Large-v3", "PointMaze_Large-v3", 300),
    "antmaze-large-play-v2": ("AntMaze_Large-v4", None, 100),
    "door-v0": ("AdroitHandDoor-v1", "AdroitHandDoor-v1", 100),
    "pen-v0": ("AdroitHandPen-v1", "AdroitHandPen-v1", 50),
    "kitchen-mixed-v0": (None, "FrankaKitchen-v1", 20),
    "cheetah_run": (None, "CheetahRun-v1", 300),
    "walker_walk": (None, "WalkerWalk-v1", 100),
    "atari-pong-v0": (None, "Pong-v5", 100),
}
COUNT = 100


def timed(function):
    began = time.perf_counter()
    result = function()
    return time.perf_counter() - began, result


def untrained_policy(name, folder):
    """Both sides run the same 2 x 256 network. It is compiled before either is timed."""
    data = stitchrl.collect_dataset("random", name, episodes=1, out=folder / f"{name}.hdf5")
    with contextlib.redirect_stderr(io.StringIO()):
        return stitchrl.load_policy(stitchrl.train("bc", data, steps=1, env="none", out=folder / name))


def gymnasium_loop(env, policy, limit):
    """With the network as NumPy products, which for one row is faster than a call into JAX or PyTorch."""
    layers, steps = [(np.asarray(x.weight), np.asarray(x.bias)) for x in policy.controller.actor.net.layers], 0
    for episode in range(COUNT):
        obs, size = env.reset(seed=episode)[0], policy.fields[""][0]
        for _ in range(limit):
            x = np.resize(obs["observation"] if isinstance(obs, dict) else obs, size).astype(np.float32)
            for weight, bias in layers[:-1]:
                x = np.maximum(x @ weight + bias, 0)
            obs, _, terminated, truncated, _ = env.step(np.tanh(x @ layers[-1][0] + layers[-1][1]))
            steps += 1
            if terminated or truncated:
                break
    return steps


def evaluation(folder):
    for name, (theirs, _, limit) in TASKS.items():
        if theirs and name in args.tasks:
            policy, environment = untrained_policy(name, folder), named(name)
            environment.arguments["max_episode_steps"] = limit
            scorer, env = Scorer(environment, COUNT), stitchrl.make_env(theirs)
            scorer(policy, 0)
            ours, peer = [], []
            for _ in range(2):
                seconds, score = timed(lambda: scorer(policy, 1))  # noqa: B023
                ours.append(1e6 * seconds / (COUNT * score.mean_length))
                seconds, steps = timed(lambda: gymnasium_loop(env, policy, limit))  # noqa: B023
                peer.append(1e6 * seconds / steps)
            print(
                f"| {name} | {theirs} | {min(peer):.0f} | {min(ours):.1f} | {min(peer) / min(ours):.1f} |", flush=True
            )


def stepping(_):
    import envpool

    for name, (_, theirs, limit) in TASKS.items():
        if theirs and name in args.tasks:
            options = {"repeat_action_probability": 0.25, "stack_num": 1} if "atari" in name else {}
            count, limit = min(COUNT, named(name).widest), min(limit, 100)
            pool = envpool.make_gymnasium(theirs, num_envs=count, num_threads=machine.cores(), **options)
            ours, times = stitchrl.make_vector_env(name, count), ([], [])
            ours.action_space.seed(0)
            actions = [ours.action_space.sample() for _ in range(limit)]
            for _ in range(3):
                for envs, own in zip((pool, ours), times, strict=True):
                    envs.reset()
                    own.append(1e6 * timed(lambda: [envs.step(a) for a in actions])[0] / count / limit)  # noqa: B023
            peer, own = map(min, times)
            print(f"| {name} | {theirs} | {peer:.1f} | {own:.1f} | {peer / own:.2f} |", flush=True)


def opening(folder):
    plain = Path(stitchrl.generate_dataset("hopper-random-v2", out=folder / "plain.hdf5").provenance.path)

    def bare(path):
        with h5py.File(path) as file:
            keys = []
            file.visit(keys.append)
            return {key: file[key][()] for key in keys if isinstance(file[key], h5py.Dataset)}

    with h5py.File(packed := folder / "gzip.hdf5", "w") as file:  # As D4RL writes them.
        for key, array in bare(plain).items():
            file.create_dataset(key, data=array, compression="gzip")
    for path in (packed, plain):
        rounds = []
        for _ in range(3):
            shutil.rmtree(folder / "cache" / "arrays", ignore_errors=True)
            os.utime(path)
            time.sleep(2.1)  # Only a file that has settled has its checksum remembered.
            rounds.append(
                [timed(partial(read, path))[0] for read in (bare, stitchrl.load_dataset, stitchrl.load_dataset)]
            )
        peer, first, again = np.min(rounds, axis=0)
        print(
            f"| {path.stem} | {peer:.2f} s | {first:.2f} s ({first / peer:.2f}) | {again:.2f} s ({again / peer:.2f}) |"
        )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="+", choices=("evaluation", "stepping", "opening"))
parser.add_argument("--tasks", nargs="+", default=list(TASKS))
args = parser.parse_args()
with tempfile.TemporaryDirectory() as scratch:
    os.environ["STITCHRL_HOME"] = scratch
    for part in args.parts:
        print(part, flush=True)
        globals()[part](Path(scratch))
