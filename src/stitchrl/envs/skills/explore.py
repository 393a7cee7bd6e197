"""Explore2D: an unbounded plane with no reward. The observation is x and y, which the original pads to 2 x 2 x 1."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from ..batched import BatchedEnv, Info, Measure, State, Stepped

MOVES = np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]], np.float32)


class Explore(BatchedEnv):
    measure = Measure("distance", "median final distance from the start", median=True)
    restored_from = ("observations",)

    def __init__(self, num_envs: int, continuous: bool, **arguments: Any) -> None:
        self.continuous, actions = continuous, Box(-1, 1, (2,)) if continuous else Discrete(len(MOVES))
        super().__init__(num_envs, Box(-np.inf, np.inf, (2,)), actions, {"position": 2}, 30, **arguments)  # type: ignore[arg-type]

    def _state(self) -> State:
        return {}

    def _restore(self, ids: np.ndarray, rows: State) -> np.ndarray:
        return rows["observations"]

    def _reset(self, ids: np.ndarray, options: dict[str, Any]) -> tuple[np.ndarray, Info]:
        return np.zeros((len(ids), 2), np.float32), {}

    def _step(self, ids: np.ndarray, actions: np.ndarray) -> Stepped:
        place = self._observations[ids] + (np.float32(actions).clip(-1, 1) if self.continuous else MOVES[actions])
        return place, np.zeros(len(ids)), np.zeros(len(ids), bool), {"distance": np.hypot(*place.T), "position": place}

    def frames(self, ids: np.ndarray) -> np.ndarray:
        """The picture reaches as far as an episode can."""
        x, y = np.meshgrid(np.linspace(-1, 1, self.width), np.linspace(1, -1, self.height))
        pictures = np.full((len(ids), self.height, self.width, 3), 250, np.uint8)
        pictures[:, np.minimum(np.abs(x), np.abs(y)) < 1.5 / self.width] = 190
        for picture, place in zip(pictures, self._observations[ids] / (self.max_episode_steps or 1024), strict=True):
            picture[np.hypot(x - place[0], y - place[1]) < 0.03] = 0, 114, 178
        return pictures
