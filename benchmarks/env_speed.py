"""A full evaluation, and one Gymnasium environment, beside OGBench's.

    python benchmarks/env_speed.py PATH/TO/ogbench

Ours plays all 5 x 50 episodes (pixel tasks: 5 x 2, cut short). The original plays one episode after another, so its
rate is taken from fewer. Both include resets and the policy, and neither includes compilation or building the model.
State tasks use a GCBC network of the paper's size with random weights and action noise, and the original runs its own
evaluation loop. Image tasks use the same small NumPy policy on both sides.
"""

import argparse
import contextlib
import importlib
import io
import os
import time
import warnings
from functools import partial

os.environ.setdefault("MUJOCO_GL", "egl")

import gymnasium
import jax
import mujoco
import numpy as np
import ogbench.online_locomotion  # noqa: F401
import peers
from mujoco.batch import Batch

import stitchrl
from stitchrl.algorithms import ALGORITHMS
from stitchrl.catalogue.environments import Environment
from stitchrl.evaluation.scoring import Scorer
from stitchrl.nn import Spec
from stitchrl.policies.foreign import CallablePolicy
from stitchrl.policies.learned import LearnedPolicy, Units

STATES = (
    "pointmaze-large antmaze-large humanoidmaze-medium antsoccer-medium cube-single cube-quadruple scene puzzle-3x3"
)
IMAGES = (
    "powderworld-easy powderworld-hard visual-antmaze-large visual-humanoidmaze-large visual-cube-double visual-scene"
)
NOISE, PIXEL_STEPS = 0.5, 40


def timed(function):
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def image_policy(space):
    """A random linear map from a coarse grid of the image and the goal."""
    outputs = space.shape[0] if space.shape else space.n
    weights = np.random.default_rng(0).standard_normal((2, 8 * 8 * 3, outputs), np.float32) / 50

    def policy(obs, goal):
        step = obs.shape[-2] // 8
        seen = [x[..., ::step, ::step, :3].reshape(*x.shape[:-3], -1) for x in (obs, goal)]
        out = np.sin(seen[0] @ weights[0] + seen[1] @ weights[1] + obs[..., 0, 0, -1:])
        return out if space.shape else out.argmax(-1)

    return policy


def our_rate(name, policy_for, episodes, limit):
    scorer = Scorer(Environment(name, {"max_episode_steps": 3}), episodes)
    policy = policy_for(scorer)
    scorer(policy, 0)
    scorer.envs.max_episode_steps = limit
    score, seconds = timed(lambda: scorer(policy, 1))
    return score.mean_length * 5 * episodes / seconds, seconds


def learned(scorer):
    size, algorithm = scorer.fields[""][0], ALGORITHMS["gcbc"]()
    state = algorithm.init(Spec(size, scorer.actions.size, False, size), jax.random.key(0))
    units = Units(np.zeros(size, np.float32), np.ones(size, np.float32), scorer.actions)
    return LearnedPolicy(algorithm.policy(state), units, scorer.fields, needs_goal=True, noise=NOISE)


def their_state_rate(checkout, env):
    data = peers.random_dataset(env.observation_space.shape[0], env.action_space.shape[0], episodes=2, rows=10)
    agent, _ = peers.ogbench_agent(checkout, "gcbc", data)
    evaluate = partial(importlib.import_module("utils.evaluation").evaluate, agent, env, config={}, eval_gaussian=NOISE)
    with contextlib.redirect_stderr(io.StringIO()):
        evaluate(task_id=1, num_eval_episodes=1)
        played, seconds = timed(lambda: [evaluate(task_id=task, num_eval_episodes=2)[1] for task in range(1, 6)])
    return sum(len(episode["done"]) for task in played for episode in task) / seconds


def their_image_rate(env, policy):
    def play():
        steps = 0
        for task in range(1, 6):
            (obs, info), done = env.reset(options={"task_id": task}), False
            while not done:
                obs, _, terminated, truncated, _ = env.step(policy(obs, info["goal"]))
                steps, done = steps + 1, terminated or truncated
        return steps

    env.reset()
    steps, seconds = timed(play)
    return steps / seconds


def bare_rate(env):
    """`mujoco.batch` alone on the original's model, from 250 states of a noisy episode, with their controls held."""
    inner, rng = env.unwrapped, np.random.default_rng(0)
    env.reset()
    batch, substeps = Batch(inner.model, 250), getattr(inner, "frame_skip", 25)
    states = np.empty_like(batch.state)
    for state in states:
        inner.step(rng.normal(0, NOISE, env.action_space.shape).clip(-1, 1))
        mujoco.mj_getState(inner.model, inner.data, state, mujoco.mjtState.mjSTATE_INTEGRATION.value)

    def step():
        batch.state[:] = states
        batch.step(nstep=substeps)

    return 250 / np.median([timed(step)[1] for _ in range(15)])


def single_steps(name, theirs):
    """Microseconds a step for each, taking turns on the same random actions, each held for ten steps."""
    envs, times = (theirs, stitchrl.make_env(name)), []
    for seed in range(9):
        space = envs[1].action_space
        space.seed(seed)
        actions = [action for _ in range(1 if "visual" in name else 15) for action in [space.sample()] * 10]
        for env in envs:
            env.reset(seed=seed)
            times.append(timed(lambda env=env, actions=actions: [env.step(action) for action in actions])[1])
    return 1e6 * np.median(np.reshape(times, (-1, 2)), axis=0) / len(actions)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ogbench", help="a checkout of github.com/seohongpark/ogbench")
    parser.add_argument("--envs", nargs="+", default=f"{STATES} {IMAGES}".split())
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Environment | OGBench, steps/s | Ours, steps/s | Ratio | Of bare MuJoCo | One env, µs: OGBench, ours |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in (f"{name}-v0" for name in arguments.envs):
        limit = PIXEL_STEPS if "visual" in name else gymnasium.spec(name).max_episode_steps
        env, bare = gymnasium.make(name, max_episode_steps=limit), ""
        if len(env.observation_space.shape) == 1:
            theirs, (ours, _) = their_state_rate(arguments.ogbench, env), our_rate(name, learned, 50, limit)
            bare = f"{ours / bare_rate(env):.0%}"
        else:
            function, shape = image_policy(env.action_space), env.action_space.shape
            theirs, policy = their_image_rate(env, function), CallablePolicy(function, shape)
            ours, _ = our_rate(name, lambda _, policy=policy: policy, 2 if "visual" in name else 50, limit)
        single = ", ".join(f"{x:,.0f}" for x in single_steps(name, env))
        print(f"| `{name}` | {theirs:,.0f} | {ours:,.0f} | {ours / theirs:.1f} | {bare} | {single} |", flush=True)
        env.close()


if __name__ == "__main__":
    main()
