"""Minari's datasets, by id. They are recordings in today's environments, with reference returns of their own."""

import os
import re
from itertools import product
from pathlib import Path

from .. import files

HOST = "https://huggingface.co/datasets/farama-minari"
ADROIT = ("door", "hammer", "pen", "relocate")
GROUPS = [  # Every choice of one word from each column is an id.
    ("D4RL/", " ".join(ADROIT), "/human /cloned /expert", "-v2"),
    ("D4RL/antmaze/", "umaze umaze-diverse medium-play medium-diverse large-play large-diverse", "-v1"),
    ("D4RL/pointmaze/", "open umaze medium large", "-v2 -dense-v2"),
    ("D4RL/kitchen/", "complete partial mixed", "-v2"),
    ("D4RL/minigrid/", "fourrooms fourrooms-random", "-v0"),
    ("mujoco/", "ant halfcheetah hopper humanoid walker2d", "/simple /medium /expert", "-v0"),
]
PUBLISHED = ["".join(words) for group in GROUPS for words in product(*map(str.split, group))]


def is_id(name: str) -> bool:
    return bool(re.fullmatch(r"(\w[\w-]*/)+\w[\w-]*-v\d+", name))


def roots() -> list[Path]:
    theirs = Path(os.environ.get("MINARI_DATASETS_PATH") or "~/.minari/datasets").expanduser()
    return [theirs, files.home() / "datasets" / "official" / "minari"]


def find(name: str) -> Path | None:
    return next((root / name for root in roots() if name and (root / name / "data" / "metadata.json").exists()), None)


def on_disk() -> list[str]:
    found = (
        (root, path) for root in roots() for n in range(1, 5) for path in root.glob("*/" * n + "data/metadata.json")
    )
    return sorted({path.parent.parent.relative_to(root).as_posix() for root, path in found})


def download(name: str, folder: Path | None = None, mirror: str | None = None) -> Path:
    """A mirror is laid out as Minari's own folder is."""
    from .download import fetch, hosts

    if not folder and (found := find(name)):
        return found
    data, (namespace, _, rest) = (folder or roots()[1]) / name / "data", name.partition("/")
    folders = [f"{HOST}/{namespace}/resolve/main/{rest}" if x == HOST else f"{x}/{name}" for x in hosts(HOST, mirror)]
    cure = f"Put the folder of {name} in {roots()[0]}, or set STITCHRL_MIRROR to a host that has it"
    for file in ("main_data.hdf5", "metadata.json"):  # Once the metadata is there, the dataset is whole.
        fetch([f"{address}/data" for address in folders], data / file, cure)
    return data.parent
