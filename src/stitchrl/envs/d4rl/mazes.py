"""The floor plans of Maze2D and AntMaze, each with its one start and goal. Maze2D has no use for the start."""

from ..maze.layouts import LAYOUTS, U_TURN, Cell, Layout


def _layout(plan: str, start: Cell, goal: Cell) -> Layout:
    return Layout(plan, ((start, goal),))


MEDIUM, LARGE = LAYOUTS["medium"].plan, LAYOUTS["large"].plan
ANT = {
    "umaze": _layout(U_TURN, (1, 1), (3, 1)),
    "medium": _layout(MEDIUM, (1, 1), (6, 6)),
    "large": _layout(LARGE, (1, 1), (7, 9)),
}
POINT = ANT | {
    "open": _layout("####### #.....# #.....# #.....# #######", (1, 1), (2, 3)),
    "umaze": _layout(U_TURN, (3, 1), (1, 1)),
    "eval-umaze": _layout("##### #...# #.### #...# #####", (3, 3), (1, 3)),
    "eval-medium": _layout("######## #......# #.#.##.# #....#.# ###..### #......# #..##..# ########", (6, 1), (1, 6)),
    "eval-large": _layout(
        """
        ############
        #..#...#...#
        ##.###.#.#.#
        #..#.#.....#
        #.##.#..##.#
        #......#...#
        #.##.#.#.###
        #....#.....#
        ############
        """,
        (7, 1),
        (1, 9),
    ),
}
