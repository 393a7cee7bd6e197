"""The walls, tasks and teleports of OGBench's mazes (Park et al. 2025, arXiv:2410.20092)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...errors import UserError

CELL = 4.0  # The width of a cell. Cell (row, column) is centred at x = 4 * column - 4, y = 4 * row - 4.
Cell = tuple[int, int]
NEIGHBOURS = np.array([(-1, 0), (0, -1), (1, 0), (0, 1)])  # The order decides ties between shortest paths.


@dataclass(frozen=True)
class Layout:
    plan: str  # Rows of "#" for wall and "." for floor.
    tasks: tuple[tuple[Cell, ...], ...]  # Start and goal; in soccer, with the ball's cell between them.
    entrances: tuple[Cell, ...] = ()
    exits: tuple[Cell, ...] = ()

    @cached_property
    def walls(self) -> np.ndarray:
        return np.array([[mark == "#" for mark in row] for row in self.plan.split()])

    @cached_property
    def floor(self) -> np.ndarray:
        """The free cells."""
        return np.argwhere(~self.walls)

    @cached_property
    def moves(self) -> np.ndarray:
        """`moves[i, j, k, l]`: the fewest moves from cell (i, j) to (k, l), teleports apart."""
        from scipy.sparse.csgraph import shortest_path

        adjacent = np.abs(self.floor[:, None] - self.floor).sum(-1) == 1
        moves, (rows, columns) = np.full(self.walls.shape * 2, np.inf), self.floor.T
        moves[rows[:, None], columns[:, None], rows, columns] = shortest_path(adjacent, unweighted=True)
        return moves

    def checked(self, what: str, cells: Any) -> np.ndarray:
        """A cell, or an array of them, that is known to be floor."""
        cells = np.asarray(cells)
        if cells.dtype.kind not in "iu" or cells.shape[-1:] != (2,):
            raise UserError(f"{what} must be given as (row, column), in whole numbers, not as {cells.tolist()}.")
        for row, column in cells.reshape(-1, 2).tolist():
            if not (0 <= row < len(self.walls) and 0 <= column < self.walls.shape[1]) or self.walls[row, column]:
                raise UserError(f"{what}: cell ({row}, {column}) is a wall, or is off the map. Cells count from 0.")
        return cells

    def inside(self, xy: np.ndarray) -> np.ndarray:
        """The cell at each place. For something that has gone over the outer wall, the nearest one within."""
        return np.minimum(np.maximum(cells_at(xy), 1), np.subtract(self.walls.shape, 2))

    def waypoints(self, xy: np.ndarray, goals: np.ndarray) -> np.ndarray:
        """Where to head from each place, to get to its goal cell."""
        return centres(self.next_cells(self.inside(xy), goals))

    def next_cells(self, cells: np.ndarray, goals: np.ndarray) -> np.ndarray:
        """The next cell on a shortest path to each goal, or the same cell at the goal."""
        options = cells[:, None] + np.concatenate([[(0, 0)], NEIGHBOURS])
        left = self.moves[options[..., 0], options[..., 1], goals[:, :1], goals[:, 1:]]
        return options[np.arange(len(cells)), left.argmin(1)]


def centres(cells: np.ndarray | tuple) -> np.ndarray:
    return CELL * (np.asarray(cells)[..., ::-1] - 1)


def cells_at(xy: np.ndarray) -> np.ndarray:
    return np.floor(xy[..., ::-1] / CELL + 1.5).astype(int)


LAYOUTS = {
    "medium": Layout(
        """
        ########
        #..##..#
        #..#...#
        ##...###
        #..#...#
        #.#..#.#
        #...#..#
        ########
        """,
        tasks=(((1, 1), (6, 6)), ((6, 1), (1, 6)), ((5, 3), (4, 2)), ((6, 5), (6, 1)), ((2, 6), (1, 1))),
    ),
    "large": Layout(
        """
        ############
        #....#.....#
        #.##.#.#.#.#
        #......#...#
        #.####.###.#
        #..#.#.....#
        ##.#.#.#.###
        #..#...#...#
        ############
        """,
        tasks=(((1, 1), (7, 10)), ((5, 4), (7, 1)), ((7, 4), (1, 10)), ((3, 8), (5, 4)), ((1, 1), (5, 4))),
    ),
    "giant": Layout(
        """
        ################
        #.#......##....#
        #.#.##.#.#..##.#
        #...#..#...#...#
        #.###.######.#.#
        #...#...#....#.#
        ###.#.#..#.#.###
        #...#..#...#...#
        #.#.#.######.#.#
        #.###...#...##.#
        #.....#...#....#
        ################
        """,
        tasks=(((1, 1), (10, 14)), ((1, 14), (10, 1)), ((8, 14), (1, 1)), ((8, 3), (5, 12)), ((5, 9), (3, 8))),
    ),
    "teleport": Layout(
        """
        ############
        #.....#.#..#
        ##.#...#..##
        ##.###.....#
        #....#.#.#.#
        #.##.#.#.#.#
        #.##.#.#.#.#
        #....#...#.#
        ############
        """,
        tasks=(((1, 10), (7, 1)), ((1, 1), (7, 10)), ((5, 6), (7, 10)), ((7, 1), (7, 10)), ((5, 6), (7, 1))),
        entrances=((4, 6), (5, 1)),
        exits=((1, 7), (6, 1), (6, 10)),
    ),
}

U_TURN = "##### #...# ###.# #...# #####"
ARENA = "########" + "\n#......#" * 6 + "\n########"
SOCCER = {
    "arena": Layout(
        ARENA,
        tasks=(
            ((1, 6), (2, 3), (5, 2)),
            ((2, 2), (5, 5), (2, 2)),
            ((6, 1), (2, 3), (6, 6)),
            ((6, 6), (1, 1), (6, 1)),
            ((4, 6), (6, 2), (1, 6)),
        ),
    ),
    "medium": Layout(
        LAYOUTS["medium"].plan,
        tasks=(
            ((1, 1), (3, 4), (6, 6)),
            ((6, 1), (6, 5), (1, 1)),
            ((5, 3), (4, 2), (6, 5)),
            ((6, 5), (1, 1), (5, 3)),
            ((1, 6), (6, 1), (1, 6)),
        ),
    ),
}
