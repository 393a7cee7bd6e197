"""Things that lie still until they are handled, and the changes made to them, found from the observations alone."""

from dataclasses import dataclass

import numpy as np
import scipy

from ..errors import UserError
from .dataset import Dataset, blocks
from .spaces import image_fields, leaves, width

# These five are shares of a column's deviation.
AT_REST = 3e-4  # In one step.
MOVING = 0.03  # In one step.
MOVED = 0.2  # From one rest to the next.
VARIES = 0.1  # Over the time spent at rest. A spring, or a contact, always comes back to one value.
HELD = 0.2  # How far a thing strays from the hand that carries it.
CALM_STEPS = 3  # Things have settled once they have all rested for this long.
STILL = 0.25  # The least share of all steps in which a thing rests.
CALM = 0.1  # And in which all do. The one-hot code of a place that keeps changing is no row of switches.
LONG_REST = 12  # In steps: the mean rest of a thing. A gripper's are shorter.
CLIPPED = 0.8  # A column that spends this share of its rests at its very limits is a sensor, as of a contact.
TOGETHER = 0.75  # Two columns are of one thing if this share of the moves of one also move the other.
USUAL = 0.5  # The quantile of a thing's changes whose length is the usual one.
SAMPLE_ROWS, SAMPLE_NUMBERS, FEWEST_MOVES = 300_000, 40_000_000, 5


@dataclass(frozen=True)
class Things:
    columns: tuple[int, ...]  # Those that say where things are, and not how they are turned.
    deviation: np.ndarray  # [columns]
    owner: np.ndarray  # [columns]: the thing that each describes. A switch is a thing of its own.
    switch: np.ndarray  # [columns]: it has two values.


def find(dataset: Dataset) -> Things:
    """With no such things, it has no columns."""
    obs = _sample(dataset)
    deviation, starts = obs.std(0, dtype=float), dataset.starts[dataset.starts < len(obs)]
    at_limit = (obs == obs.min(0)) | (obs == obs.max(0))
    resting = np.abs(np.diff(obs, axis=0, prepend=obs[:1])) <= AT_REST * deviation
    resting[starts] = False
    switch, clipped = at_limit.all(0), (resting & at_limit).sum(0) > CLIPPED * resting.sum(0)
    lies_long = (resting.mean(0) > STILL) & (resting.sum(0) > LONG_REST * (resting[1:] & ~resting[:-1]).sum(0))
    columns = np.flatnonzero(lies_long & (switch | ~(clipped | turns(obs))) & (np.ptp(obs, axis=0) > 0))
    if (calm := resting[:, columns].all(1)).mean() < CALM:
        return Things((), deviation[:0], columns[:0], switch[:0])
    columns = columns[obs[calm][:, columns].std(0) > VARIES * deviation[columns]]
    before, after = obs[np.stack(_settlings(resting[:, columns].all(1), starts))]
    moved = np.abs(after - before) > MOVED * deviation
    columns = columns[moved[:, columns].sum(0) >= FEWEST_MOVES]
    shared = moved[:, columns].T.astype(float) @ moved[:, columns]
    joined = (shared > TOGETHER * np.diag(shared)) & ~switch[columns] & ~switch[columns, None]
    owner = scipy.sparse.csgraph.connected_components(joined)[1]
    return Things(tuple(columns.tolist()), deviation[columns], owner, switch[columns])


def turns(obs: np.ndarray) -> np.ndarray:
    """The columns of orientations: two or four in a row whose squares always add up to 1."""
    found, squares = np.zeros(obs.shape[1], bool), np.square(obs[:: 1 + len(obs) // 1000])
    for size in (2, 4):
        for first in range(obs.shape[1] - size + 1):
            found[first : first + size] |= np.allclose(squares[:, first : first + size].sum(1), 1, atol=1e-3)
    return found


def required(dataset: Dataset, setting: str) -> Things:
    if not (found := find(dataset)).columns:
        raise UserError(f"{setting} needs things that lie still until they are moved, and {dataset.label} shows none.")
    return found


def changes(dataset: Dataset, things: Things) -> tuple[np.ndarray, np.ndarray]:
    """The rows at which things had settled before and after each change."""
    columns, calm = list(things.columns), np.zeros(len(dataset.actions), bool)
    for rows in blocks(*leaves(dataset.observations).values()):
        steps = np.diff(dataset.vectors(slice(rows.start, rows.stop + 1))[:, columns], axis=0)
        calm[rows.start + 1 : rows.stop + 1] = (np.abs(steps) <= AT_REST * things.deviation).all(1)
    before, after = _settlings(calm, dataset.starts)
    moves = dataset.vectors(after)[:, columns] - dataset.vectors(before)[:, columns]
    moved = (np.abs(moves) > MOVED * things.deviation).any(1)
    return before[moved], after[moved]


def approaches(dataset: Dataset, things: Things) -> tuple[np.ndarray, np.ndarray]:
    """For each change: the row at which it had settled, and how many rows up to that one led to it.

    One that took longer than is usual for its thing began with something else, such as pulling at a locked drawer.
    """
    before, after = changes(dataset, things)
    moves = (dataset.vectors(after) - dataset.vectors(before))[:, things.columns]
    thing, lengths = things.owner[np.argmax(np.abs(moves) > MOVED * things.deviation, axis=1)], after - before
    for k in np.unique(thing):
        lengths[thing == k] = lengths[thing == k].clip(max=int(np.quantile(lengths[thing == k], USUAL)))
    return after, lengths


def carriers(dataset: Dataset, things: Things) -> list[tuple[int, int, float, float]]:
    """Each column of a thing that follows another while it moves: the two, and the slope and offset between them."""
    obs, found = _sample(dataset), []
    others = np.setdiff1d(np.arange(obs.shape[1]), things.columns)
    for k in np.flatnonzero(~things.switch):
        column, deviation = things.columns[k], things.deviation[k]
        rows = np.flatnonzero(np.abs(np.diff(obs[:, column])) > MOVING * deviation)
        if not (len(rows := rows[:: 1 + len(rows) // 2000]) and len(others)):
            continue
        steps = obs[rows + 1] - obs[rows]
        paces = np.median(steps[:, others] / steps[:, [column]], axis=0)
        slopes = 1 / np.where(paces == 0, np.inf, paces)
        gaps = obs[rows][:, [column]] - slopes * obs[rows][:, others]
        spreads = np.median(np.abs(gaps - (offsets := np.median(gaps, axis=0))), axis=0)
        if spreads[best := spreads.argmin()] < HELD * deviation and slopes[best]:
            found.append((column, int(others[best]), float(slopes[best]), float(offsets[best])))
    return found


def _sample(dataset: Dataset) -> np.ndarray:
    if image_fields(dataset.observations):
        raise UserError(f"Things are found in vectors, and {dataset.label} holds images. Leave batch.one_change off.")
    return dataset.vectors(slice(min(SAMPLE_ROWS, SAMPLE_NUMBERS // width(dataset.fields))))


def _settlings(calm: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row at which things settle, after the last such row or else the episode's first."""
    rows = np.arange(len(calm))
    first = np.isin(rows, starts)
    settled = rows - np.maximum.accumulate(np.where(calm & ~first, 0, rows)) == CALM_STEPS
    marks = np.flatnonzero(settled | first)
    return marks[:-1][settled[marks[1:]]], marks[1:][settled[marks[1:]]]
