"""What a user may say of any dataset: which of its fields to use, and the limits of its actions."""

from dataclasses import replace

import numpy as np

from ..errors import UserError
from .dataset import Dataset
from .spaces import Box, declaration, leaves
from .tables.columns import FOR_ANY_DATA, LIMITS, Columns, matching


def with_fields(dataset: Dataset, columns: Columns) -> Dataset:
    """For data that is not a table."""
    if extra := [name for name in columns.given() if name not in FOR_ANY_DATA]:
        raise UserError(f"--{extra[0].replace('_', '-')} is for tables, and {dataset.label} is not one. Leave it out.")
    if not (columns.observations or columns.ignore):
        return dataset
    if "" in (arrays := leaves(dataset.observations)):
        raise UserError(f"{dataset.label} has one array of observations, with no fields to choose from.")
    wanted, unwanted = (
        matching(names, list(arrays), dataset.label) for names in (columns.observations or ("*",), columns.ignore)
    )
    if not (chosen := {name: arrays[name] for name in sorted(wanted) if name not in unwanted}):
        raise UserError(f"--ignore leaves none of the observations of {dataset.label}.")
    metadata = {key: value for key, value in dataset.metadata.items() if key != "observation_space"}
    validation = dataset.validation and with_fields(dataset.validation, columns)
    return replace(dataset, observations=chosen, metadata=metadata | {"fields": list(chosen)}, validation=validation)


def with_limits(dataset: Dataset, columns: Columns) -> Dataset:
    given = {name: getattr(columns, name) for name in LIMITS if getattr(columns, name)}
    if not given:
        return dataset
    if dataset.actions.dtype.kind != "f":
        raise UserError(
            f"Bounds and --max-change are for continuous actions, and those of {dataset.label} are discrete."
        )
    size = dataset.actions[0].size
    for name, values in given.items():
        if len(values) not in (1, size):
            raise UserError(f"--{name.replace('_', '-')} takes one number, or one for each of the {size} actions.")
    limits = {name: np.resize(values, size).tolist() for name, values in given.items()}
    metadata = dataset.metadata | {"limits": dataset.metadata.get("limits", {}) | limits}
    if columns.action_low:
        if np.any(np.greater_equal(limits["action_low"], limits["action_high"])):
            raise UserError("--action-low must be below --action-high.")
        metadata["action_space"] = declaration(Box(tuple(limits["action_low"]), tuple(limits["action_high"])))
    return replace(dataset, metadata=metadata)
