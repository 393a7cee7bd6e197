"""Which rows and goals make a batch. Written once against the array API: NumPy on the host, JAX inside the loop."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from ..errors import UserError
from . import things
from .dataset import Dataset
from .spaces import MASK, flatten, leaves

Array = Any  # A NumPy or a JAX array.
Rows = dict[str, Array]
Record = TypeVar("Record")


class Random(Protocol):
    """The part of `numpy.random.Generator` that sampling uses."""

    def integers(self, low: Any, high: Any, size: int) -> Array: ...
    def random(self, size: int) -> Array: ...


class Index(NamedTuple):
    """Numbers the usable transitions. It has one entry for each episode, so it stays small beside the data."""

    total: Array  # Usable transitions up to and including this episode.
    last: Array  # The episode's last usable row.
    final: Array  # The episode's last row.
    terminated: Array

    def draw(self, rng: Random, size: int) -> tuple[Array, Array]:
        """Uniformly drawn rows, and their episodes."""
        number = rng.integers(0, self.total[-1], size)
        episode = self.total.__array_namespace__().searchsorted(self.total, number, side="right")
        return self.last[episode] - (self.total[episode] - 1 - number), episode

    def first(self, episode: Array) -> Array:
        """These episodes' first rows."""
        return (episode > 0) * (self.final[episode - 1] + 1)


class Table(NamedTuple):
    """The arrays that batches are gathered from."""

    observations: dict[str, Array]
    actions: Array
    rewards: Array | None
    columns: dict[str, Array]  # Whatever else the sampler asked for.
    lags: Array | None = None  # With stacked frames: how far back each lies, and each row's place in its episode.
    ages: Array | None = None
    recalled: Array | None = None  # With a history: how far back each earlier action lies.

    @staticmethod
    def of(dataset: Dataset, columns: dict[str, Array] | None = None, frames: int = 1, history: int = 0) -> "Table":
        table = Table(leaves(dataset.observations), dataset.actions, dataset.rewards, columns or {})
        if frames + history == 1:
            return table
        ages = np.arange(len(dataset.actions)) - np.repeat(dataset.starts, dataset.ends - dataset.starts)
        return table._replace(
            lags=np.arange(frames + history)[::-1], ages=ages, recalled=np.arange(history, 0, -1) if history else None
        )

    def obs(self, rows: Array) -> Array:
        """Frames lie side by side, oldest first. An episode's first stands in for those before it."""
        count, parts = len(rows), {}
        if self.lags is not None and self.ages is not None:
            rows, ages = rows[:, None], self.ages[rows][:, None]
            if self.recalled is not None:  # After them come the earlier actions, and a 1 for each that there is.
                parts = {"1": self.actions[rows - self.recalled.clip(max=ages)], "2": self.recalled <= ages}
            rows = (rows - self.lags.clip(max=ages)).ravel()
        seen = flatten({name: array[rows] for name, array in self.observations.items()}).reshape(count, -1)
        return flatten({"0": seen} | parts) if parts else seen

    def action(self, rows: Array, discrete: bool) -> Array:
        actions = self.actions[rows]
        if not discrete:
            return flatten(actions)
        return actions.reshape(-1 if actions.size == len(actions) else (len(actions), -1)).astype("int32")


class Batch(NamedTuple):
    obs: Array
    action: Array
    reward: Array
    next_obs: Array  # Never a reset observation. It repeats `obs` where a termination's outcome was not logged.
    terminated: Array
    mask: Array | None = None  # Which discrete options are allowed, where the data says.
    next_mask: Array | None = None
    next_action: Array | None = None  # From `SarsaTransitions`.
    to_go: Array | None = None  # From `ReturnTransitions`.


class GoalBatch(NamedTuple):
    obs: Array
    action: Array
    next_obs: Array
    value_goal: Array
    reward: Array  # For `value_goal`.
    terminated: Array  # `obs` is `value_goal`, so nothing is bootstrapped.
    actor_goal: Array
    # Only with `subgoal_steps`:
    subgoal: Array | None = None  # That many steps ahead, or the episode's end.
    waypoint: Array | None = None  # The same, but not past an `actor_goal` that is on the way.


