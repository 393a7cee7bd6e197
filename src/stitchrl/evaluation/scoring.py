"""Turning episodes into a score on the papers' scale, and saying how."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..catalogue.environments import Environment, spaces_of
from ..data.spaces import ActionSpace, Fields, compatible, describe, fields_of, fits_in, image_fields
from ..envs.maze.layouts import Layout
from ..errors import UserError
from ..policies.base import Policy, View
from .rollout import Episodes, Moment, Watcher, play

TRACED = 10  # Paths kept for each task.


@dataclass(frozen=True)
class Trace:
    task: int
    path: np.ndarray
    goal: np.ndarray
    success: bool


@dataclass(frozen=True)
class Score:
    score: float
    by_task: list[float]  # Empty where the environment has no tasks.
    mean_return: float
    mean_length: float
    traces: list[Trace]
    layout: Layout | None  # The maze that the traces lie in.
    success_rate: float | None  # The share of episodes that succeeded at any step, where the environment says.


def episode_seeds(seed: int, step: int, tasks: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    keys = zip(tasks.tolist(), numbers.tolist(), strict=True)
    return np.array([np.random.SeedSequence([seed, step, *key]).generate_state(1)[0] for key in keys])


class Scorer:
    """Scores policies in one environment. `episodes` is for each task, where there are tasks."""

    def __init__(self, environment: Environment, episodes: int | None) -> None:
        if episodes is not None and episodes < 1:
            raise UserError(f"An evaluation needs at least 1 episode, not {episodes}.")
        self.environment, self.envs = environment, environment.make_batch(1)
        self.tasks = self.envs.num_tasks
        self.measure = getattr(self.envs, "measure", None)
        self.episodes = episodes or (50 if self.tasks or getattr(self.envs, "task_names", ()) else 10)  # As published.
        self.fields, self.actions = spaces_of(self.envs)
        first, info = self.envs.reset(seed=0)
        self.images, goal = image_fields(first), info.get("goal")
        self.goal_fields = None if goal is None else fields_of(goal)
        self.envs.action_space.seed(0)
        self.by_success = goal is not None and "success" in self.envs.step(self.envs.action_space.sample())[4]

    @property
    def protocol(self) -> str:
        name, references = self.environment.name, self.environment.reference_scores
        episodes = f"{self.tasks} tasks x " * bool(self.tasks) + f"{self.episodes} episodes in {name}"
        if self.measure:
            return f"{self.measure.words} over {episodes}"
        if self.by_success:
            return f"per cent success over {episodes}"
        if references:
            return f"normalised return (0 is {references[0]:.2f}, 100 is {references[1]:.2f}) over {episodes}"
        return f"raw return, as there are no reference scores, over {episodes}"

    def check(self, who: str, fields: Fields, actions: ActionSpace, needs_goal: bool) -> None:
        """Refuse data or a policy that does not fit the environment."""
        name, cure = self.environment.name, "Name the right one with --env."
        if not compatible(fields, self.fields):
            raise UserError(
                f"{who}: 'observations' have shape {describe(fields)} from row 0 on, but {name} gives "
                f"{describe(self.fields)}. {cure}"
            )
        if not fits_in(actions, self.actions):
            raise UserError(f"{who}: 'actions' hold {actions} from row 0 on, but {name} takes {self.actions}. {cure}")
        if needs_goal and not (self.goal_fields and compatible(fields, self.goal_fields)):
            raise UserError(f"{name} gives no observation as info['goal'], and the policy needs one. {cure}")

    def batch_for(self, episodes: int) -> Any:
        """As many environments as play that many at once, or as many as there can be."""
        if (size := min(episodes, self.environment.widest)) != self.envs.num_envs:
            self.envs.close()
            self.envs = self.environment.make_batch(size)
        return self.envs

    def __call__(self, policy: Policy, seed: int, step: int = 0) -> Score:
        """Each seed and training step has its own episodes. More episodes add to the same first ones."""
        task = np.repeat(np.arange(max(self.tasks, 1)), self.episodes)
        number = np.arange(len(task)) % self.episodes
        seeds, layout = episode_seeds(seed, step, task, number), getattr(self.envs, "layout", None)
        size = self.batch_for(len(seeds)).num_envs
        waves = [slice(first, first + size) for first in range(0, len(seeds), size)]
        played, traces = [], []
        for wave in waves:
            tracer = _Tracer(self.envs) if layout else None
            played.append(play(policy, self.envs, seeds[wave], task[wave] + 1 if self.tasks else None, tracer))
            traces += tracer.traces(played[-1], task[wave], number[wave]) if tracer else []
        returns, lengths, success = (
            np.concatenate([getattr(wave, name) for wave in played]) for name in ("returns", "lengths", "success")
        )
        points = self._points(returns, success)
        by_task = points.reshape(self.tasks, -1).mean(1).tolist() if self.tasks else []
        ever = [wave.ever_succeeded for wave in played if wave.ever_succeeded is not None]
        rate = float(np.concatenate(ever).sum() / len(seeds)) if ever else None
        score = np.median(points) if self.measure and self.measure.median else points.mean()
        return Score(float(score), by_task, float(returns.mean()), float(lengths.mean()), traces, layout, rate)

    def _points(self, returns: np.ndarray, success: np.ndarray) -> np.ndarray:
        if self.measure:
            return self.measure.factor * success
        if self.by_success:
            return 100 * success
        if references := self.environment.reference_scores:
            return 100 * (returns - references[0]) / (references[1] - references[0])
        return returns


class _Tracer(Watcher):
    """Follows the body, or the ball, through a maze."""

    def __init__(self, maze: Any) -> None:
        self.maze = maze

    def begin(self, ids: np.ndarray, view: View, info: dict[str, Any]) -> None:
        self.goals, self.visits = self.maze.goal[ids], [(ids, self.maze.tracked(ids))]

    def see(self, step: int, ids: np.ndarray, moment: Moment) -> None:
        self.visits.append((ids, self.maze.tracked(ids)))

    def traces(self, played: Episodes, task: np.ndarray, number: np.ndarray) -> list[Trace]:
        owners, points = (np.concatenate(parts) for parts in zip(*self.visits, strict=True))
        kept = np.flatnonzero(number < TRACED)
        return [Trace(int(task[i]) + 1, points[owners == i], self.goals[i], bool(played.success[i])) for i in kept]
