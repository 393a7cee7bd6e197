"""RL Unplugged's datasets of whole episodes (Gulcehre et al. 2020, arXiv:2006.13888), and their environments."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from .. import files
from ..data.dataset import Dataset
from ..data.formats.dqn_replay import REPUBLISHED, atari_id, folder_name
from ..data.formats.rlds import LOCOMOTION, SUITE

HOST = "https://storage.googleapis.com/rl_unplugged"


class Published(NamedTuple):
    env_id: str
    folder: str  # On the host, and under STITCHRL_HOME.
    prefix: str
    total: int

    @property
    def shards(self) -> list[Path]:
        folder = files.home() / "datasets" / "official" / "rl_unplugged" / self.folder
        return [folder / f"{self.prefix}-{number:05d}-of-{self.total:05d}" for number in range(self.total)]

    def download(self, folder: Path | None = None, mirror: str | None = None) -> list[Path]:
        from .download import fetch, hosts

        paths = [folder / self.folder / shard.name if folder else shard for shard in self.shards]
        cure = f"Put the shards in {paths[0].parent}, or set STITCHRL_MIRROR to a host that has them"
        for path in paths:
            fetch([f"{host}/{self.folder}" for host in hosts(HOST, mirror)], path, cure)
        return paths


@cache
def table() -> dict[str, Published]:
    found = {f"rlu-{task}": Published(task, f"dm_control_suite_episodes/{task}", "train", 100) for task in SUITE}
    found |= {
        f"rlu-{task}": Published(task, f"dm_locomotion_episodes/{task.replace('escape', 'bowl_escape')}", "train", 100)
        for task in LOCOMOTION
    }
    for game in REPUBLISHED:
        for run in range(1, 6):
            entry = Published(atari_id(game), f"atari_episodes_ordered/{folder_name(game)}", f"run_{run}", 50)
            found[f"rlu-{game}" + f"-run{run}" * (run > 1)] = entry
    return {f"{name.replace('_', '-')}-v0": entry for name, entry in found.items()}


def tied(dataset: Dataset, shard: Path) -> Dataset:
    """With its environment, if its shards lie in a folder that is named as RL Unplugged names it."""
    above = {part.partition("_run_")[0] for part in shard.resolve().parts[-3:-1]}
    entry = next((entry for entry in table().values() if entry.folder.partition("/")[2] in above), None)
    if entry is None:
        return dataset
    extras = dict(dataset.extras)
    if "clipped_reward" in extras:  # Its agents learned from these, as they do from the DQN replay's.
        extras["unclipped_reward"], dataset = dataset.rewards, replace(dataset, rewards=extras.pop("clipped_reward"))  # type: ignore[assignment]
    return replace(dataset, extras=extras, metadata=dataset.metadata | {"env": {"id": entry.env_id}})
