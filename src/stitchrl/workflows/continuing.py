"""`--init`: a new run that starts from another's weights, settings, normalisers and category codes."""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from .. import files
from ..algorithms import Trainable
from ..data import Dataset
from ..data.spaces import Box, describe, fits_in
from ..data.tables.schema import Schema
from ..errors import UserError
from ..training import checkpoint
from ..training.engine import Carry, Engine
from ..training.run import Run
from .configure import Choice
from .policies import load_policy, policy_files

OWN = ("steps", "online_steps", "schedule_steps", "return_span", "holdout")  # These follow from the new run.
FIXED = ("standardize", "input_scale", "history", "pixels.frames")


class Predecessor:
    def __init__(self, given: Any, choice: Choice) -> None:
        self.file = policy_files(given)[0]
        self.config = Run(self.file.resolve().parent.parent).config() or {}
        if not (self.config and self.file.with_name(checkpoint.FILE).exists()):
            raise UserError(f"--init takes a run's folder, or one seed's folder in it, and {given} is neither.")
        self.policy = load_policy(self.file, algorithm=choice.default if choice.sha256 else None)
        self.schema = Schema.stored(self.policy.about.get("table"))

    @property
    def columns(self) -> dict[str, Any]:
        """How its data was read."""
        return (self.config["dataset"] or {}).get("columns", {})

    def record(self) -> dict[str, str]:
        return {"run": self.file.resolve().parent.parent.name, "sha256": files.sha256(self.file)}

    def settings(self, choice: Choice, wanted: dict[str, Any]) -> dict[str, Any]:
        if (name := self.config["algorithm"]["name"]) != choice.name:
            raise UserError(f"--init continues a run of {name}, and this is {choice.name}. Train {name}.")
        if fixed := wanted.keys() & set(FIXED):
            raise UserError(f"--init keeps what the first run does to its observations. Leave {min(fixed)} out.")
        before = self.config["settings"] | self.config.get("derived", {})
        return {k: x for k, x in before.items() if k not in OWN and k in choice.defaults} | {"return_span": 0} | wanted

    def check(self, data: Dataset) -> None:
        policy, space = self.policy, data.action_space
        if data.fields != policy.fields or not fits_in(space, policy.actions):
            raise UserError(
                f"--init continues a run on {describe(policy.fields)} and {policy.actions}, and {data.label} has "
                f"{describe(data.fields)} and {space}."
            )
        if isinstance(space, Box) and "action_low" in data.metadata.get("limits", {}) and space != policy.actions:
            raise UserError("--init keeps the first run's bounds on the actions. Leave the new ones out.")

    def start(self, engine: Engine, fresh: Carry) -> Carry:
        """Optimisers and counters start anew: a schedule that has run out would learn nothing."""
        seed = checkpoint.read(0, Path(self.file).parent)
        try:
            old = checkpoint.restore(engine, seed)[0].state
        except UserError as error:
            raise UserError("--init needs the networks of the first run, and these settings give others.") from error

        def continued(before: Any, now: Any) -> Any:
            if isinstance(before, Trainable):
                return Trainable(before.net, now.optimiser_state)
            return before if jnp.issubdtype(before.dtype, jnp.floating) else now

        return fresh._replace(
            state=jax.tree.map(continued, old, fresh.state, is_leaf=lambda x: isinstance(x, Trainable))
        )
