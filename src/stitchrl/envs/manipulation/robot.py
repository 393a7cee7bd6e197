"""The arm and the gripper, from the figures in MuJoCo Menagerie and OGBench's changes to them."""

from typing import Any, NamedTuple

import mujoco

from .kit import Kit, impedance

Y, Z = (0, 1, 0), (0, 0, 1)
STRAIGHT, PITCHED, ACROSS = (1, 0, 0, 0), (1, 0, 1, 0), (1, 1, 0, 0)
BASE = (1, 0, 0, 1)
FLANGE = (0, 0.1, 0), (-1, 1, 0, 0)
PINCH = 0.1558  # From the flange to the point between the pads.
SHUT = 0.8  # The driving joint's angle.
FIRM = impedance(0.95, 0.99, 0.001)
Object = mujoco.mjtObj


class Link(NamedTuple):
    name: str
    pos: tuple[float, ...]
    quat: tuple[float, ...]
    axis: tuple[float, ...]
    servo: tuple[float, float, float]  # Stiffness, damping and the greatest torque.
    mass: float
    centre: tuple[float, ...]
    inertia: tuple[float, ...]
    solids: tuple[tuple[Any, ...], ...]  # Radius and half length, position, orientation.
    finishes: str  # The material of each of its meshes.


# The original meant to change the damping too, but wrote it where it has no effect.
LARGE, SMALL = (4500, 400, 150), (2000, 100, 28)
WRIST = 0.0025599, 0.0025599, 0.0021942
# fmt: off
LINKS = (
    Link("shoulder", (0, 0, 0.163), STRAIGHT, Z, LARGE, 3.7, (0, 0, 0), (0.0102675, 0.0102675, 0.00666),
         (((0.06, 0.06), (0, 0, -0.04), STRAIGHT),), "cap seal joint"),
    Link("upperarm", (0, 0.138, 0), PITCHED, Y, LARGE, 8.393, (0, 0, 0.2125), (0.133886, 0.133886, 0.0151074),
         (((0.06, 0.06), (0, -0.04, 0), ACROSS), ((0.05, 0.2), (0, 0, 0.2), STRAIGHT)), "tube seal joint cap"),
    Link("forearm", (0, -0.131, 0.425), STRAIGHT, Y, LARGE, 2.275, (0, 0, 0.196), (0.0311796, 0.0311796, 0.004095),
         (((0.055, 0.06), (0, 0.08, 0), ACROSS), ((0.038, 0.19), (0, 0, 0.2), STRAIGHT)), "cap tube seal joint"),
    Link("wrist1", (0, 0, 0.392), PITCHED, Y, SMALL, 1.219, (0, 0.127, 0), WRIST,
         (((0.04, 0.07), (0, 0.05, 0), ACROSS),), "seal cap joint"),
    Link("wrist2", (0, 0.127, 0), STRAIGHT, Z, SMALL, 1.219, (0, 0, 0.1), WRIST,
         (((0.04, 0.06), (0, 0, 0.04), STRAIGHT), ((0.04, 0.04), (0, 0.02, 0.1), ACROSS)), "seal cap joint"),
    Link("wrist3", (0, 0, 0.1), STRAIGHT, Y, (500, 100, 28), 0.1889, (0, 0.0771683, 0),
         (9.90863e-05, 0.000132134, 9.90863e-05), (((0.04, 0.02), (0, 0.08, 0), ACROSS),), "tube"),
)
# Mass, centre, principal inertias and their axes. The mount's and the silicone's come from their meshes' volumes.
MASSES: dict[str, Any] = {
    "base_mount": (0.1500028539, (-3.6058359e-4, 8.5362752e-5, -5.9199371e-5),
                   (1.02345488e-4, 5.35996870e-5, 5.21717623e-5),
                   (-5.1286948e-4, 0.70609975, 5.3294204e-4, 0.70811199)),
    "base": (0.777441, (0, -2.70394e-5, 0.0354675), (2.60285e-4, 2.25381e-4, 1.52708e-4), (1, -0.00152849, 0, 0)),
    "driver": (0.00899563, (0, 0.0177547, 0.00107314), (1.72352e-6, 1.60906e-6, 3.22006e-7),
               (0.681301, 0.732003, 0, 0)),
    "coupler": (0.0140974, (0, 0.00301209, 0.0232175), (4.16206e-6, 3.52216e-6, 8.88131e-7),
                (0.705636, -0.0455904, 0.0455904, 0.705636)),
    "spring_link": (0.0221642, (-8.65005e-9, 0.0181624, 0.0212658), (8.96853e-6, 6.71733e-6, 2.63931e-6),
                    (0.663403, -0.244737, 0.244737, 0.663403)),
    "follower": (0.0125222, (0, -0.011046, 0.0124786), (2.67415e-6, 2.4559e-6, 6.02031e-7), (1, 0.1664, 0, 0)),
    "pad": (0.0035, (0, -0.0025, 0.0185), (3.64583e-7, 4.73958e-7, 1.23958e-7)),
    "silicone_pad": (0.001302812, (0, -0.0058, 0.0185173757), (1.4953604e-7, 2.0080436e-7, 5.1824187e-8)),
}
# fmt: on
SERVOS = tuple(link.servo for link in LINKS)
GRIP = 100, 10, 5  # One servo acts on the mean of the two driving joints, and gives each half of its torque.
FINGER_DAMPING = GRIP[1] / 4  # The part of its damping that a joint feels from its own speed.
DRIVERS = 6, 10  # The right and left fingers' driving joints.


