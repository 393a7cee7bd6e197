"""Fitting a dataset to an environment and to an algorithm: which environment scores it, and in what units it trains."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .. import settings
from ..algorithms import ALGORITHMS, Algorithm, Rollouts
from ..algorithms.protocol import has_online_phase
from ..catalogue import datasets, relabel
from ..data.checks import locate, rows_where
from ..data.dataset import Dataset, blocks
from ..data.spaces import MASK, ActionSpace, Box, Fields, describe, image_fields, leaves, width
from ..data.tables.schema import Schema, counts
from ..errors import UserError
from ..nn import Spec
from ..policies.learned import Units
from .configure import Choice, RunSettings
from .goal_columns import for_goals

MAX_CHOICES = 100_000
FAR = 2.0  # Logged actions may overshoot their bounds, as unclipped noise does. Most of them this far out is a mistake.


def scorer_in(environment: Any, episodes: int) -> Any:
    """For a run with no dataset."""
    from ..catalogue import environments
    from ..evaluation.scoring import Scorer

    return Scorer(environments.named(environment), episodes)


def images_in(dataset: Dataset | None, scorer: Any) -> Fields:
    return image_fields(dataset.observations) if dataset else scorer.images


def scorer_for(dataset: Dataset, env: Any, episodes: int, needs_goal: bool) -> tuple[Any, str]:
    """The scorer for a run, or None and the reason. `env` is what the user gave: None, "none" or an environment."""
    if isinstance(env, str) and env.lower() == "none":
        return None, "--env none"
    if env is None and not (dataset.provenance.name or dataset.metadata.keys() & {"env", "eval_env"}):
        return None, "the dataset records no environment"  # Known without loading Gymnasium.
    from ..catalogue import environments
    from ..evaluation.scoring import Scorer

    environment, reason = environments.of_dataset(dataset) if env is None else (environments.named(env), "")
    if environment is None:
        return None, reason
    if refusal := environments.mismatch(dataset.label, datasets.env_id(dataset), environment):
        raise UserError(refusal)
    scorer = Scorer(environment, episodes)
    if needs_goal and env is None and not scorer.goal_fields:
        return None, f"its environment, {environment.name}, sets no goals for a goal-conditioned policy"
    if (schema := Schema.stored(dataset.metadata.get("table"))) and not all(
        counts(f) for f in schema.actions if f.labels
    ):
        raise UserError(
            f"The actions of {dataset.label} are labels, and an environment takes numbers. Leave --env out, or if they "
            "are amounts, give --continuous."
        )
    scorer.check(dataset.label, dataset.fields, dataset.action_space, needs_goal)
    return scorer, ""


def image_of(dataset: Dataset | None, scorer: Any, run: RunSettings, plan: bool) -> dict[str, Any]:
    """What `Spec` says of images. What cannot be done with them, or without them, is refused."""
    fields, label = (dataset or scorer).fields, dataset.label if dataset else scorer.environment.name
    if not ((images := images_in(dataset, scorer)) and dataset) and (
        run.pixels.frames > 1 or run.pixels.shift_probability
    ):
        raise UserError(
            "pixels.frames and pixels.shift_probability are for a dataset of images, and this run has none."
        )
    if not images:
        return {}
    if any(len(shape) > 3 for shape in images.values()):
        raise UserError(f"{label}: 'observations' hold {describe(fields)}. An image must be height x width x channels.")
    if flag := "--plan" if plan else "--online-steps" if run.online_steps else "":
        raise UserError(f"{flag} takes vectors, and {label} holds images. Leave it out.")
    parts = tuple((*shape, 1)[:3] if name in images else (math.prod(shape),) for name, shape in fields.items())
    shapes = (
        {"image": (run.pixels.frames,), "parts": parts} if len(parts) > 1 else {"image": (run.pixels.frames, *parts[0])}
    )
    return shapes | {"encoder": run.pixels.encoder}


def require_fit(choice: Choice, label: str, dataset: Dataset | None, scorer: Any, online: bool) -> None:
    """Refuse an algorithm that cannot do the job, and name those that can."""
    kind = "continuous" if isinstance(dataset.action_space if dataset else scorer.actions, Box) else "discrete"

    def objection(algorithm: Any) -> str:
        if dataset is None and not getattr(algorithm, "from_scratch", False):
            return f"learns from a dataset, and {label} is an environment"
        if dataset is not None and type(algorithm.batch) is Rollouts:
            return f"learns only in an environment, and {label} is a dataset"
        if getattr(algorithm, "actions", kind) != kind:
            return f"needs {algorithm.actions} actions, and {label} has {kind} ones"
        if dataset is not None and dataset.rewards is None and algorithm.batch.needs_rewards:
            return f"learns from rewards, and {label} has no 'rewards'"
        if images_in(dataset, scorer) and not getattr(algorithm, "takes_images", True):
            return f"takes vectors only, and {label} holds images"
        if dataset is None and scorer.images and not isinstance(algorithm.batch, Rollouts):
            return f"has a replay buffer, which takes vectors only, and {label} gives images"
        if online and not has_online_phase(algorithm):
            return "has no online phase for --online-steps"
        return ""

    if reason := objection(choice.default):
        others = ", ".join(name for name, cls in ALGORITHMS.items() if not objection(cls()))
        raise UserError(f"{choice.name} {reason}. These fit: {others or 'none'}.")


def fitted_to(algorithm: Algorithm, dataset: Dataset, run: RunSettings) -> tuple[Algorithm, Dataset, dict[str, Any]]:
    """The algorithm and the data as they train, and the settings that follow from the data."""
    derived: dict[str, Any] = {}
    if run.return_span:
        scale, returns = getattr(algorithm.batch, "reward_scale", None), dataset.returns
        if scale is None or returns is None or not np.ptp(returns):
            raise UserError("return_span needs an algorithm that learns from rewards, and returns that differ.")
        derived["batch.reward_scale"] = scale * run.return_span / float(np.ptp(returns))
        algorithm = settings.replace(algorithm, derived)
    if algorithm.batch.needs_rewards and not algorithm.batch.needs_whole_episodes:
        dataset = relabel.ended_at_successes(dataset)
    dataset = getattr(algorithm, "prepare", lambda unchanged: unchanged)(dataset)
    found: dict[str, Any] = getattr(algorithm, "adapt", lambda _: {})(dataset)
    derived |= {name: value for name, value in found.items() if getattr(algorithm, name) is None}
    return settings.replace(algorithm, derived), dataset, derived


def units_for(dataset: Dataset | None, run: RunSettings, scorer: Any) -> Units:
    actions = scorer and scorer.actions
    if isinstance(actions, Box) and not np.isfinite([actions.low, actions.high]).all():
        actions = None
    if dataset is None:
        if actions is None:
            raise UserError("The environment's actions have no bounds. Give its action space finite ones.")
        if run.standardize or run.return_span:
            raise UserError("standardize and return_span take their figures from a dataset, and this run has none.")
        size = width(scorer.fields)
    else:
        if "action_low" in dataset.metadata.get("limits", {}):
            actions = None
        actions, size = actions or dataset.action_space, width(dataset.fields)
        _check_actions(dataset, actions)
    images, fields = images_in(dataset, scorer), (dataset or scorer).fields
    shift, scale = np.zeros(1 if images == fields else size), np.full(1, 1 / 255)
    if images != fields:
        vector = np.repeat([name not in images for name in fields], list(map(math.prod, fields.values())))
        scale = np.where(vector, 1, scale)
        if dataset and run.standardize:
            vectors = {name: array for name, array in leaves(dataset.observations).items() if name not in images}
            mean, deviation = replace(dataset, observations=vectors).moments()
            shift[vector], scale[vector] = mean, 1 / (deviation + 1e-3)
            if schema := Schema.stored(dataset.metadata.get("table")):  # A rare label would become a huge number.
                label = np.repeat([bool(f.labels) for f in schema.observations], [f.width for f in schema.observations])
                scale = np.where(label | (deviation == 0), 1, 1 / (deviation + 1e-6 * np.abs(mean) + 1e-30))
                shift[label] = 0
    limit = tuple(dataset.metadata.get("limits", {}).get("max_change", ())) if dataset else ()
    if (run.history or limit) and (run.online_steps or not dataset or images):
        raise UserError(
            "--history and --max-change are for learning offline from vectors. For images, see pixels.frames."
        )
    return Units(shift.astype(np.float32), (run.input_scale * scale).astype(np.float32), actions, run.history, limit)  # type: ignore[arg-type]


def spec_for(
    algorithm: Algorithm, dataset: Dataset | None, run: RunSettings, units: Units, size: int, image: dict[str, Any]
) -> Spec:
    """`size` is the width of one observation."""
    size, choices, goals = (
        units.obs_size(size) * run.pixels.frames,
        getattr(units.actions, "choices", ()),
        algorithm.batch.has_goals,
    )
    spec = Spec(size, units.actions.size, bool(choices), size * goals, choices=choices if len(choices) > 1 else ())
    if image:
        return replace(spec, **image)
    if dataset and goals:
        return for_goals(spec, dataset, run, algorithm.batch, units)
    return replace(spec, goal_offset=run.goal_offset, relative=run.relative_goals and goals)


def _check_actions(dataset: Dataset, actions: ActionSpace) -> None:
    if isinstance(actions, Box):
        low, high = np.array(actions.low), np.array(actions.high)
        table = dataset.actions.reshape(len(dataset.actions), -1)
        far = rows_where(table, lambda block: np.abs(block - (low + high) / 2) > FAR * (high - low) / 2)
        if len(far := far[dataset.logged[far]]) > dataset.steps / 2:
            key, row = locate(dataset, "actions", int(far[0]))
            raise UserError(
                f"{dataset.label}: '{key}', row {row} and {len(far) - 1} more, lie far outside the bounds "
                f"{low.min():g} to {high.max():g}. Save them in the environment's units, or name another --env."
            )
    elif actions.size > MAX_CHOICES:
        raise UserError(
            f"{dataset.label}: 'actions' would be {actions}, and the limit is {MAX_CHOICES:,}. "
            "Save continuous actions as floats."
        )
    elif MASK in dataset.extras and (shape := dataset.extras[MASK].shape[1:]) != (actions.size,):
        raise UserError(f"{dataset.label}: '{MASK}' has shape {shape} a row, but the actions are {actions}.")


def transforms(algorithm: Algorithm, run: RunSettings, units: Units, spec: Spec, table: bool) -> dict[str, str]:
    """What is done to the data on its way into the networks."""
    obs = "(obs - mean) / (deviation + 0.001)" if run.standardize else "obs"
    obs = obs.replace("(deviation + 0.001)", "deviation") if table else obs
    obs = f"(images / 255, otherwise {obs})" if spec.parts else "obs / 255" if spec.image else obs
    obs = f"{run.input_scale:g} * " * (run.input_scale != 1) + obs
    found = {"observations": "unchanged" if obs == "obs" else obs}
    if units.history:
        found["history"] = f"the last {units.history} observations and actions"
    if spec.goal_columns:
        found["goals"] = f"only columns {', '.join(map(str, spec.goal_columns))}"
    if spec.relative:
        found["goals"] = f"{found.get('goals', 'all columns')}, relative to the observation"
    if algorithm.batch.needs_rewards:
        scale, shift = getattr(algorithm.batch, "reward_scale", 1), getattr(algorithm.batch, "reward_shift", 0)
        reward = (
            f"{scale:g} * " * (scale != 1) + "reward" + f" {'-' if shift < 0 else '+'} {abs(shift):g}" * (shift != 0)
        )
        found["rewards"] = "unchanged" if reward == "reward" else reward
    if isinstance(box := units.actions, Box):
        unit = set(box.low) == {-1} and set(box.high) == {1}
        found["actions"] = "unchanged" if unit else f"from their bounds ({min(box.low):g} to {max(box.high):g}) to ±1"
    return found


def for_policies(dataset: Dataset) -> dict[str, Any]:
    """What a policy must know of its data to be exported, or to act on a table."""
    about: dict[str, Any] = {"images": list(images)} if (images := image_fields(dataset.observations)) else {}
    about |= {"masked": True} if MASK in dataset.extras and dataset.actions.dtype.kind != "f" else {}
    if schema := Schema.stored(dataset.metadata.get("table")):
        about["table"] = schema.record()
    if not (images or dataset.provenance.name):
        parts = (dataset.vectors(rows) for rows in blocks(*leaves(dataset.observations).values()))
        extremes = np.array([(part.min(0), part.max(0)) for part in parts])
        about["ranges"] = np.stack([extremes[:, 0].min(0), extremes[:, 1].max(0)], axis=1).tolist()
    return about
