"""What the small discrete domains share."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from PIL import Image

from ...errors import UserError
from ..batched import BatchedEnv

SIDE = 84


class Choosing(BatchedEnv):
    """One choice a step. It is seen as grey pixels, unless it has `fields`."""

    def __init__(self, num_envs: int, choices: int, fields: dict[str, int] | None, **arguments: Any) -> None:
        self.pixels, self.choices = fields is None, choices
        space = Box(-np.inf, np.inf, (sum(fields.values()),)) if fields else Box(0, 255, (SIDE, SIDE), np.uint8)
        super().__init__(num_envs, space, Discrete(choices), fields or {"image": SIDE}, 10, **arguments)

    def _checked(self, actions: np.ndarray, count: int) -> np.ndarray:
        whole = (actions := super()._checked(actions, count)).astype(np.int64)
        if whole.min() < 0 or whole.max() >= self.choices or (whole != actions).any():
            raise UserError(f"The actions here are the whole numbers from 0 to {self.choices - 1}.")
        return whole

    def _enlarged(self, pictures: np.ndarray) -> np.ndarray:
        size = self.width, self.height
        return np.array([Image.fromarray(x).convert("RGB").resize(size, Image.Resampling.NEAREST) for x in pictures])