@dataclass(frozen=True)
class Sampler(Generic[Record]):
    """A description of a batch that can sample itself: `draw` picks rows, and `gather` looks them up."""

    size: int = 256

    has_goals: ClassVar[bool] = False
    needs_rewards: ClassVar[bool] = False
    needs_whole_episodes: ClassVar[bool] = False  # They must not be cut where a task is complete.
    observation_fields: ClassVar[tuple[str, ...]] = ("obs", "next_obs")  # The record's fields that get standardised.

    def __post_init__(self) -> None:
        if self.size < 1:
            raise UserError(f"The batch size must be at least 1, not {self.size}.")

    def usable(self, dataset: Dataset) -> np.ndarray:
        """How many of each episode's rows, from its first, can start a transition."""
        return dataset.ends - dataset.starts - 1

    def columns(self, dataset: Dataset, discount: float) -> dict[str, np.ndarray]:
        """Further arrays for `gather`, with an entry for each row."""
        return {}

    def draw(self, rng: Random, index: Index, discount: Any) -> Rows:
        raise NotImplementedError

    def gather(self, table: Table, rows: Rows, discrete: bool) -> Record:
        raise NotImplementedError

    def index(self, dataset: Dataset) -> Index:
        counts = self.usable(dataset)
        if not counts.any():
            raise UserError(
                f"{dataset.label} has no transitions: every episode is one row long, so no action has a known outcome. "
                "Check 'terminals', or save 'next_observations'."
            )
        return Index(np.cumsum(counts), dataset.starts + counts - 1, dataset.ends - 1, dataset.terminated)

    def batches(self, dataset: Dataset, seed: int = 0, discount: float = 0.99) -> Iterator[Record]:
        """An endless stream of NumPy batches, in the dataset's own units. `discount` shapes geometric goals."""
        rng, index = np.random.default_rng(seed), self.index(dataset)
        table, discrete = Table.of(dataset, self.columns(dataset, discount)), dataset.actions.dtype.kind != "f"
        while True:
            yield self.gather(table, self.draw(rng, index, discount), discrete)


@dataclass(frozen=True)
class Transitions(Sampler[Batch]):
    """Uniformly drawn logged steps. Rewards become `reward_scale * reward + reward_shift`."""

    reward_scale: float = 1.0
    reward_shift: float = 0.0
    needs_rewards: ClassVar[bool] = True

    def usable(self, dataset: Dataset) -> np.ndarray:
        if self.needs_rewards and dataset.rewards is None:
            raise UserError(f"{dataset.label} has no 'rewards'. For its actions alone, sample Demonstrations.")
        # A step that terminates needs no next observation.
        return super().usable(dataset) + (dataset.terminated & (not dataset.final_observations))

    def columns(self, dataset: Dataset, discount: float) -> dict[str, np.ndarray]:
        masked = MASK in dataset.extras and dataset.actions.dtype.kind != "f"
        return {MASK: dataset.extras[MASK].astype(bool, copy=False)} if masked else {}

    def draw(self, rng: Random, index: Index, discount: Any) -> Rows:
        return self.rows_at(index, *index.draw(rng, self.size))

    def rows_at(self, index: Index, row: Array, episode: Array) -> Rows:
        terminated = index.terminated[episode] & (row == index.last[episode])
        return {"row": row, "next": row + (row < index.final[episode]), "terminated": terminated}

    def gather(self, table: Table, rows: Rows, discrete: bool) -> Batch:
        row = rows["row"]
        reward = (0 * row if table.rewards is None else table.rewards[row]).astype("float32")
        reward = self.reward_scale * reward + self.reward_shift
        batch = Batch(table.obs(row), table.action(row, discrete), reward, table.obs(rows["next"]), rows["terminated"])
        if (masks := table.columns.get(MASK)) is None:
            return batch
        return batch._replace(mask=masks[row], next_mask=masks[rows["next"]])


@dataclass(frozen=True)
class Demonstrations(Transitions):
    """Every logged action, for imitation. Only `obs` and `action` are meaningful."""

    needs_rewards: ClassVar[bool] = False

    def usable(self, dataset: Dataset) -> np.ndarray:
        return dataset.lengths


