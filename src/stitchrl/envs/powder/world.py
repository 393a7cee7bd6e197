"""One tick of a world, and its picture. Every rule sees the world as the rule before left it, all cells at once.

A world is `cells` (elements), `drift` (which way a fluid last flowed) and `wind` (y and x), each row by row. Its border
is wall, which never changes, so no rule looks outside. Arithmetic is float32, as in the original, because thresholds
decide which cells move.
"""

import math
from typing import Any

import numpy as np
from numba import njit

SIDE = 32
AREA = SIDE * SIDE
FIRST, LAST = SIDE + 1, AREA - SIDE - 1  # This range holds every cell with eight neighbours.
ELEMENTS = ("empty", "wall", "sand", "water", "gas", "wood", "ice", "fire", "plant", "stone")
EMPTY, WALL, SAND, WATER, GAS, WOOD, ICE, FIRE, PLANT, STONE = range(10)
DENSITY = np.array([1, 4, 3, 2, 0, 4, 4, 0, 4, 3])
FIXED = 4  # Elements of this density neither fall nor give way.
FLUID, FUEL = 1 << EMPTY | 1 << WATER | 1 << GAS, 1 << WOOD | 1 << PLANT | 1 << GAS  # Sets of elements, as bits.
HEX = "ecf0f1 6c7a89 f3c23a 4b77be b39ddb ca6924 89c4f4 f9680e 26c281 264348"
COLOURS = np.frombuffer(bytes.fromhex(HEX), np.uint8).reshape(-1, 3) / np.float32(255)
WIND_COLOUR = np.array([200, 100, 100], np.float32) / np.float32(255)
COMPASS = (1, SIDE + 1, SIDE, SIDE - 1, -1, -SIDE - 1, -SIDE, -SIDE + 1)  # Clockwise from the right.
f32 = np.float32

World = tuple[np.ndarray, np.ndarray, np.ndarray]


@njit(cache=True)
def _count(cells: np.ndarray, p: int, kinds: int) -> int:
    """How many of the nine cells around `p` are of these kinds."""
    count = 0
    for row in (p - SIDE, p, p + SIDE):
        count += (kinds >> cells[row - 1] & 1) + (kinds >> cells[row] & 1) + (kinds >> cells[row + 1] & 1)
    return count


@njit(cache=True)
def put(world: World, p: int, element: int) -> None:
    cells, drift, wind = world
    cells[p], drift[p], wind[0, p], wind[1, p] = element, 0, 0, 0


@njit(cache=True)
def _swap(world: World, fell: np.ndarray, places: np.ndarray, offset: int) -> None:
    cells, drift, wind = world
    for p in places:
        q = p + offset
        cells[p], cells[q], drift[p], drift[q] = cells[q], cells[p], drift[q], drift[p]
        wind[0, p], wind[0, q], wind[1, p], wind[1, q] = wind[0, q], wind[0, p], wind[1, q], wind[1, p]
        fell[p], fell[q] = fell[q], fell[p]


@njit(cache=True)
def _heads(wanting: np.ndarray, offset: int) -> np.ndarray:
    """Of the cells that want to move by `offset`, those that no other wants to move into."""
    wanted, kept, count = np.zeros(AREA, np.bool_), np.empty_like(wanting), 0
    for p in wanting:
        wanted[p + offset] = True
    for p in wanting:
        if not wanted[p]:
            kept[count], count = p, count + 1
    return kept[:count]


@njit(cache=True)
def _fall(world: World, fell: np.ndarray, found: np.ndarray) -> None:
    """A cell sinks through a lighter one. Stone stays if it has stone on both diagonals above it."""
    cells, count = world[0], 0
    for p in range(FIRST, LAST):
        sinks = DENSITY[cells[p + SIDE]] < DENSITY[cells[p]] < FIXED
        if sinks and not (cells[p] == STONE and cells[p - SIDE - 1] == STONE and cells[p - SIDE + 1] == STONE):
            found[count], count = p, count + 1
    moving = _heads(found[:count], SIDE)
    for p in moving:
        fell[p] = True
    _swap(world, fell, moving, SIDE)


@njit(cache=True)
def _slide(world: World, fell: np.ndarray, found: np.ndarray, luck: np.ndarray) -> None:
    """Sand that did not fall slips down a diagonal."""
    cells = world[0]
    for side in (-1, 1):
        count = 0
        for p in range(FIRST, LAST):
            q = p + SIDE + side
            if cells[p] == SAND and DENSITY[cells[q]] < DENSITY[SAND]:
                found[count] = p
                count += not (fell[p] or fell[q]) and (luck[p] > 0.5) == (side < 0)
        _swap(world, fell, found[:count], SIDE + side)


