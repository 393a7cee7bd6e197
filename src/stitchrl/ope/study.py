"""The estimators by name. Whatever several of them need is fitted once."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property, partial, wraps
from typing import Any, TypeVar, cast

import numpy as np

from ..data.spaces import Box
from ..errors import UserError
from .behaviour import MOST_STEPS, Behaviour
from .candidates import Candidates
from .estimate import Estimate
from .fitting import Settings
from .fqe import ATOMS, FQE
from .importance import Weights
from .logs import Logs
from .ratios import Ratios
from .simulation import Simulation

FITTED: dict[str, Callable[..., Any]] = {
    "fqe": FQE,
    "fqe_d": partial(FQE, atoms=ATOMS),
    "mb_ff": partial(Simulation, ordered=False),
    "mb_ar": partial(Simulation, ordered=True),
    "dice": partial(Ratios, power=False),
    "vpm": partial(Ratios, power=True),
}
WEIGHTED = ("is", "snis", "dr")
ESTIMATORS = (*FITTED, *WEIGHTED)
LEAST_SIZE, FEWEST_STEPS = 30, 200  # Effective episodes, and updates.
SETTLED = 0.2  # The most that a value may move in the second half of the fit, as a share of the values' spread.
LEARNED_RATIOS = (-6, 2)  # DOPE's limits on a step's log ratio, where the logging density is a learned one.
Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]
Method = TypeVar("Method", bound=Callable[..., Any])


def usual_steps(logs: Logs) -> int:
    """Enough for a value to travel over the span, and to fit the data."""
    return int(min(40 * logs.span, 15_000) + np.clip(logs.dataset.steps / 8, 1000, 7000))


def without_density(candidates: Candidates) -> list[str]:
    return [
        name for name, lacks in zip(candidates.names, np.isnan(candidates.log_probability[0]), strict=True) if lacks
    ]


def require_densities(candidates: Candidates, estimator: str) -> None:
    if estimator in WEIGHTED and (lacking := without_density(candidates)):
        raise UserError(
            f"{estimator} weighs each logged action by a policy's density, and {lacking[0]} has none: it is "
            "deterministic, or a plain function, and the actions are continuous. Leave --estimator out, or if you "
            "will deploy a trained policy that samples, give --temperature 1."
        )


def _once(method: Method) -> Method:
    """A study keeps what this gives for each name and each array of episodes."""

    @wraps(method)
    def remembered(study: "Study", *arguments: Any) -> Any:
        key = method.__name__, *(x.tobytes() if isinstance(x, np.ndarray) else x for x in arguments)
        if key not in study.found:
            study.found[key] = method(study, *arguments)
        return study.found[key]

    return cast(Method, remembered)


class Study:
    def __init__(self, logs: Logs, candidates: Candidates, settings: Settings, progress: Progress) -> None:
        self.logs, self.candidates, self.settings, self.progress = logs, candidates, settings, progress
        self.found: dict[tuple[Any, ...], Any] = {}

    @_once
    def fitted(self, name: str) -> Any:
        with self.progress(name, self.settings.steps * self.settings.members) as moved:
            return FITTED[name](self.logs, self.candidates, self.settings, moved)

    @cached_property
    def behaviour(self) -> Behaviour:
        with self.progress("the logging policy", min(self.settings.steps, MOST_STEPS) * self.settings.members) as moved:
            return Behaviour(self.logs, self.settings, moved)

    @_once
    def logged(self, episodes: np.ndarray) -> Estimate:
        return Weights(self.logs, episodes).normalised(self.logs.signals[self.logs.rows_in(episodes), None])

    @_once
    def weights(self, episodes: np.ndarray) -> Weights:
        """Those of a policy with no density mean nothing."""
        logs, rows = self.logs, self.logs.rows_in(episodes)
        own = np.nan_to_num(self.candidates.log_probability[rows], neginf=-np.inf)
        if logs.log_probability is not None:
            return Weights(logs, episodes, own - logs.log_probability[rows, None])
        ratios = own - self.behaviour.log_probability(rows)
        return Weights(logs, episodes, ratios.clip(*LEARNED_RATIOS) if isinstance(logs.space, Box) else ratios)

    @_once
    def estimate(self, name: str, episodes: np.ndarray) -> Estimate:
        """From the starts of these episodes. A weighted estimator is for candidates that pass `require_densities`."""
        return (self._weighted if name in WEIGHTED else self._from_fit)(name, episodes)

    def _from_fit(self, name: str, episodes: np.ndarray) -> Estimate:
        (estimate, earlier), logged = self.fitted(name)(episodes), self.logged(episodes)
        spread = max(np.ptp([*estimate.value[:, 0], logged.value[0, 0]]), 2 * logged.influence[:, 0, 0].std())
        allowed = SETTLED * spread + 0.02 * np.abs(estimate.value[:, 0])
        estimate = estimate.troubled(self.settings.steps < FEWEST_STEPS, "too few --steps")
        return estimate.troubled(np.abs(estimate.value - earlier)[:, 0] > allowed, f"{name} was still moving")

    def _weighted(self, name: str, episodes: np.ndarray) -> Estimate:
        weights, rows = self.weights(episodes), self.logs.rows_in(episodes)
        if name == "dr":
            starts, errors = self.fitted("fqe").residuals(rows)
            found, mean = weights.normalised(errors), starts.mean(0, dtype=float)
            found = replace(found, value=found.value + mean, influence=found.influence + starts - mean)
        else:
            found = (weights.plain if name == "is" else weights.normalised)(self.logs.signals[rows, None])
        return found.troubled(weights.effective_size() < LEAST_SIZE, f"under {LEAST_SIZE} effective episodes")
