"""What OGBench's `-singletask` and `-oraclerep` forms add to a dataset, and data that goes on after a success."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..data.checks import Problem
from ..data.dataset import Dataset, blocks
from ..errors import UserError
from . import d4rl, ogbench


def labels(env_id: str, arrays: Mapping[str, np.ndarray], where: str) -> dict[str, np.ndarray]:
    """`rewards` and `masks`, or `oracle_reps`, for each row. A row is judged by its state before the action."""
    from ..envs.registry import ENVS, tasks_of

    tasks, task = tasks_of(env_id), ENVS[env_id].arguments.get("single_task")
    for key, size in tasks.criterion.needs.items():
        if size and (key not in arrays or arrays[key].shape[1:] != (size,)):
            found = f"it has shape {arrays[key].shape}" if key in arrays else "there is none"
            raise UserError(f"{where}: {env_id} is labelled from '{key}', of {size} columns, and {found}.")
    qpos, buttons = arrays["qpos"], arrays.get("button_states", np.zeros((len(arrays["qpos"]), 0), np.int64))

    def label(rows: slice) -> np.ndarray:
        state = qpos[rows].astype(float), buttons[rows].astype(np.int64)
        if task is None:
            return tasks.criterion.represent(*state)
        goals = np.repeat(tasks.goals[task - 1 : task], len(state[0]), axis=0)
        return tasks.criterion.judge(np.arange(len(goals)), *state, goals)[1]

    values = np.concatenate([label(rows).astype(np.float32) for rows in blocks(qpos, buttons)])
    return {"oracle_reps": values} if task is None else {"rewards": values, "masks": (values < 0).astype(np.float32)}


def relabelled(dataset: Dataset, name: ogbench.Name) -> Dataset:
    """The dataset under this name. Its rewards are the task's, and `masks` and `oracle_reps` join its extras."""
    added = labels(name.env_id, dataset.extras, dataset.label)
    return replace(
        dataset,
        rewards=added.pop("rewards", dataset.rewards),
        extras=dataset.extras | added,
        provenance=replace(dataset.provenance, name=str(name)),
        validation=dataset.validation and relabelled(dataset.validation, name),
    )


def _masks(dataset: Dataset) -> np.ndarray | None:
    entry, name = d4rl.table().get(dataset.provenance.name), ogbench.parse(dataset.provenance.name)
    if entry and entry.family == "antmaze" and dataset.rewards is not None:
        return dataset.rewards <= 0
    return dataset.extras.get("masks") if name and name.is_single_task else None


def problems(dataset: Dataset) -> list[Problem]:
    entry = d4rl.table().get(dataset.provenance.name)
    found = [Problem("name", 0, dataset.steps, entry.fault)] if entry and entry.fault else []
    if (masks := _masks(dataset)) is None or not masks.all():
        return found
    message = "no row completes the task, so no value is ever anchored by a success. Choose another task, or more data."
    return [*found, Problem("rewards", 0, dataset.steps, message, fatal=False)]


def ended_at_successes(dataset: Dataset) -> Dataset:
    """For learning from rewards: each row that completes the task terminates an episode, and the next begins one."""
    if (masks := _masks(dataset)) is None:
        return dataset
    ends = np.union1d(dataset.ends, np.flatnonzero(masks == 0) + 1)
    terminated = masks[ends - 1] == 0
    validation = dataset.validation and ended_at_successes(dataset.validation)
    return replace(dataset, ends=ends, terminated=terminated, truncated=~terminated, validation=validation)
