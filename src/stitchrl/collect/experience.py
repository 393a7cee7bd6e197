"""What an agent has done in an environment while it learns: a replay buffer, and episodes that are still going on."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.dataset import Dataset
from ..data.spaces import MASK, ActionSpace, Box, Fields, flatten, from_leaves, width
from ..errors import DivergedError

Arrays = dict[str, np.ndarray]
UNKNOWN = -1e30  # The return-to-go of an episode that has not ended. As a floor on a value, it does nothing.
TRAINING = 2**31  # Sets these episodes' seeds apart from those of any evaluation.


class Layout:
    """Where each part of a step lies in one row of float32, so that a batch is one gather and one transfer."""

    def __init__(self, shapes: dict[str, tuple[int, ...]]) -> None:
        self.shapes, ends = shapes, np.cumsum([math.prod(shape) for shape in shapes.values()]).tolist()
        self.columns, self.width = dict(zip(shapes, map(slice, [0, *ends], ends), strict=False)), ends[-1]

    def unpack(self, rows: Any) -> dict[str, Any]:
        return {name: rows[:, self.columns[name]].reshape(len(rows), *shape) for name, shape in self.shapes.items()}


class Experience:
    """The environments take turns: step t is made by environment t % `num_envs`, so training can stop at any step."""

    def __init__(
        self,
        envs: Any,
        fields: Fields,
        actions: ActionSpace,
        seed: int,
        extras: dict[str, tuple[int, ...]],
        to_go: Callable[[Dataset], np.ndarray] | None = None,
    ) -> None:
        self.envs, self.fields, self.actions, self.seed, self.to_go = envs, fields, actions, seed, to_go
        count, size = envs.num_envs, width(fields)
        self.obs = np.zeros((count, size), np.float32)
        self.mask: Any = None
        self.begun, self.returns, self.succeeded = np.zeros(count, int), np.zeros(count), np.full(count, -1.0)
        self.histories: list[list[np.ndarray]] = [[] for _ in range(count)]  # The actions since each one's reset.
        self.finished: list[tuple[float, float, float]] = []  # Last step, return, and success (-1 if none is given).
        self._restart(np.arange(count))
        shapes = {"obs": (size,), "action": actions.shape, "reward": (), "next_obs": (size,), "terminated": ()}
        shapes |= {"ended": (), "to_go": ()} | {f"extras/{name}": shape for name, shape in extras.items()}
        self.layout = Layout(
            shapes | ({} if self.mask is None else dict.fromkeys(("mask", "next_mask"), (actions.size,)))
        )
        self._rows, self.size, self.steps = np.zeros((1024, self.layout.width), np.float32), 0, 0

    @property
    def rows(self) -> np.ndarray:
        return self._rows[: self.size]

    def forget(self) -> None:
        self.size = 0

    def beginning(self) -> list[int]:
        """The environments that have not yet acted in their episode."""
        return [i for i, history in enumerate(self.histories) if not history]

    def windows(self, first: np.ndarray, length: int) -> np.ndarray:
        """`[windows, length, width]`, from one environment. The last known step repeats, and is marked as `ended`."""
        column, wanted = self.layout.columns["ended"].start, first[:, None] + np.arange(length)
        stops = (wanted >= self.size - 1) | (self._rows[np.minimum(wanted, self.size - 1), column] > 0)
        stops[:, -1] = True
        last = (first + stops.argmax(1))[:, None]
        rows = self._rows.take(np.minimum(wanted, last), axis=0)
        rows[..., column] = wanted >= last
        return rows

    def step(self, count: int, actions: np.ndarray, extras: Arrays) -> None:
        """The next `count` environments act. `actions` and `extras` have a row for every environment."""
        first, at = self.steps % self.envs.num_envs, self.layout.columns
        turn, ids = slice(first, first + count), np.arange(first, first + count)
        if self.size + count > len(self._rows):
            self._rows = np.concatenate([self._rows, np.zeros((self.size + count, self.layout.width), np.float32)])
        rows = self._rows[self.size : self.size + count]
        rows[:, at["obs"]], rows[:, at["action"]] = self.obs[turn], actions[turn].reshape(count, -1)
        for name, values in extras.items():
            rows[:, at[f"extras/{name}"]] = values[turn].reshape(count, -1)
        if self.mask is not None:
            rows[:, at["mask"]] = self.mask[turn]
        rewards, terminated, ended = self._advance(ids, actions[turn])
        rows[:, at["next_obs"]], rows[:, at["to_go"]] = self.obs[turn], UNKNOWN
        for name, values in (("reward", rewards), ("terminated", terminated), ("ended", ended)):
            rows[:, at[name].start] = values
        if self.mask is not None:
            rows[:, at["next_mask"]] = self.mask[turn]
        if not np.isfinite(rows).all():
            raise DivergedError(f"An action, observation or reward was not finite at online step {self.steps + 1:,}.")
        self.size, self.steps = self.size + count, self.steps + count
        if ended.any():
            self._finish(ids[ended], first + count)

    def _advance(self, ids: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        observations, rewards, terminated, truncated, info = self.envs.advance(ids, actions)
        self.obs[ids] = flatten(observations)
        self.returns[ids] += rewards
        if "success" in info:
            self.succeeded[ids] = np.maximum(self.succeeded[ids], info["success"] > 0)
        if self.mask is not None and MASK in info:
            self.mask[ids] = info[MASK]
        for i, action in zip(ids, actions, strict=True):
            self.histories[i].append(action)
        return rewards, terminated, terminated | truncated

    def _finish(self, ids: np.ndarray, turn_end: int) -> None:
        for i in ids:
            behind = turn_end - 1 - i  # Rows written since this one's last.
            self.finished.append((self.steps - behind, float(self.returns[i]), float(self.succeeded[i])))
            if self.to_go:
                own = self.size - 1 - behind - self.envs.num_envs * np.arange(len(self.histories[i]))[::-1]
                self._rows[own, self.layout.columns["to_go"].start] = self.to_go(self._episodes(self._rows[own]))[:-1]
        self.begun[ids] += 1
        self._restart(ids)

    def _restart(self, ids: np.ndarray) -> None:
        seeds: list[Any] = [None] * self.envs.num_envs
        for i in ids.tolist():
            seeds[i] = int(np.random.SeedSequence([self.seed, TRAINING, i, self.begun[i]]).generate_state(1)[0])
            self.histories[i], self.returns[i], self.succeeded[i] = [], 0, -1
        observations, info = self.envs.restart(ids, seeds)
        self.obs[ids] = flatten(observations)
        if MASK in info and not isinstance(self.actions, Box):
            self.mask = np.ones((len(seeds), self.actions.size), bool) if self.mask is None else self.mask
            self.mask[ids] = info[MASK]

    def state(self) -> Arrays:
        taken = [action for history in self.histories for action in history]
        return {
            "rows": self.rows,
            "steps": np.array(self.steps),
            "begun": self.begun,
            "obs": self.obs,
            "lengths": np.array(list(map(len, self.histories))),
            "taken": np.array(taken),
            "finished": np.array(self.finished).reshape(-1, 3),
        }

    def resume(self, state: Arrays) -> bool:
        """Any environment is restored by playing its episode again. False if one did not come back to where it was."""
        self._rows, self.size, self.steps = state["rows"].copy(), len(state["rows"]), int(state["steps"])
        self.begun, self.finished = state["begun"].copy(), list(map(tuple, state["finished"]))
        lengths = state["lengths"]
        self._restart(everyone := np.arange(self.envs.num_envs))
        starts, lost = np.cumsum(lengths) - lengths, np.zeros(len(lengths), bool)
        for t in range(lengths.max()):
            if len(ids := np.flatnonzero((lengths > t) & ~lost)):
                lost[ids] = self._advance(ids, state["taken"][starts[ids] + t])[2]
        lost |= (self.obs != state["obs"]).any(1)
        for i in everyone[lost]:  # Its episode counts as cut off where the checkpoint was made.
            if lengths[i] and (last := self.size - 1 - (self.steps - 1 - i) % len(lengths)) >= 0:
                self._rows[last, self.layout.columns["ended"]] = 1
            self.begun[i] += 1
            self._restart(np.array([i]))
        return not lost.any()

    def dataset(self, metadata: dict[str, Any]) -> Dataset:
        """Everything in the buffer, episode by episode. Those that are still going on count as truncated."""
        owners = (np.arange(self.size) + self.steps - self.size) % self.envs.num_envs
        rows = self.rows[order := np.argsort(owners, kind="stable")]
        rows[np.diff(owners[order], append=-1) != 0, self.layout.columns["ended"]] = 1
        return replace(self._episodes(rows), metadata=metadata)

    def _episodes(self, rows: np.ndarray) -> Dataset:
        steps = self.layout.unpack(rows)
        ends = np.flatnonzero(steps["ended"]) + 1

        def with_final(name: str, final: str | None = None) -> np.ndarray:
            return np.insert(steps[name], ends, steps[final][ends - 1] if final else 0, axis=0)

        terminated, actions = steps["terminated"][ends - 1] > 0, with_final("action")
        return Dataset(
            from_leaves(Layout(self.fields).unpack(with_final("obs", "next_obs"))),
            actions if isinstance(self.actions, Box) else actions.astype(np.int64),
            ends + np.arange(1, len(ends) + 1),
            terminated,
            ~terminated,
            with_final("reward"),
            final_observations=True,
            extras={MASK: with_final("mask", "next_mask") > 0} if "mask" in steps else {},
        )
