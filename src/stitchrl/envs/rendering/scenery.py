"""Colours, textures and lights that several environments share."""

from typing import Any

import mujoco

from ..physics import Geom

RED, BLUE, SKIN = (0.96, 0.26, 0.33), (0.35, 0.55, 0.91), (0.7, 0.5, 0.3)
TRACKING = mujoco.mjtCamLight.mjCAMLIGHT_TRACKCOM
DIRECTIONAL = mujoco.mjtLightType.mjLIGHT_DIRECTIONAL
Texture = mujoco.mjtTexture


def add_texture(
    spec: Any, pattern: str, first: Any, second: Any, size: int, tiled: bool = False, sky: bool = False
) -> str:
    """Returns the name of a material that wears it."""
    name, builtin = f"texture_{len(spec.textures)}", getattr(mujoco.mjtBuiltin, f"mjBUILTIN_{pattern.upper()}")
    kind = Texture.mjTEXTURE_SKYBOX if sky else Texture.mjTEXTURE_2D
    spec.add_texture(name=name, type=kind, builtin=builtin, rgb1=first, rgb2=second, width=size, height=size)
    if not sky:
        wear(spec.add_material(name=name, texuniform=tiled), name)
    return name


def wear(material: Any, texture: str) -> None:
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB.value] = texture


def paint(spec: Any, colour: tuple[float, float, float]) -> None:
    """Colour a body, and its ball if it has one."""
    spec.add_material(name="skin", rgba=(*colour, 1))
    for geom in spec.geoms:
        geom.material = "skin"
    if ball := spec.geom("ball"):
        ball.material, ball.rgba = "", (0.95, 0.95, 0.95, 1)


def light_from_above(spec: Any, ambient: float, shadows: bool) -> None:
    light = spec.worldbody.add_light(type=DIRECTIONAL, pos=(0, 0, 1.3), dir=(0, 0, -1), castshadow=shadows)
    light.ambient, light.diffuse, light.specular = (ambient,) * 3, (1, 1, 1), (0.1, 0.1, 0.1)


def add_torch(body: Any) -> None:
    """A pool of light, which makes a small body easy to find."""
    body.add_light(pos=(0, 0, 8), mode=TRACKING, castshadow=False)


def add_marker(spec: Any) -> None:
    """A disc for the goal, which moves with `mocap_pos[0]`."""
    marker = spec.worldbody.add_body(mocap=True, pos=(0, 0, 0.05))
    marker.add_geom(type=Geom.mjGEOM_CYLINDER, size=(0.5, 0.05, 0), rgba=(*RED, 1))
