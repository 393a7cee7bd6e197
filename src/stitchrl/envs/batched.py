"""The base of every stitchrl environment: written once, for a batch."""

from collections.abc import Sequence
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from ..errors import UserError

Info = dict[str, np.ndarray]
Step = tuple[Any, np.ndarray, np.ndarray, np.ndarray, Info]
State = dict[str, np.ndarray]
WORD = 1 << 64


class BatchedEnv(VectorEnv):
    """Independent episodes. Each draws only from its own generator, so none depends on the size of the batch.

    A subclass implements `_reset` and `_step` for a subset of the batch, and `_state` for what they change.
    """

    metadata: ClassVar[dict[str, Any]] = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": []}  # type: ignore[misc]
    num_tasks = 0  # How many values `reset` takes as `task_id`, from 1.

    def __init__(
        self,
        num_envs: int,
        observation_space: gymnasium.Space,
        action_space: gymnasium.Space,
        max_episode_steps: int | None,
    ) -> None:
        if num_envs < 1:
            raise UserError(f"A batch needs at least one environment, not {num_envs}.")
        self.num_envs, self.max_episode_steps = num_envs, max_episode_steps
        self.single_observation_space, self.single_action_space = observation_space, action_space
        self.observation_space = batch_space(observation_space, num_envs)
        self.action_space = batch_space(action_space, num_envs)
        self.rngs: list[Any] = [None] * num_envs
        self._elapsed, self._done = np.zeros(num_envs, int), np.zeros(num_envs, bool)
        self._observations = np.zeros(self.observation_space.shape or (), observation_space.dtype)

    def _reset(self, ids: np.ndarray, options: dict[str, Any]) -> tuple[np.ndarray, Info]:
        """Start new episodes. Each option is one value for all of `ids`, or one for each."""
        raise NotImplementedError

    def _step(self, ids: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, Info]:
        """Observations, rewards, terminations and info."""
        raise NotImplementedError

    def _state(self) -> State:
        """Live views of everything that the next step depends on."""
        raise NotImplementedError

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, Info]:
        """A single seed gives environment i the seed `seed + i`, as in Gymnasium."""
        options = dict(options or {})
        ids = np.flatnonzero(options.pop("reset_mask", np.ones(self.num_envs)))
        if isinstance(seed, int | np.integer):
            seed = range(seed, seed + self.num_envs)
        if seed is not None and len(seed) != self.num_envs:
            raise UserError(f"Give one seed, or one for each of the {self.num_envs} environments, not {len(seed)}.")
        for i in ids.tolist():
            own = None if seed is None else seed[i]
            if own is not None or self.rngs[i] is None:
                self.rngs[i] = seeding.np_random(None if own is None else int(own))[0]
        info = self._scatter(ids, self._restart(ids, options), {})
        return self._observations.copy(), info

    def advance(self, ids: np.ndarray, actions: np.ndarray) -> Step:
        """Step only these environments, with no automatic reset. Results have one entry for each of `ids`."""
        if self.rngs[ids[0]] is None:
            raise gymnasium.error.ResetNeeded("Call reset() before the first step.")
        observations, rewards, terminated, info = self._step(ids, self._checked(actions, len(ids)))
        self._elapsed[ids] += 1
        truncated = self._elapsed[ids] >= (self.max_episode_steps or np.inf)
        self._observations[ids], self._done[ids] = observations, terminated | truncated
        return observations, rewards, terminated, truncated, info

    def step(self, actions: np.ndarray) -> Step:
        """Step every environment. One whose episode ended on the last call starts a new one instead."""
        actions = self._checked(actions, self.num_envs)
        running, ended = np.flatnonzero(~self._done), np.flatnonzero(self._done)
        rewards, (terminated, truncated) = np.zeros(self.num_envs), np.zeros((2, self.num_envs), bool)
        info: Info = {}
        if len(running):
            _, rewards[running], terminated[running], truncated[running], part = self.advance(running, actions[running])
            self._scatter(running, part, info)
        if len(ended):
            self._scatter(ended, self._restart(ended, {}), info)
        return self._observations.copy(), rewards, terminated, truncated, info

    def get_state(self) -> State:
        """A copy of everything that the future depends on, generators included, as arrays by name."""
        states = [rng.bit_generator.state for rng in self.rngs]
        words = [
            [*divmod(s["state"]["state"], WORD), *divmod(s["state"]["inc"], WORD), s["has_uint32"], s["uinteger"]]
            for s in states
        ]
        return {name: view.copy() for name, view in self._views().items()} | {"rng": np.array(words, np.uint64)}

    def set_state(self, state: State) -> None:
        for name, view in self._views().items():
            view[...] = state[name]
        for i, (a, b, c, d, has_uint32, uinteger) in enumerate(state["rng"].tolist()):
            bits, counters = np.random.PCG64(), {"state": a * WORD + b, "inc": c * WORD + d}
            bits.state = bits.state | {"state": counters, "has_uint32": has_uint32, "uinteger": uinteger}  # type: ignore[assignment, operator]
            self.rngs[i] = np.random.Generator(bits)

    def _views(self) -> State:
        return self._state() | {"elapsed": self._elapsed, "done": self._done, "observations": self._observations}

    def _restart(self, ids: np.ndarray, options: dict[str, Any]) -> Info:
        self._observations[ids], info = self._reset(ids, options)
        self._elapsed[ids], self._done[ids] = 0, False
        return info

    def _checked(self, actions: np.ndarray, count: int) -> np.ndarray:
        actions, shape = np.asarray(actions), (count, *(self.single_action_space.shape or ()))
        if actions.shape != shape:
            raise UserError(f"Expected actions of shape {shape}, not {actions.shape}.")
        if not np.isfinite(actions).all():
            raise UserError(f"Action {np.argwhere(~np.isfinite(actions))[0, 0]} of the batch is not finite.")
        return actions

    def _scatter(self, ids: np.ndarray, part: Info, info: Info) -> Info:
        """Gymnasium's convention: `info[key]` has a row for every environment, and `info["_key"]` says which count."""
        for key, values in part.items():
            info.setdefault(key, np.zeros((self.num_envs, *values.shape[1:]), values.dtype))[ids] = values
            info.setdefault(f"_{key}", np.zeros(self.num_envs, bool))[ids] = True
        return info


class SingleEnv(gymnasium.Env):
    """A batch of one, as a `gymnasium.Env`."""

    ONLY = np.zeros(1, int)

    def __init__(self, batch: BatchedEnv) -> None:
        self.batch, self.num_tasks = batch, batch.num_tasks
        self.observation_space, self.action_space = batch.single_observation_space, batch.single_action_space
        self.get_state, self.set_state = batch.get_state, batch.set_state

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observations, info = self.batch.reset(seed=seed, options=options)
        self._np_random = self.batch.rngs[0]
        if seed is not None:
            self._np_random_seed = seed
        return observations[0], {key: values[0] for key, values in info.items() if not key.startswith("_")}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = self.batch.advance(self.ONLY, np.asarray(action)[None])
        only = {key: values[0] for key, values in info.items()}
        return observations[0], float(rewards[0]), bool(terminated[0]), bool(truncated[0]), only
