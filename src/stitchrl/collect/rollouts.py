"""Any policy's episodes in any environment, with noise, as a dataset."""

from typing import Any

import numpy as np

from ..data.dataset import Dataset
from ..data.formats.table import under
from ..data.spaces import MASK, ActionSpace, Box, from_leaves, leaves
from ..envs.batched import BatchedEnv
from ..errors import UserError
from ..evaluation.rollout import Moment, Watcher
from ..policies.base import Extras, Memory, Policy, View


class Noisy(Policy):
    """Adds Gaussian `noise`, on the ±1 scale, and with chance `epsilon` takes any allowed action instead."""

    def __init__(self, policy: Policy | None, space: ActionSpace, noise: float, epsilon: float) -> None:
        """With no policy, every action is a random one."""
        self.policy, self.space, self.noise, self.epsilon = policy, space, noise, epsilon if policy else 1
        if not isinstance(space, Box) and noise:
            raise UserError("--noise is for continuous actions. For discrete ones, use --epsilon.")
        if isinstance(space, Box) and (noise or self.epsilon) and not np.isfinite([space.low, space.high]).all():
            raise UserError("Noise is scaled by the actions' bounds, and this environment's are infinite.")

    def start(self, count: int) -> Memory:
        self.rngs: dict[int, np.random.Generator] = {}
        return self.policy.start(count) if self.policy else {}

    def step(self, memory: Memory, view: View, keys: np.ndarray) -> tuple[np.ndarray, Memory, Extras]:
        space = self.space
        actions = np.zeros((len(keys), *space.shape), np.float32 if isinstance(space, Box) else np.int64)
        if self.policy:
            actions[:], memory, _ = self.policy.step(memory, view, keys)
        for row, seed in enumerate(keys[:, 0].tolist() if self.noise or self.epsilon else ()):
            rng = self.rngs.get(seed) or self.rngs.setdefault(seed, np.random.default_rng([seed, 1]))
            if rng.random() < self.epsilon:
                actions[row] = self._anything(rng, None if view.mask is None else view.mask[row])
            elif isinstance(space, Box):
                actions[row] += self.noise * np.subtract(space.high, space.low) / 2 * rng.standard_normal(space.size)
        return actions.clip(space.low, space.high).astype(np.float32) if isinstance(space, Box) else actions, memory, {}

    def _anything(self, rng: np.random.Generator, mask: np.ndarray | None) -> Any:
        if isinstance(self.space, Box):
            return rng.uniform(self.space.low, self.space.high)
        scores = rng.random(self.space.size) + (0 if mask is None else mask > 0)
        choices = [part.argmax() for part in np.split(scores, np.cumsum(self.space.choices)[:-1])]
        return np.add(choices, self.space.start).reshape(self.space.shape)


class Recorder(Watcher):
    """Keeps every row of the episodes that it is shown, wave after wave."""

    def __init__(self, envs: Any) -> None:
        self.envs, self.rows, self.actions = envs, list[dict[str, Any]](), list[dict[str, Any]]()
        self.numbers = np.zeros(0, int)  # The place in the dataset of each episode of the wave being played.

    def _row(self, ids: np.ndarray, observations: Any, info: dict[str, Any]) -> None:
        extras = {MASK: info[MASK] > 0} if MASK in info else {}
        if isinstance(self.envs, BatchedEnv):
            extras |= {key: state[ids] for key, state in self.envs.logged_state().items()}
        self.rows.append({"episode": self.numbers[ids]} | leaves({"observations": observations, "infos": extras}))

    def begin(self, ids: np.ndarray, view: View, info: dict[str, Any]) -> None:
        self._row(ids, view.obs, {} if view.mask is None else {MASK: view.mask})

    def see(self, step: int, ids: np.ndarray, moment: Moment) -> None:
        self._row(ids, moment.observations, moment.info)
        names = "actions", "rewards", "terminated"
        self.actions.append({"episode": self.numbers[ids]} | {name: getattr(moment, name) for name in names})

    def dataset(self, metadata: dict[str, Any]) -> Dataset:
        rows, steps = _by_episode(self.rows), _by_episode(self.actions)
        last = np.cumsum(np.bincount(steps["episode"]))
        observations = under("observations", rows)
        return Dataset(
            from_leaves({name: x.astype(np.float32) if x.dtype == float else x for name, x in observations.items()}),
            np.insert(steps["actions"], last, 0, axis=0),
            last + np.arange(1, len(last) + 1),
            steps["terminated"][last - 1],
            ~steps["terminated"][last - 1],
            np.insert(steps["rewards"], last, 0).astype(np.float32),
            final_observations=True,
            extras=under("infos", rows),
            metadata=metadata,
        )


def _by_episode(parts: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    order = np.argsort(np.concatenate([part["episode"] for part in parts]), kind="stable")
    return {key: np.concatenate([part[key] for part in parts])[order] for key in sorted(parts[0])}
