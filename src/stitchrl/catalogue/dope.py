"""DOPE's two catalogues of policies, from a copy that the user has."""

import json
from pathlib import Path
from typing import NamedTuple

from .. import files
from ..errors import UserError, unknown


class Entry(NamedTuple):
    name: str  # Its `policy_path`.
    path: Path  # Where its weights are expected: under the catalogue's folder.
    tasks: tuple[str, ...]
    agent: str
    return_mean: float  # Undiscounted, unlike the benchmark's truth.
    return_std: float  # Over episodes.


def read(path: str | Path, task: str | None = None) -> list[Entry]:
    """The entries of `d4rl_policies.json` or `rlunplugged_policies.json`, by file number: all, or those of one task."""
    file = Path(path).expanduser()
    try:
        found = {
            Path(row["policy_path"]): Entry(
                row["policy_path"],
                file.parent / row["policy_path"],
                tuple(row.get("task.task_names") or [row["task.task_name"]]),
                row["agent_name"],
                float(row["return_mean"]),
                float(row["return_std:" if "return_std:" in row else "return_std"]),
            )
            for row in json.loads(file.read_text(encoding="utf-8-sig"))
        }
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{file} is not one of DOPE's catalogues of policies: {error!r}.") from error
    entries = [found[name] for name in files.naturally(found)]
    if task is not None and task not in (tasks := {name for entry in entries for name in entry.tasks}):
        raise unknown(f"task in {file.name}:", task, tasks)
    return [entry for entry in entries if task is None or task in entry.tasks]
