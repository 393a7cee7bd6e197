"""Which columns of a goal matter, judged from the data alone. A goal's pose and velocity are mostly a distraction."""

import numpy as np

from ..data.dataset import Dataset
from ..errors import UserError

ROWS, SLOW_STEPS = 20_000, 25
AT_REST = 3e-4  # A change in one step, as a share of the column's deviation.


def goal_columns(dataset: Dataset, slow: float, still: float) -> tuple[int, ...]:
    """Those that pass both tests, or none if both are off, at 0.

    A column is slow if its change in `SLOW_STEPS` steps is below `slow` times the difference between two random rows.
    It is still if it rests in at least the share `still` of all steps, as a thing does until it is touched.
    """
    if not (slow or still):
        return ()
    rows = np.unique(np.random.default_rng(0).integers(len(dataset.actions), size=ROWS))
    last, now = dataset.ends[np.searchsorted(dataset.ends, rows, side="right")] - 1, dataset.vectors(rows).astype(float)
    soon, later = (dataset.vectors(np.minimum(rows + steps, last)) - now for steps in (1, SLOW_STEPS))
    kept = (np.ptp(now, axis=0) > 0) & ((np.abs(soon) <= AT_REST * now.std(0)).mean(0) >= still)
    if slow:
        kept &= np.square(later).mean(0) < 2 * slow**2 * now.var(0)
    if not kept.any():
        raise UserError(
            f"No column of {dataset.label} meets slow_goals {slow:g} and still_goals {still:g}. Set them to 0."
        )
    return tuple(np.flatnonzero(kept).tolist())
