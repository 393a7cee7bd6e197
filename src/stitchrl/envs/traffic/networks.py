"""The roads, as SUMO's files. They are built once, into the cache."""

import math
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ... import files
from ...errors import require

SPEED_LIMIT = 30.0
RING = ("bottom", "right", "top", "left")
CAR = {"carFollowModel": "IDM", "accel": 2.6, "decel": 4.5, "sigma": 0.5, "tau": 1, "minGap": 2.5, "maxSpeed": 30}
CAR |= {"speedDev": 0.1, "impatience": 0.5}
# The highway yields to the ramp. In the SUMO of 2020, impatience let its cars push in, and today it hardly does. This
# chance of ignoring the ramp is fitted to the driver model's return in Flow on SUMO 1.8.
CAR |= {"jmIgnoreFoeProb": 0.6, "jmIgnoreFoeSpeed": SPEED_LIMIT}
Items = Iterable[tuple[str, dict[str, Any]]]


def ring(length: int) -> Path:
    radius, corners = length / (2 * math.pi), np.pi / 2 * np.arange(-1, 3)
    arcs = radius * np.exp(1j * (corners[:, None] + np.linspace(0, np.pi / 2, 40)))
    nodes = [{"id": name, "x": arc[0].real, "y": arc[0].imag} for name, arc in zip(RING, arcs, strict=True)]
    edges = [
        {"id": name, "from": name, "to": RING[(k + 1) % 4], "length": length / 4}
        | {"shape": " ".join(f"{point.real:.2f},{point.imag:.2f}" for point in arcs[k])}
        for k, name in enumerate(RING)
    ]
    routes = [
        ("route", {"id": name, "edges": " ".join(RING[k:] + RING[:k]), "repeat": 500}) for k, name in enumerate(RING)
    ]
    return _built(f"ring-{length}", nodes, edges, routes)


def merge() -> Path:
    slope = 100 / math.sqrt(2)
    places = {"inflow_highway": (-100, 0), "left": (0, 0), "center": (500, 0), "right": (600, 0)}
    places |= {"inflow_merge": (500 - 2 * slope, -2 * slope), "bottom": (500 - slope, -slope)}  # type: ignore[dict-item]
    nodes = [{"id": k, "x": x, "y": y} | ({"radius": 10} if k == "center" else {}) for k, (x, y) in places.items()]
    onward = {
        "inflow_highway": "left",
        "left": "center",
        "inflow_merge": "bottom",
        "bottom": "center",
        "center": "right",
    }
    edges = [{"id": k, "from": k, "to": to, "length": 500 if k == "left" else 100} for k, to in onward.items()]
    ways = ("inflow_highway", "left", "center"), ("inflow_merge", "bottom", "center")
    routes = {way[k]: " ".join(way[k:]) for way in ways for k in range(3)}
    inflows = [("human", "inflow_highway", 1800, 10), ("controlled", "inflow_highway", 200, 10)]
    traffic: list[tuple[str, dict[str, Any]]] = [("route", {"id": k, "edges": way}) for k, way in routes.items()]
    for kind, route, hourly, speed in (*inflows, ("human", "inflow_merge", 100, 7.5)):
        timing = {"begin": 1, "end": 86400, "vehsPerHour": hourly, "departLane": "free", "departSpeed": speed}
        traffic.append(("flow", {"id": f"{kind}_{route}", "type": kind, "route": route} | timing))
    return _built("merge", nodes, edges, traffic)


def _write(path: Path, root: str, items: Items) -> None:
    tree = ElementTree.Element(root)
    for tag, attributes in items:
        ElementTree.SubElement(tree, tag, {name: str(value) for name, value in attributes.items()})
    ElementTree.ElementTree(tree).write(path)


def _built(name: str, nodes: list[Any], edges: list[Any], traffic: Items) -> Path:
    """A folder with `net.xml` and `traffic.xml`."""
    folder = files.home() / "cache" / "roads" / name
    if folder.exists():
        return folder
    program = Path(require("sumo", "traffic", "Flow").SUMO_HOME) / "bin" / "netconvert"
    try:
        with files.atomic(folder) as work:
            work.mkdir()
            _write(work / "nodes.xml", "nodes", (("node", node) for node in nodes))
            _write(work / "edges.xml", "edges", (("edge", edge | {"speed": SPEED_LIMIT}) for edge in edges))
            kinds = [("vType", {"id": kind} | CAR) for kind in ("human", "controlled")]
            _write(work / "traffic.xml", "routes", [*kinds, *traffic])
            options = "-n nodes.xml -e edges.xml -o net.xml --xml-validation never"
            subprocess.run([program, *options.split()], cwd=work, check=True, capture_output=True)
    except OSError:
        if not folder.exists():  # Otherwise another process built it meanwhile.
            raise
    return folder
