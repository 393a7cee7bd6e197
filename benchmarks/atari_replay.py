"""Record a scripted Pong player in the DQN replay layout, and train discrete CQL on it.

python benchmarks/atari_replay.py runs/atari
"""

import argparse
from pathlib import Path

import numpy as np

import stitchrl

STAY, UP, DOWN = 0, 2, 3


def follow_the_ball(frame):
    court = frame[14:77].astype(int) - np.median(frame)
    ball, paddle = court[:, 12:72].max(1), court[:, 73:76].max(1)
    if ball.max() < 25 or paddle.max() < 25:
        return STAY
    gap = ball.argmax() - np.flatnonzero(paddle > 25).mean()
    return STAY if abs(gap) < 4 else DOWN if gap > 0 else UP


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("out", type=Path)
parser.add_argument("--episodes", type=int, default=32)
parser.add_argument("--steps", type=int, default=10_000)
args = parser.parse_args()

replay = args.out / "Pong" / "1"
if not replay.exists():
    recording = {"episodes": args.episodes, "epsilon": 0.1, "format": "dqn-replay"}
    stitchrl.collect_dataset(follow_the_ball, "atari-pong-v0", out=replay, **recording)
data = stitchrl.inspect_dataset(replay)
print(f"The replay: {data.steps:,} steps, mean return {data.mean_return:.1f}", flush=True)
result = stitchrl.train("cql", replay, preset="quick", steps=args.steps, out=args.out / "cql")
print(f"CQL: {result.score:.1f} at {result.updates_per_second:.0f} updates a second; {result.protocol}")
