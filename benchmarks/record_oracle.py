"""Record episodes from the `ogbench` package, for `env_agreement.py` and for the tests' traces.

Run it with a Python that has the MuJoCo of the published data. It does not import stitchrl.

    pip install ogbench mujoco==3.1.6 dm_control==1.0.20 "numpy<2"
    MUJOCO_GL=egl python benchmarks/record_oracle.py FOLDER
    MUJOCO_GL=egl python benchmarks/record_oracle.py tests/envs/traces --episodes 2 --seed 1003 --keep 40 --images 2

Bodies are driven by held random actions, so they fall and hit walls. The arm is driven by OGBench's scripted
controllers, so it grasps, stacks, presses and slides.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import ogbench  # noqa: F401
from ogbench.manipspace.oracles.plan import button_plan, cube_plan, drawer_plan, window_plan

BODIES = ("antmaze-large", "humanoidmaze-medium", "antsoccer-medium")
ARMS = ("cube-single", "cube-triple", "scene", "puzzle-3x3")
ALIVE = []  # Freeing one of the original's renderers can break the next.


def state(env):
    buttons = {"button_states": env._cur_button_states.copy()} if hasattr(env, "_cur_button_states") else {}
    return {"qpos": env.data.qpos.copy(), "qvel": env.data.qvel.copy(), **buttons}


def body_episode(name, seed, steps):
    env, rng = gymnasium.make(f"{name}-v0").unwrapped, np.random.default_rng(seed)
    env.reset(seed=seed, options={"task_id": 1})
    qpos, qvel = env.data.qpos.copy(), env.data.qvel.copy()
    qpos[:2], qvel[:2] = rng.uniform(-1, -0.5, 2), rng.uniform(-3, 0, 2)  # Thrown at a corner.
    if "soccer" in name:
        qpos[15:17] = qpos[:2] + rng.uniform(0.3, 0.5, 2)
    env.set_state(qpos, qvel)
    obs = env.get_ob()
    for step in range(steps):
        if step % 3 == 0:
            action = rng.uniform(-1, 1, env.action_space.shape).astype(np.float32)
        yield {"observations": obs, "actions": action, **state(env)}
        obs = env.step(action)[0]


def arm_episode(name, seed, steps):
    wrapped = gymnasium.make(f"{name}-v0", mode="data_collection", terminate_at_goal=False)
    env, noise = wrapped.unwrapped, {"noise": 0.1, "noise_smoothing": 0.5}
    controllers = {
        "cube": cube_plan.CubePlanOracle(env=wrapped, **noise),
        "button": button_plan.ButtonPlanOracle(env=wrapped, gripper_always_closed="puzzle" in name, **noise),
        "drawer": drawer_plan.DrawerPlanOracle(env=wrapped, **noise),
        "window": window_plan.WindowPlanOracle(env=wrapped, **noise),
    }
    obs, info = env.reset(seed=seed)
    controller = controllers[info["privileged/target_task"]]
    controller.reset(obs, info)
    for _ in range(steps):
        action = np.clip(controller.select_action(obs, info), -1, 1).astype(np.float32)
        yield {"observations": obs, "actions": action, **state(env)}
        obs, *_, info = env.step(action)
        if controller.done:
            obs, info = env.set_new_target(p_stack=0.5)
            controller = controllers[info["privileged/target_task"]]
            controller.reset(obs, info)


def thinned(arrays, count):
    """Steps as episodes of two rows: some evenly spread, and every one that presses a button."""
    steps = np.flatnonzero(~arrays["terminals"])
    buttons = arrays.get("button_states", np.zeros((len(arrays["terminals"]), 1)))
    kept = np.union1d(steps[:: len(steps) // count], steps[(buttons[steps] != buttons[steps + 1]).any(1)])
    rows = (kept[:, None] + (0, 1)).ravel()
    return {key: array[rows] for key, array in arrays.items()} | {"terminals": np.arange(len(rows)) % 2 == 1}


def pictures(name, arrays, count):
    env, rows = (
        gymnasium.make(f"visual-{name}-v0").unwrapped,
        np.linspace(40, len(arrays["qpos"]) - 1, count, dtype=int),
    )
    states = {key: arrays[key][rows] for key in ("qpos", "qvel", "button_states") if key in arrays}
    if "maze" in name:  # To any cell, since the floor's colour changes.
        cells = np.random.default_rng(0).choice(np.argwhere(env.maze_map == 0), count)
        states["qpos"][:, :2] = [np.add(env.ij_to_xy(cell), 0.6) for cell in cells]
    env.reset()
    ALIVE.append(env)
    images = [env.set_state(*row) or env.render().copy() for row in zip(*states.values(), strict=True)]
    return states | {"observations": np.array(images)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--episodes", type=int, default=10)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=int, help="save only about this many steps")
    parser.add_argument("--images", type=int, default=40)
    parser.add_argument("--envs", nargs="+", default=BODIES + ARMS)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.envs:
        columns, episode = defaultdict(list), body_episode if name.startswith(("ant", "humanoid")) else arm_episode
        for seed in range(arguments.seed, arguments.seed + arguments.episodes):
            np.random.seed(seed)
            for step, row in enumerate(episode(name, seed, arguments.steps), 1):
                for key, value in (row | {"terminals": step == arguments.steps}).items():
                    columns[key].append(value)
        arrays = {key: np.array(column) for key, column in columns.items()}
        np.savez_compressed(arguments.folder / name, **thinned(arrays, arguments.keep) if arguments.keep else arrays)
        if "soccer" not in name:
            np.savez_compressed(arguments.folder / f"visual-{name}", **pictures(name, arrays, arguments.images))
        print(f"{name}: {len(columns['actions'])} rows on MuJoCo {mujoco.__version__}")


if __name__ == "__main__":
    main()
