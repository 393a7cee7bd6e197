"""A maze from the user's own map and goals."""

from collections.abc import Sized
from dataclasses import replace
from typing import Any

from scipy.ndimage import label

from ...errors import UserError
from .env import Maze
from .layouts import U_TURN, Layout

MAX_SIDE = 64


def custom_maze(
    num_envs: int, body: str, plan: Any = None, tasks: Any = None, entrances: Any = (), exits: Any = (), **others: Any
) -> Maze:
    """`plan` is rows of "#" and ".", or of 1 and 0. Each task is a start, in soccer the ball's cell, and a goal."""
    places = 3 if body == "soccer" else 2
    if plan is None:
        plan, example = U_TURN, ((1, 1), (1, 2), (3, 1)) if body == "soccer" else ((1, 1), (3, 1))
        tasks = [example] if tasks is None else tasks
    layout = Layout(_text(plan), ())
    if not (_size(tasks) and all(_size(task) == places for task in tasks)):
        names = "(start, ball, goal)" if body == "soccer" else "(start, goal)"
        raise UserError(f"Give tasks as a list of {names}, each a (row, column) cell.")
    if bool(_size(entrances)) != bool(_size(exits)):
        raise UserError("Teleports need both entrances and exits.")

    def cells(what: str, given: Any) -> tuple:
        return tuple(tuple(layout.checked(what, cell).tolist()) for cell in given)

    layout = replace(
        layout,
        tasks=tuple(cells(f"Task {number}", task) for number, task in enumerate(tasks, 1)),
        entrances=cells("entrances", entrances),
        exits=cells("exits", exits),
    )
    regions = label(~layout.walls)[0]
    for number, (start, *rest) in enumerate(layout.tasks, 1):
        reached = {regions[start]}
        if reached & {regions[cell] for cell in layout.entrances}:
            reached |= {regions[cell] for cell in layout.exits}
        if not reached >= {regions[cell] for cell in rest}:
            raise UserError(f"Task {number} cannot be done: walls cut its start off from its goal.")
    return Maze(num_envs, body, layout, **others)


def _size(things: Any) -> int:
    return len(things) if isinstance(things, Sized) else 0


def _text(plan: Any) -> str:
    if not isinstance(plan, str) and not (_size(plan) and all(map(_size, plan))):
        raise UserError("A plan is text, or a list of rows.")
    rows = plan.split() if isinstance(plan, str) else ["".join(map(_mark, row)) for row in plan]
    rows = [row.replace("1", "#").replace("0", ".") for row in rows]
    if not 3 <= len(rows) <= MAX_SIDE or not 3 <= len(rows[0]) <= MAX_SIDE:
        raise UserError(f"A plan has from 3 to {MAX_SIDE} rows and columns, with no spaces within a row.")
    for number, row in enumerate(rows):
        if strange := set(row) - set("#."):
            raise UserError(f"Row {number} of the plan holds {min(strange)!r}. Use # or 1 for wall, . or 0 for floor.")
        if len(row) != len(rows[0]):
            raise UserError(f"Row {number} of the plan has {len(row)} cells, and row 0 has {len(rows[0])}.")
        if "." in (row if number in (0, len(rows) - 1) else row[0] + row[-1]):
            raise UserError(f"Row {number} of the plan is open to the outside. Put walls all round.")
    return "\n".join(rows)


def _mark(cell: Any) -> str:
    return cell if isinstance(cell, str) else f"{cell:g}"
