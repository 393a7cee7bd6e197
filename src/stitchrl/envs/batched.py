"""The base of every stitchrl environment: written once, for a batch."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, create_empty_array

from ..data.spaces import from_leaves, leaves, rows_of
from ..errors import UserError, unknown

Info = dict[str, np.ndarray]
Step = tuple[Any, np.ndarray, np.ndarray, np.ndarray, Info]
Stepped = tuple[Any, np.ndarray, np.ndarray, Info]  # Observations, rewards, terminations and info.
State = dict[str, np.ndarray]
WORD = 1 << 64
MAX_PICTURE = 4096
FOREVER = 1 << 62


class Measure(NamedTuple):
    """A score that is not the return: an entry of the last step's info, over the episodes."""

    key: str
    words: str
    factor: float = 1.0
    median: bool = False


class BatchedEnv(VectorEnv):
    """Independent episodes. Each draws only from its own generator, so none depends on the size of the batch.

    A subclass implements `_reset`, `_step`, `_restore` and `frames` for a subset of the batch, and `_state` for what
    they change.
    """

    measure: Measure | None = None
    num_tasks = 0  # How many values `reset` takes as `task_id`, from 1.
    task_names: tuple[str, ...] = ()
    part_names: tuple[str, ...] = ()  # The columns of `info["success_by_part"]`.
    reset_options: tuple[str, ...] = ()  # The keys that `reset` takes in `options`.
    restored_from: tuple[str, ...] = ()  # The keys of a dataset's row that `restore` reads.
    unsimulated: tuple[str, ...] = ()  # Fields of the observation that only keep their place.

    def __init__(
        self,
        num_envs: int,
        observation_space: gymnasium.Space,
        action_space: gymnasium.Space,
        fields: dict[str, int],
        fps: int,
        max_episode_steps: int | None = None,
        render_mode: str | None = "rgb_array",
        width: int = 200,
        height: int = 200,
    ) -> None:
        """`fields` names the runs of the observation's last axis, with their lengths."""
        if render_mode not in (None, "rgb_array"):
            raise unknown("render_mode", str(render_mode), ["rgb_array"], "The only mode is rgb_array.")
        if not (0 < width <= MAX_PICTURE and 0 < height <= MAX_PICTURE):
            raise UserError(f"width and height must be from 1 to {MAX_PICTURE}, not {width} and {height}.")
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": ["rgb_array"], "render_fps": fps}
        self.render_mode, self.width, self.height = render_mode, width, height
        self.observation_fields = {
            name: slice(end - size, end)
            for (name, size), end in zip(fields.items(), accumulate(fields.values()), strict=True)
        }
        self.num_envs, self.max_episode_steps = num_envs, max_episode_steps
        self.single_observation_space, self.single_action_space = observation_space, action_space
        self.observation_space = batch_space(observation_space, num_envs)
        self.action_space = batch_space(action_space, num_envs)
        self.rngs: list[Any] = [None] * num_envs
        self._elapsed, self._done = np.zeros(num_envs, int), np.zeros(num_envs, bool)
        self._observations: Any = create_empty_array(observation_space, num_envs)

    def _reset(self, ids: np.ndarray, options: dict[str, Any]) -> tuple[np.ndarray, Info]:
        """Start new episodes. Each option is one value for all of `ids`, or one for each."""
        raise NotImplementedError

    def _step(self, ids: np.ndarray, actions: np.ndarray) -> Stepped:
        raise NotImplementedError

    def _state(self) -> State:
        """Live views of everything that the next step depends on."""
        raise NotImplementedError

    def _restore(self, ids: np.ndarray, rows: State) -> np.ndarray:
        """Take on the states in these rows of a dataset, and observe them."""
        raise NotImplementedError

    def frames(self, ids: np.ndarray) -> np.ndarray:
        """Pictures of these environments, as `[len(ids), height, width, 3]` uint8."""
        raise NotImplementedError

    def render(self) -> tuple[np.ndarray, ...]:  # type: ignore[override]
        self._require_reset(0)
        return tuple(self.frames(np.arange(self.num_envs)))

    def logged_state(self) -> State:
        """Live views of what a dataset has to log beside its observations, for `restore` to read."""
        state = self._state()
        return {key: state[key] for key in self.restored_from if key != "observations"}

    def states_in(self, rows: State) -> tuple[State, np.ndarray | None]:
        """A dataset's rows under the keys that `restore` reads, and if only some give their state exactly, which."""
        return rows, None

    def restore(self, rows: Mapping[str, Any]) -> np.ndarray:
        """Put each environment in the state of one dataset row (see `Dataset.row`), and return the observations.

        Goals stay as the last `reset` set them, and the time limit starts again.
        """
        self._require_reset(0)
        if not self.restored_from:
            raise UserError("This environment's simulator cannot be put in a logged state.")
        rows = self.states_in(dict(rows))[0]
        if missing := [key for key in self.restored_from if key not in rows]:
            raise UserError(f"Restoring this environment needs {' and '.join(missing)}, which the rows do not hold.")
        views, chosen = self._views(), {key: np.asarray(rows[key]) for key in self.restored_from}
        for key, array in chosen.items():
            if array.shape != views[key].shape or not np.isfinite(array).all():
                raise UserError(f"'{key}' must be finite, with shape {views[key].shape}. It has shape {array.shape}.")
        self._observations[:] = self._restore(np.arange(self.num_envs), chosen)
        self._elapsed[:], self._done[:] = 0, False
        return self._observations.copy()

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, Info]:
        """A single seed gives environment i the seed `seed + i`, as in Gymnasium."""
        options = dict(options or {})
        ids = np.flatnonzero(options.pop("reset_mask", np.ones(self.num_envs)))
        for name in options.keys() - set(known := self.reset_options):
            raise unknown("reset option", name, known, f"This environment takes {', '.join(known) or 'none'}.")
        if isinstance(seed, int | np.integer):
            seed = range(seed, seed + self.num_envs)
        if seed is not None and len(seed) != self.num_envs:
            raise UserError(f"Give one seed, or one for each of the {self.num_envs} environments, not {len(seed)}.")
        for i in ids.tolist():
            own = None if seed is None else seed[i]
            if own is not None or self.rngs[i] is None:
                self.rngs[i] = seeding.np_random(None if own is None else int(own))[0]
        info = self._scatter(ids, self._restart(ids, options), {})
        return self._latest(), info

    def restart(self, ids: np.ndarray, seeds: list[Any]) -> tuple[np.ndarray, Info]:
        """Reset only these environments. `seeds` has an entry for all, and the results a row for each of `ids`."""
        observations, info = self.reset(seed=seeds, options={"reset_mask": np.isin(np.arange(self.num_envs), ids)})
        return rows_of(observations, ids), {key: values[ids] for key, values in info.items()}

    def advance(self, ids: np.ndarray, actions: np.ndarray) -> Step:
        """Step only these environments, in rising order, with no automatic reset. Results have a row for each."""
        self._require_reset(ids[0])
        observations, rewards, terminated, info = self._step(ids, self._checked(actions, len(ids)))
        rows = self._rows(ids)
        self._elapsed[rows] += 1
        truncated = self._elapsed[rows] >= (self.max_episode_steps or FOREVER)
        self._done[rows] = terminated | truncated
        self._keep(rows, observations)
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
        return self._latest(), rewards, terminated, truncated, info

    def get_state(self) -> State:
        """A copy of everything that the future depends on, generators included, as arrays by name."""
        self._require_reset(0)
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
        return self._state() | leaves(
            {"elapsed": self._elapsed, "done": self._done, "observations": self._observations}
        )

    def _keep(self, rows: Any, observations: Any) -> None:
        if isinstance(observations, dict):
            for name, values in observations.items():
                self._observations[name][rows] = values
        else:
            self._observations[rows] = observations

    def _latest(self) -> Any:
        return rows_of(self._observations, np.arange(self.num_envs))

    def _restart(self, ids: np.ndarray, options: dict[str, Any]) -> Info:
        observations, info = self._reset(ids, options)
        self._keep(ids, observations)
        self._elapsed[ids], self._done[ids] = 0, False
        return info

    def _rows(self, ids: np.ndarray) -> Any:
        """`ids` as an index. A slice is faster, which a batch of one notices."""
        return slice(None) if len(ids) == self.num_envs else ids

    def _require_reset(self, index: int) -> None:
        if self.rngs[index] is None:
            raise gymnasium.error.ResetNeeded("Call reset() first.")

    def _task_indices(self, ids: np.ndarray, wanted: Any, count: int) -> np.ndarray:
        """Each episode's task, counted from 0, from `task_id`. With none, it is drawn."""
        if wanted is None:
            return np.array([self.rngs[i].integers(count) for i in ids])
        tasks = np.asarray(wanted)
        if tasks.dtype.kind not in "iu" or not ((tasks >= 1) & (tasks <= count)).all():
            raise UserError(f"task_id must be a whole number from 1 to {count}, not {wanted!r}.")
        if tasks.shape not in ((), ids.shape):
            raise UserError(f"Give one task_id, or one for each of the {len(ids)} episodes, not {tasks.size}.")
        return np.broadcast_to(tasks.astype(int) - 1, ids.shape)

    def _checked(self, actions: np.ndarray, count: int) -> np.ndarray:
        actions, space = np.asarray(actions), self.single_action_space
        shape = (count, *(space.shape or ()))
        if actions.shape != shape or actions.dtype.kind not in "fiub":
            raise UserError(f"Expected numbers of shape {shape} as actions, not {actions.dtype} {actions.shape}.")
        if np.count_nonzero(np.isfinite(actions)) < actions.size:
            raise UserError(f"Action {np.argwhere(~np.isfinite(actions))[0, 0]} of the batch is not finite.")
        if not isinstance(space, gymnasium.spaces.Discrete):
            return actions
        choices = np.minimum(np.maximum(actions, 0), space.n - 1).astype(np.int64)
        if np.count_nonzero(choices != actions):
            raise UserError(f"The actions here are the whole numbers from 0 to {space.n - 1}.")
        return choices

    def _scatter(self, ids: np.ndarray, part: Info, info: Info) -> Info:
        """Gymnasium's convention: `info[key]` has a row for every environment, and `info["_key"]` says which count."""
        for key, values in part.items():
            info.setdefault(key, np.zeros((self.num_envs, *values.shape[1:]), values.dtype))[ids] = values
            info.setdefault(f"_{key}", np.zeros(self.num_envs, bool))[ids] = True
        return info


