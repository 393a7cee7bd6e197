"""Compares the scripted recipes' data with that of OGBench's own generators. Files already in DIR are used again.

python benchmarks/generators/agreement.py --ogbench PATH --out DIR

Each figure is a mean over episodes, and z is the difference of the two means in standard errors.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import reference

import stitchrl
from stitchrl.collect.recipes import RECIPES
from stitchrl.envs.manipulation.tables import Table

TABLES = ("cube-single", "cube-triple", "scene", "puzzle-3x3")
NAMES = [f"{table}-{kind}-v0" for table in TABLES for kind in ("play", "noisy")]
NAMES += ["pointmaze-large-navigate-v0", "pointmaze-large-stitch-v0", "powderworld-hard-play-v0"]
LIMIT = 4.0  # Among about 200 figures, chance alone goes past this once in 80 runs.


def cells(places, side):
    return len(np.unique(np.floor(places / side), axis=0))


def swings(values, low, high):
    """How often the values go from below `low` to above `high`, or back."""
    sides = (values > high)[(values < low) | (values > high)]
    return np.count_nonzero(np.diff(sides))


def on_table(table, episode):
    qpos, hand = episode["qpos"], episode["observations"][:, 12:15] / 10
    found = {"coverage": cells(hand, 0.05), "subtasks": 0, "gripper height": hand[:, 2].mean()}
    if table.cubes:
        cubes = qpos[:, 14 : table.first_button].reshape(len(qpos), -1, 7)[..., :3]
        found["cubes carried"] = sum(swings(height, 0.075, 0.11) // 2 for height in cubes[..., 2].T)
        found["cube coverage"] = cells(cubes.reshape(-1, 3), 0.05)
        found["cube height"] = cubes[..., 2].mean()
    if len(table.buttons):
        found["buttons pressed"] = np.diff(episode["button_states"], axis=0).any(1).sum()
    if table.slides:
        found["drawer moved"], found["window moved"] = (
            swings(qpos[:, -2], -0.12, -0.04),
            swings(qpos[:, -1], 0.05, 0.15),
        )
    found["subtasks"] = sum(value for key, value in found.items() if key.endswith(("carried", "pressed", "moved")))
    return found


def in_powder(episode):
    strokes = episode["actions"][: len(episode["actions"]) // 3 * 3].reshape(-1, 3)
    onward = (np.diff(strokes[:, 0]) == 0) & (np.abs(np.diff(strokes[:, 1:], axis=0)).sum(1) == 1)
    world = episode["observations"][..., :3]
    found = {
        "coverage": np.mean((world != world[0]).any(-1)),
        "subtasks": onward.sum(),
    }  # Strokes that go on a pattern.
    found |= {f"colour {k}": world[..., k].mean() for k in range(3)}
    return found | {f"on the edge {k}": np.isin(strokes[:, k], (0, 7)).mean() for k in (1, 2)}


def figures(name, episode):
    actions = episode["actions"].reshape(len(episode["actions"]), -1)
    if name.startswith("powder"):
        found = in_powder(episode)
    elif name.startswith("point"):
        crossed = np.diff(np.floor(episode["qpos"] / 4 + 0.5), axis=0).any(1)
        found = {"coverage": cells(episode["qpos"], 1.0), "subtasks": crossed.sum()}  # Moves from cell to cell.
    else:
        found = on_table(Table(RECIPES[name].env_id.removesuffix("-v0")), episode)
    found |= {"action size": np.abs(actions).mean(), "action change": np.abs(np.diff(actions, axis=0)).mean()}
    for k, column in enumerate(actions.T):
        found |= {f"action {k} mean": column.mean(), f"action {k} deviation": column.std()}
    return found


def by_episode(name, path):
    with np.load(path) as file:
        arrays = {key: file[key] for key in ("observations", "actions", "qpos", "button_states") if key in file}
    length = RECIPES[name].length
    firsts = range(0, len(arrays["actions"]), length)
    rows = [figures(name, {key: array[first : first + length] for key, array in arrays.items()}) for first in firsts]
    return {key: np.array([row[key] for row in rows], float) for key in rows[0]}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ogbench", required=True, help="a checkout of OGBench")
    parser.add_argument("--out", required=True, type=Path)
    parser.add_argument("--python", default=sys.executable, help="runs OGBench; best with the MuJoCo of 2024")
    parser.add_argument("--episodes", type=int, default=30)
    parser.add_argument("--names", nargs="+", default=NAMES)
    args, worst = parser.parse_args(), 0.0
    print("| Dataset | Coverage | Subtasks | Mean size of an action | Figures | Largest z |\n|---|--:|--:|--:|--:|---|")
    for name in args.names:
        theirs, ours = (args.out / f"{name}-{who}.npz" for who in ("ogbench", "ours"))
        episodes = args.episodes * (5 if name.startswith("point") else 1)
        if not theirs.exists():
            python = sys.executable if name.startswith("point") else args.python  # That script imports the agents.
            reference.generate(args.ogbench, name, episodes, RECIPES[name].length, theirs, python)
        if not ours.exists():
            stitchrl.generate_dataset(name, episodes=episodes, seed=100, out=ours)
        a, b = by_episode(name, theirs), by_episode(name, ours)
        errors = {key: np.hypot(*(x[key].std(ddof=1) / len(x[key]) ** 0.5 for x in (a, b))) for key in a}
        z = {key: abs(a[key].mean() - b[key].mean()) / (errors[key] + 1e-9) for key in a}
        worst, key = max(worst, *z.values()), max(z, key=z.get)
        shown = " | ".join(f"{a[k].mean():.3g}, {b[k].mean():.3g}" for k in ("coverage", "subtasks", "action size"))
        print(f"| `{name}` | {shown} | {len(z)} | {z[key]:.1f} ({key}) |", flush=True)
    raise SystemExit(int(worst > LIMIT))


if __name__ == "__main__":
    main()