@njit(cache=True)
def _flow(world: World, fell: np.ndarray, found: np.ndarray, luck: np.ndarray) -> None:
    """A fluid that did not fall moves sideways into a lighter cell, and tends to keep its direction."""
    (cells, drift, _), flowed = world, np.zeros(AREA, np.int8)
    for side in (-1, 1):
        count = 0
        for p in range(FIRST, LAST):
            if FLUID >> cells[p] & 1 and DENSITY[cells[p + side]] < DENSITY[cells[p]] and not fell[p]:
                found[count] = p
                count += (luck[p] + f32(drift[p]) + f32(flowed[p]) > 0.5) == (side < 0)
        moving = _heads(found[:count], side)
        for p in moving:
            flowed[p + side] -= 2 * side
        _swap(world, fell, moving, side)
    for p in range(AREA):
        drift[p] = flowed[p] * (FLUID >> cells[p] & 1)


@njit(cache=True)
def _thaw_and_freeze(world: World, meeting: np.ndarray, change: np.ndarray) -> None:
    cells, before = world[0], world[0].copy()
    for p in range(FIRST, LAST):
        if meeting[p] < f32(0.02) and cells[p] == ICE and _count(before, p, 1 << EMPTY | 1 << FIRE | 1 << WATER) > 1:
            put(world, p, WATER)
    before = cells.copy()
    for p in range(FIRST, LAST):
        if change[p] < f32(0.05) and cells[p] == WATER and _count(before, p, 1 << ICE) >= 3:
            put(world, p, ICE)


@njit(cache=True)
def _burn(world: World, meeting: np.ndarray, change: np.ndarray) -> None:
    """Fire lights fuel, which blows its neighbours away, and melts ice. It spreads beside fuel, and fades without."""
    p: Any
    cells, _, wind = world
    flames, heated, caught = np.flatnonzero(cells == FIRE), np.zeros(AREA, np.bool_), np.zeros(AREA, np.bool_)
    for p in flames:
        for offset in COMPASS:
            heated[p + offset] = True
    warm = np.flatnonzero(heated)
    for p in warm:
        caught[p] = FUEL >> cells[p] & 1 and meeting[p] < f32(0.05 if cells[p] == WOOD else 0.2)
    for axis, offset in ((1, 1), (0, SIDE), (0, -SIDE), (1, -1)):
        for p in warm:
            if caught[p]:
                wind[axis, p + offset] += f32(8 if offset > 0 else -8)
    for p in warm:
        if caught[p] or (cells[p] == ICE and meeting[p] < f32(0.2)):
            put(world, p, FIRE if caught[p] else WATER)
    for p in flames:
        if _count(cells, p, FUEL):
            for offset in COMPASS:
                if cells[p + offset] == EMPTY and meeting[p + offset] < f32(0.3):
                    put(world, p + offset, FIRE)
    for p in range(FIRST, LAST):
        if cells[p] == FIRE and change[p] < f32(0.4) and not _count(cells, p, FUEL):
            put(world, p, EMPTY)


@njit(cache=True)
def _grow(world: World, meeting: np.ndarray, can_climb: bool) -> None:
    """Plants grow into water, or drink it where they are dense, and climb along wood and ice."""
    before = world[0].copy()
    for p in range(FIRST, LAST):
        if before[p] == WATER and meeting[p] < f32(0.05):
            plants = _count(before, p, 1 << PLANT)
            if plants:
                put(world, p, PLANT if plants <= 3 else EMPTY)
        elif can_climb and before[p] == EMPTY and meeting[p] < f32(0.2):  # noqa: SIM102
            if _count(before, p, 1 << PLANT) and _count(before, p, 1 << WOOD | 1 << ICE):
                put(world, p, PLANT)


