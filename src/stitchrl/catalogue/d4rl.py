"""D4RL's 155 datasets. Files and reference returns are from its `infos.py`, and checksums from TensorFlow Datasets."""

import csv
import os
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from .. import files
from ..errors import UserError

HOST = "https://rail.eecs.berkeley.edu/datasets/offline_rl"
RUNNERS = ("halfcheetah", "hopper", "walker2d", "ant")
UNSIMULATED = {
    "carla": "CARLA needs its own server, and stitchrl has no environment for it",
    "bullet": "stitchrl has no PyBullet environments",
    "minigrid": "stitchrl has no MiniGrid environment",
}
FAULTS = {  # The first pattern that fits a name says what is wrong with that version.
    r"hopper-medium-expert-v0": "it holds expert and replay data, and no medium data",
    r"hopper-.*-v1": "its policies and its replay buffers do not match their names",
    r"(halfcheetah|hopper|walker2d|ant)-.*-v[01]": "published results since 2021 use other data under the same name",
    r"antmaze-.*-v0": "its timeouts miss the true resets",
    r"(pen|door|hammer|relocate)-.*-v0": "it does not log the scene, and published results since 2021 use a later one",
}


class Published(NamedTuple):
    name: str
    file: str  # Its folder on the host, and its name.
    references: tuple[float, float]  # The returns that score 0 and 100.
    sha256: str  # Empty where none is published.

    @property
    def family(self) -> str:
        return self.name.partition("-")[0]

    @property
    def env_id(self) -> str | None:
        return None if self.family in UNSIMULATED else self.name

    @property
    def replacement(self) -> str | None:
        later = (f"{self.name[:-1]}{version}" for version in range(2, int(self.name[-1]), -1))
        return next((name for name in later if name in table()), None)

    @property
    def fault(self) -> str | None:
        reason = next((text for pattern, text in FAULTS.items() if re.fullmatch(pattern, self.name)), None)
        return self.replacement and f"{self.name} is superseded: {reason}. Use {self.replacement}."

    @property
    def can_generate(self) -> bool:
        return self.family in ("maze2d", "flow") or (self.family in ("antmaze", *RUNNERS) and self.name[-1] == "2")

    @property
    def official_paths(self) -> list[Path]:
        """Where the published file is looked for, in order."""
        theirs = Path(os.environ.get("D4RL_DATASET_DIR") or "~/.d4rl/datasets").expanduser()
        return [folder / Path(self.file).name for folder in (files.home() / "datasets" / "official", theirs)]

    @property
    def alternative(self) -> str:
        """How to do without the official file, as the end of a list of cures."""
        return (
            f", or use regenerated data: --source generate, or stitchrl data generate {self.name}" * self.can_generate
        )

    def check(self, path: Path, sha256: str) -> None:
        if self.sha256 not in ("", sha256):
            raise UserError(
                f"{path} is not the published {self.name}: its SHA-256 is {sha256}, and that of the published file is "
                f"{self.sha256}. Delete it and download it again, or to use it as a file of your own, give its path."
            )

    def download(self, folder: Path | None = None, mirror: str | None = None) -> Path:
        from .download import fetch, hosts

        places = self.official_paths
        path = folder / places[0].name if folder else next(filter(Path.exists, places), places[0])
        if path.exists():
            self.check(path, files.sha256(path))
        cure = f"Put it in {path.parent}, or set STITCHRL_MIRROR to a host that has it{self.alternative}"
        fetch(hosts(f"{HOST}/{Path(self.file).parent}", mirror), path, cure, self.sha256)
        return path


@cache
def table() -> dict[str, Published]:
    with Path(__file__).with_name("d4rl.csv").open() as stream:
        rows = list(csv.reader(stream))[1:]
    return {name: Published(name, file, (float(low), float(high)), sha256) for name, file, low, high, sha256 in rows}


def by_file_name(path: Path) -> Published | None:
    return next((entry for entry in table().values() if entry.file.endswith(f"/{path.name}")), None)


def by_checksum(sha256: str) -> Published | None:
    return next((entry for entry in table().values() if entry.sha256 == sha256), None)
