"""The bodies that walk through mazes and the online tasks, built from their figures."""

from .ant import Ant, AntWithBall
from .base import Body
from .humanoid import Humanoid
from .point import Point

BODIES: dict[str, type[Body]] = {"point": Point, "ant": Ant, "humanoid": Humanoid, "soccer": AntWithBall}
__all__ = ["BODIES", "Ant", "AntWithBall", "Body", "Humanoid", "Point"]
