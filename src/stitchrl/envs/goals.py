"""OGBench's goal-reaching tasks on MuJoCo: what counts as success, and the `-singletask` and `-oraclerep` forms."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from .batched import Info, State, Stepped
from .physics import Physics
from .simulated import SimulatedEnv


class Part(NamedTuple):
    """One thing that has to be in place."""

    name: str
    columns: Sequence[int] | np.ndarray  # In `qpos` followed by the buttons' states.
    radius: float
    scale: float = 1.0  # The oracle's representation is (columns - origin) * scale.
    origin: tuple[float, ...] | None = None


class Criterion:
    """Judges states against goals. A goal is the wanted value of every part's columns, one part after another."""

    def __init__(self, *parts: Part, joints: int, buttons: int = 0) -> None:
        self.needs = {"qpos": joints, "button_states": buttons}  # The widths of what it judges.
        self.names = tuple(part.name for part in parts)
        self._columns = np.concatenate([part.columns for part in parts])
        self._sizes = np.array([len(part.columns) for part in parts])
        self._radii = np.array([part.radius for part in parts])
        self._scales = np.repeat([part.scale for part in parts], self._sizes)
        self._origins = np.concatenate([part.origin or np.zeros(len(part.columns)) for part in parts])

    def judge(
        self, ids: np.ndarray, qpos: np.ndarray, buttons: np.ndarray, goals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For rows `ids`: 1 for each part that is in place, and minus the number of those that are not."""
        return _judge(ids, qpos, buttons, goals, self._columns, self._sizes, self._radii)

    def impose(self, ids: np.ndarray, qpos: np.ndarray, buttons: np.ndarray, goals: np.ndarray) -> None:
        """Change rows `ids` so that they meet `goals` exactly."""
        joined = np.concatenate([qpos[ids], buttons[ids]], axis=1)
        joined[:, self._columns] = goals
        qpos[ids], buttons[ids] = np.split(joined, [qpos.shape[1]], axis=1)

    def represent(self, qpos: np.ndarray, buttons: np.ndarray) -> np.ndarray:
        """Only what success depends on, in the observation's units."""
        return (np.concatenate([qpos, buttons], axis=1)[:, self._columns] - self._origins) * self._scales


@njit(cache=True)
def _judge(
    ids: np.ndarray,
    qpos: np.ndarray,
    buttons: np.ndarray,
    goals: np.ndarray,
    columns: np.ndarray,
    sizes: np.ndarray,
    radii: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    met, shortfall, joints = np.empty((len(ids), len(sizes))), np.zeros(len(ids)), qpos.shape[1]
    for row, i in enumerate(ids):
        first = 0
        for part, size in enumerate(sizes):
            squared = 0.0
            for k in range(first, first + size):
                value = qpos[i, columns[k]] if columns[k] < joints else buttons[i, columns[k] - joints]
                squared += (value - goals[i, k]) ** 2
            met[row, part] = np.sqrt(squared) <= radii[part]
            shortfall[row] += met[row, part] - 1
            first += size
    return met, shortfall


class Tasks(NamedTuple):
    criterion: Criterion
    starts: np.ndarray  # A row for each task, in whatever form its environment takes.
    goals: np.ndarray  # A row for each task, as the criterion takes them.
    names: tuple[str, ...]


class GoalEnv(SimulatedEnv):
    """The reward is 1 when a step ends with every part in place, and that ends the episode.

    With `single_task`, the goal is always that task's, exactly. A step is then judged by the state that it began in,
    and its reward is minus the number of parts out of place.
    """

    reset_options: tuple[str, ...] = ("task_id", "render_goal")

    def __init__(
        self,
        physics: Physics,
        fields: dict[str, int],
        action_size: int,
        tasks: Tasks,
        single_task: int | None = None,
        oracle_goal: bool = False,
        terminate_at_goal: bool = True,
        **arguments: Any,
    ) -> None:
        super().__init__(physics, fields, action_size, **arguments)
        self.tasks, self.single_task, self.oracle_goal = tasks, single_task, oracle_goal
        self.terminate_at_goal, self.part_names, self.task_names = terminate_at_goal, tasks.criterion.names, tasks.names
        self.num_tasks = 0 if single_task else len(tasks.goals)
        self.goal = np.zeros((self.num_envs, tasks.goals.shape[1]))
        self.buttons = np.zeros((self.num_envs, tasks.criterion.needs["button_states"]), np.int64)

    @staticmethod
    def define(*arguments: Any, **named: Any) -> Tasks:
        """The tasks, from the constructor's arguments, with no simulator."""
        raise NotImplementedError

    def _begin(self, ids: np.ndarray, starts: np.ndarray, goals: np.ndarray) -> None:
        """Set the first state and `goal`, with their noise."""
        raise NotImplementedError

    def _pose_goal(self, ids: np.ndarray) -> None:
        """Take on a plausible state in which the goal is met."""
        raise NotImplementedError

    def _act(self, ids: np.ndarray, actions: np.ndarray) -> None:
        raise NotImplementedError

    def _state(self) -> State:
        return super()._state() | {"goal": self.goal}

    def _choose(self, ids: np.ndarray, options: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        """Each episode's start and goal."""
        tasks = self._task_indices(ids, options.get("task_id"), len(self.tasks.goals))
        if self.single_task:
            tasks = np.full(len(ids), self.single_task - 1)
        return self.tasks.starts[tasks], self.tasks.goals[tasks]

    def _reset(self, ids: np.ndarray, options: dict[str, Any]) -> tuple[np.ndarray, Info]:
        self._begin(ids, *self._choose(ids, options))
        start = {name: view[ids] for name, view in self._state().items()}
        self._pose_goal(ids)
        self._moved(ids)
        represent = self.tasks.criterion.represent
        info = {"goal": represent(self.qpos[ids], self.buttons[ids]) if self.oracle_goal else self._observe(ids)}
        if options.get("render_goal"):
            info["goal_rendered"] = self.frames(ids)
        for name, view in self._state().items():
            view[ids] = start[name]
        self._moved(ids)
        return self._observe(ids), info

    def _judge(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.tasks.criterion.judge(ids, self.qpos, self.buttons, self.goal)

    def _step(self, ids: np.ndarray, actions: np.ndarray) -> Stepped:
        before = self._judge(ids) if self.single_task else None
        self._act(ids, actions)
        met, shortfall = before or self._judge(ids)
        done = shortfall == 0.0
        success = done.astype(float)
        return (
            self._observe(ids),
            shortfall if self.single_task else success.copy(),
            done if self.terminate_at_goal else np.zeros_like(done),
            {"success": success, "success_by_part": met},
        )
