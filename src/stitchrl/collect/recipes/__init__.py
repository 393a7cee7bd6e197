"""How each dataset was collected. The figures are those of OGBench's scripts (v1.2.1), and of D4RL's."""

import importlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...catalogue import d4rl, ogbench

if TYPE_CHECKING:
    from .episodes import Behaviour

# The module that plays each family, and about how long one of its rows takes a core, in microseconds.
FAMILIES = {
    "pointmaze": ("maze", 1),
    "antmaze": ("maze", 170),
    "humanoidmaze": ("maze", 110),
    "antsoccer": ("soccer", 210),
    "cube": ("table", 450),
    "scene": ("table", 550),
    "puzzle": ("table", 650),
    "powderworld": ("powder", 15),
}
D4RL_FAMILIES = {"antmaze": ("antmaze", 170), "flow": ("flow", 400)}
SIZES = {  # Episodes and rows, by the first of these whose words are all in the name.
    "humanoidmaze giant navigate": (1000, 4001),
    "humanoidmaze navigate": (1000, 2001),
    "humanoidmaze giant stitch": (10_000, 401),
    "humanoidmaze stitch": (5000, 401),
    "antsoccer medium navigate": (4000, 1001),
    "antsoccer medium stitch": (8000, 501),
    "giant navigate": (500, 2001),
    "stitch": (5000, 201),
    "explore": (10_000, 501),
    **dict.fromkeys(("triple", "4x5", "powderworld medium"), (3000, 1001)),
    **dict.fromkeys(("quadruple", "4x6", "hard"), (5000, 1001)),
    "": (1000, 1001),
}
NOISES = {"pointmaze": 0.5, "explore": 1.0, "powderworld": None, "play": 0.1, "noisy": 0.1, "": 0.2}
EPSILONS = {"powderworld": 0.5, "puzzle noisy": 0.2, "noisy": 0.1, "play": 0.0, "": None}


@dataclass(frozen=True)
class Recipe:
    env_id: str  # Always the one with state observations.
    kind: str
    episodes: int
    length: int  # The rows in each. 0 where episodes vary: then so is `episodes`, unless the user chooses a number.
    noise: float | None  # None where the recipe has no such thing.
    epsilon: float | None  # The chance of a random action.
    seed: int = 0

    @property
    def is_d4rl(self) -> bool:
        """Its datasets have rewards, and no validation split."""
        return self.env_id in d4rl.table()

    @property
    def rows(self) -> int:
        """The published size, where episodes vary."""
        return 1_000_000 * (
            1 if self.family != "maze2d" else 4 if "large" in self.env_id else 2 if "medium" in self.env_id else 1
        )

    @property
    def family(self) -> str:
        return self.env_id.partition("-")[0]

    @property
    def seconds_a_row(self) -> float:
        return 1e-6 * (D4RL_FAMILIES if self.is_d4rl else FAMILIES)[self.family][1]

    @property
    def behaviour(self) -> "type[Behaviour]":
        module = (D4RL_FAMILIES if self.is_d4rl else FAMILIES)[self.family][0]
        return importlib.import_module(f"{__name__}.{module}").BEHAVIOUR


def _published(name: ogbench.Name) -> Recipe:
    words = set(str(name).split("-"))

    def find(table: dict[str, Any]) -> Any:
        return next(value for key, value in table.items() if words.issuperset(key.split()))

    episodes, length = find(SIZES)
    return Recipe(name.env_id.removeprefix("visual-"), name.kind, episodes, length, find(NOISES), find(EPSILONS))


def _of_d4rl(name: str) -> Recipe:
    family, *words, _ = name.split("-")
    if family == "antmaze":
        return Recipe(name, words[-1], 1000, 1001, 0.2, None)
    if family == "flow":
        return Recipe(name, words[-1], *((10_000, 100) if "ring" in words else (1334, 750)), None, None)
    return Recipe(name, "-".join(words), 0, 0, 0.5 if family == "maze2d" else None, None)


RECIPES = {name: _published(ogbench.names()[name]) for name in ogbench.scores()}
RECIPES |= {name: _of_d4rl(name) for name, entry in d4rl.table().items() if entry.can_generate}
