"""Fitting an estimator's networks with the engine that trains policies.

The episodes are dealt into folds, and each member is fitted without one of them. So every row has a member that has not
seen it, and the members' spread gives a jackknife estimate of the fit's error.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from threading import Event
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jax import Array

from .. import machine
from ..algorithms import Budget, Spec, Transitions
from ..algorithms.protocol import clipped_adam
from ..data.sampling import Index, Random, Rows, Table
from ..errors import DivergedError
from ..nn import Architecture, precision
from ..policies.learned import in_blocks
from ..training.engine import MAX_CHUNK, Data, Engine
from .logs import Logs

LOOKS = (0.01, 0.02, 0.04, 0.08, 0.15, 0.3, 0.5, 0.75, 1.0)  # Shares of the updates after which a member is examined.
OVERFITTED = 0.02  # A rise of the loss on unseen episodes, as a share of its least, that is more than noise.
HALFWAY, BLOCK = 0.5, 2048


@dataclass(frozen=True)
class Settings:
    steps: int  # Updates of each network.
    members: int = 4
    hidden: tuple[int, ...] = (128, 128)
    lr: float = 1e-3
    seed: int = 0

    def optimiser(self, scale: float = 1.0, **options: float) -> optax.GradientTransformation:
        """The rate is steady past halfway, so that a value which is still moving then is seen to move."""
        falling = optax.linear_schedule(scale * self.lr, scale * self.lr / 50, 0.4 * self.steps, int(0.6 * self.steps))
        return clipped_adam(falling, 10.0, **options)

    @property
    def layers(self) -> Architecture:
        return Architecture(self.hidden, "gelu", True, "glorot", head_variance=0.01)


class Step(NamedTuple):
    """Observations are standardised. The mappings hold whatever columns the estimator gave, at three rows."""

    obs: Array
    next_obs: Array
    first_obs: Array  # The start of any episode.
    now: dict[str, Array]
    next: dict[str, Array]
    first: dict[str, Array]


@dataclass(frozen=True)
class Steps(Transitions):
    """Every logged step, even one whose outcome is unknown. The columns are the dataset's extras."""

    observation_fields = ("obs", "next_obs", "first_obs")

    def usable(self, dataset: Any) -> np.ndarray:
        return dataset.lengths

    def columns(self, dataset: Any, discount: float) -> dict[str, np.ndarray]:
        return dataset.extras

    def draw(self, rng: Random, index: Index, discount: Any) -> Rows:
        episode = rng.integers(0, len(index.final), self.size)
        return super().draw(rng, index, discount) | {"first": index.first(episode)}

    def gather(self, table: Table, rows: Rows, discrete: bool) -> Any:
        places = [rows[name] for name in ("row", "next", "first")]
        columns = [{name: array[at] for name, array in table.columns.items()} for at in places]
        return Step(*map(table.obs, places), *columns)  # type: ignore[call-arg]


class Fit(NamedTuple):
    states: list[Any]  # Of each member.
    earlier: list[Any]  # The same, halfway.
    member_of: np.ndarray  # [episodes]: the one that did not see it.

    def unseen(self, function: Callable[..., Any], logs: Logs, rows: np.ndarray, *arrays: np.ndarray) -> np.ndarray:
        """`function(state, *arrays)`, with each of `rows` given to its own member."""
        owners = self.member_of[logs.episode[rows]]
        parts = [
            applied(function, state, *(x[owners == number] for x in arrays))
            for number, state in enumerate(self.states)
            if (owners == number).any()
        ]
        return np.concatenate(parts)[np.argsort(np.argsort(owners, kind="stable"))]


def applied(function: Callable[..., Any], state: Any, *arrays: np.ndarray) -> np.ndarray:
    """`function(state, *arrays)`. It is compiled, so it gets blocks of only two sizes."""
    size = BLOCK if len(arrays[0]) > BLOCK // 8 else BLOCK // 8
    return in_blocks(lambda block: function(state, *block), arrays, size)


def fit(
    learner: Any, logs: Logs, columns: dict[str, np.ndarray], moved: Callable[[int], None], stop_early: bool = False
) -> Fit:
    """`learner` is an algorithm with `settings`. With `stop_early`, a state that has begun to overfit is not kept."""
    settings, count = learner.settings, logs.dataset.episodes
    folds = np.random.default_rng(settings.seed).permutation(count) % (settings.members if settings.members > 1 else 10)
    columns = columns | {"taken": logs.taken, "terminated": logs.terminated, "has_next": logs.has_next}
    dataset = replace(logs.dataset, observations=logs.obs, extras=columns, validation=None)
    spec = Spec(logs.obs.shape[1], logs.space.size)
    engine = Engine(learner, spec, dataset, logs.units, precision.resolve("auto"), Budget(settings.steps))
    looks, stopped = {share: max(1, round(share * settings.steps)) for share in LOOKS}, Event()

    def among(episodes: np.ndarray) -> Data:
        total = np.cumsum(dataset.lengths * episodes, dtype=np.int32)
        return engine.data._replace(usable=engine.data.usable._replace(total=jax.device_put(total)))

    def member(number: int) -> tuple[Any, Any]:
        seed, own, unseen = settings.seed * 64 + number, among(folds != number), among(folds == number)
        carry, step, least, kept, earlier = engine.init(seed), 0, np.inf, None, None
        for share, look in looks.items():
            while step < look and not stopped.is_set():
                carry = engine.advance_one(step, chunk := min(MAX_CHUNK, look - step), carry, seed, own)
                step += chunk
                moved(chunk)
            loss = engine.validate(carry.state, seed, 1, unseen)["loss"] if stop_early else float(carry.totals["loss"])
            if not np.isfinite(loss):
                raise DivergedError(f"The fit diverged within {step:,} updates. Try a lower --lr.")
            if loss < least + OVERFITTED * max(abs(least), 0.1) or not stop_early:
                least, kept = min(loss, least), jax.tree.map(np.array, carry.state)
            earlier = kept if share <= HALFWAY else earlier
        return jax.device_put((kept, earlier))

    with ThreadPoolExecutor(machine.threads()) as pool:
        try:
            states, earlier = zip(*pool.map(member, range(settings.members)), strict=True)
        finally:
            stopped.set()  # After Ctrl-C, the others must not go on to their end.
    return Fit(list(states), list(earlier), folds % settings.members)
