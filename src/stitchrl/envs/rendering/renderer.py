"""Drawing a batch of states.

OpenGL's context belongs to a thread. Ours live in threads of their own, so that no renderer, ours or another
library's, can take one over or free what it holds. They also share a batch between cores.
"""

import os
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from typing import Any, Self

import mujoco
import numpy as np

from ...errors import RenderError
from .backend import context_class

MAX_LANES = 4
OFFSCREEN = mujoco.mjtFramebuffer.mjFB_OFFSCREEN.value


class View:
    """A model, posed in one state at a time, and the camera that looks at it: by default, its first."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self.model, self.data, self.camera = model, mujoco.MjData(model), mujoco.MjvCamera()
        self.camera.type, self.camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, 0

    @classmethod
    def from_above(cls, model: mujoco.MjModel, middle: Any, distance: float) -> Self:
        view = cls(model)
        view.camera = mujoco.MjvCamera()
        view.camera.lookat, view.camera.distance, view.camera.elevation = middle, distance, -90
        return view

    def pose(self, qpos: np.ndarray) -> None:
        self.data.qpos = qpos
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_camlight):
            stage(self.model, self.data)


class Lane:
    """A thread, with its OpenGL context."""

    def __init__(self) -> None:
        self.thread, self.process = ThreadPoolExecutor(1, "stitchrl-render"), os.getpid()
        self.context = self.thread.submit(self._start, context_class()).result()

    @staticmethod
    def _start(make: Any) -> Any:
        context = make(1, 1)  # Pictures go to a buffer of their own, whatever the size of this one.
        context.make_current()
        return context


@cache
def lane(number: int) -> Lane:
    return Lane()


class Renderer:
    def __init__(self, view: View, width: int, height: int) -> None:
        self.view, self.width, self.height = view, width, height
        view.model.vis.global_.offwidth, view.model.vis.global_.offheight = width, height
        if not view.model.light_castshadow.any():
            view.model.vis.quality.shadowsize = 0
        self._posing, self._options = threading.Lock(), mujoco.MjvOption()
        self._canvases: dict[int, tuple[Any, Any]] = {}  # For each lane, a scene and the model's OpenGL resources.
        self.close = weakref.finalize(self, _free, self._canvases)

    def draw(self, qpos: np.ndarray, dress: Callable[[View, int], None]) -> np.ndarray:
        """A picture of each row of `qpos`. `dress` may change the view before each."""
        if lane(0).process != os.getpid():
            raise RenderError("OpenGL does not survive a fork. Start this process with multiprocessing's 'spawn'.")
        pictures = np.zeros((len(qpos), self.height, self.width, 3), np.uint8)
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        lanes = min(len(qpos), cores, MAX_LANES)
        jobs = [lane(k).thread.submit(self._draw, k, lanes, qpos, dress, pictures) for k in range(lanes)]
        for job in wait(jobs).done:
            job.result()
        return np.ascontiguousarray(pictures[:, ::-1])

    def _draw(self, number: int, lanes: int, qpos: np.ndarray, dress: Any, pictures: np.ndarray) -> None:
        view, frame = self.view, mujoco.MjrRect(0, 0, self.width, self.height)
        if number not in self._canvases:
            with self._posing:
                self._canvases[number] = _canvas(view.model)
        scene, resources = self._canvases[number]
        mujoco.mjr_setBuffer(OFFSCREEN, resources)
        for row in range(number, len(qpos), lanes):
            with self._posing:
                dress(view, row)
                view.pose(qpos[row])
                everything = mujoco.mjtCatBit.mjCAT_ALL.value
                mujoco.mjv_updateScene(view.model, view.data, self._options, None, view.camera, everything, scene)
            mujoco.mjr_render(frame, scene, resources)
            mujoco.mjr_readPixels(pictures[row], None, frame, resources)
            if not pictures[row].any():  # Every scene has a lit floor, and a dead context reports nothing.
                raise RenderError("The OpenGL context has died: it drew nothing. Restart the process.")


def _canvas(model: mujoco.MjModel) -> tuple[Any, Any]:
    try:
        resources = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50.value)
    except mujoco.FatalError as error:
        raise RenderError(f"The OpenGL context cannot draw: {error}.") from error
    return mujoco.MjvScene(model, maxgeom=model.ngeom + model.nsite), resources


def _free(canvases: dict[int, tuple[Any, Any]]) -> None:
    for number, (_, resources) in canvases.items():
        with suppress(RuntimeError):  # Python is exiting, and the threads have ended.
            lane(number).thread.submit(resources.free)
