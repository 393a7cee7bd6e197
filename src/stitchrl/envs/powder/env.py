"""Drawing in Powderworld. Three steps make a stroke: its element, its x and its y."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from numba import njit

from ...errors import UserError
from ..batched import BatchedEnv, Info, State, Stepped
from .tasks import PALETTES, TASKS
from .world import AREA, COLOURS, ELEMENTS, SIDE, WALL, World, draw, put, read_picture, tick

BRUSH, CHOICES = 4, 8
BLANK = np.pad(np.zeros((SIDE - 2, SIDE - 2), np.uint8), 1, constant_values=WALL).ravel()
CUES = (COLOURS * 255.0).astype(np.uint8)
EMPTY_PICTURE = np.pad(CUES[BLANK], ((0, 0), (0, 3))).reshape(SIDE, SIDE, 6)
u64 = np.uint64


class Powderworld(BatchedEnv):
    """The reward is 1 when fewer of the goal's cells are wrong than the task allows, and that ends the episode."""

    part_names, restored_from = ("drawing",), ("observations",)
    reset_options = ("task_id", "render_goal")

    def __init__(self, num_envs: int, level: str, terminate_at_goal: bool = True, **arguments: Any) -> None:
        space, fields = Box(0, 255, (SIDE, SIDE, 6), np.uint8), {"world": 3, "cue": 3}
        arguments = {"width": 192, "height": 192} | arguments
        super().__init__(num_envs, space, Discrete(CHOICES), fields, 15, **arguments)
        self.terminate_at_goal, self.num_tasks = terminate_at_goal, len(TASKS[level])
        self.task_names = tuple(f"task{number}_{name}" for number, name in enumerate(TASKS[level], 1))
        self.palette = np.array([ELEMENTS.index(name) for name in PALETTES[level]])
        self._tolerances = np.array([tolerance for tolerance, _ in TASKS[level].values()])
        self._scripts = [np.array([(ELEMENTS.index(e), x, y) for e, x, y in s]) for _, s in TASKS[level].values()]
        self.cells, self.goal = np.zeros((2, num_envs, AREA), np.uint8)
        self.drift, self.wind = np.zeros((num_envs, AREA), np.int8), np.zeros((num_envs, 2, AREA), np.float32)
        self.pending = np.zeros((num_envs, 3), int)  # How much of the stroke is chosen, its element and its x.
        self.counter, self.tolerance = np.zeros((num_envs, 1), u64), np.zeros(num_envs, int)
        self._errors = np.zeros(num_envs, int)

    def _state(self) -> State:
        names = "cells", "goal", "drift", "wind", "pending", "counter", "tolerance", "_errors"
        return {name.lstrip("_"): getattr(self, name) for name in names}

    def _reset(self, ids: np.ndarray, options: dict[str, Any]) -> tuple[np.ndarray, Info]:
        tasks = self._task_indices(ids, options.get("task_id"), self.num_tasks)
        self.tolerance[ids] = self._tolerances[tasks]
        info = {"goal": self._begin(ids, [self._scripts[task] for task in tasks])}
        self.goal[ids] = self.cells[ids]
        if options.get("render_goal"):
            info["goal_rendered"] = self.frames(ids)
        strokes = [[self.rngs[i].choice(self.palette), *self.rngs[i].integers(CHOICES, size=2)] for i in ids]
        return self._begin(ids, np.array(strokes)[:, None]), info

    def _begin(self, ids: np.ndarray, scripts: Any) -> np.ndarray:
        self.cells[ids], self.drift[ids], self.wind[ids], self.pending[ids] = BLANK, 0, 0, 0
        for i, script in zip(ids, scripts, strict=True):
            self.counter[i] = self.rngs[i].integers(2**64, dtype=u64)
            _play((self.cells[i], self.drift[i], self.wind[i]), self.counter[i], script)
        return self._look(ids)

    def _restore(self, ids: np.ndarray, rows: State) -> np.ndarray:
        """The datasets hold only pictures. They show every cell and the stroke so far, but not wind or drift."""
        pictures = rows["observations"]
        cells, cue = read_picture(pictures[..., :3].reshape(-1, AREA, 3)), pictures[:, 0, :, 3:]
        if ((cells == WALL) != (BLANK == WALL)).any():
            raise UserError("'observations' is not a picture of Powderworld: its walls are not the border.")
        self.cells[ids], self.drift[ids], self.wind[ids] = cells, 0, 0
        lit = np.asarray(cue.any(-1))
        stage = np.where(lit.all(1), 1, 2 * lit.any(1))
        self.pending[ids] = np.stack([stage, read_picture(cue.max(1)), lit.argmax(1) // BRUSH], axis=1)
        return self._look(ids)

    def _look(self, ids: np.ndarray) -> np.ndarray:
        """Observe worlds that have changed in any way."""
        _redraw(ids, self.cells, self.wind, self.goal, self.pending, self._observations, self._errors)
        return self._observations[ids]

    def _step(self, ids: np.ndarray, actions: np.ndarray) -> Stepped:
        state = self.cells, self.drift, self.wind, self.counter, self.pending
        changed = _choose(ids, actions, self.palette, *state, self._observations)
        if len(changed):
            _redraw(changed, self.cells, self.wind, self.goal, self.pending, self._observations, self._errors)
        done = self._errors[ids] < self.tolerance[ids]
        info = {"success": done.astype(float), "success_by_part": done[:, None].astype(float)}
        return self._observations[ids], done.astype(float), done & self.terminate_at_goal, info

    def frames(self, ids: np.ndarray) -> np.ndarray:
        rows, columns = ((2 * np.arange(size) + 1) * SIDE // (2 * size) for size in (self.height, self.width))
        return np.ascontiguousarray(self._observations[ids, ..., :3][:, rows][:, :, columns])


@njit(cache=True)
def _mix(count: Any) -> Any:
    """SplitMix64: 64 random bits from a counter, so that a tick needs no call to a Python generator."""
    bits = count * u64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> u64(30)) * u64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> u64(27)) * u64(0x94D049BB133111EB)
    return bits ^ bits >> u64(31)


@njit(cache=True)
def random_fields(counter: np.ndarray) -> np.ndarray:
    """The next three numbers for each cell: multiples of 2⁻²¹ from 0 to 1."""
    fields, first = np.empty((3, AREA), np.float32), counter[0]
    for p in range(AREA):
        bits = _mix(first + u64(p))
        for k in range(3):
            fields[k, p] = np.float32(np.int32(bits >> u64(21 * k) & u64(2**21 - 1))) * np.float32(2**-21)
    counter[0] = first + u64(AREA)
    return fields


@njit(cache=True)
def _stroke(world: World, counter: np.ndarray, element: int, x: int, y: int) -> None:
    """The world ticks first, and then a block is painted over everything but wall."""
    tick(world, random_fields(counter))
    for row in range(BRUSH * y, BRUSH * (y + 1)):
        for p in range(SIDE * row + BRUSH * x, SIDE * row + BRUSH * (x + 1)):
            if world[0][p] != WALL:
                put(world, p, element)


@njit(cache=True)
def _play(world: World, counter: np.ndarray, script: np.ndarray) -> None:
    for stroke in script:
        _stroke(world, counter, stroke[0], stroke[1], stroke[2])


@njit(cache=True)
def _cue(pending: np.ndarray, observation: np.ndarray) -> None:
    """Black, then all in the chosen element's colour, then only in the chosen column."""
    stage, element, x = pending[0], pending[1], pending[2]
    red, green, blue = CUES[element, 0], CUES[element, 1], CUES[element, 2]
    for column in range(SIDE):
        lit = stage == 1 or (stage == 2 and column // BRUSH == x)
        for row in range(SIDE):
            pixel = observation[row, column]
            pixel[3], pixel[4], pixel[5] = red * lit, green * lit, blue * lit


@njit(cache=True)
def _choose(
    ids: np.ndarray,
    choices: np.ndarray,
    palette: np.ndarray,
    cells: np.ndarray,
    drift: np.ndarray,
    wind: np.ndarray,
    counter: np.ndarray,
    pending: np.ndarray,
    observations: np.ndarray,
) -> np.ndarray:
    """Take one choice in each world. Returns the ids of those in which it finished a stroke."""
    finished = np.zeros(len(ids), np.bool_)
    for row, i in enumerate(ids):
        stage, choice = pending[i, 0], choices[row]
        pending[i, 0], finished[row] = (stage + 1) % 3, stage == 2
        if stage == 2:
            _stroke((cells[i], drift[i], wind[i]), counter[i], pending[i, 1], pending[i, 2], choice)
            continue
        if stage == 0 and choice >= len(palette):  # A choice beyond the palette stands for any element.
            choice = np.int64(_mix(counter[i, 0]) % u64(len(palette)))
            counter[i, 0] += u64(1)
        pending[i, stage + 1] = choice if stage else palette[choice]
        _cue(pending[i], observations[i])
    return ids[finished]


@njit(cache=True)
def _redraw(
    ids: np.ndarray,
    cells: np.ndarray,
    wind: np.ndarray,
    goal: np.ndarray,
    pending: np.ndarray,
    observations: np.ndarray,
    errors: np.ndarray,
) -> None:
    """A goal's cell is right if its element is there or in one of the four cells beside it. The border always is."""
    for i in ids:
        draw(cells[i], wind[i], observations[i].reshape(AREA, 6))
        _cue(pending[i], observations[i])
        now, wanted, right = cells[i], goal[i], 0
        for p in range(SIDE, AREA - SIDE):
            beside = (now[p - 1] == wanted[p]) | (now[p + 1] == wanted[p])
            right += beside | (now[p] == wanted[p]) | (now[p - SIDE] == wanted[p]) | (now[p + SIDE] == wanted[p])
        errors[i] = AREA - 2 * SIDE - right
