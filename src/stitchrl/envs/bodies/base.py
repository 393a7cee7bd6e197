"""What a maze or an online task needs from a body."""

from collections.abc import Sequence
from typing import ClassVar

import mujoco
import numpy as np

from ..physics import Physics

SUBSTEPS = 5
Generators = Sequence[np.random.Generator]


class Body:
    """A batch of one body. `design` makes its model, to which the caller adds scenery with the same default geom."""

    fields: ClassVar[dict[str, int]]
    joints: ClassVar[int]  # The width of `qpos`.
    action_size: ClassVar[int]
    movers: ClassVar[dict[int, float]]  # For each free thing: where its x is in `qpos`, and how far a step can reach.
    simulator: ClassVar[type[Physics]] = Physics

    def __init__(self, spec: mujoco.MjSpec, count: int, simulator: type[Physics] | None = None) -> None:
        self.physics = (simulator or self.simulator)(spec, count, SUBSTEPS)
        self.qpos, self.qvel = self.physics.qpos, self.physics.qvel

    @staticmethod
    def design() -> mujoco.MjSpec:
        raise NotImplementedError

    def shake(self, ids: np.ndarray, rngs: Generators) -> None:
        """Take a random first pose and velocity, near the origin. `rngs` has a generator for each of the batch."""
        raise NotImplementedError

    def move(self, ids: np.ndarray, actions: np.ndarray) -> None:
        self.physics.ctrl[ids] = actions
        self.physics.step(ids)

    def refresh(self, ids: np.ndarray) -> None:
        """Update what `observe` reads, after the state was written."""

    def observe(self, ids: np.ndarray) -> np.ndarray:
        return np.concatenate((self.qpos, self.qvel), axis=1).take(ids, axis=0)


def add_motors(spec: mujoco.MjSpec, gears: dict[str, float]) -> None:
    for joint, gear in gears.items():
        motor = spec.add_actuator(target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT, ctrlrange=(-1, 1))
        motor.gear[0] = gear
