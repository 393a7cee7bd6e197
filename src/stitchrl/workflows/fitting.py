"""Fitting a dataset to an environment and to an algorithm: which environment scores it, and in what units it trains."""

from typing import Any

import numpy as np

from ..data.checks import locate, rows_where
from ..data.dataset import Dataset
from ..data.spaces import ActionSpace, Box, Discrete, leaves
from ..errors import UserError
from ..policies.learned import Units
from .configure import RunSettings

MAX_CHOICES = 100_000
FAR = 2.0  # Logged actions may overshoot their bounds, as unclipped noise does. Most of them this far out is a mistake.


def scorer_for(dataset: Dataset, env: Any, episodes: int, needs_goal: bool) -> tuple[Any, str]:
    """The scorer for a run, or None and the reason. `env` is what the user gave: None, "none" or an environment."""
    if isinstance(env, str) and env.lower() == "none":
        return None, "--env none"
    if env is None and not (dataset.provenance.name or dataset.metadata.keys() & {"env", "eval_env"}):
        return None, "the dataset records no environment"  # Known without loading Gymnasium.
    from ..catalogue import environments
    from ..evaluation.scoring import Scorer

    environment, reason = environments.of_dataset(dataset) if env is None else (environments.named(env), "")
    if environment is None:
        return None, reason
    scorer = Scorer(environment, episodes)
    if needs_goal and env is None and not scorer.goal_fields:
        return None, f"its environment, {environment.name}, sets no goals for a goal-conditioned policy"
    scorer.check(dataset.label, dataset.fields, dataset.action_space, needs_goal)
    return scorer, ""


def require_vectors(dataset: Dataset) -> None:
    for name, array in leaves({"observations": dataset.observations}).items():
        if array.dtype == np.uint8 and array.ndim >= 3 and min(array.shape[1:3]) >= 32:
            raise UserError(
                f"{dataset.label}: '{name}' holds images {array.shape[1:]}, and training takes vectors only."
            )


def units_for(dataset: Dataset, run: RunSettings, env_actions: ActionSpace | None) -> Units:
    actions = dataset.action_space
    if isinstance(env_actions, Discrete) or (env_actions and np.isfinite([env_actions.low, env_actions.high]).all()):
        actions = env_actions
    if isinstance(actions, Discrete) and actions.size > MAX_CHOICES:
        raise UserError(
            f"{dataset.label}: 'actions' would be {actions}, and the limit is {MAX_CHOICES:,}. "
            "Save continuous actions as floats."
        )
    if isinstance(actions, Box):
        low, high = np.array(actions.low), np.array(actions.high)
        table = dataset.actions.reshape(len(dataset.actions), -1)
        far = rows_where(table, lambda block: np.abs(block - (low + high) / 2) > FAR * (high - low) / 2)
        if len(far := far[dataset.logged[far]]) > dataset.steps / 2:
            key, row = locate(dataset, "actions", int(far[0]))
            raise UserError(
                f"{dataset.label}: '{key}', row {row} and {len(far) - 1} more, lie far outside the bounds "
                f"{low.min():g} to {high.max():g}. Save them in the environment's units, or name another --env."
            )
    size = dataset.vectors(slice(1)).shape[1]
    mean, deviation = dataset.moments() if run.standardize else (np.zeros(size), None)
    scale = np.ones(size) if deviation is None else 1 / (deviation + 1e-3)
    return Units(mean.astype(np.float32), (run.input_scale * scale).astype(np.float32), actions)  # type: ignore[arg-type]
