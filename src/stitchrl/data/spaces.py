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

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.size,)

    def __str__(self) -> str:
        return f"{self.size} continuous actions"


@dataclass(frozen=True)
class Discrete:
    """One choice among `size` actions, numbered from `start`."""

    size: int
    start: int = 0

    @property
    def choices(self) -> tuple[int, ...]:
        return (self.size,)

    @property
    def shape(self) -> tuple[int, ...]:
        return ()

    def __str__(self) -> str:
        return f"one of {self.size} discrete actions" + (f" numbered from {self.start}" if self.start else "")


@dataclass(frozen=True)
class MultiDiscrete:
    """Several choices a step. Choice k is among `choices[k]` actions, numbered from `start[k]`."""

    choices: tuple[int, ...]
    start: tuple[int, ...]

    @property
    def size(self) -> int:
        """The number of options in all, which is the width of a mask."""
        return sum(self.choices)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.choices),)

    def __str__(self) -> str:
        return f"{len(self.choices)} discrete choices, among {' x '.join(map(str, self.choices))}"


ActionSpace = Box | Discrete | MultiDiscrete
MASK = "action_mask"  # In a dataset's extras, and in an environment's info: which discrete options are allowed.


def discrete(choices: Any, start: Any) -> Discrete | MultiDiscrete:
    sizes, firsts = (tuple(x.ravel().tolist()) for x in np.broadcast_arrays(choices, start))
    return Discrete(sizes[0], firsts[0]) if len(sizes) == 1 else MultiDiscrete(sizes, firsts)


def declaration(space: ActionSpace) -> dict[str, Any]:
    """As a dataset's metadata holds it, which is Minari's form."""
    if isinstance(space, Box):
        return {"type": "Box", "dtype": "float32", "shape": [space.size], "low": [*space.low], "high": [*space.high]}
    if isinstance(space, Discrete):
        return {"type": "Discrete", "dtype": "int64", "start": space.start, "n": space.size}
    return {"type": "MultiDiscrete", "dtype": "int64", "nvec": [*space.choices], "start": [*space.start]}


def fits_in(inner: ActionSpace, outer: ActionSpace) -> bool:
    """Whether every action of `inner` has a meaning in `outer`. Continuous bounds are not compared."""
    if isinstance(inner, Box) or isinstance(outer, Box) or inner.shape != outer.shape:
        return type(inner) is type(outer) and inner.shape == outer.shape
    offset = np.subtract(inner.start, outer.start)
    return bool(((offset >= 0) & (offset + inner.choices <= outer.choices)).all())


def options_taken(actions: np.ndarray, space: Discrete | MultiDiscrete) -> np.ndarray:
    """For rows of actions, the column of a mask that stands for each choice."""
    return actions.reshape(len(actions), -1).astype(int) - space.start + np.cumsum((0, *space.choices[:-1]))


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


def rows_of(tree: Any, rows: Any) -> Any:
    """These rows of an array, or of each of several by name."""
    if tree is None or isinstance(tree, np.ndarray):
        return None if tree is None else tree[rows]
    return from_leaves({name: array[rows] for name, array in leaves(tree).items()})


def fields_of(observations: Any) -> Fields:
    """The fields of a batch of observations."""
    return {name: tuple(np.shape(array)[1:]) for name, array in sorted(leaves(observations).items())}


def image_fields(observations: Any) -> Fields:
    """Those of a batch's fields that are images: bytes, at least 32 x 32, with any channels last."""
    arrays = {name: np.asarray(array) for name, array in leaves(observations).items()}
    return {
        k: x.shape[1:] for k, x in arrays.items() if x.dtype == np.uint8 and x.ndim >= 3 and min(x.shape[1:3]) >= 32
    }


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
