"""Pictures of MuJoCo models. Nothing here touches OpenGL until the first picture is asked for."""

from .renderer import Renderer, View

__all__ = ["Renderer", "View"]
