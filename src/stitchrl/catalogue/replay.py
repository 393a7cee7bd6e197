"""Checking that a dataset came from an environment, by playing its logged steps again."""

import numpy as np

from ..data.dataset import Dataset
from ..envs.batched import BatchedEnv
from ..errors import UserError
from .environments import Environment

ROWS, IMAGE_ROWS = 1000, 100


def replay(dataset: Dataset, environment: Environment) -> dict[str, float | str]:
    """Restore rows spread over the data, take their actions, and compare with the logged next observations.

    A row's error is the largest difference in any entry, or for an image the mean difference, from 0 to 255.
    """
    if not isinstance(dataset.observations, np.ndarray):
        raise UserError(f"--replay compares plain arrays, and {dataset.label} has named observation fields.")
    images = dataset.observations.ndim > 2
    rows = np.delete(np.arange(len(dataset.actions)), dataset.ends - 1)
    if not len(rows):
        raise UserError(f"{dataset.label} has no step with a logged outcome, so there is nothing to replay.")
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), IMAGE_ROWS if images else ROWS)).astype(int)]
    if not isinstance(envs := environment.make_batch(1), BatchedEnv):
        raise UserError(f"--replay needs one of stitchrl's own environments, which {environment.name} is not.")
    envs = environment.make_batch(len(rows))
    envs.reset(seed=0)
    envs.restore(logged := dataset.row(rows))  # type: ignore[union-attr]
    seen = envs.step(logged["actions"].reshape(envs.action_space.shape or ()))[0]
    gaps = np.abs(seen.astype(float) - dataset.observations[rows + 1]).reshape(len(rows), -1)
    errors = gaps.mean(1) if images else gaps.max(1)
    median, high, worst = np.percentile(errors, (50, 90, 100)).tolist()
    return {
        "env": environment.name,
        "rows": len(rows),
        "median_error": median,
        "p90_error": high,
        "max_error": worst,
        "worst_row": int(rows[errors.argmax()]),
    }
