"""From what the user asked for to an algorithm and run settings: defaults < preset < config file < flags."""

import dataclasses
import hashlib
import inspect
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from .. import settings, user_code
from ..algorithms import ALGORITHMS, ALIASES, Algorithm, presets
from ..algorithms.presets import corl
from ..catalogue import datasets
from ..data import Dataset, Sampler
from ..data.spaces import image_fields
from ..data.tables.columns import Columns
from ..errors import UserError, unknown
from ..policies.planner import Planner

MAX_STEPS = 2**31 - 1024
# What `train` takes besides settings.
COLUMNS = set(vars(Columns()))
OPTIONS = COLUMNS | {"preset", "config", "env", "seed", "seeds", "source", "plan", "precision", "debug", "out"}
OPTIONS |= {"save_replay", "init", "track", "columns"}
# What a setting of this name must be, in any algorithm.
RANGES = [
    (f"from 1 to {MAX_STEPS:,}", lambda x: 1 <= x <= MAX_STEPS, "steps"),
    (
        f"from 0 to {MAX_STEPS:,}",
        lambda x: 0 <= x <= MAX_STEPS,
        "online_steps warmup_steps cloning_steps average_steps",
    ),
    ("at least 1", lambda x: x >= 1, "eval_episodes score_evals log_every planner.every planner.reach planner.ahead"),
    ("at least 1", lambda x: x >= 1, "hidden actor_hidden latent_size code_size schedule_steps"),
    ("at least 0", lambda x: x >= 0, "lr eval_every eval_temperature eval_noise checkpoint_seconds goal_offset"),
    ("at least 0", lambda x: x >= 0, "return_span slow_goals memory_gb"),
    ("from 0 to 64", lambda x: 0 <= x <= 64, "history"),
    ("at least 0 and below 1", lambda x: 0 <= x < 1, "holdout"),
    ("from 1 to 16", lambda x: 1 <= x <= 16, "pixels.frames"),
    ("above 0", lambda x: x > 0, "input_scale max_weight planner.min_reach"),
    ("above 0 and at most 1", lambda x: 0 < x <= 1, "top_fraction"),
    ("from 0 to 1", lambda x: 0 <= x <= 1, "discount expectile polyak still_goals pixels.shift_probability"),
    ("at least 0 and below 1", lambda x: 0 <= x < 1, "actor_dropout"),
    ("from 2 to 2,000", lambda x: 2 <= x <= 2000, "planner.states"),
]
# The same, for names that a user's own algorithm may well use for something else.
BUILT_IN_RANGES = [
    ("at least 1", lambda x: x >= 1, "actor_every target_every update_every pretraining_steps epochs vae_hidden"),
    ("at least 1", lambda x: x >= 1, "critics samples acting_samples mmd_samples atoms quantiles"),
    ("at least 1", lambda x: x >= 1, "model_width model_batch mask_hidden intervals"),
    ("at least 0", lambda x: x >= 0, "model_lr model_epochs warmup_epochs mask_epochs bounty.scale bounty.extend"),
    ("at least 1", lambda x: x >= 1, "flow_steps solver_steps layers episode_steps part_size batch.length batch.envs"),
    ("at least 0", lambda x: x >= 0, "actor_lr value_lr temperature_lr vae_lr behaviour_lr multiplier_lr exploration"),
    ("at least 0", lambda x: x >= 0, "conservatism online_conservatism actor_cloning critic_cloning diversity"),
    ("above 0", lambda x: x > 0, "temperature gap_temperature kernel_width deviation value_scale max_gradient"),
    ("from 0 to 1", lambda x: 0 <= x <= 1, "online_share online_discount trace_decay min_weight threshold"),
    ("at least 0 and below 1", lambda x: 0 <= x < 1, "embedding_dropout attention_dropout residual_dropout betas"),
]


@dataclass(frozen=True)
class Pixels:
    """These apply where observations are images."""

    encoder: Literal["impala_small", "impala", "impala_large", "impala_debug", "nature", "patches"] = "impala_small"
    frames: int = 1  # How many of the latest observations the networks see.
    shift_probability: float = 0.0  # The share of batches whose images are shifted by a few pixels.


@dataclass(frozen=True)
class RunSettings:
    """The settings that every algorithm has. The defaults are OGBench's."""

    steps: int = 1_000_000
    online_steps: int = 0  # In the environment, after those on the dataset.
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
    relative_goals: bool = False  # So too.
    goal_bearing: bool = False  # So too: its `course`.
    slow_goals: float = 0.0  # These two limit what networks see of a goal. See `goal_columns`.
    still_goals: float = 0.0
    return_span: float = 0.0  # Above 0, rewards are first scaled so that the episodes' returns span this much.
    average_steps: int = 0  # Above 0, the policy has a running mean of the weights, over about this many updates.
    history: int = 0  # Networks also see this many earlier observations and actions.
    holdout: float | None = None  # The share of the episodes that training never sees. None: a tenth, for logs.
    snapshots: bool = False  # Keep the policy from every `eval_every` steps.
    memory_gb: float = 0.0  # Observations that fill over half of this are read from disk. 0: all that there is.
    pixels: Pixels = Pixels()
    planner: Planner = dataclasses.field(default_factory=Planner)