@njit(cache=True)
def _gust(world: World, threshold: float, found: np.ndarray) -> None:
    """A cell in a strong wind trades places with the empty cell that the wind points at."""
    p: Any
    (cells, drift, wind), count = world, 0
    heading, source = np.empty(AREA, np.int8), np.zeros(AREA, np.int8)  # A cell takes what is at `source` from it.
    for p in range(FIRST, LAST):
        y, x = wind[0, p], wind[1, p]
        speed = np.sqrt(y * y + x * x)
        if speed > threshold and cells[p] != WALL:
            turn = f32(1 / (2 * math.pi)) * np.arccos(x / (speed + f32(0.001)))
            heading[p] = int((f32(1) - turn if y < 0 else turn) * f32(8) + f32(0.5)) % 8
            found[count], count = p, count + 1
    if not count:
        return
    matched = np.empty(count, np.int64)
    for direction, offset in enumerate(COMPASS):
        pairs = 0
        for p in found[:count]:
            if heading[p] == direction and cells[p + offset] == EMPTY and not (source[p] or source[p + offset]):
                matched[pairs], pairs = p, pairs + 1
        for p in matched[:pairs]:
            source[p] = offset
        for p in matched[:pairs]:
            source[p + offset] = -offset
    old_cells, old_drift, old_wind = cells.copy(), drift.copy(), wind.copy()
    for p in np.flatnonzero(source):
        q = p + source[p]
        cells[p], drift[p] = old_cells[q], old_drift[q]
        for axis in range(2):
            wind[axis, p] = f32(0.5) * old_wind[axis, q] + f32(0.5) * old_wind[axis, p]


@njit(cache=True)
def _calm(wind: np.ndarray) -> None:
    """The wind weakens, and half of it spreads over the nine cells around."""
    padded, share = np.zeros((SIDE + 2, SIDE + 2), f32), f32(1 / 18)
    for axis in range(2):
        grid = wind[axis].reshape(SIDE, SIDE)
        for y in range(SIDE):
            for x in range(SIDE):
                grid[y, x] *= f32(0.95)
                padded[y + 1, x + 1] = grid[y, x] * share
        for y in range(SIDE):
            for x in range(SIDE):
                total = f32(0)
                for dy in range(3):
                    for dx in range(3):
                        total += padded[y + dy, x + dx]
                grid[y, x] = total + f32(0.5) * grid[y, x]


@njit(cache=True)
def _kinds(cells: np.ndarray) -> int:
    kinds = 0
    for element in cells:
        kinds |= 1 << element
    return kinds


@njit(cache=True)
def is_windy(wind: np.ndarray) -> bool:
    windy = False
    for p in range(AREA):
        windy |= (wind[0, p] != 0) | (wind[1, p] != 0)
    return windy


@njit(cache=True)
def tick(world: World, fields: np.ndarray) -> None:
    """`fields` is three uniform float32 numbers for each cell: for moving, for meeting others, and for changing."""
    movement, meeting, change = fields[0], fields[1], fields[2]
    fell, found, kinds = np.zeros(AREA, np.bool_), np.empty(AREA, np.int64), _kinds(world[0])
    _fall(world, fell, found)
    if kinds & 1 << SAND:
        _slide(world, fell, found, movement)
    if kinds & (1 << WATER | 1 << GAS | 1 << FIRE):
        _flow(world, fell, found, movement)
    else:
        world[1][:] = 0
    if kinds & 1 << ICE:
        _thaw_and_freeze(world, meeting, change)
    if kinds & 1 << FIRE:
        _burn(world, meeting, change)
    if kinds & 1 << PLANT and kinds & (1 << WATER | 1 << WOOD | 1 << ICE):
        _grow(world, meeting, bool(kinds & (1 << WOOD | 1 << ICE)))
    if is_windy(world[2]):
        _gust(world, 1.0, found)
        _gust(world, 2.0, found)
        _calm(world[2])


@njit(cache=True)
def draw(cells: np.ndarray, wind: np.ndarray, picture: np.ndarray) -> None:
    """Fill the first three channels of `picture`, which has a row for each cell. Wind tints a cell red."""
    windy = is_windy(wind)
    for p in range(AREA):
        tint = min(np.sqrt(wind[0, p] * wind[0, p] + wind[1, p] * wind[1, p]) / f32(5), f32(0.5)) if windy else f32(0)
        for k in range(3):
            picture[p, k] = np.uint8(((f32(1) - tint) * COLOURS[cells[p], k] + tint * WIND_COLOUR[k]) * f32(255))


def read_picture(pictures: np.ndarray) -> np.ndarray:
    """The elements in pictures of worlds, whatever their tint: each lies on its own line from the wind's colour."""
    seen, lines = (pictures + f32(0.5)) / f32(255) - WIND_COLOUR, COLOURS - WIND_COLOUR
    along, lengths = seen @ lines.T, np.square(lines).sum(1)
    share = np.clip(along / lengths, 0.5, 1)
    return (share * (share * lengths - 2 * along)).argmin(-1)
