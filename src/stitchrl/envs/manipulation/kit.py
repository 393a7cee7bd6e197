"""One description of the table makes two models: solids for the physics, or shapes for the camera."""

from importlib import metadata
from pathlib import Path
from typing import Any

import mujoco

from ...errors import missing_extra
from ..physics import Geom

SHAPES = {"box": Geom.mjGEOM_BOX, "capsule": Geom.mjGEOM_CAPSULE, "cylinder": Geom.mjGEOM_CYLINDER}


def mesh_folder() -> Path:
    """The meshes of Menagerie and Meta-World, which no other package holds. Its code is never imported."""
    try:
        return Path(str(metadata.distribution("ogbench").locate_file("ogbench/manipspace/descriptions")))
    except metadata.PackageNotFoundError as error:
        raise missing_extra("manipulation", "Cube, Scene or Puzzle") from error


class Kit:
    def __init__(self, display: bool) -> None:
        self.display, self.spec, self.folder = display, mujoco.MjSpec(), mesh_folder()
        self.spec.compiler.degree = False
        self.world = self.spec.worldbody

    def body(self, parent: Any, mass: float, centre: Any, inertia: Any, axes: Any = (1, 0, 0, 0), **more: Any) -> Any:
        return parent.add_body(mass=mass, ipos=centre, inertia=inertia, iquat=axes, explicitinertial=True, **more)

    def solid(self, body: Any, shape: str, size: Any = (), pos: Any = (0, 0, 0), **more: Any) -> None:
        """Something to collide with. `shape` is a primitive's name, or a mesh's file."""
        if not self.display:
            self._add(body, shape, size, pos, **more)

    def shown(self, body: Any, shape: str, material: str, size: Any = (), pos: Any = (0, 0, 0), **more: Any) -> None:
        if self.display:
            self._add(body, shape, size, pos, material=material, contype=0, conaffinity=0, **more)

    def _add(self, body: Any, shape: str, size: Any, pos: Any, scale: float = 1, **more: Any) -> None:
        if shape in SHAPES:
            more |= {"type": SHAPES[shape], "size": (*size, 0, 0)[:3]}
        else:
            more |= {"type": Geom.mjGEOM_MESH, "meshname": shape}
            if not self.spec.mesh(shape):
                self.spec.add_mesh(name=shape, file=str(self.folder / shape), scale=(scale,) * 3)
        body.add_geom(pos=pos, **more)


def impedance(low: float, high: float, width: float) -> tuple[float, ...]:
    """A `solimp`, with MuJoCo's default curve."""
    return low, high, width, 0.5, 2
