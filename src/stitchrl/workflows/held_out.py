"""Which episodes of a user's logs training never sees."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..data import Dataset
from ..data.spaces import Box, declaration
from ..errors import UserError

SHARE, FEWEST = 0.1, 5


def usual_share(dataset: Dataset, has_environment: bool) -> float:
    """A benchmark is trained on whole, and so is a file whose policy can be judged in a simulator."""
    is_log = "table" in dataset.metadata or not has_environment
    return SHARE * (is_log and not (dataset.provenance.name or dataset.validation) and dataset.episodes >= FEWEST)


def split(dataset: Dataset, share: float) -> tuple[Dataset, dict[str, Any]]:
    """The data with a validation split, and the record of it. The choice does not depend on the run's seed."""
    if dataset.validation or dataset.episodes < 2:
        reason = (
            "has a validation split already" if dataset.validation else "is one episode, unless you give a --horizon"
        )
        raise UserError(f"--holdout sets whole episodes aside, and {dataset.label} {reason}.")
    times = dataset.extras.get("time", np.zeros(len(dataset.actions)))[dataset.starts]
    timed = times.ndim == 1 and bool(np.ptp(times))
    shuffled = np.random.default_rng(0).permutation(dataset.episodes)
    order = shuffled[np.argsort(times[shuffled], kind="stable")] if timed else shuffled
    count = min(max(1, round(share * dataset.episodes)), dataset.episodes - 1)
    held = np.sort(order[-count:])
    if not isinstance(space := dataset.action_space, Box):  # A choice stays possible if only these took it.
        dataset = replace(dataset, metadata=dataset.metadata | {"action_space": declaration(space)})
    record = {"which": "the latest" if timed else "drawn at random", "episodes": held.tolist()}
    record |= (
        {"first_rows": dataset.extras["row"][dataset.starts[held]].tolist()} if "table" in dataset.metadata else {}
    )
    return replace(dataset.select(order[:-count]), validation=dataset.select(held)), record