def add_robot(kit: Kit) -> None:
    body = kit.body(kit.world, 4, (0, 0, 0), (0.00443333156, 0.00443333156, 0.0072), quat=BASE)
    _dress(kit, body, "base", "seal joint")
    for link in LINKS:
        body = kit.body(body, link.mass, link.centre, link.inertia, pos=link.pos, quat=link.quat)
        turn = 3.1415 if link.name == "forearm" else 6.28319
        body.add_joint(name=link.name, axis=link.axis, range=(-turn, turn), armature=0.1, damping=link.servo[1])
        _dress(kit, body, link.name, link.finishes)
        for size, pos, quat in link.solids:
            kit.solid(body, "cylinder" if link.name == "wrist3" else "capsule", size, pos, quat=quat)
    _add_gripper(kit, body.add_body(pos=FLANGE[0], quat=FLANGE[1]))


def _dress(kit: Kit, body: Any, name: str, finishes: str) -> None:
    for number, material in enumerate(finishes.split()):
        file = name if name == "wrist3" else f"{name}_{number}"
        kit.shown(body, f"universal_robots_ur5e/assets/{file}.obj", material)


def _add_gripper(kit: Kit, flange: Any) -> None:
    spec = kit.spec

    def part(parent: Any, name: str, side: str = "", material: str = "black", **place: Any) -> Any:
        body, mesh = kit.body(parent, *MASSES[name], name=side + name, **place), f"robotiq_2f85/assets/{name}.stl"
        kit.shown(body, mesh, material, scale=0.001)
        if "pad" not in name:
            kit.solid(body, mesh, scale=0.001)
        return body

    def hinge(body: Any, limits: tuple[float, float], armature: float = 0.001, firm: bool = True, **more: Any) -> None:
        more |= {"solimp_limit": FIRM, "solref_limit": (0.005, 1)} if firm else {}
        body.add_joint(name=body.name, axis=(1, 0, 0), range=limits, armature=armature, **more)

    def tie(**arguments: Any) -> Any:
        return spec.add_equality(solimp=FIRM, solref=(0.005, 1), **arguments)

    base = part(part(flange, "base_mount", pos=(0, 0, 0.007)), "base", pos=(0, 0, 0.0038), quat=(1, 0, 0, -1))
    for side, y, quat in (("right_", 1, STRAIGHT), ("left_", -1, (0, 0, 0, 1))):  # Each finger is a four-bar linkage.
        driver = part(base, "driver", side, "grey", pos=(0, 0.0306011 * y, 0.054904), quat=quat)
        hinge(driver, (0, SHUT), armature=0.005, damping=0.1 + FINGER_DAMPING)
        hinge(coupler := part(driver, "coupler", side, pos=(0, 0.0315, -0.0041)), (-1.57, 0))
        link = part(base, "spring_link", side, pos=(0, 0.0132 * y, 0.0609), quat=quat)
        hinge(link, (-0.29670597283, 0.8), firm=False, stiffness=0.05, springref=2.62, damping=0.00125)
        follower = part(link, "follower", side, pos=(0, 0.055, 0.0375))
        hinge(follower, (-0.872664, 0.872664), pos=(0, -0.018, 0.0065))
        pad = part(follower, "pad", side, "pad", pos=(0, -0.0189, 0.01352))
        part(pad, "silicone_pad", side)
        for height, friction in ((0.028125, 0.7), (0.009375, 0.6)):
            grip = {"friction": (friction, 0.005, 0.0001), "solimp": FIRM, "solref": (0.004, 1), "priority": 1}
            kit.solid(pad, "box", (0.011, 0.004, 0.009375), (0, -0.0026, height), **grip)
        # The last two pairs are held apart by the linkage. The original tests them, at a tenth of its physics' cost.
        for first, second in ((base, driver), (base, link), (coupler, follower), (driver, link), (coupler, link)):
            spec.add_exclude(bodyname1=first.name, bodyname2=second.name)
        joined = {"objtype": Object.mjOBJ_BODY, "name1": follower.name, "name2": coupler.name}
        tie(type=mujoco.mjtEq.mjEQ_CONNECT, **joined).data[:3] = 0
    tie(type=mujoco.mjtEq.mjEQ_JOINT, objtype=Object.mjOBJ_JOINT, name1="right_driver", name2="left_driver")
    # MuJoCo sums the contact forces on each body only if a sensor needs them.
    spec.body("right_pad").add_site(name="touch", group=5)
    spec.add_sensor(type=mujoco.mjtSensor.mjSENS_FORCE, objtype=Object.mjOBJ_SITE, objname="touch")
