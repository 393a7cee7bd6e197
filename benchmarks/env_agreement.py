"""How far one step is from the original on the MuJoCo of 2024: for us, and for the original on today's MuJoCo.

    python benchmarks/env_agreement.py FOLDER [--picture FILE.png]

FOLDER is from `record_oracle.py`. A step's error is the largest difference in any entry of its observation. An image's
is the mean difference, from 0 to 255. The picture has the recorded images, ours, and eight times the difference.
"""

import argparse
import os
import warnings
from pathlib import Path

os.environ.setdefault("MUJOCO_GL", "egl")

import gymnasium
import mujoco
import numpy as np
import ogbench  # noqa: F401
from PIL import Image

import stitchrl

STATES = ("qpos", "qvel", "button_states")
ALIVE = []  # Freeing one of the original's renderers can break the next.


def ours(name, rows):
    envs = stitchrl.make_vector_env(name, len(rows["qpos"]))
    envs.reset(seed=0)
    seen = envs.restore(rows)
    return envs.step(rows["actions"])[0] if "actions" in rows else seen


def theirs(name, rows):
    env, seen = gymnasium.make(name).unwrapped, []
    env.reset()
    ALIVE.append(env)
    for i, qpos in enumerate(rows["qpos"]):
        env.set_state(*(rows[key][i] for key in STATES if key in rows))
        if name.startswith("cube"):  # In an episode, it would hold the gripper's pose from one substep before.
            env.data.qpos[:6] -= env.model.opt.timestep * env.data.qvel[:6]
            mujoco.mj_kinematics(env.model, env.data)
            env.data.qpos[:] = qpos
        seen.append(env.step(rows["actions"][i])[0] if "actions" in rows else env.render().copy())
    return np.array(seen)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--picture", type=Path)
    arguments, strips = parser.parse_args(), []
    warnings.simplefilter("ignore")
    print("| Environment | Rows | Ours: median | 90% | 99% | OGBench today: median | 90% | 99% | Button presses |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    for path in sorted(arguments.folder.glob("*.npz")):
        name, arrays, presses = f"{path.stem}-v0", dict(np.load(path)), ""
        images = "actions" not in arrays
        steps = np.arange(len(arrays["qpos"])) if images else np.flatnonzero(~arrays["terminals"])
        rows, expected = {key: x[steps] for key, x in arrays.items()}, arrays["observations"][steps + (not images)]
        results = [simulate(name, rows) for simulate in (ours, theirs)]
        gaps = [np.abs(result.astype(float) - expected) for result in results]
        errors = [np.percentile(x.mean((1, 2, 3)) if images else x.max(1), (50, 90, 99)) for x in gaps]
        if images:
            panels = expected, results[0], np.minimum(8 * gaps[0], 255).astype(np.uint8)
            strips.append(np.hstack([panel[i] for i in (1, len(steps) // 2, -1) for panel in panels]))
        elif "button_states" in arrays:
            fields = stitchrl.make_env(name).unwrapped.observation_fields
            wrong = sum(gaps[0][:, part].sum(1) for field, part in fields.items() if field.endswith("_state")) > 0
            pressed = (arrays["button_states"][steps] != arrays["button_states"][steps + 1]).any(1)
            presses = f"{pressed.sum()}, {wrong.sum()} differ"
        cells = " | ".join(f"{x:.2f}" if images else f"{x:.0e}" for x in np.ravel(errors))
        print(f"| `{name}` | {len(steps):,} | {cells} | {presses} |", flush=True)
    if arguments.picture:
        Image.fromarray(np.vstack(strips).repeat(2, 0).repeat(2, 1)).save(arguments.picture, optimize=True)


if __name__ == "__main__":
    main()
