"""A batch of MuJoCo simulations that behave as they did in 2024, when the published datasets were recorded."""

import os

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from ..errors import DivergedError

Geom, Joint, Stage = mujoco.mjtGeom, mujoco.mjtJoint, mujoco.mjtStage
DIVERGED = "The simulation diverged, so its episode has no result. Keep actions within -1 to 1, and reset it."


class Physics:
    """`qpos`, `qvel` and `ctrl` are live views, with a row for each simulation."""

    def __init__(self, spec: mujoco.MjSpec, count: int, substeps: int) -> None:
        # Convex shapes touched at one point, found by libccd, and a contact took the larger of two margins where it
        # now takes their sum. Here, geoms that can touch always have equal margins.
        flags = mujoco.mjtDisableBit
        spec.option.disableflags |= flags.mjDSBL_NATIVECCD.value | flags.mjDSBL_MULTICCD.value
        for geom in spec.geoms:
            geom.margin /= 2
        self.model, self.count, self.substeps = spec.compile(), count, substeps
        threads = 1 if count == 1 else int(os.environ.get("STITCHRL_THREADS") or 0)  # With 0, it takes every core.
        self.batch = Batch(self.model, count, nthread=threads)
        self.qpos, self.qvel, self.ctrl = (self.batch.bind(name) for name in ("qpos", "qvel", "ctrl"))
        self.warmstart = self.batch.bind("qacc_warmstart")

    def state(self) -> dict[str, np.ndarray]:
        return {"qpos": self.qpos, "qvel": self.qvel, "warmstart": self.warmstart}

    def clear(self, ids: np.ndarray) -> None:
        """Go back to the model's own pose, at rest."""
        self.batch.reset(ids, stage=Stage.mjSTAGE_NONE.value)

    def step(self, ids: np.ndarray, stage: int = Stage.mjSTAGE_NONE.value) -> None:
        """Advance by one control step, and then compute the stages up to `stage`."""
        try:
            self._integrate(ids, None if len(ids) == self.count else ids, stage)
        except SimulationError as error:
            raise DivergedError(f"{DIVERGED} {error}") from error
        # MuJoCo resets a simulation that has diverged and carries on, leaving only a count.
        if np.count_nonzero(self.batch.warning) and self.batch.warning[ids].any():
            raise DivergedError(DIVERGED)

    def _integrate(self, ids: np.ndarray, which: np.ndarray | None, stage: int) -> None:
        """`which` is `ids`, or None for the whole batch, which MuJoCo spends no time checking."""
        self.batch.step(which, self.substeps, stage)
