"""Videos of scored episodes, with the goal beside them."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from .. import files
from ..envs.batched import BatchedEnv
from ..errors import UserError, require
from ..policies.base import Policy, View
from .rollout import Moment, Watcher, play
from .scoring import Scorer, episode_seeds

SIDE, CAPTION = 320, 24
FRAMES, RATE = 200, 20  # An episode that runs to its time limit takes about ten seconds.
MAX_TASKS = 10


class Camera:
    """Films the first episode of each task. Whatever would stop it is found out when it is made."""

    def __init__(self, scorer: Scorer) -> None:
        self.av, environment = require("av", "video", "--video"), scorer.environment
        self.tasks = np.arange(min(scorer.tasks, MAX_TASKS)) + 1 if scorer.tasks else None
        self.count, self.by_success = 1 if self.tasks is None else len(self.tasks), scorer.by_success
        arguments: dict[str, Any] = {"render_mode": "rgb_array"}
        if isinstance(scorer.envs, BatchedEnv) and not getattr(scorer.envs, "pixels", False):
            arguments |= {"width": SIDE, "height": SIDE}
        self.envs = replace(environment, arguments=environment.arguments | arguments).make_batch(self.count)
        self.envs.reset(seed=0)
        if np.ndim(self.envs.frames(np.zeros(1, int))) != 4:
            raise UserError(f"{environment.name} gives no pictures. Make it with render_mode='rgb_array'.")

    def film(self, policy: Policy, seed: int, step: int, stem: Path) -> list[Path]:
        """These are the episodes that `Scorer` plays first for the same seed and step."""
        names = [""] if self.tasks is None else [f"-task-{task}" for task in self.tasks]
        paths = [files.unused(stem.with_name(f"{stem.name}{name}.mp4")) for name in names]
        with ExitStack() as stack:
            partials = [stack.enter_context(files.atomic(path)) for path in paths]
            movies = [stack.enter_context(self.av.open(str(partial), "w", "mp4")) for partial in partials]
            seeds = episode_seeds(seed, step, np.arange(self.count), np.zeros(self.count, int))
            play(policy, self.envs, seeds, self.tasks, _Shoot(self, movies))
        return paths


class _Shoot(Watcher):
    wants_goal_picture = True

    def __init__(self, camera: Camera, movies: list[Any]) -> None:
        self.camera, self.movies = camera, movies
        limit: Any = camera.envs.max_episode_steps
        self.stride = -(-(limit or FRAMES) // FRAMES)

    def begin(self, ids: np.ndarray, view: View, info: dict[str, Any]) -> None:
        self.goals = info.get("goal_rendered")
        self._shoot(0, ids, np.zeros(len(ids), bool), np.zeros(len(ids)))

    def see(self, step: int, ids: np.ndarray, moment: Moment) -> None:
        self._shoot(
            step, ids, moment.ended, moment.info.get("success", np.zeros(len(ids))), moment.extras.get("skills")
        )

    def _shoot(self, step: int, ids: np.ndarray, ended: np.ndarray, success: np.ndarray, skills: Any = None) -> None:
        rows = np.flatnonzero(ended | (step % self.stride == 0))
        for row, picture in zip(rows, self.camera.envs.frames(ids[rows]) if len(rows) else (), strict=True):
            i, movie = ids[row], self.movies[ids[row]]
            caption = f"Step {step}" if self.camera.tasks is None else f"Task {i + 1}, step {step}"
            if skills is not None and skills.shape[1] > 1:  # From the highest level down.
                caption += f", sub-policy {' > '.join(str(int(skill)) for skill in skills[row, -2::-1])}"
            if ended[row] and self.camera.by_success:
                caption += ": reached" if success[row] else ": not reached"
            panels = [panel(picture, caption), *([] if self.goals is None else [panel(self.goals[i], "Goal")])]
            frame = self.camera.av.VideoFrame.from_ndarray(np.concatenate(panels, axis=1), "rgb24")
            if not movie.streams:
                movie.add_stream("libx264", RATE, width=frame.width, height=frame.height, pix_fmt="yuv420p")
            stream = movie.streams[0]
            for _ in range(RATE if ended[row] else 1):  # The last picture stays for a second.
                frame.pts = None
                movie.mux(stream.encode(frame))
            if ended[row]:
                movie.mux(stream.encode())


def panel(picture: np.ndarray, caption: str, side: int = SIDE) -> np.ndarray:
    """A picture at one height, under its caption. Small ones keep their hard pixels."""
    height, width = picture.shape[:2]
    size, how = (2 * round(side * width / height / 2), side), Image.Resampling
    canvas = Image.new("RGB", (size[0], side + CAPTION), "#202020")
    canvas.paste(Image.fromarray(picture).resize(size, how.NEAREST if height < side else how.LANCZOS), (0, CAPTION))
    ImageDraw.Draw(canvas).text((6, 4), caption, "white", font_size=14)
    return np.asarray(canvas)
