"""Everything about a training run that is settled, and checked, before anything is compiled or written."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from .. import settings as settings_module
from .. import user_code
from ..algorithms import ALGORITHMS, Algorithm, Budget, Rollouts, Spec
from ..algorithms.protocol import phases_of
from ..catalogue import datasets
from ..data import Dataset, things
from ..data.spaces import Box, width
from ..data.tables.columns import Columns
from ..errors import UserError, unknown
from ..nn import precision as precision_module
from ..policies.learned import Units
from ..training.run import Run, as_json
from ..training.streaming import should_stream
from . import auto, configure, fitting, held_out, resume
from .continuing import Predecessor
from .data import checked, describe_dataset, open_any, open_like
from .policies import NO_DISTANCE

PRECISIONS = ("auto", "float32", "bfloat16")
MAX_SEEDS = 1000


@dataclass
class Prepared:
    run: Run
    record: dict[str, Any]  # Its config.
    learner: Algorithm
    settings: configure.RunSettings
    budget: Budget
    whole: Dataset | None  # As it was read,
    data: Dataset | None  # and as it trains.
    held: dict[str, Any]
    seen: np.ndarray | None  # Fingerprints of the episodes that it trains on.
    about: dict[str, Any]
    units: Units
    spec: Spec
    scorer: Any
    unscored: str
    before: Predecessor | None
    source: bytes | None  # Of the user's own algorithm.
    save_replay: bool
    any_precision: bool

    def check_folder(self) -> None:
        if (stored := self.run.config()) is None:
            return self.run.check_unused()
        if self.any_precision:  # A run keeps the precision that it began with, even on another machine.
            self.record["precision"] = stored.get("precision")
        scheduled = [phase.name for phase in phases_of(self.learner, self.budget) if phase.scheduled]
        resume.check(self.run, stored, self.record, scheduled)


def prepare(
    algorithm: Any,
    dataset: Any,
    kept: dict[Any, Any],
    /,
    *,
    preset: str,
    config: str | Path | None,
    env: Any,
    seed: int | None,
    seeds: int,
    source: str | None,
    plan: bool,
    precision: str,
    save_replay: bool,
    columns: str | Path | Mapping[str, Any] | None,
    init: Any,
    out: str | Path | None,
    **settings: Any,
) -> Prepared:
    """The arguments are `train`'s. `kept` carries what was read and split to the next call with the same dataset."""
    automatic = isinstance(algorithm, str) and algorithm.lower() == "auto"
    choice = configure.choose("gcivl" if automatic else algorithm)
    if precision not in PRECISIONS:
        raise unknown("precision", precision, PRECISIONS, f"The choices are {', '.join(PRECISIONS)}.")
    if automatic and (init is not None or _is_environment(dataset, choice)):
        raise UserError("auto starts afresh, on a dataset. For --init or an environment, name the algorithm.")
    mapping = {name: settings.pop(name) for name in vars(Columns()).keys() & settings.keys() - choice.defaults.keys()}
    twin = None if choice.sha256 or choice.own_values else ALGORITHMS.get(f"discrete_{choice.name}")
    written = configure.written_in(config)
    if not (twin or automatic):  # A misspelt setting need not wait for the data.
        configure.requested(choice, config, written, settings)
    before = None if init is None else Predecessor(init, choice)
    reading = Columns.of(columns, mapping)
    if (key := repr((source, reading))) not in kept:
        kept[key] = _data(choice, dataset, source, reading, before)
    whole = data = kept[key]
    if data and twin and not isinstance(data.action_space, Box):
        choice = configure.choose(twin)
    choice = auto.choose(data, preset, plan) if automatic else choice
    if plan and not choice.default.batch.has_goals:
        raise UserError(NO_DISTANCE)
    origin = data or (dataset if isinstance(dataset, str) else "")
    wanted, file_seed = configure.requested(choice, config, written, settings, configure.preset_name(origin))
    wanted = before.settings(choice, wanted) if before else wanted
    seed = (file_seed or 0) if seed is None else seed
    if not (1 <= seeds <= MAX_SEEDS and 0 <= seed < 2**31):
        raise UserError(f"--seeds must be from 1 to {MAX_SEEDS}, and --seed from 0 to 2**31 - 1.")
    if not data and "online_steps" in wanted:
        wanted = {"steps": wanted.pop("online_steps")} | wanted
    learner, run_settings = configure.resolve(choice, origin, preset, wanted)
    changed = _changed(choice, origin, preset, wanted, learner, run_settings)
    run_settings = auto.timed(choice, run_settings, wanted)
    image = fitting.image_of(data, None, run_settings, plan) if data else {}
    if env is None and data and out:
        env = resume.own_environment(Run(out), data)
    budget, scorer, unscored = (
        _on_dataset(choice, data, env, run_settings) if data else _from_scratch(choice, dataset, env, run_settings)
    )
    image = image if data else fitting.image_of(None, scorer, run_settings, plan)
    if save_replay and (not budget.online_steps or isinstance(learner.batch, Rollouts)):
        raise UserError("--save-replay needs a run with a replay buffer: sac in an environment, or --online-steps.")
    if plan and run_settings.history:
        raise UserError("--plan compares single observations, and cannot have a --history.")
    if run_settings.holdout is None:
        run_settings = replace(run_settings, holdout=_holdout(data, run_settings, bool(scorer), out))
    record = as_json(
        {
            "kind": "train",
            "algorithm": {"name": choice.name, "sha256": choice.sha256},
            "dataset": data and describe_dataset(data),
            "env": scorer and scorer.environment.record(),
            "preset": preset,
            "plan": plan,
            "precision": precision_module.resolve(precision),
            "seeds": list(range(seed, seed + seeds)),
            "phases": {phase.name: phase.steps for phase in phases_of(learner, budget)},
            "settings": settings_module.flatten(run_settings) | settings_module.flatten(learner),
            "changed": changed,
        }
        | ({"init": before.record()} if before else {})
        | ({"auto": auto.record(choice, run_settings)} if automatic else {})
    )
    label = (data.provenance.name or Path(data.provenance.path).stem or "data") if data else scorer.environment.name
    run = Run(out or Path("runs") / f"{choice.name}-{re.sub('[/:]', '-', label)}-{resume.fingerprint(record)}")
    held: dict[str, Any] = {}
    about, seen = dict[str, Any](), None
    if data:
        if (key, run_settings.holdout) not in kept:
            kept[key, run_settings.holdout] = _trained_part(data, run_settings.holdout or 0)
        data, held, about, seen = kept[key, run_settings.holdout]
    if held:
        record["held_out"] = {"episodes": len(held["episodes"]), "which": held["which"]}
        data = data if learner.batch.usable(data.validation or data).any() else replace(data, validation=None)
    if data:
        learner, data, record["derived"] = fitting.fitted_to(learner, data, run_settings)
    units = fitting.units_for(data, run_settings, scorer)
    if before:
        units = replace(before.policy.units, max_change=units.max_change)
    spec = fitting.spec_for(learner, data, run_settings, units, width((data or scorer).fields), image)
    if plan and not (hasattr(learner, "distance") or run_settings.planner.maps(spec.goal_columns, spec.goal_size)):
        raise UserError(NO_DISTANCE)
    if plan and data and run_settings.planner.graph == "changes":
        things.required(data, "planner.graph changes")
    getattr(learner, "check", lambda _: None)(spec)
    record["transforms"] = fitting.transforms(learner, run_settings, units, spec, "table" in about)
    parts = whole, data, held, seen, about, units, spec, scorer, unscored, before, choice.source, save_replay
    return Prepared(run, record, learner, run_settings, budget, *parts, precision == "auto")


