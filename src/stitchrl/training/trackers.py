"""Copies of a run's metrics for TensorBoard and for Weights & Biases."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from .. import files
from ..errors import require, unknown
from .run import Run

MODULES = {"tensorboard": "tensorboardX", "wandb": "wandb"}


def chosen(given: str | Sequence[str]) -> list[str]:
    names = (given if isinstance(given, str) else " ".join(given)).lower().replace(",", " ").split()
    for name in names:
        if name not in MODULES:
            raise unknown("tracker", name, MODULES, "The trackers are tensorboard and wandb.")
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        require(MODULES[name], name, f"--track {name}")
    return list(dict.fromkeys(names))


class Trackers:
    """Each seed is a run of its own in them. Every start sends all of its rows, so a resumed one has no hole."""

    def __init__(self, names: list[str], run: Run, config: dict[str, Any]) -> None:
        self.names, self.run, self.config = names, run, config
        self.open: dict[int, dict[str, Any]] = {}
        self.sent: dict[int, dict[int, set[str]]] = defaultdict(dict)

    def _begin(self, name: str, seed: int) -> Any:
        library = require(MODULES[name], name, f"--track {name}")
        if name == "tensorboard":
            files.remove(folder := self.run.path / "tensorboard" / f"seed-{seed}")
            return library.SummaryWriter(str(folder), flush_secs=10)
        # It gets the settings and the metrics, and no paths, code, console output or facts about the machine.
        private = dict.fromkeys(("x_disable_stats", "x_disable_meta", "x_disable_machine_info", "disable_git"), True)
        settings = library.Settings(**private, save_code=False, x_save_requirements=False, console="off", silent=True)
        config, group = self.config, self.run.path.resolve().name
        data = {key: (config["dataset"] or {}).get(key) for key in ("name", "source", "sha256")}
        identity = f"{self.run.path.resolve()} {seed} {data} {config['settings']}"
        tracked = library.init(
            project=os.environ.get("WANDB_PROJECT", "stitchrl"),
            group=group,
            name=f"{group}-seed-{seed}",
            id=hashlib.sha256(identity.encode()).hexdigest()[:16],
            resume="allow",
            reinit="create_new",
            dir=self.run.path,
            config={"algorithm": config["algorithm"]["name"], "dataset": data, "seed": seed} | config["settings"],
            settings=settings,
        )
        tracked.define_metric("*", step_metric="step")
        return tracked

    def update(self, seed: int, rows: dict[int, dict[str, float]]) -> None:
        if seed not in self.open:
            self.open[seed] = {name: self._begin(name, seed) for name in self.names}
        sent = self.sent[seed]
        for step in list(rows)[max(len(sent) - 1, 0) :] if self.names else ():
            new = {key: value for key, value in rows[step].items() if key not in sent.get(step, ())}
            sent[step] = set(rows[step])
            for key, value in new.items() if "tensorboard" in self.names else ():
                self.open[seed]["tensorboard"].add_scalar(key, value, step)
            if new and "wandb" in self.names:
                self.open[seed]["wandb"].log(new | {"step": step})

    def close(self, failed: bool = False) -> None:
        for name, tracked in (pair for own in self.open.values() for pair in own.items()):
            tracked.close() if name == "tensorboard" else tracked.finish(exit_code=int(failed))
        self.open.clear()
