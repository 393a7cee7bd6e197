"""Dopamine's replay logs, in which the DQN replay dataset is kept: gzipped arrays for each checkpoint of a run.

Each frame is stored once. Three blank ones stand before every episode, and `terminal` marks an episode's last step.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from isal import igzip

from ...errors import UserError
from ..cache import Scratch
from ..checks import check_table, flags
from ..dataset import Dataset, blocks
from .table import provenance

# The 60 games of the dataset (Agarwal et al. 2020, arXiv:1907.04543), by the names of their ROMs.
# RL Unplugged republished 46 of them.
REPUBLISHED = """alien amidar assault asterix atlantis bank_heist battle_zone beam_rider boxing
breakout carnival centipede chopper_command crazy_climber demon_attack double_dunk enduro
fishing_derby freeway frostbite gopher gravitar hero ice_hockey jamesbond kangaroo krull
kung_fu_master ms_pacman name_this_game phoenix pong pooyan qbert riverraid road_runner robotank
seaquest space_invaders star_gunner time_pilot up_n_down video_pinball wizard_of_wor yars_revenge
zaxxon""".split()  # noqa: SIM905
REPLAY_ONLY = """air_raid asteroids berzerk bowling elevator_action journey_escape montezuma_revenge
pitfall private_eye skiing solaris tennis tutankham venture""".split()  # noqa: SIM905
GAMES = sorted(REPUBLISHED + REPLAY_ONLY)
LOGS, PADDING, CHECKPOINT_ROWS = "replay_logs", 3, 1_000_000


def atari_id(game: str) -> str:
    return f"atari-{game.replace('_', '-')}-v0"


def folder_name(game: str) -> str:
    return game.title().replace("_", "")


def logs_folder(path: Path) -> Path | None:
    return next((folder for folder in (path / LOGS, path) if folder.is_dir() and _checkpoints(folder)), None)


def _file(folder: Path, key: str, number: int) -> Path:
    return folder / f"$store$_{key}_ckpt.{number}.gz"


def _checkpoints(folder: Path) -> list[int]:
    found = (re.fullmatch(r"\$store\$_\w+_ckpt\.(\d+)\.gz", file.name) for file in folder.iterdir())
    return sorted({int(parts[1]) for parts in found if parts})


def _load(path: Path) -> np.ndarray:
    with igzip.open(path) as stream:
        return np.lib.format.read_array(stream, allow_pickle=False)


@contextmanager
def _frames(path: Path) -> Iterator[tuple[IO[bytes], tuple[int, ...]]]:
    """The stream at its first frame, and the array's shape. All of it would be 7 GB."""
    with igzip.open(path) as stream:
        np.lib.format.read_magic(stream)
        shape, transposed, dtype = np.lib.format.read_array_header_1_0(stream)
        if transposed or dtype != np.uint8 or len(shape) != 3:
            raise UserError(f"{path} must hold frames as [rows, height, width] uint8, not {dtype} {shape}.")
        yield stream, shape


def _steps(folder: Path, number: int, share: float) -> dict[str, np.ndarray]:
    """The first rows of one checkpoint, all but their frames."""
    for key in ("observation", "action", "reward", "terminal"):
        if not (file := _file(folder, key, number)).exists():
            raise UserError(f"{folder} lacks {file.name}. Copy it there, or remove the rest of checkpoint {number}.")
    steps = {key: _load(_file(folder, key, number)) for key in ("action", "reward", "terminal")}
    with _frames(_file(folder, "observation", number)) as (_, shape):
        rows = check_table(f"{folder}, checkpoint {number}", steps | {"observation": np.broadcast_to(0, shape)})
    if (count := folder / f"add_count_ckpt.{number}.gz").exists():  # A run's last buffer is only partly new.
        rows = int(_load(count)) % rows or rows
    return {key: array[: int(np.ceil(share * rows))] for key, array in steps.items()}


