"""Drawing a batch of states.

An OpenGL context belongs to a thread. Ours lives in a thread of its own, and all our renderers share it. So none of
them, and no other library's, can draw into the wrong context or free what another holds.
"""

import os
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any, Self

import mujoco
import numpy as np

from ...errors import RenderError
from .backend import context_class

EVERYTHING = mujoco.mjtCatBit.mjCAT_ALL.value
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

    @classmethod
    def plain(cls, spec: mujoco.MjSpec, looking: tuple[Any, float, float, float] | None = None) -> Self:
        """Somebody else's model, without its costly shadows. `looking` is a place, distance, azimuth and elevation."""
        for light in spec.lights:
            light.castshadow = False
        view = cls(spec.compile())
        if looking:
            view.camera = camera = mujoco.MjvCamera()
            camera.lookat, camera.distance, camera.azimuth, camera.elevation = looking
        return view

    def pose(self, qpos: np.ndarray) -> None:
        self.data.qpos = qpos
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_camlight):
            stage(self.model, self.data)


class Studio:
    """The thread, with its context."""

    def __init__(self) -> None:
        self.thread, self.process = ThreadPoolExecutor(1, "stitchrl-render"), os.getpid()
        self.context = self.run(context_class(), 1, 1)  # Each renderer has a buffer of its own size.
        self.run(self.context.make_current)

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if self.process != os.getpid():
            raise RenderError("OpenGL does not survive a fork. Start this process with multiprocessing's 'spawn'.")
        try:
            return self.thread.submit(function, *arguments).result()
        except mujoco.FatalError as error:
            raise RenderError(f"The OpenGL context cannot draw: {error}.") from error

    def free(self, resources: Any) -> None:
        with suppress(RuntimeError):  # Python is exiting, and the thread has ended.
            self.thread.submit(resources.free)


@cache
def studio() -> Studio:
    return Studio()


class Renderer:
    def __init__(self, view: View, width: int, height: int) -> None:
        self.view, self.frame, model = view, mujoco.MjrRect(0, 0, width, height), view.model
        model.vis.global_.offwidth, model.vis.global_.offheight = width, height
        if not model.light_castshadow.any():
            model.vis.quality.shadowsize = 0
        self._scene, self._options = mujoco.MjvScene(model, maxgeom=model.ngeom + model.nsite), mujoco.MjvOption()
        self._resources = studio().run(mujoco.MjrContext, model, mujoco.mjtFontScale.mjFONTSCALE_50.value)
        self.close = weakref.finalize(self, studio().free, self._resources)

    def draw(self, qpos: np.ndarray, dress: Callable[[View, int], None]) -> np.ndarray:
        """A picture of each row of `qpos`. `dress` may change the view before each."""
        return studio().run(self._draw, qpos, dress)

    def _draw(self, qpos: np.ndarray, dress: Callable[[View, int], None]) -> np.ndarray:
        view, pictures = self.view, np.zeros((len(qpos), self.frame.height, self.frame.width, 3), np.uint8)
        mujoco.mjr_setBuffer(OFFSCREEN, self._resources)
        for row, picture in enumerate(pictures):
            dress(view, row)
            view.pose(qpos[row])
            mujoco.mjv_updateScene(view.model, view.data, self._options, None, view.camera, EVERYTHING, self._scene)
            mujoco.mjr_render(self.frame, self._scene, self._resources)
            mujoco.mjr_readPixels(picture, None, self.frame, self._resources)
            if not picture.any():  # Every scene has a lit floor, and a dead context reports nothing.
                raise RenderError("The OpenGL context has died: it drew nothing. Restart the process.")
        return np.ascontiguousarray(pictures[:, ::-1])
