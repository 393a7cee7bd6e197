"""What observations and actions look like, and the one way that named fields become a vector."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

Observations = np.ndarray | dict[str, np.ndarray]
Fields = dict[str, tuple[int, ...]]  # The shape of each observation field. A plain array has one field, named "".


@dataclass(frozen=True)
class Box:
    """Continuous actions between bounds, in the user's units."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    @property
    def size(self) -> int:
        return len(self.low)

    def __str__(self) -> str:
        return f"{self.size} continuous actions"


@dataclass(frozen=True)
class Discrete:
    """One choice among `size` actions, numbered from `start`."""

    size: int
    start: int = 0

    def __str__(self) -> str:
        return f"one of {self.size} discrete actions" + (f" numbered from {self.start}" if self.start else "")


ActionSpace = Box | Discrete


def leaves(tree: Any, prefix: str = "") -> dict[str, Any]:
    """Nested mappings and tuples as one mapping, with names such as `arm/joints` and `0`."""
    if not isinstance(tree, Mapping | tuple):
        return {prefix: tree}
    children = tree.items() if isinstance(tree, Mapping) else enumerate(tree)
    found: dict[str, Any] = {}
    for name, child in children:
        found |= leaves(child, f"{prefix}/{name}" if prefix else str(name))
    return found


def nest(flat: Mapping[str, Any]) -> Any:
    """The inverse of `leaves`, with mappings at every level."""
    if "" in flat:
        return flat[""]
    tree: dict[str, Any] = {}
    for name, value in flat.items():
        *parents, last = name.split("/")
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[last] = value
    return tree


def from_leaves(flat: dict[str, np.ndarray]) -> Observations:
    return flat.get("", flat)


def fields_of(observations: Any) -> Fields:
    """The fields of a batch of observations."""
    return {name: tuple(np.shape(array)[1:]) for name, array in sorted(leaves(observations).items())}


def width(fields: Fields) -> int:
    return sum(math.prod(shape) for shape in fields.values())


def describe(fields: Fields) -> str:
    return ", ".join(f"{name} {shape}".strip() for name, shape in fields.items())


def compatible(first: Fields, second: Fields) -> bool:
    """Named fields must match one by one; a plain array stands for any fields of the same total width."""
    if "" in first or "" in second:
        return width(first) == width(second)
    return first == second


def flatten(observations: Any) -> Any:
    """A batch of observations as `[rows, width]` float32: fields side by side, in the order of their names."""
    arrays = [array for _, array in sorted(leaves(observations).items())]
    parts = [array.reshape(len(array), math.prod(array.shape[1:])).astype("float32") for array in arrays]
    return parts[0] if len(parts) == 1 else parts[0].__array_namespace__().concat(parts, axis=1)
