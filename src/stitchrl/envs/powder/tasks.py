"""The tasks. A goal is whatever a script of strokes leaves, so on the harder levels it differs every time."""

from collections.abc import Iterable

Strokes = list[tuple[str, int, int]]  # Element, x and y, on a grid of 8 x 8 blocks with y pointing down.
ALL, UP = range(8), range(7, -1, -1)
PALETTES = {
    "easy": ("plant", "stone"),
    "medium": ("sand", "water", "fire", "plant", "stone"),
    "hard": ("sand", "water", "fire", "plant", "stone", "gas", "wood", "ice"),
}


def rows(element: str, ys: Iterable[int] = UP, xs: Iterable[int] = ALL) -> Strokes:
    return [(element, x, y) for y in ys for x in xs]


def columns(element: str, *xs: int) -> Strokes:
    return [(element, x, y) for x in xs for y in UP]


def square(element: str, left: int, top: int, side: int) -> Strokes:
    """An outline: the bottom, each side from below, and the top."""
    right, bottom = left + side - 1, top + side - 1
    sides = [(element, x, y) for x in (left, right) for y in range(bottom - 1, top - 1, -1)]
    return rows(element, [bottom], range(left, right + 1)) + sides + rows(element, [top], range(left + 1, right))


def _joined(*parts: Strokes) -> Strokes:
    return [stroke for part in parts for stroke in part]


CORNERS = _joined(*(square("plant", x, y, 3) for x in (0, 5) for y in (0, 5)))
CHEQUERS = [stroke for stroke in rows("stone") if (stroke[1] + stroke[2]) % 2 == 0]
# Each task's name, the number of wrong cells that fails it, and its script.
# fmt: off
TASKS: dict[str, dict[str, tuple[int, Strokes]]] = {
    "easy": {
        "plant": (32, rows("plant")),
        "stone": (32, rows("plant") + rows("stone")),
        "square": (32, rows("plant") + square("stone", 1, 1, 6)),
        "four_squares": (32, rows("plant") + rows("stone") + CORNERS),
        "mosaic": (32, rows("plant") + CHEQUERS),
    },
    "medium": {
        "squares": (32, _joined(
            square("plant", 1, 1, 6), square("sand", 0, 0, 8), square("stone", 2, 2, 4), square("water", 3, 3, 2))),
        "water_plant": (64, rows("water") + square("plant", 0, 0, 8)),
        "sandpile": (64, square("stone", 0, 0, 8) + 32 * rows("sand", [1], (3, 4))),
        "two_rooms": (64, _joined(
            rows("plant", (6, 7)), columns("stone", 0, 7), rows("stone", (4, 3), range(1, 7)),
            square("water", 2, 0, 3), square("water", 3, 0, 3), 4 * rows("fire", [7], (3, 4)))),
        "elements": (96, rows("plant") + rows("water", (4, 7)) + rows("fire", (0, 0))),
    },
    "hard": {
        "bubbles": (96, _joined(
            rows("sand"), rows("sand", [0]), rows("water", [7]), rows("gas", [7]), rows("water", [7]))),
        "firework": (96, _joined(
            square("wood", 0, 0, 8), square("plant", 1, 1, 6), square("gas", 2, 2, 4), rows("fire", (0, 0, 0)))),
        "three_rooms": (96, _joined(
            rows("ice", [0]), columns("stone", 2, 5), rows("water", UP[:-1], (3, 4)), rows("plant", (3, 4), (3, 4)),
            rows("gas", UP[:-1], (0, 1, 6, 7)))),
        "four_squares": (64, _joined(
            square("plant", 1, 4, 3), square("wood", 4, 4, 3), square("ice", 1, 1, 3), 11 * square("plant", 4, 1, 3))),
        "ice_plant": (96, _joined(
            rows("water"), square("plant", 3, 3, 2), 4 * square("stone", 0, 0, 8), square("ice", 3, 3, 2))),
    },
}
# fmt: on
