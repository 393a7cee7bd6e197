"""Steps a second in DEHRL's domains, beside the original's own code.

    python benchmarks/skills_speed.py --dehrl PATH --python PYTHON

PATH is a checkout of github.com/YuhangSong/DEHRL, and PYTHON an interpreter with gym, OpenCV and Matplotlib. Its
MineCraft needs an X server, and is not timed. Actions are uniform, resets count, and each figure is the best of three.
"""

import argparse
import json
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np

SECONDS, BATCH = 0.5, 64
CASES = {
    "visual-overcooked-level1-fix-v0": "image",
    "overcooked-level1-fix-v0": "ram",
    "gridworld-v0": "",
    "minecraft-v0": None,
}


def rate(step, size):
    def once():
        began, calls = time.perf_counter(), 0
        while time.perf_counter() - began < SECONDS:
            step(calls := calls + 1)
        return calls * size / (time.perf_counter() - began)

    step(0)
    return max(once() for _ in range(3))


def original(kind):
    sys.path.insert(0, ".")
    np.int = int  # It was written for an older NumPy.
    if kind:
        from overcooked import OverCooked

        flags = dict.fromkeys(
            ("add_goal_color", "new_overcooked", "render", "reset_leg", "use_fake_reward_bounty"), False
        )
        env = OverCooked(SimpleNamespace(obs_type=kind, reward_level=1, setup_goal="fix", **flags))
    else:
        from gridworld import GridWorld

        env = GridWorld(SimpleNamespace())
    env.reset()
    actions = np.random.default_rng(0).integers(env.action_space.n, size=1000).tolist()
    return rate(lambda call: env.step(actions[call % 1000])[2] and env.reset(), 1)


def ours(name, count):
    import stitchrl

    envs = stitchrl.make_vector_env(name, count)
    envs.reset(seed=0)
    actions = np.random.default_rng(0).integers(envs.single_action_space.n, size=(1000, count))
    return rate(lambda call: envs.step(actions[call % 1000]), count)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--dehrl")
    parser.add_argument("--python")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker is not None:
        return print(json.dumps(original(args.worker)))
    print(f"| Environment | Original | Ours, one | Ours, {BATCH} | Ours, 256 | Ratio |\n|---|--:|--:|--:|--:|--:|")
    for name, kind in CASES.items():
        theirs = 0
        if kind is not None and args.dehrl:
            command = [args.python, __file__, "--worker", kind]
            theirs = json.loads(subprocess.check_output(command, cwd=args.dehrl, text=True).splitlines()[-1])
        rates = [ours(name, count) for count in (1, BATCH, 256)]
        cells = (
            f"{theirs:,.0f}" * bool(theirs),
            *(f"{x:,.0f}" for x in rates),
            f"{max(rates) / theirs:.0f}" if theirs else "",
        )
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
