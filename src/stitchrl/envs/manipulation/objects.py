"""What stands on the table. The buttons, the drawer and the window have Meta-World's shapes, as OGBench sized them."""

import math
from typing import Any

from ..physics import Geom, Joint
from .kit import Kit, impedance

HARD = {"solimp": impedance(0.99, 0.99, 0.01), "solref": (0.01, 1)}
CUBE = (0.02, 0.02, 0.02)
FREE_DAMPING, LOCKED_DAMPING = 2.0, 1e6
TRAVEL = {"drawer": (-0.16, 0.0), "window": (0.0, 0.2)}
SIDES = (-1, 1)


def _about(axis: int, angle: float) -> list[float]:
    """A quaternion. The original's quarter turns are 1.57, not exact, and contacts notice."""
    return [math.cos(angle / 2), *(math.sin(angle / 2) * (axis == k) for k in range(3))]


LYING = _about(0, 1.57)


def _slide(body: Any, name: str, axis: Any, travel: Any, **more: Any) -> None:
    body.add_joint(name=name, type=Joint.mjJNT_SLIDE, axis=axis, range=travel, armature=0.001, **more)


def add_table(kit: Kit) -> None:
    kit.world.add_geom(name="floor", type=Geom.mjGEOM_PLANE, size=(1, 1, 0.01))
    for side in SIDES:  # An unseen fence, which stops only cubes.
        kit.solid(kit.world, "box", (0.003, 0.38, 0.2), (0.425 + 0.205 * side, 0, 0.1), contype=0, conaffinity=2)
        kit.solid(kit.world, "box", (0.205, 0.003, 0.2), (0.425, 0.38 * side, 0.1), contype=0, conaffinity=2)


def add_cube(kit: Kit, number: int) -> None:
    cube = kit.world.add_body(pos=(0.3, 0.1 * number, 0.02))
    cube.add_freejoint()
    kit.solid(cube, "box", CUBE, density=1240, solref=(0.004, 1), contype=3)
    kit.shown(cube, "box", "", CUBE, name=f"cube_{number}")


def add_button(kit: Kit, number: int, x: float, y: float, lid: str) -> None:
    def shown(body: Any, mesh: str, material: str, height: float, **more: Any) -> None:
        kit.shown(body, f"metaworld/button/{mesh}.stl", material, pos=(0, -height, 0), scale=0.4, **more)

    box = kit.world.add_body(pos=(x, y, 0.048), quat=_about(0, -1.57))  # Its -y points up.
    shown(box, "stopbot", "casing", 0.024)
    shown(box, "stopbuttonrim", "metal", 0.0356, quat=LYING)
    shown(box, "stoptop", lid, 0.024)
    for side in SIDES:
        kit.solid(box, "box", (0.048, 0.0408, 0.0192), (0, 0.0048, 0.0288 * side), **HARD)
        kit.solid(box, "box", (0.0188, 0.0408, 0.0096), (0.0292 * side, 0.0048, 0), **HARD)
    button = kit.body(box, 0.01, (0, -0.0774, 0), (0.001, 0.001, 0.001))
    _slide(button, f"button_{number}", (0, -1, 0), (-0.024, 0), springref=0.5, stiffness=0.5, damping=1)
    shown(button, "stopbutton", "white", 0.0632, quat=LYING, name=f"button_{number}")
    shown(button, "stopbuttonrod", "casing", 0.0504, quat=LYING)
    for size, height in (((0.0084, 0.0156), 0.0512), ((0.0172, 0.0032), 0.0664), ((0.0172, 0.0044), 0.0732)):
        kit.solid(button, "cylinder", size, (0, -height, 0), quat=LYING, **HARD)


def _boxes(kit: Kit, body: Any, *boxes: tuple[Any, Any]) -> None:
    for size, pos in boxes:
        kit.solid(body, "box", size, pos, **HARD)


