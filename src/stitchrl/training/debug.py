"""`--debug`: the same updates one by one, uncompiled, so that prints and breakpoints work and a NaN has an address."""

import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import equinox
import jax
import numpy as np

from ..errors import DivergedError
from .checkpoint import first_non_finite
from .engine import SAMPLE, UPDATE, Carry, Engine, key_for

LIBRARIES = tuple(str(Path(module.__file__ or "").parent) for module in (jax, equinox))


class DebugEngine(Engine):
    def advance(self, carries: list[Carry], seeds: list[int], step: int, count: int) -> list[Carry]:
        with jax.disable_jit():
            for t in range(step, step + count):
                carries = [self._one(carry, np.uint32(seed), t) for carry, seed in zip(carries, seeds, strict=True)]
        return carries

    def run(self, name: Any, function: Callable[..., Any], *args: Any, donate: Any = ()) -> Any:
        if name != "learn":
            return super().run(name, function, *args)
        with jax.disable_jit():  # An online update.
            return function(*args)

    def _one(self, carry: Carry, seed: Any, step: int) -> Carry:
        batch = self.gather(self.data, self.draw(self.data, key_for(seed, SAMPLE, step)))
        arguments = carry.state, batch, key_for(seed, UPDATE, step), self.phase_at(step)
        state, metrics = self.update(*arguments)
        if name := first_non_finite([{"batch": batch}, {"metrics": metrics}, {"state": state}]):
            origin = self._origin(*arguments)
            raise DivergedError(f"In update {step + 1} of seed {seed}, {name.partition('.')[2]} is not finite{origin}.")
        return self.absorb(carry, state, metrics)

    def _origin(self, *arguments: Any) -> str:
        """Repeat the update, stopping at the first operation that gives a non-finite value."""
        try:
            with jax.debug_nans(True), jax.debug_infs(True):
                self.update(*arguments)
        except FloatingPointError as error:
            frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(LIBRARIES)]
            trail = " < ".join(f"{f.name} ({Path(f.filename).name}:{f.lineno})" for f in reversed(frames[2:]))
            return f". The first such value: {str(error).splitlines()[0].rstrip('. ')}, in {trail}"
        return ""
