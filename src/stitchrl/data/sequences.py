"""Batches that look along an episode: next actions, returns, windows, and on-policy rollouts."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..errors import UserError
from .dataset import Dataset
from .sampling import Array, Batch, Demonstrations, Index, Random, Rows, Sampler, Table, Transitions


@dataclass(frozen=True)
class SarsaTransitions(Transitions):
    """With the logged `next_action`. Where a cut episode has none, the row's own stands in."""

    def columns(self, dataset: Dataset, discount: float) -> dict[str, np.ndarray]:
        return super().columns(dataset, discount) | {"logged": dataset.logged}

    def gather(self, table: Table, rows: Rows, discrete: bool) -> Batch:
        following = rows["row"] + (rows["next"] - rows["row"]) * table.columns["logged"][rows["next"]]
        return super().gather(table, rows, discrete)._replace(next_action=table.action(following, discrete))


@dataclass(frozen=True)
class ReturnTransitions(Transitions):
    """With `to_go`: the discounted sum of the episode's remaining rewards, after their scale and shift."""

    # The reward for not being at the goal, if the task is sparse. An episode that ends on it would have gone on so.
    failure_reward: float | None = None

    def to_go(self, dataset: Dataset, discount: float) -> np.ndarray:
        assert dataset.rewards is not None
        returns = dataset.returns_to_go(self.reward_scale * dataset.rewards + self.reward_shift, discount)
        if self.failure_reward is not None:
            if discount >= 1:
                raise UserError("batch.failure_reward needs a discount below 1.")
            failed = np.isclose(dataset.rewards[dataset.starts + dataset.lengths - 1], self.failure_reward)
            forever = (self.reward_scale * self.failure_reward + self.reward_shift) / (1 - discount)
            returns[np.repeat(failed, dataset.ends - dataset.starts)] = forever
        return returns

    def columns(self, dataset: Dataset, discount: float) -> dict[str, np.ndarray]:
        return super().columns(dataset, discount) | {"to_go": self.to_go(dataset, discount)}

    def gather(self, table: Table, rows: Rows, discrete: bool) -> Batch:
        return super().gather(table, rows, discrete)._replace(to_go=table.columns["to_go"][rows["row"]])


class Window(NamedTuple):
    """Consecutive steps, as `[size, length, ...]`. Past its episode's end, a window repeats the last step."""

    obs: Array
    action: Array
    reward: Array
    next_obs: Array
    terminated: Array
    valid: Array  # False for those repeats.
    time: Array  # The step's index in its episode.
    to_go: Array | None = None  # From `Histories`.


@dataclass(frozen=True)
class Windows(Transitions):
    """Runs of transitions, each from a uniformly drawn step."""

    length: int = 20

    def draw(self, rng: Random, index: Index, discount: Any) -> Rows:
        row, episode = index.draw(rng, self.size)
        ends = {name: getattr(index, name)[episode] for name in ("last", "final", "terminated")}
        return {"row": row, "time": row - index.first(episode), **ends}

    def gather(self, table: Table, rows: Rows, discrete: bool) -> Any:
        xp, rows = rows["row"].__array_namespace__(), {name: values[:, None] for name, values in rows.items()}
        wanted = rows["row"] + xp.arange(self.length)
        row = xp.minimum(wanted, rows["last"])
        at = {"row": row, "next": row + (row < rows["final"]), "terminated": rows["terminated"] & (row == rows["last"])}
        steps = super().gather(table, {name: values.reshape(-1) for name, values in at.items()}, discrete)
        arrays = (array.reshape(*row.shape, *array.shape[1:]) for array in steps[:5])
        to_go = table.columns["to_go"][row] if "to_go" in table.columns else None
        return Window(*arrays, wanted == row, rows["time"] + row - rows["row"], to_go)  # type: ignore[call-arg]


@dataclass(frozen=True)
class Histories(Windows):
    """Runs of logged actions, with the undiscounted `to_go` of each. `next_obs` is not meaningful."""

    needs_whole_episodes: ClassVar[bool] = True

    def usable(self, dataset: Dataset) -> np.ndarray:
        super().usable(dataset)
        return dataset.lengths

    def columns(self, dataset: Dataset, discount: float) -> dict[str, np.ndarray]:
        return {"to_go": ReturnTransitions(1, self.reward_scale, self.reward_shift).to_go(dataset, 1)}


class Rollout(NamedTuple):
    """The latest steps of every environment, as `[length, envs, ...]`."""

    obs: Array
    action: Array
    reward: Array
    next_obs: Array
    terminated: Array
    ended: Array  # By a termination or by the time limit.
    extras: dict[str, Array]  # What the explorer gave beside each action.
    mask: Array | None = None
    logged: Batch | None = None  # From `GuidedRollouts`.


@dataclass(frozen=True)
class Rollouts(Sampler[Rollout]):
    """For learning on-policy: each update sees `length` new steps in each of `envs`. `size` is for its minibatches."""

    envs: int = 8
    length: int = 256
    reward_scale: float = 1.0
    reward_shift: float = 0.0

    needs_rewards: ClassVar[bool] = True


@dataclass(frozen=True)
class GuidedRollouts(Rollouts, Demonstrations):  # type: ignore[misc]
    """Rollouts that each come with `size` of the dataset's actions. On the dataset alone, a batch is only those."""

    needs_rewards: ClassVar[bool] = False


SAMPLERS = SarsaTransitions, ReturnTransitions, Windows, Histories, Rollouts, GuidedRollouts