def read(folder: Path, scratch: Scratch, share: float = 1.0) -> Dataset:
    """The first `share` of each checkpoint, as CQL takes it."""
    if not 0 < share <= 1:
        raise UserError(f"A share of {folder} must be above 0% and at most 100%, not {share:.1%}.")
    parts = {number: _steps(folder, number, share) for number in _checkpoints(folder)}
    with _frames(_file(folder, "observation", min(parts))) as (_, shape):
        size = shape[1:]
    steps = {key: np.concatenate([part[key] for part in parts.values()]) for key in parts[min(parts)]}
    terminal = flags(str(folder), "terminal", steps["terminal"])
    sizes = [len(part["action"]) for part in parts.values()]
    last = terminal.copy()
    last[np.cumsum(sizes) - 1] = True
    early = np.convolve(np.append(True, last), np.ones(PADDING))[: len(last)] > 0  # Where padding may be.
    frames, kept, row = scratch.empty((len(last), *size), np.uint8), np.ones(len(last), bool), 0
    for number, first, count in zip(parts, np.cumsum(sizes) - sizes, sizes, strict=True):
        with _frames(_file(folder, "observation", number)) as (stream, _):
            for cut in blocks(frames[:count]):
                own = slice(first + cut.start, first + cut.stop)
                block = np.frombuffer(stream.read(frames[cut].nbytes), np.uint8).reshape(frames[cut].shape)
                kept[own][early[own]] = block[early[own]].any((1, 2))
                frames[row : (row := row + int(kept[own].sum()))] = block[kept[own]]
    if not row:
        raise UserError(f"{folder} holds no steps in the share that was asked for.")
    ends = np.unique(np.cumsum(kept)[last])
    ends = ends[ends > 0]
    terminated = terminal[kept][ends - 1]
    actions, rewards, origin = steps["action"][kept], steps["reward"][kept], provenance({}, "dqn-replay")
    return Dataset(scratch.shortened(frames, row), actions, ends, terminated, ~terminated, rewards, provenance=origin)


def described(folder: Path) -> dict[str, Any]:
    """The logs do not name their game. The folders above them do, as in `Pong/1/replay_logs`."""
    games, above = {folder_name(game).lower(): game for game in GAMES}, folder.resolve().parts[:-4:-1]
    return next(({"env": {"id": atari_id(games[name.lower()])}} for name in above if name.lower() in games), {})


def write(dataset: Dataset, path: Path) -> None:
    """The layout has no place for final observations or extras, and marks every episode's end as terminal."""
    frames = dataset.observations
    if not (isinstance(frames, np.ndarray) and frames.dtype == np.uint8 and frames.ndim == 3):
        raise UserError(f"{dataset.label}: the DQN replay layout holds grey frames, as [rows, height, width] uint8.")
    if dataset.rewards is None or dataset.actions.ndim > 1 or dataset.actions.dtype.kind == "f":
        raise UserError(f"{dataset.label}: the DQN replay layout needs rewards, and one discrete action a step.")
    ends = np.cumsum(dataset.lengths)
    rows = np.insert(np.flatnonzero(dataset.logged), np.repeat(ends - dataset.lengths, PADDING), -1)
    terminal = np.isin(np.arange(len(frames)), dataset.starts + dataset.lengths - 1).astype(np.uint8)
    arrays = {"observation": frames, "action": dataset.actions.astype(np.int32), "terminal": terminal}
    (folder := path / LOGS).mkdir(parents=True)
    for number, own in enumerate(np.split(rows, range(CHECKPOINT_ROWS, len(rows), CHECKPOINT_ROWS))):
        for key, array in (arrays | {"reward": dataset.rewards.astype(np.float32)}).items():
            header = {"descr": array.dtype.str, "fortran_order": False, "shape": (len(own), *array.shape[1:])}
            with igzip.IGzipFile(_file(folder, key, number), "wb", mtime=0) as stream:
                np.lib.format.write_array_header_1_0(stream, header)
                for part in np.array_split(own, len(own) // 2048 + 1):
                    block = array[part]
                    block[part < 0] = 0
                    stream.write(block.tobytes())
