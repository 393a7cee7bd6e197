"""Finding a way to OpenGL that works on this machine, with or without a screen."""

import importlib
import os
import subprocess
import sys
from functools import cache
from typing import Any

import mujoco

from ...errors import UserError

HEADLESS = ("egl", "osmesa")
# A process can load only one backend, and a bad driver can crash it, so each is first tried in another process.
PROBE = """
import mujoco
context = mujoco.GLContext(1, 1)
context.make_current()
mujoco.MjrContext().free()
"""


def context_class() -> Any:
    """MuJoCo's `GLContext` for the backend."""
    return importlib.import_module(f"mujoco.{backend()}").GLContext if backend() in HEADLESS else mujoco.GLContext


@cache
def backend() -> str:
    """The one in `MUJOCO_GL`, or the first that works."""
    chosen = os.environ.get("MUJOCO_GL", "").strip().lower()
    if sys.platform != "linux":
        return "glfw"
    loaded = os.environ.get("PYOPENGL_PLATFORM", "").lower()  # Another library may have made the choice already.
    candidates = [chosen] if chosen else [loaded] if loaded in HEADLESS else [*HEADLESS, "glfw"]
    for name in candidates:
        probe = subprocess.run([sys.executable, "-c", PROBE], env=os.environ | {"MUJOCO_GL": name}, capture_output=True)
        if probe.returncode == 0:
            return name
    cure = "Unset MUJOCO_GL, or install" if chosen else "Install"
    raise UserError(
        f"Pictures need OpenGL, and it does not start through {' or '.join(candidates)}. {cure} a headless backend, "
        "such as Debian's or Ubuntu's libosmesa6. State-based tasks need none."
    )
