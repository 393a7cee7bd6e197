"""Flow's roads as an environment. The first runs in this process, and each further one in a process of its own."""

import threading
import weakref
from functools import cache
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from ... import processes
from ...errors import UserError
from ..replayed import Outcome, Replayed
from .roads import ROADS, Road

MOST_AT_ONCE = 32
_in_use = threading.Lock()  # This process's own simulation.


@cache
def _road(name: str) -> Road:
    return ROADS[name]()


def _call(name: str, method: str, *arguments: Any) -> Any:
    return getattr(_road(name), method)(*arguments)


class Simulator:
    def __init__(self, name: str) -> None:
        self.name, self.worker = name, None
        if not _in_use.acquire(blocking=False):
            self.worker = processes.pool(1, {})
        self.close = weakref.finalize(self, self.worker.shutdown if self.worker else _in_use.release)

    def __call__(self, method: str, *arguments: Any) -> Any:
        if self.worker:
            return self.worker.submit(_call, self.name, method, *arguments).result()
        return _call(self.name, method, *arguments)


class Traffic(Replayed):
    """Actions are accelerations, in m/s². A crash pays nothing, and terminates."""

    def __init__(self, num_envs: int, road: str, **arguments: Any) -> None:
        if num_envs > MOST_AT_ONCE:
            raise UserError(f"Each road takes a process, so a batch holds at most {MOST_AT_ONCE}, not {num_envs}.")
        kind, self._simulators = _road(road), [Simulator(road) for _ in range(num_envs)]
        self._top = kind.top_acceleration
        spaces = (
            Box(-np.inf, np.inf, (sum(kind.fields.values()),), np.float64),
            Box(-self._top, self._top, (kind.slots,)),
        )
        super().__init__(num_envs, *spaces, kind.fields, 2, **arguments)

    def _begin(self, index: int, seed: int) -> np.ndarray:
        return self._simulators[index]("reset", seed)

    def _act(self, index: int, action: np.ndarray) -> Outcome:
        return self._simulators[index]("step", action.astype(float).clip(-self._top, self._top))

    def idm_actions(self) -> np.ndarray:
        """What the intelligent driver model would do with the controlled cars. It can exceed the bounds."""
        return np.array([simulator("idm_actions") for simulator in self._simulators])

    def frames(self, ids: np.ndarray) -> np.ndarray:
        return np.array([self._draw(*self._simulators[i]("picture")) for i in ids])

    def _draw(self, lanes: list[Any], cars: list[tuple[float, float, bool]]) -> np.ndarray:
        from PIL import Image, ImageDraw

        points, size = np.concatenate(lanes), np.array([self.width, self.height])
        middle, scale = (points.min(0) + points.max(0)) / 2, 0.9 * (size / np.ptp(points, axis=0)).min()
        pen = ImageDraw.Draw(picture := Image.new("RGB", (self.width, self.height), "#1a334d"))

        def placed(places: Any) -> list[Any]:
            return ((np.array(places) - middle) * (scale, -scale) + size / 2).ravel().tolist()

        for lane in lanes:
            pen.line(placed(lane), "#808890", max(2, round(3 * scale)))
        for x, y, controlled in sorted(cars, key=lambda car: car[2]):
            pen.circle(placed((x, y)), max(2, 1.6 * scale), "#f54254" if controlled else "white")
        return np.asarray(picture)

    def close(self, **_: Any) -> None:
        for simulator in self._simulators:
            simulator.close()
