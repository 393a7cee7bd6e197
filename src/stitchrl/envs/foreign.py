"""Other people's environments: batching them, and deciding whether a description in a dataset is safe to build."""

import contextlib
import io
import warnings
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import SyncVectorEnv

from ..data.spaces import MASK
from ..errors import UserError, require
from .batched import State, Step, stacked

ROBOTICS = ("Adroit", "AntMaze", "Fetch", "Franka", "Hand", "PointMaze")
SUCCESS = ("success", "is_success", "goal_achieved")  # Names under which environments report it.
# Wrappers that change no observation, action or reward.
PASSIVE = {"TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics", "RecordVideo"}


class ForeignEnvs(SyncVectorEnv):
    """Copies of any Gymnasium environment, with the `advance` of our own."""

    def __init__(self, make: Callable[[], gymnasium.Env], num_envs: int) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*is out of date")  # Data is scored in the version that it came from.
            super().__init__([make] * num_envs)
        self.num_tasks = getattr(self.envs[0].unwrapped, "num_tasks", 0)
        self.max_episode_steps = self.envs[0].spec and self.envs[0].spec.max_episode_steps

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if options is None or np.ndim(options.get("task_id", 0)) == 0:
            observations, info = super().reset(seed=seed, options=options)
            if MASK in info:
                info[MASK] = np.array([_mask({MASK: own}) for own in info[MASK]])
            if "goal" in info:
                info["goal"] = _as_observations(info["goal"])
            return observations, info
        each = [options | {"task_id": int(task)} for task in options["task_id"]]
        return _gathered([env.reset(seed=s, options=own) for env, s, own in zip(self.envs, seed, each, strict=True)])

    def restart(self, ids: np.ndarray, seeds: list[Any]) -> tuple[Any, dict[str, Any]]:
        return _gathered([self.envs[i].reset(seed=seeds[i]) for i in ids])

    def states_in(self, rows: State) -> tuple[State, None]:
        return rows, None

    def restore(self, rows: State) -> None:
        """For Gymnasium's own MuJoCo environments, and others like them."""
        simulators: list[Any] = [env.unwrapped for env in self.envs]
        if not (hasattr(simulators[0], "set_state") and hasattr(simulators[0], "init_qpos")):
            raise UserError("--replay needs one of stitchrl's own environments, or one of Gymnasium's on MuJoCo.")
        if any(
            np.shape(rows.get(key, ()))[1:] != getattr(simulators[0], f"init_{key}").shape for key in ("qpos", "qvel")
        ):
            raise UserError("Restoring this environment needs its whole qpos and qvel, which the rows do not hold.")
        for i, simulator in enumerate(simulators):
            if hasattr(simulator, "set_env_state"):  # Adroit's also places its scene.
                simulator.set_env_state({key: np.asarray(rows[key][i], float) for key in simulator._state_space})
            else:
                simulator.set_state(rows["qpos"][i], rows["qvel"][i])

    def frames(self, ids: np.ndarray) -> np.ndarray:
        try:
            return np.array([self.envs[i].render() for i in ids])
        except (gymnasium.error.DependencyNotInstalled, NotImplementedError) as error:
            raise UserError(f"This environment cannot draw itself: {error or 'it has no render()'}.") from error

    def advance(self, ids: np.ndarray, actions: np.ndarray) -> Step:
        space = self.single_action_space
        shaped = np.asarray(actions, space.dtype).reshape(len(ids), *(space.shape or ()))
        results = [self.envs[i].step(action) for i, action in zip(ids, shaped, strict=True)]
        observations, rewards, terminated, truncated, infos = zip(*results, strict=True)
        info = {MASK: np.array([_mask(own) for own in infos])} if all(MASK in own for own in infos) else {}
        if key := next((key for key in SUCCESS for own in infos if key in own), None):
            info["success"] = np.array([own.get(key, 0) for own in infos], float)
        return stacked(observations), np.array(rewards, float), np.array(terminated), np.array(truncated), info


def _mask(info: dict[str, Any]) -> np.ndarray:
    """Gymnasium gives several choices a tuple of masks."""
    return np.hstack(info[MASK]) > 0


def _as_observations(entry: Any) -> Any:
    """In a batch's info, Gymnasium puts a flag `_name` beside each named field, and leaves tuples unstacked."""
    if isinstance(entry, dict):
        flags = {f"_{name}" for name in entry}
        return {name: _as_observations(part) for name, part in entry.items() if name not in flags}
    return stacked(entry) if entry.dtype == object else entry


def _gathered(results: list[tuple[Any, dict[str, Any]]]) -> tuple[Any, dict[str, Any]]:
    observations, infos = zip(*results, strict=True)
    keys = [key for key in ("goal", "goal_rendered") if infos[0].get(key) is not None]
    masks = {MASK: np.array([_mask(info) for info in infos])} if MASK in infos[0] else {}
    return stacked(observations), {key: stacked([info[key] for info in infos]) for key in keys} | masks


def is_registered(env_id: str) -> bool:
    """Whether Gymnasium knows this id. No module that the id itself names is imported to find out."""
    if env_id not in gymnasium.registry and env_id.startswith(ROBOTICS):
        with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()):  # Its notices.
            require("gymnasium_robotics", "robotics", f"The environment {env_id}")
    return env_id in gymnasium.registry


def recorded_arguments(spec: dict[str, Any]) -> dict[str, Any]:
    """The arguments for `gymnasium.make` in a recorded description, if they cannot name code or files."""
    wrappers = {str(wrapper.get("name")) for wrapper in spec.get("additional_wrappers") or []} - PASSIVE
    if wrappers:
        raise UserError(f"it was recorded through wrappers ({', '.join(sorted(wrappers))}), which are code")
    arguments = {key: value for key, value in (spec.get("kwargs") or {}).items() if key != "render_mode"}
    for key, value in arguments.items():
        if isinstance(value, str) and set(value) & set(":/\\."):
            raise UserError(f"its argument {key}={value!r} may name a file or a module")
    return arguments | ({"max_episode_steps": limit} if (limit := spec.get("max_episode_steps")) else {})
