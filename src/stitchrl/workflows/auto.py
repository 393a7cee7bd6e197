"""`train auto`: an algorithm and its settings from properties of the data. Its name plays no part."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from .. import files
from ..data import Dataset, things
from ..data.doctor import DETERMINED, Doctor
from ..data.spaces import Box, image_fields, width
from ..policies.routes import MOST_COLUMNS
from ..training.checkpoint import Progress
from . import configure
from .goal_columns import habits
from .output import say
from .policies import POLICY_FILE

MANY_JOINTS = 12  # Such a body needs a larger network, and takes long to turn, so its goals must be further off.
SLOW = 0.5
SNAPSHOTS, FEWEST_EPISODES = 5, 20
Pick = tuple[
    str, str, dict[str, Any], dict[str, Any]
]  # The algorithm, why, its settings, and more for the quick preset.

POINT = {"steps": 10_000}
WALKING: dict[str, Any] = {"steps": 60_000, "average_steps": 2000}
STEERING = WALKING | {"steps": 100_000, "hidden": [192] * 3}
LIMBS = WALKING | {"steps": 120_000, "hidden": [256] * 3}
CARRYING = LIMBS | {"input_scale": 1.0}
PRESSING = CARRYING | {"steps": 40_000, "eval_noise": 0.2}  # Noise frees a hand that hovers.
FAR = {"steps": 60_000, "discount": 0.99, "batch.actor_goals.geometric": False}
HANDLING = FAR | WALKING | {"standardize": False, "input_scale": 1.0, "eval_noise": 0.3, "hidden": [192] * 3}


def choose(data: Dataset | None, preset: str, plan: bool) -> configure.Choice:
    assert data
    demonstrations = (
        "table" in data.metadata or data.terminated.any() or data.provenance.format in ("robomimic", "rlds")
    )
    if plan or (data.rewards is None and not demonstrations):
        first, (name, why, own, quick) = (
            "Any later state can be a goal, so it needs no rewards.",
            _for_goals(data, plan),
        )
    elif data.rewards is None:
        first, (name, why, own, quick) = "There are no rewards.", ("bc", "The episodes are demonstrations.", {}, {})
    else:
        first, (name, why, own, quick) = "There are rewards.", _for_rewards(data)
    reasons = [first, f"{why} So: {name}."]
    if (
        data.rewards is not None
        and not plan
        and data.episodes >= FEWEST_EPISODES
        and not image_fields(data.observations)
    ):
        own |= {"snapshots": True} | ({} if data.validation else {"holdout": 0.1})
        reasons.append("Off-policy evaluation on the data will choose among its snapshots.")
    return replace(configure.choose(name), reasons=tuple(reasons), suited=own | (quick if preset == "quick" else {}))


def _for_goals(data: Dataset, plan: bool) -> Pick:
    size, space = width(data.fields), data.action_space
    if image_fields(data.observations):
        return "gcbc", "With images, cloning learns most in a short time.", {}, {"steps": 10_000}
    if size <= MOST_COLUMNS:
        return _for_place(f"An observation is a place of {size} numbers.", {}, POINT, plan, (12, 10))
    if (found := things.find(data)).columns:
        why = f"{len(found.columns)} of the {size} columns are things that lie still until they are handled."
        if plan:
            own = {"batch.one_change": True, "planner.graph": "changes", "standardize": True, "goal_offset": 2.0}
            why += " The planner orders the changes, so the policy need only learn to make one."
            return "gcbc", why, own | {"guidance": 0.3}, PRESSING if found.switch.all() else CARRYING
        if isinstance(space, Box):
            return "gciql", why, {"still_goals": things.STILL, "alpha": 0.03 if _is_noisy(data) else 1.0}, HANDLING
    order = np.argsort(pace := habits(data)[0])
    pace = pace[order]
    if pace[1] >= SLOW:
        return "gcivl", "No columns stand out, so a goal is a whole observation.", {}, WALKING
    # A second place, such as a ball's, counts. A heading, which is slow too, does not.
    second = size > 4 and pace[3] < SLOW and not things.turns(data.vectors(slice(1000)))[order[2:4]].any()
    count = 4 if second and pace[4] * pace[1] > pace[3] * pace[2] else 2
    own = {"slow_goals": float(f"{min(pace[count - 1] * pace[count], SLOW**2) ** 0.5:.4g}")}
    why = f"{count} of the {size} columns change slowest, as places do beside a pose, so goals are those."
    if count > MOST_COLUMNS:
        return "gcivl", f"{why} They are too many to map.", own, WALKING if plan else WALKING | FAR
    many = space.size > MANY_JOINTS
    quick = LIMBS if many else STEERING if plan else WALKING
    own |= {"guidance": 0.5, "goal_bearing": many} if plan else {}
    return _for_place(why, own, quick, plan, (60, 40) if many else (25, 12))


def _for_place(why: str, own: dict[str, Any], quick: dict[str, Any], plan: bool, steps: tuple[int, int]) -> Pick:
    """`steps` are how far ahead goals lie in training, and how far the planner aims."""
    if not plan:
        return "gcivl", f"{why} With no planner, values must carry it to far goals.", own, quick | FAR
    own |= {"relative_goals": True, "goal_offset": 2.0, "standardize": True, "input_scale": 3.0, "planner.every": 2}
    own |= {"batch.actor_goals.geometric": True, "batch.actor_goals.horizon": steps[0], "planner.ahead": steps[1]}
    why += " The planner maps the places, so the policy need only learn to head for a near one."
    return "gcbc", why, own, quick


def _is_noisy(data: Dataset) -> bool:
    """Whether an action says little of the next. Smooth data covers few actions, so a policy must stay near them."""
    actions = data.actions[:100_000].reshape(-1, data.action_space.size)
    return bool(np.square(np.diff(actions, axis=0)).mean() > 0.5 * actions.var(0).mean())


def _for_rewards(data: Dataset) -> Pick:
    assert data.rewards is not None and data.returns is not None
    variation = Doctor(data).variation()
    if variation is not None and variation < DETERMINED:
        return "bc", "The observation all but decides the action, so the logs can only be imitated.", {}, {}
    if not isinstance(data.action_space, Box):
        return "discrete_cql", "The actions are discrete.", {}, {}
    paid = data.rewards[data.logged] != 0
    if (
        paid.mean() < 0.1
        and data.terminated.any()
        and (data.rewards[data.starts + data.lengths - 1][data.terminated] > 0).all()
    ):
        own = {"batch.reward_shift": -float(data.rewards.max()), "expectile": 0.9, "inverse_temperature": 10.0}
        return (
            "iql",
            "Rewards are rare and end an episode, so each step gets a cost, and values look far ahead.",
            own,
            {},
        )
    own = {"return_span": 1000.0} if np.ptp(data.returns) else {}
    return "iql", "The actions are continuous and vary, and rewards are scaled by the spread of the returns.", own, {}


def timed(choice: configure.Choice, run: configure.RunSettings, wanted: dict[str, Any]) -> configure.RunSettings:
    """With a few snapshots to choose among."""
    selects = choice.suited.get("snapshots") and "eval_every" not in wanted
    return replace(run, eval_every=max(1, run.steps // SNAPSHOTS)) if selects else run


def record(choice: configure.Choice, run: configure.RunSettings) -> dict[str, Any]:
    selects = bool(choice.suited.get("snapshots") and run.snapshots and not run.online_steps)
    return {"reasons": list(choice.reasons), "settings": choice.suited, "selects": selects}


def select(data: Any, config: dict[str, Any], progress: Progress) -> int:
    """No score from an environment is looked at."""
    from .offline import evaluate_offline

    file, snapshots = progress.folder / "selection.json", sorted(progress.folder.glob("snapshots/*.safetensors"))
    if not file.exists() or json.loads(file.read_text())["steps"] != progress.step:
        steps = min(config["settings"]["steps"], 15_000)
        found = evaluate_offline(data, snapshots, estimator="mb_ff", members=2, steps=steps, seed=progress.seed % 2**24)
        values = {int(row["name"].rpartition("-")[2]): row["selection_value"] for row in found.policies}
        files.write_json(file, {"steps": progress.step, "chosen": next(iter(values)), "values": values})
    step = json.loads(file.read_text())["chosen"]
    files.write(progress.folder / POLICY_FILE, next(x for x in snapshots if int(x.stem[5:]) == step).read_bytes())
    say(f"Seed {progress.seed}: off-policy evaluation chose the snapshot of step {step:,}.")
    return step
