"""Policies that were not trained here: any Python callable, PyTorch modules included, and uniform noise."""

import inspect
import math
import sys
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from ..data.spaces import ActionSpace, Box, Discrete, leaves, nest
from ..errors import UserError
from .base import Extras, Memory, Policy, View

PROBE_ROWS = 3
Inputs = dict[str, dict[str, np.ndarray]]


class CallablePolicy(Policy):
    """Calls `function(obs)`, or `function(obs, goal)` where there are goals and it takes them, with float32 input.

    If it has a parameter called `mask`, it also gets the environment's action mask.

    The function may be written for one observation or for a batch. It gets batches only if that gives the same actions
    as one row at a time, or if it cannot take a single row: `d / norm(d)` runs on a batch too, and is silently wrong.
    """

    def __init__(self, function: Callable[..., Any], action_shape: tuple[int, ...]) -> None:
        self.function, self.action_shape = function, action_shape
        torch = sys.modules.get("torch")
        self.is_module = torch is not None and isinstance(function, torch.nn.Module)
        parameters = inspect.signature(function.forward if self.is_module else function).parameters  # type: ignore[attr-defined]
        self.takes_mask = "mask" in parameters
        kinds = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
        positional = [p for p in parameters.values() if p.kind in kinds and p.name != "mask"]
        self.needs_goal = len(positional) > 1 and positional[1].default is inspect.Parameter.empty
        self.takes_goal = self.needs_goal or (len(positional) > 1 and "goal" in positional[1].name)
        self.batched: bool | None = None

    def step(self, memory: Memory, view: View, keys: np.ndarray) -> tuple[np.ndarray, Memory, Extras]:
        inputs = {"obs": leaves(view.obs)}
        if self.takes_goal and view.goal is not None:
            inputs["goal"] = leaves(view.goal)
        if self.takes_mask and view.mask is not None:
            inputs["mask"] = leaves(view.mask)
        if self.batched is None:
            self.batched = self._takes_batches(inputs, np.arange(PROBE_ROWS) * (len(keys) - 1) // (PROBE_ROWS - 1))
        rows = np.arange(len(keys))
        return self._call(inputs, rows) if self.batched else self._each(inputs, rows), memory, {}

    def _takes_batches(self, inputs: Inputs, rows: np.ndarray) -> bool:
        try:
            together = self._call(inputs, rows)
        except Exception:  # If single rows fail as well, that error reaches the user at the first step.
            return False
        try:
            return np.allclose(together, self._each(inputs, rows), rtol=1e-3, atol=1e-4, equal_nan=True)
        except Exception:
            return True

    def _each(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        return np.stack([self._call(inputs, row) for row in rows])

    def _call(self, inputs: Inputs, rows: Any) -> np.ndarray:
        torch = sys.modules.get("torch")

        def convert(array: np.ndarray) -> Any:
            array = np.array(array[rows], np.float32 if array.dtype.kind == "f" else None)
            if not (torch and self.is_module):
                return array
            weight = next(self.function.parameters(), None)  # type: ignore[attr-defined]
            return torch.as_tensor(array, device=None if weight is None else weight.device)

        given = {key: nest({name: convert(a) for name, a in tree.items()}) for key, tree in inputs.items()}
        named = {"mask": given.pop("mask")} if "mask" in given else {}
        with torch.no_grad() if torch else nullcontext():
            result = self.function(*given.values(), **named)
        actions = np.asarray(result.detach().cpu() if torch and torch.is_tensor(result) else result)
        shape = (*np.shape(rows), *self.action_shape)
        if actions.dtype.kind not in "biuf" or actions.squeeze().shape != np.empty(shape).squeeze().shape:
            raise UserError(f"The policy returned {actions.dtype} {actions.shape}; actions here have shape {shape}.")
        return actions.reshape(shape)


class Chances(Policy):
    """A callable that gives the probability of each discrete option, in place of an action."""

    def __init__(self, function: Callable[..., Any], space: Discrete) -> None:
        self.inner, self.space = CallablePolicy(function, (space.size,)), space

    def fits(self, view: View) -> bool:
        if self.inner.needs_goal:
            return False
        try:
            self.inner.step({}, view, np.zeros((len(view.reward), 2), np.uint32))
        except UserError:
            return False
        return self.space.size > 1

    def step(self, memory: Memory, view: View, keys: np.ndarray) -> tuple[np.ndarray, Memory, Extras]:
        chances = self.inner.step(memory, view, keys)[0].astype(float)
        if (bad := ~((chances >= 0).all(1) & (np.abs(chances.sum(1) - 1) < 1e-3))).any():
            raise UserError(
                f"The policy gave {chances[bad.argmax()]}, and probabilities must be from 0 to 1 and sum to 1."
            )
        return _drawn(chances, _uniform(keys, 1)[:, 0]) + self.space.start, memory, {"probabilities": chances}


class Uniform(Policy):
    """Every allowed action is as likely as any other."""

    def __init__(self, space: ActionSpace) -> None:
        if isinstance(space, Box) and not np.isfinite([space.low, space.high]).all():
            raise UserError("Random actions are drawn between the actions' bounds, and these are infinite.")
        self.space = space

    @property
    def actions(self) -> ActionSpace:
        return self.space

    def step(self, memory: Memory, view: View, keys: np.ndarray) -> tuple[np.ndarray, Memory, Extras]:
        space, count = self.space, len(keys)
        if isinstance(space, Box):
            actions = space.low + np.subtract(space.high, space.low) * _uniform(keys, space.size)
            return actions, memory, {"log_density": np.full(count, -space.size * math.log(2))}
        allowed = np.ones((count, space.size)) if view.mask is None else (view.mask > 0) + 1e-30
        parts = [x / x.sum(1, keepdims=True) for x in np.split(allowed, np.cumsum(space.choices)[:-1], axis=1)]
        actions = np.column_stack(list(map(_drawn, parts, _uniform(keys, len(parts)).T))) + space.start
        return actions.reshape(count, *space.shape), memory, {"probabilities": np.hstack(parts)}


def _drawn(chances: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    sums = chances.cumsum(1)
    return (sums <= sums[:, -1:] * uniform[:, None]).sum(1)


def _uniform(keys: np.ndarray, count: int) -> np.ndarray:
    """`[rows, count]` numbers in [0, 1), each row from its own key. A generator for each row would be too slow."""
    first, second = keys.astype(np.uint64).T
    seeds = _scrambled(first << np.uint64(32) | second)
    return (_scrambled(seeds[:, None] + np.arange(count, dtype=np.uint64)) >> np.uint64(11)) * 2.0**-53


def _scrambled(counters: np.ndarray) -> np.ndarray:
    """SplitMix64's output at these places in its stream."""
    bits = (counters + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in np.array([(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)], np.uint64):
        bits = (bits ^ bits >> shift) * factor
    return bits
