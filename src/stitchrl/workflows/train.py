"""`train`: a dataset or an environment in, a trained and scored policy out."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from .. import files, machine, user_code
from .. import settings as settings_module
from ..algorithms import ALGORITHMS, Budget, Rollouts
from ..algorithms.protocol import phases_of
from ..catalogue import datasets
from ..data import Dataset
from ..data.spaces import Box, width
from ..data.tables.columns import Columns
from ..errors import UserError, unknown
from ..nn import precision as precision_module
from ..policies import saving
from ..training import checkpoint, compile_cache, provenance, trackers
from ..training.debug import DebugEngine
from ..training.engine import Engine
from ..training.run import Run, as_json
from ..training.streaming import StreamingEngine, should_stream
from . import configure, fitting, held_out, resume
from .continuing import Predecessor
from .data import checked, describe_dataset, open_any, open_like
from .execution import Training
from .output import Result, logging_to
from .policies import NO_DISTANCE, run_of

PRECISIONS = ("auto", "float32", "bfloat16")
MAX_SEEDS = 1000


def train(
    algorithm: Any,
    dataset: Any,
    *,
    preset: str = "paper",
    config: str | Path | None = None,
    env: Any = None,
    seed: int | None = None,
    seeds: int = 1,
    source: str | None = None,
    plan: bool = False,
    precision: str = "auto",
    debug: bool = False,
    save_replay: bool = False,
    columns: str | Path | Mapping[str, Any] | None = None,
    init: Any = None,
    track: str | Sequence[str] = (),
    out: str | Path | None = None,
    _checking: dict[str, Any] | None = None,
    **settings: Any,
) -> Result:
    """Train `seeds` seeds from `seed` (by default 0) on, and score them. The same call resumes, or extends, the run.

    `algorithm` is a name, `my_file.py:Class`, a class or an instance. `dataset` can also be an environment, to learn in
    from scratch. Other keywords are settings, such as `steps=10_000`. `env="none"` trains without scoring.
    `columns`, and keywords such as `reward="profit"`, say which column of a table is what. `init` is a run to continue.
    `track` is "tensorboard", "wandb" or both.
    """
    # With `_checking`, a sweep gets the config and nothing starts. That dict keeps the data from one call to the next.
    tracked, opened = trackers.chosen(track), {} if _checking is None else _checking
    choice = configure.choose(algorithm)
    if precision not in PRECISIONS:
        raise unknown("precision", precision, PRECISIONS, f"The choices are {', '.join(PRECISIONS)}.")
    if plan and not (hasattr(choice.default, "distance") and choice.default.batch.has_goals):
        raise UserError(NO_DISTANCE)
    mapping = {name: settings.pop(name) for name in vars(Columns()).keys() & settings.keys() - choice.defaults.keys()}
    twin = None if choice.sha256 or choice.own_values else ALGORITHMS.get(f"discrete_{choice.name}")
    written = configure.written_in(config)
    if not twin:  # A misspelt setting need not wait for the data.
        configure.requested(choice, config, written, settings)
    before = None if init is None else Predecessor(init, choice)
    reading = Columns.of(columns, mapping)
    if (key := repr((source, reading))) not in opened:
        opened[key] = _data(choice, dataset, source, reading, before)
    data = opened[key]
    if data and twin and not isinstance(data.action_space, Box):
        choice = configure.choose(twin)
    wanted, file_seed = configure.requested(choice, config, written, settings, configure.preset_name(data))
    wanted = before.settings(choice, wanted) if before else wanted
    seed = (file_seed or 0) if seed is None else seed
    if not (1 <= seeds <= MAX_SEEDS and 0 <= seed < 2**31):
        raise UserError(f"--seeds must be from 1 to {MAX_SEEDS}, and --seed from 0 to 2**31 - 1.")
    if not data and "online_steps" in wanted:
        wanted = {"steps": wanted.pop("online_steps")} | wanted
    learner, run_settings = configure.resolve(choice, data, preset, wanted)
    changed = _changed(choice, data, preset, wanted, learner, run_settings)
    image = fitting.image_of(data, run_settings, plan)
    if env is None and data and out:
        env = resume.own_environment(Run(out), data)
    budget, scorer, unscored = (
        _on_dataset(choice, data, env, run_settings) if data else _from_scratch(choice, dataset, env, run_settings)
    )
    if save_replay and (not budget.online_steps or isinstance(learner.batch, Rollouts)):
        raise UserError("--save-replay needs a run with a replay buffer: sac in an environment, or --online-steps.")
    if plan and run_settings.history:
        raise UserError("--plan compares single observations, and cannot have a --history.")
    if run_settings.holdout is None:
        run_settings = replace(run_settings, holdout=_holdout(data, run_settings, bool(scorer), out))
    phases = phases_of(learner, budget)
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
            "phases": {phase.name: phase.steps for phase in phases},
            "settings": settings_module.flatten(run_settings) | settings_module.flatten(learner),
            "changed": changed,
        }
        | ({"init": before.record()} if before else {})
    )
    label = (data.provenance.name or Path(data.provenance.path).stem or "data") if data else scorer.environment.name
    run = Run(out or Path("runs") / f"{choice.name}-{re.sub('[/:]', '-', label)}-{resume.fingerprint(record)}")

    def check_folder() -> None:
        if (stored := run.config()) is None:
            return run.check_unused()
        if precision == "auto":  # A run keeps the precision that it began with, even on another machine.
            record["precision"] = stored.get("precision")
        resume.check(run, stored, record, [phase.name for phase in phases if phase.scheduled])

    if _checking is None:
        check_folder()
    compile_cache.enable()
    held: dict[str, Any] = {}
    if data and run_settings.holdout:
        data, held = held_out.split(data, run_settings.holdout)
        record["held_out"] = {"episodes": len(held["episodes"]), "which": held["which"]}
        data = data if learner.batch.usable(data.validation or data).any() else replace(data, validation=None)
    about, trained_on = fitting.for_policies(data) if data else {}, data if data and data.rewards is not None else None
    if data:
        learner, data, record["derived"] = fitting.fitted_to(learner, data, run_settings)
    units, fields = fitting.units_for(data, run_settings, scorer), (data or scorer).fields
    if before:
        units = replace(before.policy.units, max_change=units.max_change)
    spec = fitting.spec_for(learner, data, run_settings, units, width(fields), image)
    record["transforms"] = fitting.transforms(learner, run_settings, units, spec, "table" in about)
    if _checking is not None:
        return Result(as_json(record))
    streams = data and not budget.online_steps and should_stream(data, run_settings.memory_gb)
    kind = DebugEngine if debug else StreamingEngine if streams else Engine
    extras = run_settings.pixels.shift_probability, run_settings.average_steps
    engine = kind(learner, spec, data, units, record["precision"], budget, *extras)
    if before:
        engine.start_from = before.start
        engine.init(seed)
    copies = trackers.Trackers(tracked, run, record)
    training = Training(run, record, engine, run_settings, fields, scorer, unscored, save_replay, about, copies)
    # Any fault in the algorithm shows now, before there is a folder that a corrected file could not resume.
    blank = jax.tree.map(lambda x: x if checkpoint.is_key(x) else np.zeros(x.shape, x.dtype), engine.shapes)
    saving.encode(training.policy(blank, seed, 0))
    with run.writing():
        check_folder()  # Another process may have written here in the meantime.
        run.begin(record, device=jax.devices()[0].device_kind, debug=debug)
        if held:
            files.write(run.path / "held_out.json", json.dumps(held))
        if trained_on is not None:
            held_out.remember(run, trained_on, before and run_of(before.file))
        if choice.source:
            files.write(run.path / "algorithm.py", choice.source)
        on_cpu = jax.default_backend() == "cpu"
        with logging_to(run.path / "log.txt"), provenance.watching(run.path / "usage.csv", gpu=not on_cpu):
            try:
                return training.execute(together=1 if debug else machine.cores() if on_cpu else seeds)
            finally:
                copies.close(failed=True)  # Those of finished seeds are closed already.


def _changed(
    choice: configure.Choice, data: Dataset | None, preset: str, wanted: dict[str, Any], *resolved: Any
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
    fitting.require_fit(choice, data.label, data, not isinstance(data.action_space, Box), bool(run.online_steps))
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
    fitting.require_fit(choice, scorer.environment.name, None, not isinstance(scorer.actions, Box), True)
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
