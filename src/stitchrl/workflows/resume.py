"""Whether a command may carry on in an existing run folder."""

import hashlib
import json
from typing import Any

from ..catalogue import ogbench
from ..errors import UserError
from ..training.run import Run

FREE = ("steps", "checkpoint_seconds")  # Settings that do not change what any update computes.


def identity(config: dict[str, Any]) -> dict[str, Any]:
    """Everything that must stay the same, by the name that a refusal gives it."""
    name = ogbench.parse(config["dataset"]["name"])
    labels = {"the dataset's labels": name.form} if name and name.form else {}  # Its tasks share one file.
    return (
        labels
        | {
            "the algorithm": config["algorithm"]["name"],
            "the algorithm's file (sha256)": config["algorithm"]["sha256"],
            "the dataset (sha256)": config["dataset"]["sha256"],
            "the validation split (sha256)": config["dataset"]["validation_sha256"],
            "--env": config["env"],
            "--preset": config["preset"],
            "--plan": config["plan"],
            "--precision": config["precision"],
            "--seed": config["seeds"][0],
        }
        | {name: value for name, value in config["settings"].items() if name not in FREE}
    )


def fingerprint(config: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(identity(config), sort_keys=True).encode()).hexdigest()[:8]


def check(run: Run, stored: dict[str, Any], config: dict[str, Any]) -> None:
    if stored["kind"] != "train":
        raise UserError(f"{run.path} holds an evaluation. Choose another --out.")
    before, now = identity(stored), identity(config)
    changed = [name for name in now | before if before.get(name) != now.get(name)]
    steps = stored["settings"]["steps"]
    if changed == ["schedule_steps"] and before["schedule_steps"] == steps:
        raise UserError(
            f"{run.path} cannot be resumed with other --steps: its learning rate's schedule was laid out for "
            f"{steps:,} (schedule_steps). Choose another --out."
        )
    if changed:
        details = "; ".join(f"{name} was {before.get(name)} and is now {now.get(name)}" for name in changed)
        raise UserError(f"{run.path} holds a different run: {details}. Repeat its settings, or choose another --out.")
    for flag, had, has in (
        ("--steps", steps, config["settings"]["steps"]),
        ("--seeds", len(stored["seeds"]), len(config["seeds"])),
    ):
        if has < had:
            raise UserError(
                f"{run.path} has {flag} {had}, and a run can only grow. Ask for as many, or choose another --out."
            )
