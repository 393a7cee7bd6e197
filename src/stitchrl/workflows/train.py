"""`train`: a dataset in, a trained and scored policy out."""

from pathlib import Path
from typing import Any

import jax
import numpy as np

from .. import settings as settings_module
from ..catalogue import relabel
from ..data import Dataset, Discrete
from ..data.spaces import width
from ..errors import UserError, unknown
from ..nn import Spec
from ..nn import precision as precision_module
from ..policies import saving
from ..training import checkpoint, compile_cache
from ..training.debug import DebugEngine
from ..training.engine import Engine
from ..training.run import Run, as_json
from . import configure, fitting, resume
from .data import describe_dataset, load_dataset
from .execution import Training
from .output import Result
from .policies import NO_DISTANCE

PRECISIONS = ("auto", "float32", "bfloat16")
MAX_SEEDS = 1000


def train(
    algorithm: Any,
    dataset: str | Path | Dataset,
    *,
    preset: str = "paper",
    config: str | Path | None = None,
    env: Any = None,
    seed: int = 0,
    seeds: int = 1,
    source: str | None = None,
    plan: bool = False,
    precision: str = "auto",
    debug: bool = False,
    out: str | Path | None = None,
    **settings: Any,
) -> Result:
    """Train `seeds` seeds from `seed` on, and score them. The same call again resumes, or extends, the same run.

    `algorithm` is a name, `my_file.py:Class`, a class or an instance. Other keywords are settings, such as
    `steps=10_000` or `batch_size=256`. `env="none"` trains without scoring.
    """
    choice = configure.choose(algorithm)
    wanted = configure.requested(choice, config, settings)
    if precision not in PRECISIONS:
        raise unknown("precision", precision, PRECISIONS, f"The choices are {', '.join(PRECISIONS)}.")
    if not (1 <= seeds <= MAX_SEEDS and 0 <= seed < 2**31):
        raise UserError(f"--seeds must be from 1 to {MAX_SEEDS}, and --seed from 0 to 2**31 - 1.")
    if plan and not (hasattr(choice.default, "distance") and choice.default.batch.has_goals):
        raise UserError(NO_DISTANCE)
    data = load_dataset(dataset, source)
    fitting.require_vectors(data)
    learner, run_settings = configure.resolve(choice, data, preset, wanted)
    scorer, unscored = fitting.scorer_for(data, env, run_settings.eval_episodes, learner.batch.has_goals)
    record = as_json(
        {
            "kind": "train",
            "algorithm": {"name": choice.name, "sha256": choice.sha256},
            "dataset": describe_dataset(data),
            "env": scorer and scorer.environment.record(),
            "preset": preset,
            "plan": plan,
            "precision": precision_module.resolve(precision),
            "seeds": list(range(seed, seed + seeds)),
            "settings": settings_module.flatten(run_settings) | settings_module.flatten(learner),
        }
    )
    label = (data.provenance.name or Path(data.provenance.path).stem or "data").replace("/", "-")
    run = Run(out or Path("runs") / f"{choice.name}-{label}-{resume.fingerprint(record)}")

    def check_folder() -> None:
        if (stored := run.config()) is None:
            return run.check_unused()
        if precision == "auto":  # A run keeps the precision that it began with, even on another machine.
            record["precision"] = stored.get("precision")
        resume.check(run, stored, record)

    check_folder()
    compile_cache.enable()
    if not learner.batch.has_goals:
        data = relabel.ended_at_successes(data)
    data = getattr(learner, "prepare", lambda unchanged: unchanged)(data)
    units, size = fitting.units_for(data, run_settings, scorer and scorer.actions), width(data.fields)
    discrete, goal_size = isinstance(units.actions, Discrete), size * learner.batch.has_goals
    spec = Spec(size, units.actions.size, discrete, goal_size, run_settings.goal_offset)
    engine = (DebugEngine if debug else Engine)(learner, spec, data, units, record["precision"])
    training = Training(run, record, engine, run_settings, data, scorer, unscored)
    # Any fault in the algorithm shows now, before there is a folder that a corrected file could not resume.
    blank = jax.tree.map(lambda x: x if checkpoint.is_key(x) else np.zeros(x.shape, x.dtype), engine.shapes.state)
    saving.encode(training.policy(blank, seed, 0))
    with run.writing():
        check_folder()  # Another process may have written here in the meantime.
        run.begin(record, device=jax.devices()[0].device_kind, debug=debug)
        return training.execute(together=jax.default_backend() != "cpu" and not debug)
