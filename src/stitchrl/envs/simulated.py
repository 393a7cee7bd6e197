"""What every environment on MuJoCo shares: its state, restoring it from a dataset, and pictures of it."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.spaces import Box

from .batched import BatchedEnv, State
from .physics import Physics

if TYPE_CHECKING:
    from .rendering import Renderer, View

PIXELS = 64


class SimulatedEnv(BatchedEnv):
    """A subclass implements `_readings` and `_view`, and `_dress` if its picture shows more than `qpos`."""

    restored_from: tuple[str, ...] = ("qpos", "qvel")

    def __init__(
        self, physics: Physics, fields: dict[str, int], action_size: int, pixels: bool = False, **arguments: Any
    ) -> None:
        self.physics, self.qpos, self.qvel, self.pixels = physics, physics.qpos, physics.qvel, pixels
        space: Box = Box(-np.inf, np.inf, (sum(fields.values()),), np.float64)
        if pixels:
            arguments = {"width": PIXELS, "height": PIXELS} | arguments
            space, fields = Box(0, 255, (arguments["height"], arguments["width"], 3), np.uint8), {"image": 3}
        fps = round(1 / (physics.model.opt.timestep * physics.substeps))
        super().__init__(physics.count, space, Box(-1, 1, (action_size,)), fields, fps, **arguments)

    def _readings(self, ids: np.ndarray) -> np.ndarray:
        """The observation of a state-based task."""
        raise NotImplementedError

    def _view(self) -> "View":
        """A model with the same joints, made for looking at."""
        raise NotImplementedError

    def _dress(self, view: "View", index: int) -> None:
        """Change the view's colours and markers to those of one environment."""

    def _moved(self, ids: np.ndarray) -> None:
        """Bring whatever derives from the state up to date, after the state was written."""

    def _observe(self, ids: np.ndarray) -> np.ndarray:
        return self.frames(ids) if self.pixels else self._readings(ids)

    def _state(self) -> State:
        return self.physics.state()

    def _restore(self, ids: np.ndarray, rows: State) -> np.ndarray:
        self.physics.clear(ids)
        for name, values in rows.items():
            self._state()[name][ids] = values
        self._moved(ids)
        return self._observe(ids)

    def set_state(self, state: State) -> None:
        self.physics.clear(everyone := np.arange(self.num_envs))
        super().set_state(state)
        self._moved(everyone)

    @cached_property
    def _renderer(self) -> "Renderer":
        from .rendering import Renderer

        return Renderer(self._view(), self.width, self.height)

    def frames(self, ids: np.ndarray) -> np.ndarray:
        return self._renderer.draw(self.qpos[ids], lambda view, row: self._dress(view, ids[row]))

    def close(self, **_: Any) -> None:
        if renderer := self.__dict__.pop("_renderer", None):
            renderer.close()
