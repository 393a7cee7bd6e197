"""Trains one of the shipped experts with stitchrl's PPO, lesson by lesson. Finished lessons are not repeated.

python benchmarks/experts/train.py ant --out runs/experts
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
from practice import ENVS, Dribbling, Running, Walking

from stitchrl import tensors
from stitchrl.algorithms.online.ppo import PPO
from stitchrl.data import Rollout, Rollouts
from stitchrl.nn import Spec, precision

LENGTH = 32


class Lesson(NamedTuple):
    rollouts: int  # Of 8,192 steps.
    rough: bool
    clipped: float = 0.2  # The learning rate is steered so that this share of the probability ratios is clipped.
    entropy_weight: float = 0.002
    haste: float = 0.4  # The humanoid's reward for each metre a second.


COURSES = {
    "ant": (Walking, (128, 128), [Lesson(300, True)]),
    "ball": (Dribbling, (256, 128), [Lesson(500, True), Lesson(1000, True, 0.3, 0.01)]),
    "humanoid": (
        Running,
        (256, 128),
        [Lesson(500, True), Lesson(1000, True, 0.3, 0.0), Lesson(1000, True, 0.3, 0.002, 1.5)],
    ),
}


@jax.jit
def explore(ppo, state, obs, key):
    policy = state.nets.net[0](state.observations.standard(obs))
    drawn = policy.sample(key)
    return drawn, policy.log_prob(drawn)


@jax.jit(compiler_options={"xla_cpu_prefer_vector_width": 512})
def learn(ppo, state, batch, key):
    with precision.use("float32"):
        state, metrics = ppo.update(state, batch, key)
    return state, metrics["clipped"].mean()


def roll_out(practice, ppo, state, key):
    steps, figures = [], []
    for own in jax.random.split(key, LENGTH):
        obs = practice.sense().astype(np.float32)
        drawn, log_prob = map(np.asarray, explore(ppo, state, obs, own))
        reward, fell, ended, seen, more = practice.step(drawn)
        extras = {"drawn": drawn, "log_prob": log_prob}
        steps.append(Rollout(obs, drawn, reward.astype(np.float32), seen.astype(np.float32), fell, ended, extras))
        figures.append(more | {"reward": reward})
    means = {name: np.mean([row[name] for row in figures]) for name in figures[0]}
    return jax.tree.map(lambda *rows: np.stack(rows), *steps), means


def teach(practice, ppo, state, lr, lift, lesson, number):
    began, history = time.perf_counter(), []
    for i, key in enumerate(jax.random.split(jax.random.key(number), (lesson.rollouts, 2))):
        practice.lift, practice.haste = lift, lesson.haste
        batch, figures = roll_out(practice, ppo, state, key[0])
        state, clipped = learn(replace(ppo, lr=float(lr)), state, batch, key[1])
        lr = np.clip(lr * (1.1 if clipped < lesson.clipped else 1 / 1.1), 1e-5, 1e-3)
        if figures.get("standing", 0) > 0.7:  # The rope slackens whenever the humanoid is mostly up.
            lift = max(lift - 0.002, 0.0)
        history.append(figures | {"lr": lr, "lift": lift, "deviation": np.exp(state.nets.net[0].log_std).mean()})
        if (i + 1) % 25 == 0:
            means = ", ".join(f"{name} {np.mean([row[name] for row in history[-25:]]):.3g}" for name in history[0])
            print(f"Lesson {number}, rollout {i + 1}, {time.perf_counter() - began:.0f} s: {means}", flush=True)
    return state, np.array(lr, np.float64), np.array(lift, np.float64)


def export(name, state, path, steps):
    arrays = {"mean": state.observations.mean, "gain": (state.observations.variance + 1e-8) ** -0.5}
    for i, layer in enumerate(state.nets.net[0].net.layers):
        arrays |= {f"weight{i}": layer.weight, f"bias{i}": layer.bias}
    command = f"python benchmarks/experts/train.py {name}"
    tensors.save(path, arrays, {"kind": "expert", "format": 1, "command": command, "steps": steps})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("expert", choices=COURSES)
    parser.add_argument("--out", type=Path, default=Path("runs/experts"))
    arguments = parser.parse_args()
    name, out = arguments.expert, arguments.out
    kind, hidden, lessons = COURSES[name]
    out.mkdir(parents=True, exist_ok=True)
    ppo, practice = (
        PPO(epochs=4, discount=0.98, hidden=hidden, max_gradient=1.0, batch=Rollouts(1024, ENVS, LENGTH)),
        kind(0, True),
    )
    state = ppo.init(Spec(practice.sense().shape[1], practice.body.action_size), jax.random.key(0))
    state = eqx.tree_at(lambda s: s.nets.net[0].log_std, state, replace_fn=lambda x: x - 0.5)
    learned = state, np.array(3e-4), np.array(0.6 if kind is Running else 0.0)
    for number, lesson in enumerate(lessons, 1):
        if (kept := out / f"{name}-lesson{number}.eqx").exists():
            learned = eqx.tree_deserialise_leaves(kept, learned)
        else:
            ppo = replace(ppo, entropy_weight=lesson.entropy_weight)
            learned = teach(kind(number, lesson.rough), ppo, *learned, lesson, number)
            eqx.tree_serialise_leaves(kept, learned)
        steps = sum(done.rollouts for done in lessons[:number]) * ENVS * LENGTH
        export(name, learned[0], out / f"{name}.safetensors", steps)


if __name__ == "__main__":
    main()
