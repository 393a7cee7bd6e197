"""What can be wrong with a dataset. Layout faults stop the read; faults in the values become `Problem`s."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from ..errors import UserError
from .dataset import Dataset, blocks
from .spaces import MASK, Box, options_taken

LISTED = 20
FLOAT32_MAX = np.finfo(np.float32).max


@dataclass(frozen=True)
class Problem:
    key: str
    row: int  # The first row that shows it, as the file counts rows.
    count: int
    message: str
    fatal: bool = False  # Whether training on the data would be meaningless.
    rows: list[int] = field(default_factory=list)  # The first few.


def check_table(where: str, arrays: Mapping[str, np.ndarray]) -> int:
    """The number of rows, once it is clear that all arrays have that many and hold numbers."""
    for key, array in arrays.items():
        if array.ndim == 0 or array.dtype.kind not in "biuf":
            raise UserError(f"{where}: '{key}' must hold numbers for each row, not {array.dtype} {array.shape}.")
    first, rows = next((key, len(array)) for key, array in arrays.items())
    for key, array in arrays.items():
        if len(array) != rows:
            raise UserError(
                f"{where}: '{key}' has {len(array)} rows but '{first}' has {rows}, so they do not line up from row "
                f"{min(rows, len(array))}. Save one entry of each for every step."
            )
        if array.size == 0:
            raise UserError(f"{where} is empty: '{key}' has shape {array.shape}. Export the data again.")
    return rows


def check_layout(dataset: Dataset) -> None:
    rows = check_table(dataset.label, {key: a for key, a in dataset.arrays().items() if not key.startswith("infos/")})
    if not dataset.episodes or dataset.ends[-1] != rows or dataset.lengths.min() < 1:
        raise UserError(
            f"{dataset.label}: 'ends' must rise to the number of rows, {rows}, with a step in each episode."
        )
    check_table(dataset.label, {key: getattr(dataset, key) for key in ("ends", "terminated", "truncated")})


def column(where: str, key: str, array: np.ndarray) -> np.ndarray:
    """One value a row, whether saved as `[rows]` or `[rows, 1]`."""
    if array.size != len(array):
        raise UserError(f"{where}: '{key}' must hold one value a row, but has shape {array.shape}.")
    return array.reshape(len(array))


def flags(where: str, key: str, array: np.ndarray) -> np.ndarray:
    values = column(where, key, array)
    if len(bad := np.flatnonzero((values != 0) & (values != 1))):
        raise UserError(f"{where}: '{key}' must be 0 or 1, but row {bad[0]} holds {values[bad[0]]}.")
    return values.astype(bool)


def rows_where(array: np.ndarray, test: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The rows in which any entry passes the test."""
    found = [np.zeros(0, int)]
    for rows in blocks(array):
        if (hits := test(array[rows])).any():
            found.append(rows.start + np.flatnonzero(hits.reshape(len(hits), -1).any(1)))
    return np.concatenate(found)


def locate(dataset: Dataset, key: str, row: int) -> tuple[str, int]:
    """The key and row under which the user finds this entry in their file."""
    if dataset.provenance.format == "table":
        return key, int(dataset.extras["row"][row] or dataset.extras["row"][row - 1])
    episode = int(np.searchsorted(dataset.ends, row, side="right"))
    if dataset.provenance.format.startswith("minari"):
        return f"episode_{episode}/{key}", int(row - dataset.starts[episode])
    if dataset.provenance.format == "d4rl" and dataset.final_observations:  # The file has no rows for these.
        if not dataset.logged[row]:
            return key.replace("observations", "next_observations", 1), row - episode - 1
        return key, row - episode
    return key, row


def problem_at(dataset: Dataset, key: str, rows: np.ndarray, text: str, fatal: bool = False) -> list[Problem]:
    """None if there are no rows."""
    if not len(rows):
        return []
    key, row = locate(dataset, key, int(rows[0]))
    more = f" (and {len(rows) - 1} more)" if len(rows) > 1 else ""
    place = "every step" if len(rows) >= dataset.steps > 1 and not fatal else f"row {row}{more}"
    first = [locate(dataset, key, int(own))[1] for own in rows[:LISTED]]
    return [Problem(key, row, len(rows), f"{key!r}, {place}: {text}", fatal, first)]


def find_problems(dataset: Dataset) -> list[Problem]:
    problems = [Problem(**note) for note in dataset.metadata.get("notes", ())]

    def report(key: str, rows: np.ndarray, text: str, fatal: bool = False) -> None:
        problems.extend(problem_at(dataset, key, rows, text, fatal))

    for key, array in dataset.arrays().items():
        if array.dtype.kind == "f":
            bad = rows_where(array, lambda block: ~(np.abs(block) <= FLOAT32_MAX))
            text = "a non-finite value (NaN, or infinite in float32). Repair or remove those episodes."
            report(key, bad, text, fatal=not key.startswith("infos/"))

    declared, space = dataset.metadata.get("action_space", {}).get("type", ""), None
    if (declared.endswith("Discrete") or MASK in dataset.extras) and not any(problem.fatal for problem in problems):
        space = dataset.action_space
    if space and not isinstance(space, Box):
        first, table = np.array(space.start), dataset.actions.reshape(len(dataset.actions), -1)
        last, masks = (first + space.choices - 1).reshape(first.shape), dataset.extras.get(MASK)
        bad = rows_where(table, lambda block: (block < first) | (block > last))
        bad = bad[dataset.logged[bad]]
        report("actions", bad, f"not among the declared actions, {first} to {last}.", fatal=True)
        if masks is not None and masks.shape[1:] != (space.size,):
            text = f"its shape is {masks.shape}, and {space} need {space.size} columns."
            report(f"infos/{MASK}", np.zeros(1, int), text, fatal=True)
        elif masks is not None and not len(bad):
            rows = np.flatnonzero(dataset.logged)
            allowed = masks[rows[:, None], options_taken(table[rows], space)].all(1)
            text = f"its own '{MASK}' forbids it. A mask is 1 for what is allowed in that row's observation."
            report("actions", rows[~allowed], text, fatal=True)

    unflagged = ~(dataset.terminated | dataset.truncated)
    last_steps = dataset.ends - 1 - dataset.final_observations
    end_key = "truncations" if dataset.provenance.format.startswith("minari") else "terminals"
    text = "an episode ends here with no end flag: the next row does not follow from it. It counts as truncated."
    report(end_key, last_steps[:-1][unflagged[:-1]], text)
    text = f"the last episode ({dataset.lengths[-1]} steps) has no end flag. It is kept, and counts as truncated."
    report(end_key, last_steps[-1:][unflagged[-1:]], text)
    return problems
