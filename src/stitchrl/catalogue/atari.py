"""The DQN replay dataset, by game and run, and the shares of it on which CQL was trained."""

import re
from pathlib import Path
from typing import NamedTuple

from .. import files
from ..data.formats.dqn_replay import GAMES, atari_id, folder_name

SHARES = (1, 10)


class Name(NamedTuple):
    game: str
    per_cent: int
    run: int

    @property
    def env_id(self) -> str:
        return atari_id(self.game)

    @property
    def path(self) -> Path:
        return files.home() / "datasets" / "official" / "dqn" / folder_name(self.game) / str(self.run)


def names() -> list[str]:
    """Those of the first run. The others add `-run2` to `-run5` before the version."""
    return [atari_id(game).replace("-v0", f"-{share}pct-v0") for game in GAMES for share in SHARES]


def parse(name: str) -> Name | None:
    parts = re.fullmatch(r"atari-(.+)-(1|10|100)pct(?:-run([1-5]))?-v0", name)
    if parts and (game := parts[1].replace("-", "_")) in GAMES:
        return Name(game, int(parts[2]), int(parts[3] or 1))
    return None
