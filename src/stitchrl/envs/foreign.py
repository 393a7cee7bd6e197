"""Other people's environments: batching them, and deciding whether a description in a dataset is safe to build."""

import contextlib
import io
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import SyncVectorEnv

from ..data.spaces import from_leaves, leaves
from ..errors import UserError, require
from .batched import Step

ROBOTICS = ("Adroit", "AntMaze", "Fetch", "Franka", "Hand", "PointMaze")
# Wrappers that change no observation, action or reward.
PASSIVE = {"TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics", "RecordVideo"}


class ForeignEnvs(SyncVectorEnv):
    """Copies of any Gymnasium environment, with the `advance` of our own."""

    def __init__(self, make: Callable[[], gymnasium.Env], num_envs: int) -> None:
        super().__init__([make] * num_envs)
        self.num_tasks = getattr(self.envs[0].unwrapped, "num_tasks", 0)
        self.max_episode_steps = self.envs[0].spec and self.envs[0].spec.max_episode_steps

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if options is None or np.ndim(options.get("task_id", 0)) == 0:
            return super().reset(seed=seed, options=options)
        results = [
            env.reset(seed=own, options=options | {"task_id": int(task)})
            for env, own, task in zip(self.envs, seed, options["task_id"], strict=True)
        ]
        observations, infos = zip(*results, strict=True)
        keys = [key for key in ("goal", "goal_rendered") if infos[0].get(key) is not None]
        return _stack(observations), {key: _stack([info[key] for info in infos]) for key in keys}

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
        info = {"success": np.array([own.get("success", 0) for own in infos], float)}
        return _stack(observations), np.array(rewards, float), np.array(terminated), np.array(truncated), info


def _stack(observations: Any) -> Any:
    flat = [leaves(observation) for observation in observations]
    return from_leaves({name: np.stack([one[name] for one in flat]) for name in flat[0]})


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