def stacked(observations: Any) -> Any:
    """Single observations as a batch: an array, or one for each named field."""
    if isinstance(observations[0], np.ndarray):
        return np.array(observations)
    flat = [leaves(observation) for observation in observations]
    return from_leaves({name: np.stack([one[name] for one in flat]) for name in flat[0]})


class SingleEnv(gymnasium.Env):
    """A batch of one, as a `gymnasium.Env`."""

    ONLY = np.zeros(1, int)

    def __init__(self, batch: BatchedEnv) -> None:
        self.batch, self.num_tasks, self.render_mode = batch, batch.num_tasks, batch.render_mode
        self.metadata = {key: batch.metadata[key] for key in ("render_modes", "render_fps")}
        self.observation_fields, self.part_names = batch.observation_fields, batch.part_names
        self.observation_space, self.action_space = batch.single_observation_space, batch.single_action_space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observations, info = self.batch.reset(seed=seed, options=options)
        self._np_random = self.batch.rngs[0]
        if seed is not None:
            self._np_random_seed = seed
        return rows_of(observations, 0), {key: values[0] for key, values in info.items() if not key.startswith("_")}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = self.batch.advance(self.ONLY, np.asarray(action)[None])
        only = {key: values[0] for key, values in info.items()}
        return rows_of(observations, 0), float(rewards[0]), bool(terminated[0]), bool(truncated[0]), only

    def get_state(self) -> State:
        return self.batch.get_state()

    def set_state(self, state: State) -> None:
        self.batch.set_state(state)

    def restore(self, row: Mapping[str, Any]) -> np.ndarray:
        """Take on the state in one dataset row (see `Dataset.row`), and return its observation."""
        return self.batch.restore({key: np.asarray(value)[None] for key, value in row.items()})[0]

    def render(self) -> np.ndarray:  # type: ignore[override]
        return self.batch.render()[0]

    def close(self) -> None:
        self.batch.close()
