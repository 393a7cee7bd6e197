"""`skills`: what a hierarchy has learned, as a page of pictures and a video."""

import csv
from pathlib import Path
from typing import Any

import jax
import numpy as np

from .. import files
from ..algorithms.hierarchy.bounty import Bounty
from ..algorithms.hierarchy.models import predict
from ..data.spaces import flatten
from ..errors import UserError
from ..evaluation.rollout import Moment, Watcher, play
from ..evaluation.scoring import Scorer, episode_seeds
from ..policies.base import View
from ..policies.hierarchy import Hierarchy
from ..report import skills as pictures
from .evaluate import environment_for
from .output import Result
from .policies import load_policy, policy_files, run_of

PAGE, EXAMPLES, MOST_EPISODES = "skills.html", 4, 10_000


class _Notes(Watcher):
    """Keeps the first episode's early steps, and where every episode ends."""

    def __init__(self) -> None:
        self.frames, self.actions, self.ends = list[np.ndarray](), list[np.ndarray](), list[np.ndarray]()

    def begin(self, ids: np.ndarray, view: View, info: dict[str, Any]) -> None:
        self.first = not self.frames
        self.frames += [flatten(view.obs)[0]] * self.first

    def see(self, step: int, ids: np.ndarray, moment: Moment) -> None:
        if self.first and ids[0] == 0 and step <= 4 * EXAMPLES:
            self.frames.append(flatten(moment.observations)[0])
            self.actions.append(moment.actions[0])
        if "distance" in moment.info:
            self.ends += list(moment.info["position"][moment.ended])


def show_skills(
    run: Any, *, env: Any = None, episodes: int | None = None, video: bool = False, out: str | Path | None = None
) -> Result:
    """For a run of `dehrl`, or a policy from one. A MineCraft world is also saved, as text."""
    policy, source = load_policy(run), run_of(policy_files(run)[0])
    if not isinstance(hierarchy := policy.controller, Hierarchy):
        raise UserError(
            f"{policy_files(run)[0]} is not a hierarchy of skills. Train one with: stitchrl train dehrl ENV"
        )
    if episodes is not None and episodes > MOST_EPISODES:
        raise UserError(f"--episodes must be at most {MOST_EPISODES:,}.")
    folder = Path(out).expanduser() if out else files.unused(Path("skills"))
    scorer = Scorer(environment_for(env, policy.about), episodes)
    scorer.check("The policy", policy.fields, policy.actions, False)
    files.refuse_existing(folder / PAGE, folder / "world.txt")
    mapped, notes = scorer.measure and scorer.measure.key == "distance", _Notes()
    numbers = np.arange(episodes or (1000 if mapped and scorer.fields == {"": (2,)} else 32 if mapped else 1))
    envs, seeds = scorer.batch_for(len(numbers)), episode_seeds(0, 0, 0 * numbers, numbers)
    for first in range(0, len(seeds), envs.num_envs):
        play(policy, envs, seeds[first : first + envs.num_envs], None, notes)
    frames, image = (
        np.asarray(policy.units.obs(np.stack(notes.frames))),
        getattr(hierarchy.levels[0].vision, "image", ()),
    )
    drawn = {}
    if source and (source.path / "metrics.csv").exists():
        with (source.path / "metrics.csv").open(newline="") as stream:
            rows = [row for row in csv.DictReader(stream) if int(row["seed"]) == policy.about["seed"]]
        drawn["curves"] = pictures.curves(rows, len(hierarchy.levels))
    if hierarchy.models:
        changes = [
            jax.device_get(predict(model, scales, Bounty(), hierarchy.seen(frames[0]), None, paint=True)[0])
            for model, scales in zip(hierarchy.models, hierarchy.scales, strict=True)
        ]
        drawn["outcomes"] = pictures.outcomes(frames[0], changes, image[1:])
    if (mask := hierarchy.mask) is not None:
        taken, pairs = (
            hierarchy.levels[0].spec.one_hot(policy.units.action(np.stack(notes.actions))),
            jax.device_put((frames[:-1], frames[1:])),
        )
        layers = *pairs, mask.pixels(jax.numpy.exp(mask(*pairs)[1])), mask.controlled(pairs[0], pairs[1], taken)
        shown = np.unique(np.linspace(0, len(taken) - 1, EXAMPLES).astype(int))
        drawn["masks"] = pictures.masks([np.asarray(x)[shown] for x in layers], image[1:])
    if notes.ends:
        drawn["positions"] = pictures.heat_map(np.stack(notes.ends))
    if hasattr(envs, "save_world"):
        envs.save_world(folder / "world.txt")
        drawn["world"] = pictures.side_by_side([envs.overview(0, yaw) for yaw in (0.6, 2.7)])
    files.refuse_existing(*(paths := {key: folder / f"{key}.png" for key in drawn}).values())
    films = []
    if video:
        from ..evaluation.video import Camera

        films = Camera(scorer).film(policy, 0, 0, folder / "episode")
    for key, content in drawn.items():
        files.write(paths[key], content)
    files.write(folder / PAGE, pictures.page(f"Skills in {scorer.environment.name}", drawn, films))
    return Result(page=str(folder / PAGE), files=[str(path) for path in (*paths.values(), *films)])
