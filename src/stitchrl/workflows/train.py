"""`train`: a dataset in, a trained and scored policy out."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from .. import settings as settings_module
from ..catalogue import ogbench
from ..data import Dataset, Discrete
from ..data.spaces import width
from ..errors import UserError, unknown
from ..nn import Spec
from ..nn import precision as precision_module
from ..policies import saving
from ..policies.learned import LearnedPolicy
from ..policies.planner import plan as make_planned
from ..training import checkpoint, compile_cache
from ..training.checkpoint import Progress
from ..training.debug import DebugEngine
from ..training.engine import Engine
from ..training.loop import Loop, Schedule
from ..training.run import Run, as_json
from . import configure, fitting, results, resume
from .data import describe_dataset, load_dataset
from .output import Result, progress_display, say
from .policies import NO_DISTANCE, POLICY_FILE
from .results import PLAIN, PLANNED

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
            "dataset": describe_dataset(data)
            | {"validation_sha256": data.validation and data.validation.provenance.sha256},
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
    data = getattr(learner, "prepare", lambda unchanged: unchanged)(data)
    units, size = fitting.units_for(data, run_settings, scorer and scorer.actions), width(data.fields)
    discrete, goal_size = isinstance(units.actions, Discrete), size * learner.batch.has_goals
    spec = Spec(size, units.actions.size, discrete, goal_size, run_settings.goal_offset)
    engine = (DebugEngine if debug else Engine)(learner, spec, data, units, record["precision"])
    training = Training(run, record, engine, run_settings, data, scorer, unscored)
    # Any fault in the algorithm shows now, before there is a folder that a corrected file could not resume.
    saving.encode(training.policy(jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), engine.shapes.state), seed, 0))
    with run.writing():
        check_folder()  # Another process may have written here in the meantime.
        run.begin(record, device=jax.devices()[0].device_kind, debug=debug)
        return training.execute(together=jax.default_backend() != "cpu" and not debug)


@dataclass
class Training:
    """One start of a run, from its checkpoints to its result."""

    run: Run
    record: dict[str, Any]
    engine: Engine
    settings: configure.RunSettings
    data: Dataset
    scorer: Any
    unscored: str  # Why there is no scorer.
    seeds: list[Progress] = field(default_factory=list)

    @property
    def title(self) -> str:
        return results.title(self.record["algorithm"]["name"], self.record["dataset"], self.record["preset"])

    def execute(self, together: bool) -> Result:
        settings = self.settings
        self.seeds = [checkpoint.resume_or_start(self.engine, s, self.run.seed_folder(s)) for s in self.record["seeds"]]
        done, total = sum(progress.step for progress in self.seeds), settings.steps * len(self.seeds)
        say(
            f"{self.title}, in {self.record['precision']}, into {self.run.path}"
            + f"\nResuming after {done:,} of {total:,} updates." * bool(done)
        )
        if self.unscored:
            say(f"Note: there will be no score: {self.unscored}.")
        schedule = Schedule(settings.steps, settings.log_every, settings.eval_every, settings.checkpoint_seconds)
        with progress_display(done, total) as show:
            loop = Loop(self.engine, schedule, self.scorer and self.evaluate, self.saved, partial(self.moved, show))
            for group in [self.seeds] if together else [[progress] for progress in self.seeds]:
                loop.fit(group)
        result = self.result()
        self.run.finish(result)
        return result

    def policy(self, state: Any, seed: int, step: int) -> LearnedPolicy:
        algorithm, settings, record = self.engine.algorithm, self.settings, self.record
        about = {name: record[name] for name in ("algorithm", "dataset", "env", "preset")}
        about |= {"seed": seed, "step": step, "episodes": settings.eval_episodes, "planner": asdict(settings.planner)}
        return LearnedPolicy(
            algorithm.policy(state),
            self.engine.data.units,
            self.data.fields,
            algorithm.batch.has_goals,
            algorithm.distance(state) if hasattr(algorithm, "distance") else None,
            settings.eval_temperature,
            settings.eval_noise,
            about,
        )

    def evaluate(self, progress: Progress) -> results.Row:
        seed, step = progress.seed, progress.step
        policy = self.policy(progress.carry.state, seed, step)
        scores = {PLAIN: self.scorer(policy, seed, step)}
        if self.record["plan"]:
            scores[PLANNED] = self.scorer(make_planned(policy, self.data, self.settings.planner), seed, step)
        planned = f", {scores[PLANNED].score:.1f} with the planner" if PLANNED in scores else ""
        say(f"Seed {seed}, step {step:,}: score {scores[PLAIN].score:.1f}{planned}")
        if progress is self.seeds[0]:
            results.draw(self.run, self.scorer.environment, scores, f"{self.title}, seed {seed}, {step:,} updates")
        return results.row_of(scores)

    def saved(self, progress: Progress) -> None:
        saving.save(self.policy(progress.carry.state, progress.seed, progress.step), progress.folder / POLICY_FILE)
        self.run.write_metrics(
            [{"seed": p.seed, "step": step} | row for p in self.seeds for step, row in p.rows.items()]
        )

    def moved(self, show: Callable[[int, str], None], progress: Progress) -> None:
        last = next(reversed(progress.rows.values()), {})
        losses = [f"{name[6:]} {x:.3g}" for name, x in last.items() if name.startswith("train/") and "loss" in name]
        show(sum(p.step for p in self.seeds), ", ".join([f"Seed {progress.seed}", *losses]))

    def result(self) -> Result:
        record, name = self.record, self.record["algorithm"]["name"]
        counted = [
            [row for row in p.rows.values() if "eval/score" in row][-self.settings.score_evals :] for p in self.seeds
        ]
        protocol = f"not scored: {self.unscored}"
        if self.scorer:
            last = len(counted[0])
            protocol = f"{self.scorer.protocol}; " + (
                f"mean of the last {last} evaluations" if last > 1 else "last evaluation"
            )
        seconds = sum(progress.seconds for progress in self.seeds)
        on_benchmark = (
            self.scorer
            and record["dataset"]["name"] in ogbench.scores()
            and record["env"]["id"] == ogbench.env_id(record["dataset"]["name"])
        )
        return Result(
            results.summarise(counted, record["plan"]),
            protocol=protocol,
            seeds=record["seeds"],
            algorithm=name,
            preset=record["preset"],
            steps=self.settings.steps,
            precision=record["precision"],
            updates_per_second=sum(p.timed_updates for p in self.seeds) / seconds if seconds else None,
            dataset=record["dataset"],
            env=record["env"] and record["env"]["id"],
            paper=ogbench.paper_scores(record["dataset"]["name"], name) if on_benchmark else None,
            out=str(self.run.path),
        )
