"""Environments whose simulator cannot hand over its state. A state is an episode's seed and its actions so far."""

from typing import Any

import numpy as np

from .batched import BatchedEnv, Info, State, Stepped, stacked

Outcome = tuple[Any, float, bool]  # The observation, the reward, and whether the episode terminated.


class Replayed(BatchedEnv):
    """A subclass implements `_begin` and `_act` for one environment, whose future must follow from its seed."""

    def __init__(self, num_envs: int, *spaces: Any, **arguments: Any) -> None:
        self._seeds, self._taken = np.zeros(num_envs, int), [list[np.ndarray]() for _ in range(num_envs)]
        super().__init__(num_envs, *spaces, **arguments)

    def _begin(self, index: int, seed: int) -> Any:
        raise NotImplementedError

    def _act(self, index: int, action: np.ndarray) -> Outcome:
        raise NotImplementedError

    def _reset(self, ids: np.ndarray, options: dict[str, Any]) -> tuple[Any, Info]:
        for i in ids:
            self._seeds[i], self._taken[i] = self.rngs[i].integers(2**31 - 1), []
        return stacked([self._begin(i, int(self._seeds[i])) for i in ids]), {}

    def _step(self, ids: np.ndarray, actions: np.ndarray) -> Stepped:
        for i, action in zip(ids, actions := actions.astype(self.single_action_space.dtype), strict=True):
            self._taken[i].append(action)
        observations, rewards, terminated = zip(*map(self._act, ids.tolist(), actions), strict=True)
        return stacked(observations), np.array(rewards, float), np.array(terminated), {}

    def _state(self) -> State:
        return {"seed": self._seeds}

    def get_state(self) -> State:
        lengths, space = np.array(list(map(len, self._taken))), self.single_action_space
        taken = np.zeros((self.num_envs, lengths.max(), *(space.shape or ())), space.dtype)
        for row, actions in zip(taken, self._taken, strict=True):
            row[: len(actions)] = np.reshape(actions, (len(actions), *row.shape[1:]))
        return super().get_state() | {"actions": taken, "steps": lengths}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        for i, (seed, steps) in enumerate(zip(state["seed"].tolist(), state["steps"], strict=True)):
            self._begin(i, seed)
            self._taken[i] = list(state["actions"][i, :steps])
            for action in self._taken[i]:
                self._act(i, action)
