"""What networks see of a goal, judged from the data alone. A goal's pose and velocity are mostly a distraction."""

from dataclasses import replace

import numpy as np

from ..data import Dataset, Sampler, things
from ..errors import UserError
from ..nn import Spec
from ..policies.learned import Units
from .configure import RunSettings

ROWS, SLOW_STEPS, COURSE_STEPS = 20_000, 25, 5
GRIP = 3.5  # The gap between a hand and a thing is multiplied by this, in units of the thing's deviation.


def _changes(dataset: Dataset, *spans: int) -> tuple[np.ndarray, ...]:
    """Some observations, always the same, and how they change over each span of steps or until the episode's end."""
    rows = np.unique(np.random.default_rng(0).integers(len(dataset.actions), size=ROWS))
    last, now = dataset.ends[np.searchsorted(dataset.ends, rows, side="right")] - 1, dataset.vectors(rows).astype(float)
    return now, *(dataset.vectors(np.minimum(rows + steps, last)) - now for steps in spans)


def habits(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """For each column: how fast it changes, and the share of all steps in which it rests, as an untouched thing does.

    The first is its change in `SLOW_STEPS` steps, over the difference between two random rows. A constant has neither.
    """
    now, soon, later = _changes(dataset, 1, SLOW_STEPS)
    varies, pace = np.ptp(now, axis=0) > 0, np.sqrt(np.square(later).mean(0) / (2 * now.var(0) + 1e-300))
    return np.where(varies, pace, np.inf), np.where(varies, (np.abs(soon) <= things.AT_REST * now.std(0)).mean(0), -1)


def for_goals(spec: Spec, dataset: Dataset, run: RunSettings, batch: Sampler, units: Units) -> Spec:
    """With what networks see of a goal."""
    spec = replace(spec, goal_offset=run.goal_offset, relative=run.relative_goals)
    one_change = getattr(batch, "one_change", False)
    if one_change + run.goal_bearing + bool(run.history) > 1:
        raise UserError("Only one of batch.one_change, goal_bearing and history can be on.")
    if not one_change:
        columns = goal_columns(dataset, run.slow_goals, run.still_goals)
        return replace(spec, goal_columns=columns, course=_course(dataset, columns, units) if run.goal_bearing else ())
    found, shift, scale = things.required(dataset, "batch.one_change"), units.obs_shift, units.obs_scale
    grips = []
    for thing, hand, slope, offset in things.carriers(dataset, found):
        factors = np.array([1 / scale[thing], -slope / scale[hand], shift[thing] - slope * shift[hand] - offset])
        a, b, c = (GRIP * factors / found.deviation[found.columns.index(thing)]).tolist()
        grips.append((thing, hand, a, b, c))
    return replace(spec, goal_columns=found.columns, grips=tuple(grips))


def _course(dataset: Dataset, columns: tuple[int, ...], units: Units) -> tuple[tuple[int, float, float, float], ...]:
    """A place's velocity is in the column that best foretells its next few steps."""
    if len(columns) != 2:
        raise UserError(f"goal_bearing needs a goal of two columns, and slow_goals keeps {len(columns) or 'all'}.")
    now, moves = _changes(dataset, COURSE_STEPS)
    moves, varied = moves[:, columns], now - now.mean(0)
    pace, shared = np.sqrt(np.square(moves).sum(1).mean()), varied.T @ moves / len(now)
    velocities = np.abs(shared / (now.std(0)[:, None] + 1e-300)).argmax(0)
    found, shift, scale = [], units.obs_shift, units.obs_scale
    for k, (place, velocity) in enumerate(zip(columns, velocities.tolist(), strict=True)):
        # Before they are shortened, the usual speed has length 2, and the way that it covers in those steps 0.5.
        gain = 2 * shared[velocity, k] / now[:, velocity].var() / pace
        factors = gain / scale[velocity], gain * shift[velocity], 0.5 / (pace * scale[place])
        found.append((velocity, float(factors[0]), float(factors[1]), float(factors[2])))
    return tuple(found)


def goal_columns(dataset: Dataset, slow: float, still: float) -> tuple[int, ...]:
    """Those that change by less than `slow` and rest for at least `still`, or none if both are off, at 0."""
    if not (slow or still):
        return ()
    pace, rest = habits(dataset)
    if not (kept := (pace < (slow or np.inf)) & (rest >= still)).any():
        raise UserError(
            f"No column of {dataset.label} meets slow_goals {slow:g} and still_goals {still:g}. Set them to 0."
        )
    return tuple(np.flatnonzero(kept).tolist())
