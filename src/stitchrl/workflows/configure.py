"""From what the user asked for to an algorithm and run settings: defaults < preset < config file < flags."""

import dataclasses
import hashlib
import inspect
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import files, settings, user_code
from ..algorithms import ALGORITHMS, Algorithm, presets
from ..data import Dataset, Discrete, Sampler
from ..errors import UserError, unknown
from ..policies.planner import Planner

MAX_STEPS = 2**31 - 1024
OPTIONS = ("preset", "config", "env", "seed", "seeds", "source", "plan", "precision", "debug", "out")
# What a setting of this name must be, in any algorithm.
RANGES = [
    (f"from 1 to {MAX_STEPS:,}", lambda x: 1 <= x <= MAX_STEPS, "steps"),
    ("at least 1", lambda x: x >= 1, "eval_episodes score_evals log_every planner.every planner.reach"),
    ("at least 1", lambda x: x >= 1, "hidden actor_hidden latent_size code_size schedule_steps"),
    ("at least 0", lambda x: x >= 0, "lr eval_every eval_temperature eval_noise checkpoint_seconds goal_offset"),
    ("above 0", lambda x: x > 0, "input_scale max_weight planner.min_reach"),
    ("above 0 and at most 1", lambda x: 0 < x <= 1, "top_fraction"),
    ("from 0 to 1", lambda x: 0 <= x <= 1, "discount expectile polyak"),
    ("at least 0 and below 1", lambda x: 0 <= x < 1, "actor_dropout"),
    ("from 2 to 2,000", lambda x: 2 <= x <= 2000, "planner.states"),
]


@dataclass(frozen=True)
class RunSettings:
    """The settings that every algorithm has. The defaults are OGBench's."""

    steps: int = 1_000_000
    eval_every: int = 100_000  # 0: only at the end.
    eval_episodes: int = 50  # For each task, where there are tasks.
    eval_temperature: float = 0.0
    eval_noise: float = 0.0
    score_evals: int = 3  # The score is the mean of this many last evaluations.
    log_every: int = 5000
    checkpoint_seconds: float = 60.0
    standardize: bool = False  # Observations become (obs - mean) / (deviation + 0.001).
    input_scale: float = 1.0  # They are then multiplied by this.
    goal_offset: float = 0.0  # See `Spec`.
    planner: Planner = dataclasses.field(default_factory=Planner)


@dataclass(frozen=True)
class Choice:
    """An algorithm as the user named it, before any preset."""

    name: str
    default: Algorithm
    own_values: dict[str, Any]  # Where an instance that was passed differs from its class.
    sha256: str | None = None  # Of the user's own code.

    @property
    def user_names(self) -> dict[str, Any]:
        return vars(sys.modules[type(self.default).__module__])

    @property
    def defaults(self) -> dict[str, Any]:
        run, own = settings.flatten(RunSettings()), settings.flatten(self.default)
        if clash := run.keys() & own.keys():
            raise UserError(f"{self.name} has a field called {min(clash)}, which is a setting of every run. Rename it.")
        return run | settings.match(getattr(self.default, "run_defaults", {}), run, " in run_defaults") | own


def choose(algorithm: Any) -> Choice:
    """`algorithm` is a built-in's name, `my_file.py:Class`, a class or an instance."""
    sha256 = None
    if isinstance(algorithm, str):
        if user_code.names_file(algorithm):
            file, algorithm = algorithm.rpartition(":")[0], user_code.load(algorithm)
            sha256 = files.sha256(Path(file).expanduser())
        elif algorithm.lower() in ALGORITHMS:
            algorithm = ALGORITHMS[algorithm.lower()]
        else:
            raise unknown("algorithm", algorithm, ALGORITHMS, "See: stitchrl list algorithms")
    cls = algorithm if isinstance(algorithm, type) else type(algorithm)
    missing = [part for part in ("init", "update", "policy") if not callable(getattr(cls, part, None))]
    if missing or not dataclasses.is_dataclass(cls):
        lack = f"has no {' or '.join(missing)}" if missing else "is not an equinox.Module"
        raise UserError(f"{cls.__name__} is not an algorithm: it {lack}. See docs/own-algorithm.md.")
    default: Any = cls()
    if not isinstance(getattr(default, "batch", None), Sampler):
        raise UserError(f"{cls.__name__} needs a field `batch`, such as Transitions() or GoalTransitions().")
    base, given = settings.flatten(default), settings.flatten(default if algorithm is cls else algorithm)
    own_values = {name: value for name, value in given.items() if value != base.get(name)}
    if cls in ALGORITHMS.values():
        return Choice(cls.__name__.lower(), default, own_values)
    if sha256 is None:
        source = cls.__qualname__
        with suppress(OSError, TypeError):  # A class typed into a console has no source.
            source = inspect.getsource(cls)
        sha256 = hashlib.sha256(source.encode()).hexdigest()
    return Choice(cls.__name__, default, own_values, sha256)


def requested(choice: Choice, config: str | Path | None, flags: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that the user gave, under their proper names."""
    known = choice.defaults
    in_file = (
        {} if config is None else settings.match(settings.read_file(Path(config).expanduser()), known, f" in {config}")
    )
    return choice.own_values | in_file | settings.match(flags, known, others=OPTIONS)


def resolve(choice: Choice, dataset: Dataset, preset: str, wanted: dict[str, Any]) -> tuple[Algorithm, RunSettings]:
    facts = dataset.provenance.name, choice.default.batch.has_goals, isinstance(dataset.action_space, Discrete)
    defaults, preset_values = choice.defaults, presets.preset(preset, None if choice.sha256 else choice.name, *facts)
    # A user's algorithm may use one of a preset's names for something else, such as `hidden` for a single width.
    fitting = {k: v for k, v in preset_values.items() if isinstance(v, list) == isinstance(defaults.get(k), tuple)}
    changes = {name: defaults[name] for name in settings.flatten(RunSettings())} | fitting | wanted
    run, algorithm = settings.replace(RunSettings(), changes), settings.replace(choice.default, changes)
    if getattr(algorithm, "schedule_steps", 0) is None:
        algorithm = settings.replace(algorithm, {"schedule_steps": run.steps})
    values = settings.flatten(run) | settings.flatten(algorithm)
    for rule, holds, names in RANGES:
        for name in names.split():
            value = values.get(name)
            if not all(
                holds(x) for x in (value if isinstance(value, tuple) else [value]) if isinstance(x, int | float)
            ):
                raise UserError(f"{name} must be {rule}, not {value}.")
    return algorithm, run
