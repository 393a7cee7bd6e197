"""How the tables look. In the `visual-` tasks the arm is nearly transparent, and nothing hints at the goal."""

from typing import Any

import mujoco
import numpy as np

from ..physics import Geom
from ..rendering import View
from ..rendering.meshes import coarsen
from ..rendering.scenery import BLUE, DIRECTIONAL, RED, add_texture, wear
from .kit import mesh_folder
from .objects import CUBE
from .tables import Table

WHITE, PURPLE, PALE_BLUE = (0.9, 0.9, 0.9), (0.61, 0.28, 0.82), (0.6, 0.72, 0.94)
CUBES = np.array(
    [RED, BLUE, (1, 0.69, 0.21), (0.06, 0.74, 0.21), PURPLE, (0.76, 0.96, 0.04), (0.82, 0.28, 0.61), (0.5, 0.5, 0.5)]
)
ARM = {"seal": (0.033,) * 3, "joint": (0.278,) * 3, "tube": (0.82,) * 3, "cap": PALE_BLUE}
GRIPPER = {"black": (0.149,) * 3, "grey": (0.4627,) * 3, "pad": (0.5,) * 3}
OBJECTS = {"white": (1, 1, 1), "casing": (0.15,) * 3, "cabinet": PALE_BLUE, "drawer": WHITE, "window": WHITE}
# Position and up, by whether the table has only cubes and whether the picture is the observation.
CAMERAS = {
    (True, False): ((1.287, 0, 0.509), (-0.342, 0, 0.94)),
    (True, True): ((1.053, -0.014, 0.639), (-0.628, 0.001, 0.778)),
    (False, False): ((1.139, 0, 0.821), (-0.627, 0, 0.779)),
    (False, True): ((0.905, 0, 0.762), (-0.771, 0, 0.637)),
}
FLOOR, SHADOW = 512, 1024
DETAIL = 0.25  # The robot's meshes keep features of this many metres over the picture's side: about 0.4 of a pixel.
FINEST = 0.002


def _add_materials(spec: Any, pixels: bool) -> None:
    alpha = 0.1 if pixels else 1
    for name, colour in ARM.items():
        spec.add_material(name=name, rgba=(*colour, alpha), shininess=0.25)
    for name, colour in (GRIPPER | {"black": PURPLE, "pad": PURPLE} if pixels else GRIPPER).items():
        spec.add_material(name=name, rgba=(*colour, max(alpha, 0.5) if name == "pad" else alpha))
    for name, colour in OBJECTS.items():
        spec.add_material(name=name, rgba=(*colour, 1), shininess=1)
    spec.add_material(name="glass", rgba=(0, 0.3, 0.4, 0.1), shininess=1)
    brushed = str(mesh_folder() / "metaworld/button/metal1.png")
    spec.add_texture(name="metal", type=mujoco.mjtTexture.mjTEXTURE_CUBE, file=brushed)
    wear(spec.add_material(name="metal", rgba=(0.8, 0.8, 0.8, 1), shininess=1, specular=1), "metal")


def _add_room(spec: Any) -> None:
    floor = spec.geom("floor")
    floor.material = add_texture(spec, "checker", (0.08, 0.11, 0.16), (0.15, 0.18, 0.25), FLOOR, tiled=True)
    floor.size[2] = 0.04  # The spacing of the points at which it is lit.
    add_texture(spec, "gradient", (0.15, 0.18, 0.25), (0, 0, 0), 128, sky=True)
    spec.worldbody.add_light(type=DIRECTIONAL, pos=(0, 0, 2))
    spec.worldbody.add_light(pos=(0.25, 0, 0.5), cutoff=180, castshadow=False, diffuse=(0.3, 0.3, 0.3))
    visual = spec.visual
    visual.headlight.diffuse, visual.headlight.specular = (0.6, 0.6, 0.6), (0, 0, 0)
    spec.stat.extent, visual.map.znear, visual.map.zfar, visual.quality.shadowsize = 0.7, 0.1, 10, SHADOW


class TableView(View):
    def __init__(self, table: Table, pixels: bool, side: int) -> None:
        spec, self.table, self.hints = table.build(display=True), table, not pixels
        _add_materials(spec, pixels)
        _add_room(spec)
        position, up = CAMERAS[table.family == "cube", pixels]
        spec.worldbody.add_camera(pos=position, xyaxes=(0, 1, 0, *up))
        for colour in CUBES[: table.cubes * self.hints]:
            spec.worldbody.add_body(mocap=True).add_geom(type=Geom.mjGEOM_BOX, size=CUBE, rgba=(*colour, 0.2))
        super().__init__(model := spec.compile())
        floor = model.tex_data[model.tex_adr[1] :][: 3 * FLOOR**2].reshape(FLOOR, FLOOR, 3)
        floor[FLOOR // 2] = floor[:, FLOOR // 2] = 204  # MuJoCo's own cross is twice as wide as it was in 2024.
        for mesh in range(model.nmesh):
            if not model.mesh(mesh).name.startswith("metaworld"):
                coarsen(model, mesh, max(DETAIL / side, FINEST))
        self.cubes = [model.geom(f"cube_{i}").id for i in range(table.cubes)]
        self.buttons = [model.geom(f"button_{i}").id for i in range(len(table.buttons))]
        self.handles = [model.material(name).id for name in table.slides]
        self.lamps = np.array([(*RED, 1), (*(WHITE if table.slides else BLUE), 1)])

    def show(self, buttons: np.ndarray, goal: np.ndarray, met: np.ndarray) -> None:
        count = len(self.cubes)
        self.model.geom_rgba[self.buttons] = self.lamps[buttons]
        self.model.mat_rgba[self.handles] = self.lamps[buttons[: len(self.handles)]]
        self.model.geom_rgba[self.cubes, :3] = CUBES[:count]
        if self.hints:  # A ghost marks each cube's goal, and a cube that is there turns pale.
            self.data.mocap_pos[:] = goal[: 3 * count].reshape(count, 3)
            self.model.geom_rgba[self.cubes, :3] += 0.7 * met[:count, None] * (1 - CUBES[:count])
