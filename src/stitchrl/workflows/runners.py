"""D4RL's locomotion datasets, from SAC runs of our own. One run serves every dataset of its body and seed."""

import csv
from functools import partial
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from .. import files
from ..catalogue import environments
from ..collect.recipes import Recipe
from ..data import Dataset, io
from ..evaluation.scoring import Scorer
from .collect import record
from .output import say
from .policies import load_policy

IDS = {"halfcheetah": "HalfCheetah-v2", "hopper": "Hopper-v2", "walker2d": "Walker2d-v2", "ant": "Ant-v2"}
# The scores of the sampling policies that we aim for. They are about those of the episodes in the published files.
LEVELS = {"halfcheetah": (40, 90), "hopper": (45, 105), "walker2d": (60, 105), "ant": (80, 115)}
EVERY, STRETCH, LONGEST = 2500, 25_000, 1_000_000  # Steps between snapshots, between looks at them, and in all.
FINALISTS, EPISODES = 3, 100


class Teacher:
    """The SAC run. It grows as it is needed, and what is taken from it does not depend on how far it has grown."""

    def __init__(self, body: str, seed: int) -> None:
        self.body, self.seed = body, seed
        self.folder = files.home() / "datasets" / "generated" / f"sac-{body}-seed{seed}"

    def scores(self) -> dict[int, float]:
        if not (table := self.folder / "metrics.csv").exists():
            return {}
        with table.open() as stream:
            return {
                int(row["step"]): float(row["eval/score"]) for row in csv.DictReader(stream) if row.get("eval/score")
            }

    def train(self, steps: int, **options: Any) -> Any:
        from ..training.run import Run
        from .train import train

        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(self.folder.with_suffix(".lock")):
            steps = max(steps, (Run(self.folder).config() or {}).get("settings", {}).get("steps", 0))
            watched: dict[str, Any] = {"eval_every": EVERY, "eval_temperature": 1.0, "log_every": EVERY}
            return train("sac", IDS[self.body], seed=self.seed, steps=steps, out=self.folder, **watched, **options)

    def snapshot(self, step: int) -> Any:
        return load_policy(self.folder / f"seed-{self.seed}" / "snapshots" / f"step-{step:09d}.safetensors")

    def step_at(self, level: float) -> int:
        """The snapshot whose score is nearest, up to the end of the first stretch in which one reaches the level."""
        for end in range(STRETCH, LONGEST + 1, STRETCH):
            if end not in self.scores():
                say(f"Training SAC until it scores {level}, for at most {LONGEST:,} steps. If stopped, it resumes.")
                self.train(end)
            scores = {step: score for step, score in self.scores().items() if step <= end}
            if max(scores.values()) >= level:
                break
        scorer = Scorer(environments.named(IDS[self.body]), EPISODES)
        finalists = sorted(scores, key=lambda step: abs(scores[step] - level))[:FINALISTS]
        scores = {step: scorer(self.snapshot(step), self.seed).score for step in finalists}
        step = min(scores, key=lambda step: abs(scores[step] - level))
        say(f"The policy from step {step:,} scores {scores[step]:.1f}, and the aim was {level}.")
        return step

    def replay(self, steps: int) -> Dataset:
        """The episodes that had ended by then."""
        everything = io.read(Path(self.train(steps, save_replay=True).replays[0]))
        return everything.select(np.flatnonzero(np.cumsum(everything.lengths) <= steps))


def make(recipe: Recipe) -> tuple[Dataset, dict[str, Any]]:
    """The data, and for its record the steps of SAC that it comes from."""
    teacher, (medium, expert) = Teacher(recipe.family, recipe.seed), LEVELS[recipe.family]
    if recipe.kind.endswith("replay"):
        steps = [teacher.step_at(medium) if recipe.kind == "medium-replay" else LONGEST]
        replay = teacher.replay(steps[0])
        return replay.select(np.arange(min(recipe.episodes or replay.episodes, replay.episodes))), {"sac_steps": steps}
    levels = {"medium": [medium], "expert": [expert], "medium-expert": [medium, expert], "random": []}[recipe.kind]
    steps, scorer = [teacher.step_at(level) for level in levels], Scorer(environments.named(recipe.env_id), 1)
    policies = [teacher.snapshot(step) for step in steps] or [None]
    play = partial(record, scorer, steps=None if recipe.episodes else recipe.rows)
    shares = [len(range(turn, recipe.episodes, len(policies))) for turn in range(len(policies))]
    parts = [
        play([(policy, 0, 0)], episodes=share, seed=2 * recipe.seed + (level == expert))
        for policy, share, level in zip(policies, shares, levels or [0], strict=True)
        if share or not recipe.episodes
    ]
    return Dataset.joined(parts), {"sac_steps": steps} if steps else {}
