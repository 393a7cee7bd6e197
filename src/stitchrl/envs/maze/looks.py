"""How the mazes look. The `visual-` tasks follow the published images; the others are seen from above."""

from typing import Any

import mujoco
import numpy as np

from ..physics import Geom
from ..rendering import View
from ..rendering.scenery import BLUE, SKIN, TRACKING, add_marker, add_texture, add_torch, light_from_above, paint
from .layouts import CELL, Layout, centres
from .walls import BLOCK, HEIGHT

CAMERAS = {"ant": ((0, -2.5, 5), (0, 2, 1)), "humanoid": ((0, -0.6, 1.25), (0, 2.5, 1))}  # Position and up.
FLOOR = 300  # The side of the floor's texture.
SHADOW = 512
SIGHT = 6.0  # The camera sees no floor further than this from the body, along x or y.
HIDDEN = 3  # A group of geoms that MuJoCo does not draw.


def maze_view(spec: Any, kind: str, layout: Layout, pixels: bool) -> View:
    (rows, columns), world = layout.walls.shape, spec.worldbody
    spec.stat.extent = CELL * max(rows, columns) + 2  # It sets the near plane, and the size of a shadow's texel.
    middle = (*centres(np.array([rows - 1, columns - 1]) / 2), 0)
    paint(spec, SKIN)
    floor = spec.geom("floor") or world.add_geom(type=Geom.mjGEOM_PLANE)
    floor.pos, floor.size = middle, (CELL * columns / 2, CELL * rows / 2, 0.2)
    floor.material = add_texture(spec, "checker", (0.08, 0.11, 0.16), (0.15, 0.18, 0.25), FLOOR, tiled=not pixels)
    if kind != "humanoid":
        add_texture(spec, "gradient", (1, 1, 1), (0, 0, 0), 100, sky=True)
    spec.add_material(name="wall", rgba=(0.6, 0.6, 0.6, 1) if pixels else (0.38, 0.4, 0.44, 1))
    for x, y in centres(np.argwhere(layout.walls)):
        world.add_geom(pos=(x, y, HEIGHT / 2), material="wall", **BLOCK)
    for cells, shade in ((layout.entrances, 0.1), (layout.exits, 0.9)):
        material = add_texture(spec, "gradient", (shade,) * 3, BLUE, 300) if cells else ""
        for cell in cells:
            world.add_geom(type=Geom.mjGEOM_CYLINDER, size=(1, 0.05, 0), pos=(*centres(cell), 0.05), material=material)
    light_from_above(spec, ambient=0 if pixels else 0.2, shadows=pixels)
    if not pixels:
        add_marker(spec)
        for body in filter(None, map(spec.body, ("torso", "ball"))):
            add_torch(body)
        return View.from_above(spec.compile(), middle, distance=HEIGHT + 4.8 * max(rows, columns))

    position, up = CAMERAS[kind]
    spec.body("torso").add_camera(pos=position, xyaxes=(1, 0, 0, *up), mode=TRACKING)
    if kind == "ant":  # One white leg shows which way it faces.
        spec.add_material(name="white", rgba=(0.8, 0.8, 0.8, 1))
        for part in ("pelvis", "thigh", "shin"):
            spec.geom(f"{part}_1").material = "white"
    model = spec.compile()
    ramp = (np.arange(FLOOR) / FLOOR * 192).astype(np.uint8)  # The floor's colour tells the agent where it is.
    texture = model.tex_data[: 3 * FLOOR**2].reshape(FLOOR, FLOOR, 3)
    texture[..., 0], texture[..., 1], texture[..., 2] = ramp[:, None], ramp, 128
    return CloseUp(model)


class CloseUp(View):
    """Draws only what the camera that follows the body can see.

    The light is vertical, so only the body's shadow shows. Of the original's 4096 x 4096 shadow map, which takes most
    of its time, this draws only the texels around the body.
    """

    def __init__(self, model: mujoco.MjModel) -> None:
        super().__init__(model)
        inside = model.vis.quality.shadowsize - 2  # MuJoCo leaves a border of one texel.
        self.texel = 2 * model.stat.extent / inside
        # That border shifts a shadow by up to a texel, more towards the map's edge. So the body keeps its place on it.
        self.follows = 1 - SHADOW / model.vis.quality.shadowsize
        model.vis.quality.shadowsize, model.vis.map.shadowclip = SHADOW, (SHADOW - 2) / inside
        self.walls = np.flatnonzero(model.geom_type == Geom.mjGEOM_BOX.value)

    def pose(self, qpos: np.ndarray) -> None:
        self.model.light_pos[0, :2] = self.texel * np.round(self.follows * qpos[:2] / self.texel)
        distances = np.abs(self.model.geom_pos[self.walls, :2] - qpos[:2]).max(1)
        self.model.geom_group[self.walls] = HIDDEN * (distances > SIGHT + CELL / 2)
        super().pose(qpos)
