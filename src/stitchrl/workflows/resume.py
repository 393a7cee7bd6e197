"""Whether a command may carry on in an existing run folder."""

import hashlib
import json
from typing import Any

from ..catalogue import ogbench
from ..data import Dataset
from ..errors import UserError
from ..training.run import Run

# No update depends on these.
FREE = ("steps", "online_steps", "checkpoint_seconds", "snapshots", "memory_gb", "planner.graph", "planner.ahead")
# Settings that older runs lack, with the values under which they change nothing. Those values do not count.
ADDED: dict[str, Any] = {"return_span": 0.0, "slow_goals": 0.0, "still_goals": 0.0, "average_steps": 0}
ADDED |= {"history": 0, "holdout": 0.0, "relative_goals": False, "goal_bearing": False, "batch.one_change": False}
ADDED |= {"pixels.encoder": "impala_small", "pixels.frames": 1, "pixels.shift_probability": 0.0}
ADDED_TO: dict[str, dict[str, Any]] = {
    "iql": {"actor_lr": None, "value_lr": None, "exploration": 0.03},
    "gcbc": {"guidance": 0.0},
}


def identity(config: dict[str, Any]) -> dict[str, Any]:
    """Everything that must stay the same, by the name that a refusal gives it."""
    data, added = config["dataset"] or {}, ADDED | ADDED_TO.get(config["algorithm"]["name"], {})
    name = ogbench.parse(data.get("name", ""))
    labels = {"the dataset's labels": name.form} if name and name.form else {}  # Its tasks share one file.
    labels |= {"--columns": data["columns"]} if "columns" in data else {}
    labels |= {"--init": config["init"]["sha256"]} if "init" in config else {}
    settings = {k: x for k, x in config["settings"].items() if k not in FREE and (k, x) not in added.items()}
    return labels | {
        "the algorithm": config["algorithm"]["name"],
        "the algorithm's file (sha256)": config["algorithm"]["sha256"],
        "the dataset (sha256)": data.get("sha256"),
        "the validation split (sha256)": data.get("validation_sha256"),
        "--env": config["env"],
        "--preset": config["preset"],
        "--plan": config["plan"],
        "--precision": config["precision"],
        "--seed": config["seeds"][0],
        **settings,
    }


def fingerprint(config: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(identity(config), sort_keys=True).encode()).hexdigest()[:8]


def own_environment(run: Run, dataset: Dataset) -> Any:
    """A run keeps the environment that it began with, or its lack of one, though its dataset now has another."""
    stored = run.config() or {}
    began_as = stored.get("dataset") or {}
    if stored.get("kind") != "train" or began_as.get("sha256") != dataset.provenance.sha256:
        return None
    if stored["env"] is None:
        return "none" if began_as["name"] != dataset.provenance.name else None
    from ..catalogue import environments  # Only now, since it loads Gymnasium.

    recorded = dataset.metadata.get("eval_env") or dataset.metadata.get("env") or {}
    return environments.stored(stored["env"])[0] if stored["env"]["id"] == recorded.get("id") else None


def check(run: Run, stored: dict[str, Any], config: dict[str, Any], scheduled: list[str]) -> None:
    """`scheduled` names the phases whose updates depend on their length."""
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
        ("--online-steps", stored["settings"].get("online_steps", 0), config["settings"]["online_steps"]),
        ("--seeds", len(stored["seeds"]), len(config["seeds"])),
    ):
        if has < had:
            raise UserError(
                f"{run.path} has {flag} {had}, and a run can only grow. Ask for as many, or choose another --out."
            )
    phases = stored.get("phases", {"offline": steps})
    for name, length in phases.items():
        if config["phases"].get(name) != length and (name in scheduled or name != list(phases)[-1]):
            reason = "its schedule was laid out for them" if name in scheduled else "another phase follows it"
            raise UserError(
                f"{run.path} has {length:,} steps in its {name} phase, which cannot change because {reason}. "
                "Choose another --out."
            )
