"""Carrying out a training run: joining the loop to scoring, saved policies and the result."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from ..catalogue import ogbench
from ..data import Dataset
from ..policies import saving
from ..policies.learned import LearnedPolicy
from ..policies.planner import plan as make_planned
from ..training import checkpoint
from ..training.checkpoint import Progress
from ..training.engine import Engine
from ..training.loop import Loop, Schedule
from ..training.run import Run
from . import configure, results
from .output import Result, progress_display, say
from .policies import POLICY_FILE
from .results import PLAIN, PLANNED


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
        self.seeds = [checkpoint.read(seed, self.run.seed_folder(seed)) for seed in self.record["seeds"]]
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
        about = {name: record[name] for name in ("algorithm", "env", "preset")}
        # A policy is made to be passed on, so it does not say where its owner keeps their data.
        about["dataset"] = record["dataset"] | {"path": Path(record["dataset"]["path"]).name}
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
            results.draw(self.run, scores, f"{self.title}, seed {seed}, {step:,} updates")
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
        published = ogbench.parse(record["dataset"]["name"])
        on_benchmark = self.scorer and published and record["env"]["id"] == published.env_id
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