@dataclass(frozen=True)
class Goals:
    """A mix of goals for a row: its own state, any state in the dataset, and otherwise a later state of its episode."""

    current: float = 0.0
    random: float = 0.0
    geometric: bool = False  # Later states are a geometric number of steps ahead, and not uniform up to the end.
    horizon: float | None = None  # The mean of that number. None: 1 / (1 - the algorithm's discount).

    def __post_init__(self) -> None:
        if min(self.current, self.random) < 0 or self.current + self.random > 1 + 1e-9:
            raise UserError(
                f"The shares of current ({self.current}) and random ({self.random}) goals must be at least 0 and add "
                "up to at most 1. Later states of the same episode make up the rest."
            )
        if self.horizon is not None and self.horizon <= 1:
            raise UserError(f"A goal horizon must be more than 1 step, not {self.horizon}.")

    def draw(self, rng: Random, index: Index, row: Array, last: Array, discount: Any) -> tuple[Array, Array]:
        """Each row's goal, and whether that goal is a random one."""
        xp, size = row.__array_namespace__(), len(row)
        room, share = last - row, rng.random(size)
        if self.geometric:
            go_on = discount if self.horizon is None else 1 - 1 / self.horizon
            ahead = 1 + xp.floor(xp.log1p(-share) / xp.minimum(xp.log(go_on), -1e-30))
        else:
            ahead = xp.round(1 + share * (room - 1))
        later = row + xp.minimum(ahead, room).astype(row.dtype)
        kind = rng.random(size)
        is_random = kind >= 1 - self.random
        return xp.where(is_random, index.draw(rng, size)[0], xp.where(kind < self.current, row, later)), is_random


@dataclass(frozen=True)
class GoalTransitions(Sampler[GoalBatch]):
    """Transitions with goals relabelled as in OGBench, where an episode's very last observation is never a goal."""

    size: int = 1024
    value_goals: Goals = Goals(current=0.2, random=0.3, geometric=True)
    actor_goals: Goals = Goals()
    subgoal_steps: int | None = None
    reward_shift: float = -1.0  # The reward is this, plus 1 at the goal.
    one_change: bool = False  # Goals are how things lie after their next change, and no later. See `things`.

    has_goals: ClassVar[bool] = True
    observation_fields = ("obs", "next_obs", "value_goal", "actor_goal", "subgoal", "waypoint")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.subgoal_steps is not None and self.subgoal_steps < 1:
            raise UserError(f"subgoal_steps must be at least 1, not {self.subgoal_steps}.")

    def index(self, dataset: Dataset) -> Index:
        """With `one_change`, the approach to each change is an episode. A split that has none stays whole."""
        whole = super().index(dataset)
        if not (self.one_change and (found := things.find(dataset)).columns):
            return whole
        settled, lengths = things.approaches(dataset, found)
        final = whole.final[np.searchsorted(dataset.ends, settled, side="right")]
        last = settled - (settled == final)
        return Index(np.cumsum(lengths - (settled - last)), last, final, np.zeros(len(last), bool))

    def draw(self, rng: Random, index: Index, discount: Any) -> Rows:
        row, episode = index.draw(rng, self.size)
        xp, last = row.__array_namespace__(), index.last[episode]
        value_goal, _ = self.value_goals.draw(rng, index, row, last, discount)
        actor_goal, is_random = self.actor_goals.draw(rng, index, row, last, discount)
        if self.one_change:
            actor_goal = xp.where(is_random, actor_goal, last)
        rows = {"obs": row, "next_obs": row + 1, "value_goal": value_goal, "actor_goal": actor_goal}
        if self.subgoal_steps is not None:
            subgoal = xp.minimum(row + self.subgoal_steps, last)
            rows |= {"subgoal": subgoal, "waypoint": xp.where(is_random, subgoal, xp.minimum(subgoal, actor_goal))}
        return rows

    def gather(self, table: Table, rows: Rows, discrete: bool) -> GoalBatch:
        reached = rows["obs"] == rows["value_goal"]
        return GoalBatch(
            action=table.action(rows["obs"], discrete),
            reward=reached.astype("float32") + self.reward_shift,
            terminated=reached,
            **{name: table.obs(row) for name, row in rows.items()},
        )
