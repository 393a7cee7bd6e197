"""`train`: a dataset or an environment in, a trained and scored policy out."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from .. import files, machine
from ..policies import saving
from ..training import checkpoint, compile_cache, provenance, trackers
from ..training.debug import DebugEngine
from ..training.engine import Engine
from ..training.streaming import StreamingEngine, should_stream
from . import auto, held_out
from .execution import Training
from .output import Result, logging_to
from .policies import run_of
from .preparing import Prepared, prepare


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
    **settings: Any,
) -> Result:
    """Train `seeds` seeds from `seed` (by default 0) on, and score them. The same call resumes, or extends, the run.

    `algorithm` is a name, "auto", `my_file.py:Class`, a class or an instance. `dataset` can also be an environment, to
    learn in from scratch. Other keywords are settings, such as `steps=10_000`. `env="none"` trains without scoring.
    `columns`, and keywords such as `reward="profit"`, say which column of a table is what. `init` is a run to continue.
    `track` is "tensorboard", "wandb" or both.
    """
    tracked = trackers.chosen(track)
    options: dict[str, Any] = {"preset": preset, "config": config, "env": env, "seed": seed, "seeds": seeds, "out": out}
    options |= {"source": source, "plan": plan, "precision": precision, "save_replay": save_replay}
    return _start(prepare(algorithm, dataset, {}, columns=columns, init=init, **options, **settings), debug, tracked)


def rehearse(algorithm: Any, dataset: Any, kept: dict[Any, Any], /, **keywords: Any) -> Prepared:
    """Settle and check all that `train` would, given these keywords, and stop there. `kept` is `prepare`'s."""
    keywords = (train.__kwdefaults__ or {}) | keywords
    trackers.chosen(keywords.pop("track"))
    del keywords["debug"]
    return prepare(algorithm, dataset, kept, **keywords)


def _start(job: Prepared, debug: bool, tracked: Any) -> Result:
    run, record, settings, data = job.run, job.record, job.settings, job.data
    job.check_folder()
    compile_cache.enable()
    streams = data and not job.budget.online_steps and should_stream(data, settings.memory_gb)
    kind = DebugEngine if debug else StreamingEngine if streams else Engine
    extras = settings.pixels.shift_probability, settings.average_steps
    engine = kind(job.learner, job.spec, data, job.units, record["precision"], job.budget, *extras)
    if job.before:
        engine.start_from = job.before.start
        engine.init(record["seeds"][0])
    copies, fields = trackers.Trackers(tracked, run, record), (data or job.scorer).fields
    training = Training(
        run, record, engine, settings, fields, job.scorer, job.unscored, job.save_replay, job.about, copies
    )
    training.select = partial(auto.select, job.whole, record) if record.get("auto", {}).get("selects") else None
    # Any fault in the algorithm shows now, before there is a folder that a corrected file could not resume.
    blank = jax.tree.map(lambda x: x if checkpoint.is_key(x) else np.zeros(x.shape, x.dtype), engine.shapes)
    saving.encode(training.policy(blank, record["seeds"][0], 0))
    with run.writing():
        job.check_folder()  # Another process may have written here in the meantime.
        run.begin(record, device=jax.devices()[0].device_kind, debug=debug)
        if job.held:
            files.write(run.path / "held_out.json", json.dumps(job.held))
        if job.seen is not None:
            held_out.remember(run, job.seen, run_of(job.before.file) if job.before else None)
        if job.source:
            files.write(run.path / "algorithm.py", job.source)
        on_cpu = jax.default_backend() == "cpu"
        with logging_to(run.path / "log.txt"), provenance.watching(run.path / "usage.csv", gpu=not on_cpu):
            try:
                return training.execute(together=1 if debug else machine.cores() if on_cpu else len(record["seeds"]))
            finally:
                copies.close(failed=True)  # Those of finished seeds are closed already.