@dataclass(frozen=True)
class Choice:
    """An algorithm as the user named it, before any preset."""

    name: str
    default: Algorithm
    own_values: dict[str, Any]  # Where an instance that was passed differs from its class.
    source: bytes | None = None  # The user's own code.
    # From `auto`: why it was chosen, and settings that stand in for a preset's. The dataset's name then does not count.
    reasons: tuple[str, ...] = ()
    suited: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def sha256(self) -> str | None:
        return None if self.source is None else hashlib.sha256(self.source).hexdigest()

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
    source = None
    if isinstance(algorithm, str):
        if user_code.names_file(algorithm):
            file, algorithm = algorithm.rpartition(":")[0], user_code.load(algorithm)
            source = Path(file).expanduser().read_bytes()
        elif (name := re.sub("[-+]", "_", algorithm.lower())) in ALGORITHMS | ALIASES:
            algorithm = (ALGORITHMS | ALIASES)[name]
        elif datasets.is_published(algorithm) or Path(algorithm).suffix:
            raise UserError(f"{algorithm} is not an algorithm. The order is: stitchrl train ALGORITHM DATASET")
        else:
            raise unknown("algorithm", algorithm, ALGORITHMS | ALIASES, "See: stitchrl list algorithms")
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
    if source is None:
        source = cls.__qualname__.encode()
        with suppress(OSError, TypeError):  # A class typed into a console has no source.
            source = inspect.getsource(cls).encode()
    return Choice(cls.__name__, default, own_values, source)


def written_in(config: str | Path | None) -> dict[str, Any]:
    return {} if config is None else settings.read_file(Path(config).expanduser())


def requested(
    choice: Choice, config: str | Path | None, written: dict[str, Any], flags: Mapping[str, Any], dataset: str = ""
) -> tuple[dict[str, Any], int | None]:
    """The settings that the user gave, under their proper names, and the seed if their file is CORL's and has one."""
    known, seed = choice.defaults, None
    keys = {key.lower(): value for key, value in written.items()}
    ours = {name.lower().replace(".", "_") for name in known}
    corls_own = keys.keys() & corl.KEYS - ours
    if corls_own and not choice.sha256 and choice.name in corl.algorithms():
        seed = next((settings.convert(key, keys[key], int) for key in corl.SEED if key in keys), None)
        written = corl.translate(choice.name, written, dataset)
    for key, value in written.items():
        if key in OPTIONS - ours and not isinstance(value, Mapping):
            cure = f"Give a file of columns as --columns {config}." if key in COLUMNS else "Give it as a flag."
            raise UserError(f"{config} has {key}, which is not a setting. {cure}")
    for flag in flags:
        if (theirs := flag.replace("-", "_")) not in ours and corl.OURS.get(theirs) in known:
            raise UserError(f"{flag} is called {corl.OURS[theirs]} here. See: stitchrl train ALGORITHM --help")
    in_file = settings.match(written, known, f" in {config}", others=corl.KEYS if seed is not None else ())
    return choice.own_values | in_file | settings.match(flags, known, others=OPTIONS), seed


def preset_name(dataset: Dataset | str) -> str:
    """A file that is named after one of D4RL's datasets gets its presets, and one from an Atari game that game's."""
    if isinstance(dataset, str):
        return dataset.removeprefix("stitchrl/")
    game = env if (env := (datasets.env_id(dataset) or "").rpartition("/")[2]).startswith("atari-") else ""
    return dataset.provenance.name or corl.dataset_name(Path(dataset.provenance.path).stem) or game


def resolve(
    choice: Choice, source: Dataset | str, preset: str, wanted: dict[str, Any]
) -> tuple[Algorithm, RunSettings]:
    """With an environment's name in place of a dataset, the run is online from the start."""
    dataset = None if isinstance(source, str) else source
    finetunes = settings.convert("online_steps", wanted.get("online_steps", 0), int) > 0
    online, discrete = (
        "finetune" * finetunes if dataset else "scratch",
        bool(dataset and dataset.actions.dtype.kind != "f"),
    )
    images = bool(dataset and image_fields(dataset.observations))
    facts = "" if choice.reasons else preset_name(source), choice.default.batch.has_goals, discrete, online, images
    defaults, preset_values = choice.defaults, presets.preset(preset, None if choice.sha256 else choice.name, *facts)
    preset_values |= choice.suited
    if dataset and "table" in dataset.metadata and not images:  # Its columns come in any units.
        preset_values["standardize"] = True
    # A user's algorithm may use one of a preset's names for something else, such as `hidden` for a single width.
    fitting = {
        k: v
        for k, v in preset_values.items()
        if not choice.sha256 or isinstance(v, list) == isinstance(defaults.get(k), tuple)
    }
    changes = {name: defaults[name] for name in settings.flatten(RunSettings())} | fitting | wanted
    run, algorithm = settings.replace(RunSettings(), changes), settings.replace(choice.default, changes)
    if getattr(algorithm, "schedule_steps", 0) is None:
        algorithm = settings.replace(algorithm, {"schedule_steps": run.steps})
    values = settings.flatten(run) | settings.flatten(algorithm)
    for rule, holds, names in RANGES + ([] if choice.sha256 else BUILT_IN_RANGES):
        for name in names.split():
            value = values.get(name)
            if not all(
                holds(x) for x in (value if isinstance(value, tuple) else [value]) if isinstance(x, int | float)
            ):
                raise UserError(f"{name} must be {rule}, not {value}.")
    if run.relative_goals and not run.goal_offset:
        raise UserError("relative_goals scales the way to the goal by goal_offset, which must then be above 0.")
    if run.steps + run.online_steps > MAX_STEPS:
        raise UserError(f"steps and online_steps must add up to at most {MAX_STEPS:,}.")
    return algorithm, run