def _trained_part(data: Dataset, holdout: float) -> tuple[Dataset, dict[str, Any], dict[str, Any], np.ndarray | None]:
    data, held = held_out.split(data, holdout) if holdout else (data, {})
    about = fitting.for_policies(data)
    return data, held, about, None if data.rewards is None or "images" in about else held_out.fingerprints(data)


def _changed(
    choice: configure.Choice, data: Dataset | str, preset: str, wanted: dict[str, Any], *resolved: Any
) -> dict[str, Any]:
    """The settings that the user gave, where they differ from the preset's."""
    online = {"online_steps": resolved[1].online_steps}  # It chooses between two presets.
    usual, now = (
        settings_module.flatten(learner) | settings_module.flatten(run)
        for learner, run in (configure.resolve(choice, data, preset, online), resolved)
    )
    usual |= {"schedule_steps": now["steps"], "online_steps": 0}
    return {name: now[name] for name in wanted if name in now and now[name] != usual.get(name)}


def _data(
    choice: configure.Choice, given: Any, source: str | None, columns: Columns, before: Predecessor | None
) -> Dataset | None:
    if _is_environment(given, choice):
        if before or columns.given():
            raise UserError("--init and the flags for columns need a dataset, and this is an environment.")
        return None
    if before is None:
        return checked(open_any(given, source, columns))
    data = open_like(given, source, columns, before.columns, before.schema)
    before.check(data)
    return data


def _holdout(data: Dataset | None, run: configure.RunSettings, scored: bool, out: str | Path | None) -> float:
    """A run that exists keeps its own. Data that stays on disk is not copied apart."""
    if stored := out and Run(out).config():
        return stored.get("settings", {}).get("holdout", 0.0)
    return held_out.usual_share(data, scored) if data and not should_stream(data, run.memory_gb) else 0.0


def _on_dataset(
    choice: configure.Choice, data: Dataset, env: Any, run: configure.RunSettings
) -> tuple[Budget, Any, str]:
    """How long to train, the scorer, and if there is none the reason."""
    fitting.require_fit(choice, data.label, data, None, bool(run.online_steps))
    scorer, unscored = fitting.scorer_for(data, env, run.eval_episodes, choice.default.batch.has_goals)
    if run.online_steps and not scorer:
        raise UserError(f"--online-steps needs an environment, and there is none: {unscored}. Name one with --env.")
    return Budget(run.steps, run.online_steps), scorer, unscored


def _from_scratch(
    choice: configure.Choice, given: Any, env: Any, run: configure.RunSettings
) -> tuple[Budget, Any, str]:
    if env is not None:
        raise UserError("This run learns in the environment that it was given, and is scored there. Drop --env.")
    scorer = fitting.scorer_in(given, run.eval_episodes)
    fitting.require_fit(choice, scorer.environment.name, None, scorer, True)
    return Budget(0, run.steps), scorer, ""


def _is_environment(given: Any, choice: configure.Choice) -> bool:
    if not isinstance(given, str):
        return callable(given)
    if user_code.names_file(given):
        return True
    if Path(given).expanduser().exists() or datasets.is_published(given):
        return False
    if getattr(choice.default, "from_scratch", False) and re.fullmatch(r"[A-Z]\w*-v\d+", given):
        return True  # It looks like one of Gymnasium's, so a misspelling is looked for among those.
    from ..catalogue import environments

    return environments.is_id(given)
