"""Robots from their makers' packages, weighed as MuJoCo weighed them before version 2.1.2."""

import importlib.util
from pathlib import Path

import mujoco
import numpy as np

from ...errors import missing_extra
from ..physics import Geom


def from_gymnasium(name: str) -> mujoco.MjSpec:
    import gymnasium

    text = (Path(gymnasium.__file__).parent / "envs" / "mujoco" / "assets" / f"{name}.xml").read_text(encoding="utf-8")
    return mujoco.MjSpec.from_string(text.replace('settotalmass="14"', ""))  # MuJoCo is dropping it.


def from_robotics(file: str, purpose: str) -> mujoco.MjSpec:
    """Only the package's files are used. Importing it would print notices, and takes a second."""
    if not ((package := importlib.util.find_spec("gymnasium_robotics")) and package.origin):
        raise missing_extra("robotics", purpose)
    return mujoco.MjSpec.from_file(str(Path(package.origin).parent / "envs" / "assets" / file))


def with_old_masses(spec: mujoco.MjSpec, total: float | None = None) -> mujoco.MjSpec:
    """A capsule weighed as much as a cylinder that is longer than its shaft by one radius."""
    twin = spec.copy()
    for geom in (geom for geom in twin.geoms if geom.type == Geom.mjGEOM_CAPSULE):
        geom.type, radius, ends = Geom.mjGEOM_CYLINDER, geom.size[0], geom.fromto.reshape(2, 3)
        if np.isnan(ends[0, 0]):
            geom.size[1] += radius / 2
        else:
            geom.fromto = (ends + (ends - ends[::-1]) * radius / 2 / np.linalg.norm(ends[1] - ends[0])).ravel()
    old = twin.compile()
    scale = total / old.body_mass.sum() if total else 1
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE.value
    for body, weighed in zip(spec.bodies[1:], (old.body(body.id) for body in twin.bodies[1:]), strict=True):
        body.explicitinertial, body.ipos, body.iquat = True, weighed.ipos, weighed.iquat
        body.mass, body.inertia, body.fullinertia[0] = scale * weighed.mass[0], scale * weighed.inertia, np.nan
    return spec
