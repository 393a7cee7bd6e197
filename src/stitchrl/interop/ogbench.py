"""OGBench's three functions, with its arguments and arrays: `from stitchrl.interop import ogbench`."""

import sys
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from ..catalogue import ogbench as catalogue
from ..catalogue.relabel import labels
from ..data import io
from ..data.checks import check_table
from ..data.formats.table import NOTE, read_note, require_keys
from ..envs import registry
from ..envs.batched import SingleEnv
from ..envs.maze.layouts import centres
from ..errors import UserError, unknown

__all__ = ["download_datasets", "load_dataset", "make_env_and_datasets"]
DEFAULT_DATASET_DIR = "~/.ogbench/data"
STATES = ("qpos", "qvel", "button_states")
Arrays = dict[str, np.ndarray]


def make_env_and_datasets(
    dataset_name: str,
    dataset_dir: str | Path = DEFAULT_DATASET_DIR,
    dataset_path: str | Path | None = None,
    compact_dataset: bool = False,
    env_only: bool = False,
    dataset_only: bool = False,
    cur_env: Any = None,
    add_info: bool = False,
    **env_kwargs: Any,
) -> Any:
    """The environment, the training set and the validation set. Missing files are downloaded.

    `cur_env` is not needed: the labels of a `-singletask` or `-oraclerep` dataset follow from its name.
    """
    name = catalogue.split(dataset_name)
    if name is None or name.env_id not in registry.ENVS:
        raise unknown("dataset", dataset_name, catalogue.names(), "See: stitchrl list datasets")
    env = None if dataset_only else _make(name.env_id, **env_kwargs)
    if env_only:
        return env
    if dataset_path is None:
        ours = [path for path in catalogue.official_paths(name.file) if path.exists()]
        reuse = ours and dataset_dir == DEFAULT_DATASET_DIR
        dataset_path = catalogue.download(name.file, ours[0].parent if reuse else Path(dataset_dir).expanduser())
    dtypes = (
        np.uint8 if name.env_id.startswith(("visual", "powderworld")) else np.float32,
        np.int32 if name.env_id.startswith("powderworld") else np.float32,
    )

    def load(path: Path) -> Arrays:
        arrays = load_dataset(path, *dtypes, compact_dataset, add_info or bool(name.form))
        if name.form:
            arrays |= labels(name.env_id, arrays, str(path))
        return {key: array for key, array in arrays.items() if add_info or key not in STATES}

    datasets = load(Path(dataset_path)), load(io.validation_path(Path(dataset_path)))
    return datasets if dataset_only else (env, *datasets)


def download_datasets(dataset_names: Iterable[str], dataset_dir: str | Path = DEFAULT_DATASET_DIR) -> None:
    for name in [dataset_names] if isinstance(dataset_names, str) else dataset_names:
        catalogue.download(name, Path(dataset_dir).expanduser())


def load_dataset(
    dataset_path: str | Path,
    ob_dtype: Any = np.float32,
    action_dtype: Any = np.float32,
    compact_dataset: bool = False,
    add_info: bool = False,
) -> Arrays:
    """The regular form drops each episode's last row and adds `next_observations`.

    The compact form keeps that row and adds `valids`. In both, `terminals` also marks the row before it.
    """
    arrays = _read(Path(dataset_path).expanduser(), STATES * add_info)
    arrays["observations"] = arrays["observations"].astype(ob_dtype, copy=False)
    arrays["actions"] = arrays["actions"].astype(action_dtype, copy=False)
    last = arrays["terminals"].astype(bool)
    before_last = np.append(last[1:], True)
    if compact_dataset:
        return arrays | {"terminals": (last | before_last).astype(np.float32), "valids": (~last).astype(np.float32)}
    arrays["terminals"], rows = before_last.astype(np.float32), np.flatnonzero(~last)
    return {key: array[rows] for key, array in arrays.items()} | {"next_observations": arrays["observations"][rows + 1]}


def _read(path: Path, optional: tuple[str, ...]) -> Arrays:
    required = ("observations", "actions", "terminals")
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    with io.reporting_damage(path), path.open("rb") as stream, np.load(stream, allow_pickle=False) as archive:
        arrays = {key: archive[key] for key in (*required, *optional, NOTE) if key in archive}
    if read_note(str(path), arrays.pop(NOTE, None)).get("recipe"):
        print(f"Note: {path} holds regenerated data, not the official file.", file=sys.stderr)
    require_keys(str(path), arrays, required)
    check_table(str(path), arrays)
    if not arrays["terminals"][-1]:
        raise UserError(f"{path}: 'terminals' does not mark the last row, so the last episode has no end.")
    return arrays


def _make(env_id: str, **arguments: Any) -> gymnasium.Env:
    spec = gymnasium.spec(registry.NAMESPACE + env_id)
    return gymnasium.make(replace(spec, entry_point=partial(Env, env_id)), **arguments)


class Env(SingleEnv):
    """Ours, with the attributes and `info` entries that scripts for the original use most."""

    def __init__(self, env_id: str, **arguments: Any) -> None:
        super().__init__(registry.make_batched(env_id, 1, max_episode_steps=None, **arguments))
        self.task_infos: list[dict[str, Any]] = [{"task_name": name} for name in self.batch.task_names]
        self.num_tasks, self._layout = len(self.task_infos), getattr(self.batch, "layout", None)
        for task, cells in zip(self.task_infos, self._layout.tasks if self._layout else (), strict=False):
            names = ("init", "goal") if len(cells) == 2 else ("agent_init", "ball_init", "goal")
            for name, cell in zip(names, cells, strict=True):
                task |= {f"{name}_ij": cell, f"{name}_xy": tuple(centres(cell).tolist())}
        self._states = {key: view[0] for key, view in self.batch.logged_state().items()}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        before = {f"prev_{key}": view.copy() for key, view in self._states.items()}
        observation, reward, terminated, truncated, info = super().step(action)
        info |= before | {key: view.copy() for key, view in self._states.items()}
        if self._layout:
            info["xy"] = info["qpos"][:2].copy()
        return observation, reward, terminated, truncated, info

    def set_state(self, *arrays: np.ndarray, **named: np.ndarray) -> None:  # type: ignore[override]
        """Takes `qpos`, `qvel` and, where there are buttons, `button_states`."""
        self.restore(dict(zip(STATES, arrays, strict=False)) | named)