def add_drawer(kit: Kit) -> None:
    case = kit.world.add_body(pos=(0.33, -0.42, 0.084), quat=_about(2, 3.14))
    kit.shown(case, "metaworld/drawer/drawercase.stl", "cabinet")
    _boxes(kit, case, *(((0.008, 0.1, 0.084), (0.11 * side, 0, 0)) for side in SIDES))
    _boxes(kit, case, ((0.102, 0.008, 0.076), (0, 0.092, -0.008)), ((0.102, 0.092, 0.014), (0, -0.008, -0.07)))
    _boxes(kit, case, ((0.102, 0.1, 0.008), (0, 0, 0.076)))
    # The original counts the display meshes in the mass, here and in the window.
    drawer = kit.body(case, 6.2758874563, (0, -0.0058243, -0.0051853), (0.026, 0.026, 0.041), pos=(0, -0.01, 0.006))
    _slide(drawer, "drawer", (0, 1, 0), TRAVEL["drawer"], damping=FREE_DAMPING, frictionloss=2)
    kit.shown(drawer, "metaworld/drawer/drawer.stl", "cabinet")
    kit.shown(drawer, "metaworld/drawer/drawerhandle.stl", "drawer", pos=(0, -0.114, 0))
    _boxes(kit, drawer, ((0.1, 0.09, 0.008), (0, 0, -0.052)))
    for side, angle in zip(SIDES, (1.571, 1.57), strict=True):
        _boxes(kit, drawer, ((0.1, 0.008, 0.052), (0, 0.082 * side, 0.008)))
        _boxes(kit, drawer, ((0.008, 0.074, 0.052), (0.092 * side, 0, 0.008)))
        kit.solid(drawer, "capsule", (0.009, 0.03), (0.05 * side, -0.12, 0), quat=_about(0, angle), **HARD)
    kit.solid(drawer, "capsule", (0.009, 0.05), (0, -0.15, 0), quat=_about(1, 1.57), **HARD)


def add_window(kit: Kit) -> None:
    def shown(body: Any, mesh: str, material: str, pos: Any = (0, 0, 0)) -> None:
        kit.shown(body, f"metaworld/window/{mesh}.stl", material, pos=pos)

    frame = kit.world.add_body(pos=(0.3, 0.3, 0.202))
    shown(frame, "window_h_base", "white", (0, 0, -0.192))
    shown(frame, "window_h_frame", "white")
    _boxes(kit, frame, ((0.25, 0.06, 0.01), (0, 0, -0.192)))
    sash = kit.body(frame, 2.5304193507, (-0.0957317, -0.0160314, 0), (0.021, 0.03, 0.011))
    _slide(sash, "window", (1, 0, 0), TRAVEL["window"], damping=FREE_DAMPING, frictionloss=2)
    shown(sash, "windowb_h_frame", "white", (-0.104, -0.022, 0))
    shown(sash, "windowb_h_glass", "glass", (-0.104, -0.018, 0))
    _boxes(kit, sash, ((0.014, 0.012, 0.15), (-0.014, -0.013, 0)), ((0.01, 0.012, 0.15), (-0.19, -0.013, 0)))
    _boxes(kit, sash, ((0.076, 0.001, 0.13), (-0.104, -0.018, 0)), ((0.076, 0.003, 0.005), (-0.104, -0.022, 0)))
    pane = frame.add_body(pos=(0.1, 0.013, 0))
    shown(pane, "windowa_h_frame", "white")
    shown(pane, "windowa_h_glass", "glass", (0, -0.005, 0))
    _boxes(kit, pane, ((0.08, 0.001, 0.13), (0, -0.005, 0)), ((0.08, 0.003, 0.005), (0, -0.009, 0)))
    handle: list[tuple[Any, ...]] = [("capsule", (0.008, 0.045), (-0.014, -0.095, 0), (1, 0, 0, 0))]
    for side in SIDES:
        _boxes(kit, frame, ((0.015, 0.03, 0.181), (0.216 * side, 0, 0)), ((0.201, 0.03, 0.015), (0, 0, 0.166 * side)))
        _boxes(kit, sash, ((0.076, 0.012, 0.01), (-0.104, -0.013, 0.14 * side)))
        _boxes(kit, pane, ((0.08, 0.012, 0.01), (0, 0, 0.14 * side)), ((0.01, 0.012, 0.15), (0.09 * side, 0, 0)))
        handle += [("cylinder", (0.012, 0.003), (-0.014, -0.028, 0.045 * side), LYING)]
        handle += [("capsule", (0.008, 0.035), (-0.014, -0.06, 0.045 * side), LYING)]
    for shape, size, pos, quat in handle:
        kit.solid(sash, shape, size, pos, quat=quat, **HARD)
        kit.shown(sash, shape, "window", size, pos, quat=quat)
