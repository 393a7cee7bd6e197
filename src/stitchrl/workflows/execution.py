"""Carrying out a training run: joining the loop to scoring, saved policies and the result."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from ..catalogue import ogbench
from ..data import io
from ..data.spaces import Fields, width
from ..policies import saving
from ..policies.controllers import Stacked
from ..policies.learned import LearnedPolicy
from ..policies.planner import plan as make_planned
from ..training import checkpoint
from ..training.checkpoint import Progress
from ..training.engine import Carry, Engine
from ..training.loop import Loop, Schedule
from ..training.online import Interaction
from ..training.run import Run
from ..training.streaming import StreamingEngine
from ..training.trackers import Trackers
from . import configure, results
from .output import Result, progress_display, say
from .policies import POLICY_FILE
from .results import PLAIN, PLANNED

REPLAY_FILE = "replay.hdf5"


@dataclass
class Training:
    """One start of a run, from its checkpoints to its result."""

    run: Run
    record: dict[str, Any]
    engine: Engine
    settings: configure.RunSettings
    fields: Fields
    scorer: Any
    unscored: str  # Why there is no scorer.
    save_replay: bool
    about: dict[str, Any]  # More for the policies to keep.
    trackers: Trackers
    seeds: list[Progress] = field(default_factory=list)
    select: Callable[[Progress], int] | None = None  # Makes a snapshot the seed's policy, and gives its step.

    @property
    def title(self) -> str:
        return results.title(*(self.record[name] for name in ("algorithm", "dataset", "preset", "env")))

    @property
    def schedule(self) -> Schedule:
        settings = self.settings
        return Schedule(self.engine.bounds, settings.log_every, settings.eval_every, settings.checkpoint_seconds)

    def execute(self, together: int) -> Result:
        """`together` seeds train at a time."""
        record, (first, *_, last) = self.record, self.engine.bounds
        self.seeds = [checkpoint.read(seed, self.run.seed_folder(seed), first) for seed in record["seeds"]]
        done, total = sum(progress.step - first for progress in self.seeds), (last - first) * len(self.seeds)
        say(f"{self.title}, in {record['precision']}, into {self.run.path}")
        for reason in record.get("auto", {}).get("reasons", ()):
            say(f"Why: {reason}")
        say("Transforms: " + "; ".join(f"{name} {how}" for name, how in record["transforms"].items()) + ".")
        if derived := record.get("derived"):
            shown = (f"{name} {x:g}" if isinstance(x, float) else f"{name} {x}" for name, x in derived.items())
            say(f"From the data: {', '.join(shown)}.")
        if held := record.get("held_out"):
            say(f"Held out: {held['episodes']:,} episodes, {held['which']}.")
        if isinstance(self.engine, StreamingEngine):
            say("The observations would fill over half of the memory, so they are read from disk as they are needed.")
        unit = "steps" if "online" in record["phases"] else "updates"
        if done:
            say(f"Resuming after {done:,} of {total:,} {unit}.")
        if self.unscored:
            say(f"Note: there will be no score: {self.unscored}.")
        with progress_display(done, total, unit) as show:
            hooks = self.scorer and self.evaluate, self.saved, partial(self.moved, show), self.interact
            loop = Loop(self.engine, self.schedule, *hooks)
            for start in range(0, len(self.seeds), together):
                loop.fit(group := self.seeds[start : start + together])
                for progress in group:
                    self.release(progress)
                self.trackers.close()
        result = self.result()
        self.run.finish(result)
        return result

    def interact(self, seed: int, stored: Any) -> Interaction:
        return Interaction(self.engine, self.scorer.environment.make_batch, self.scorer.fields, seed, stored)

    def release(self, progress: Progress) -> None:
        if self.save_replay:
            experience = progress.online.experience
            replay = experience.dataset(self.scorer.environment.metadata(experience.envs))
            (file := progress.folder / REPLAY_FILE).unlink(missing_ok=True)  # The checkpoint holds all of it.
            io.write(replay, file)
        progress.carry = progress.online = None

    def policy(self, carry: Carry, seed: int, step: int) -> LearnedPolicy:
        algorithm, settings, record = self.engine.algorithm, self.settings, self.record
        about = {name: record[name] for name in ("algorithm", "env", "preset")} | self.about
        # A policy is made to be passed on, so it does not say where its owner keeps their data.
        about["dataset"] = record["dataset"] and record["dataset"] | {"path": Path(record["dataset"]["path"]).name}
        about |= {"seed": seed, "step": step, "episodes": settings.eval_episodes, "planner": asdict(settings.planner)}
        (controller, distance), frames = self.engine.products(carry), settings.pixels.frames
        return LearnedPolicy(
            Stacked(controller, frames, width(self.fields)) if frames > 1 else controller,
            self.engine.units,
            self.fields,
            algorithm.batch.has_goals,
            distance,
            settings.eval_temperature,
            settings.eval_noise,
            about,
            self.engine.spec.goal_columns,
        )

    def evaluate(self, progress: Progress) -> results.Row:
        seed, step = progress.seed, progress.step
        policy = self.policy(progress.carry, seed, step)
        scores = {PLAIN: self.scorer(policy, seed, step)}
        if self.record["plan"] and (data := self.engine.dataset):
            scores[PLANNED] = self.scorer(make_planned(policy, data, self.settings.planner), seed, step)
        planned = f", {scores[PLANNED].score:.1f} with the planner" if PLANNED in scores else ""
        say(f"Seed {seed}, step {step:,}: score {scores[PLAIN].score:.1f}{planned}")
        if progress is self.seeds[0]:
            results.draw(self.run, scores, f"{self.title}, seed {seed}, {step:,} updates")
        return results.row_of(scores)

    def saved(self, progress: Progress) -> None:
        step = progress.step
        self.trackers.update(progress.seed, progress.rows)
        saving.save(policy := self.policy(progress.carry, progress.seed, step), progress.folder / POLICY_FILE)
        if self.settings.snapshots and self.schedule.evaluates(step):
            saving.save(policy, progress.folder / "snapshots" / f"step-{step:09d}.safetensors")
        self.run.write_metrics(
            [{"seed": p.seed, "step": step} | row for p in self.seeds for step, row in p.rows.items()]
        )

    def moved(self, show: Callable[[int, str], None], progress: Progress) -> None:
        self.trackers.update(progress.seed, progress.rows)
        last = next(reversed(progress.rows.values()), {})
        losses = [f"{name[6:]} {x:.3g}" for name, x in last.items() if name.startswith("train/") and "loss" in name]
        show(sum(p.step - self.engine.bounds[0] for p in self.seeds), ", ".join([f"Seed {progress.seed}", *losses]))

    def result(self) -> Result:
        record, name = self.record, self.record["algorithm"]["name"]
        switch, online = record["phases"].get("offline", 0), record["phases"].get("online", 0)
        curves = [{step: row for step, row in p.rows.items() if "eval/score" in row} for p in self.seeds]
        counted = [
            [row for step, row in curve.items() if step > switch or not online][-self.settings.score_evals :]
            for curve in curves
        ]
        chosen = [self.select(progress) for progress in self.seeds] if self.select else None
        protocol = f"not scored: {self.unscored}"
        if self.scorer and chosen:
            counted = [[curve[step]] for curve, step in zip(curves, chosen, strict=True)]
            protocol = f"{self.scorer.protocol}; the snapshot that off-policy evaluation chose from the data alone"
        elif self.scorer:
            last = len(counted[0])
            protocol = f"{self.scorer.protocol}; " + (
                f"mean of the last {last} evaluations" if last > 1 else "last evaluation"
            )
        seconds = sum(progress.seconds for progress in self.seeds)
        published = record["dataset"] and ogbench.parse(record["dataset"]["name"])
        on_benchmark = self.scorer and published and record["env"]["id"] == published.env_id
        return Result(
            results.summarise(counted, record["plan"])
            | results.last_and_best(curves)
            | ({"auto": record["auto"] | {"chosen_steps": chosen}} if "auto" in record else {})
            | (results.online([p.rows for p in self.seeds], switch) if online else {}),
            protocol=protocol,
            seeds=record["seeds"],
            algorithm=name,
            preset=record["preset"],
            steps=self.settings.steps,
            online_steps=self.settings.online_steps,
            transforms=record["transforms"],
            replays=[str(p.folder / REPLAY_FILE) for p in self.seeds if self.save_replay],
            precision=record["precision"],
            updates_per_second=sum(p.timed_updates for p in self.seeds) / seconds if seconds else None,
            dataset=record["dataset"],
            held_out=record.get("held_out"),
            env=record["env"] and record["env"]["id"],
            paper=ogbench.paper_scores(record["dataset"]["name"], name) if on_benchmark else None,
            out=str(self.run.path),
        )
