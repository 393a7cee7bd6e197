"""What the small discrete domains share."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from PIL import Image

from ..batched import BatchedEnv

SIDE = 84


class Choosing(BatchedEnv):
    """One choice a step. It is seen as grey pixels, unless it has `fields`."""

    def __init__(self, num_envs: int, choices: int, fields: dict[str, int] | None, **arguments: Any) -> None:
        self.pixels = fields is None
        space = Box(-np.inf, np.inf, (sum(fields.values()),)) if fields else Box(0, 255, (SIDE, SIDE), np.uint8)
        super().__init__(num_envs, space, Discrete(choices), fields or {"image": SIDE}, 10, **arguments)

    def _enlarged(self, pictures: np.ndarray) -> np.ndarray:
        size = self.width, self.height
        return np.array([Image.fromarray(x).convert("RGB").resize(size, Image.Resampling.NEAREST) for x in pictures])
