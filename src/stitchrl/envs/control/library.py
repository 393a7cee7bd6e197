"""Importing `dm_control`, which settles on an OpenGL backend as it loads."""

import importlib
import os
import sys
import warnings
from contextlib import suppress
from types import ModuleType

from ...errors import UserError, require
from ..rendering.backend import backend


def load(module: str) -> ModuleType:
    """Left alone, it takes a backend that needs a screen. It gets ours, or none where none works."""
    loaded = sys.modules.get("dm_control._render")
    is_blind = sys.platform == "linux" and not os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL"}
    if not loaded or (loaded.BACKEND == "glfw" and is_blind):  # Another library may have imported it first.
        require("dm_control", "control", "DeepMind Control")
        chosen, before = "disable", os.environ.get("MUJOCO_GL")
        with suppress(UserError):
            chosen = backend()
        os.environ["MUJOCO_GL"] = chosen
        try:
            importlib.reload(loaded) if loaded else require("dm_control._render", "control", "DeepMind Control")
        finally:
            os.environ.pop("MUJOCO_GL")
            os.environ.update({"MUJOCO_GL": before} if before else {})
    with warnings.catch_warnings():  # It would turn on every library's deprecation warnings, for good.
        return require(f"dm_control.{module}", "control", "DeepMind Control")
