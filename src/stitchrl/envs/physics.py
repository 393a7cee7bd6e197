"""A batch of MuJoCo simulations that behave as they did in 2024, when the published datasets were recorded."""

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from .. import machine
from ..errors import DivergedError

Geom, Joint, Stage = mujoco.mjtGeom, mujoco.mjtJoint, mujoco.mjtStage
DIVERGED = "The simulation diverged, so its episode has no result. Keep actions within -1 to 1, and reset it."


def _as_in_2024(spec: mujoco.MjSpec) -> mujoco.MjSpec:
    """Convex shapes touched at one point, found by libccd, and a contact took the larger of two margins.

    It now takes their sum, so halving them is exact where the two are equal.
    """
    flags = mujoco.mjtDisableBit
    spec.option.disableflags |= flags.mjDSBL_NATIVECCD.value | flags.mjDSBL_MULTICCD.value
    for geom in spec.geoms:
        geom.margin /= 2
    return spec


class Physics:
    """`qpos`, `qvel` and `ctrl` are live views, with a row for each simulation."""

    def __init__(self, design: mujoco.MjSpec | mujoco.MjModel, count: int, substeps: int) -> None:
        """A model that is compiled already is simulated as it is."""
        self.model = _as_in_2024(design).compile() if isinstance(design, mujoco.MjSpec) else design
        self.count, self.substeps = count, substeps
        self.batch = Batch(self.model, count, nthread=min(count, machine.threads()))
        self.qpos, self.qvel, self.ctrl = (self.batch.bind(name) for name in ("qpos", "qvel", "ctrl"))
        self.warmstart = self.batch.bind("qacc_warmstart")

    def state(self) -> dict[str, np.ndarray]:
        return {"qpos": self.qpos, "qvel": self.qvel, "warmstart": self.warmstart}

    def clear(self, ids: np.ndarray) -> None:
        """Go back to the model's own pose, at rest."""
        self.batch.reset(ids, stage=Stage.mjSTAGE_NONE.value)

    def refresh(self, ids: np.ndarray) -> None:
        """Compute everything that follows from the state, without a trace in the next step."""
        warmstart = self.warmstart[ids]
        self.batch.forward(ids)
        self.warmstart[ids] = warmstart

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
