"""`data generate`: remaking a published dataset from a seed, with no download."""

import hashlib
import math
import shutil
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock
import numpy as np

from .. import __version__, files, machine
from ..catalogue import d4rl, datasets, ogbench
from ..collect.jobs import Job, Workshop
from ..collect.recipes import RECIPES, Recipe
from ..data import io
from ..data.dataset import Dataset, Provenance
from ..errors import UserError, unknown
from .data import describe_dataset, load_dataset
from .output import Result, progress_display, say

if TYPE_CHECKING:
    from ..collect.recipes.work import Drawing, Simulation

MAX_ROWS, MAX_LENGTH = 2**31 - 1, 100_000
MOST_IN_MEMORY = 50_000  # Episodes that vary in length are gathered in memory.
VISUAL = "visual-"


def generate_dataset(name: str, **options: Any) -> Dataset:
    """`generate_file`, which has the options, and then the dataset in that file."""
    return datasets.open_dataset(generate_file(name, **options).path)


def generate_file(
    name: str,
    *,
    episodes: int | None = None,
    length: int | None = None,
    noise: float | None = None,
    epsilon: float | None = None,
    seed: int = 0,
    states: str | Path | None = None,
    workers: int | None = None,
    out: str | Path | None = None,
) -> Result:
    """Regenerate a dataset by its published recipe. OGBench's get a tenth as many episodes again for validation.

    Without `out` it is kept under STITCHRL_HOME, apart from the official files, and is made only once. A `visual-`
    dataset is drawn from the state dataset of the same recipe, or from `states`: a file, or "official".
    """
    recipe = _recipe(name, length=length, episodes=episodes, noise=noise, epsilon=epsilon, seed=seed)
    if (workers := machine.cores() if workers is None else workers) < 1:
        raise UserError(f"--workers must be at least 1, not {workers}.")
    if states is not None and (not name.startswith(VISUAL) or seed or (length, noise, epsilon) != (None,) * 3):
        raise UserError("--states draws a visual- dataset from rows that exist, and so takes only --episodes.")
    if out is None:
        return _kept(name, recipe, _given(name, states, episodes), workers)
    path = Path(out).expanduser()
    if path.parent.resolve() in [official.parent.resolve() for official in datasets.official_paths(name)]:
        raise UserError(f"{path.parent} is for official files, and this would pass for one. Choose another --out.")
    files.refuse_existing(path, io.validation_path(path))
    return _make(name, recipe, _given(name, states, episodes), workers, path)


def _recipe(name: str, **changes: Any) -> Recipe:
    if name not in RECIPES:
        if parts := ogbench.parse(name):
            raise UserError(f"{name} is labelled when it is loaded. Generate {parts.file}, which it is made from.")
        if entry := d4rl.table().get(name):
            reason = entry.fault or f"What recorded {name} cannot be remade. Fetch it: stitchrl data download {name}"
            raise UserError(reason)
        raise unknown("dataset", name, RECIPES, "See: stitchrl list datasets")
    recipe = RECIPES[name]
    for key, value in ((key, value) for key, value in changes.items() if value is not None):
        if (usual := getattr(recipe, key)) is None or (key, usual) == ("length", 0):
            raise UserError(f"The recipe for {name} has no {key}. Leave --{key} out.")
        most_episodes = int(MAX_ROWS / 1.1 / recipe.length) if recipe.length else MOST_IN_MEMORY
        limits = {"length": (2, MAX_LENGTH), "episodes": (1, most_episodes), "noise": (0, 10), "epsilon": (0, 1)}
        low, high = limits.get(key, (0, 2**63 - 1))
        if not low <= value <= high or value != type(usual)(value):
            kind = "a whole number " * isinstance(usual, int)
            raise UserError(f"--{key} must be {kind}from {low} to {high:,} for {name}, not {value}.")
        recipe = replace(recipe, **{key: type(usual)(value)})
    return recipe


def _given(name: str, states: str | Path | None, episodes: int | None) -> Dataset | None:
    if states is None:
        return None
    given = load_dataset(name.removeprefix(VISUAL), "official") if states == "official" else load_dataset(states)
    wanted, held = ogbench.names()[name.removeprefix(VISUAL)], ogbench.parse(given.provenance.name)
    if held and held.file.removeprefix(VISUAL) != wanted.file:
        raise UserError(f"{given.label} holds {held.file}, and {name} is drawn from {wanted}.")
    if episodes is None or episodes == given.episodes:
        return given
    if episodes > given.episodes:
        raise UserError(f"{given.label} has only {given.episodes:,} episodes. Lower --episodes.")
    held_out = given.validation
    held_out = held_out and held_out.select(np.arange(min(max(1, episodes // 10), held_out.episodes)))
    return replace(given.select(np.arange(episodes)), validation=held_out)


def _note(name: str, recipe: Recipe, given: Dataset | None) -> dict[str, Any]:
    """What the file says of how it was made."""
    if given:
        return {"episodes": given.episodes, "states": given.provenance.source, "states_sha256": given.provenance.sha256}
    changed = {key: value for key, value in vars(recipe).items() if value != getattr(RECIPES[name], key)}
    return {"seed": recipe.seed} | ({"episodes": recipe.episodes} if recipe.episodes else {}) | changed


def _kept(name: str, recipe: Recipe, given: Dataset | None, workers: int) -> Result:
    """The copy under STITCHRL_HOME, made if need be."""
    words = _note(name, recipe, given) | ({"states_sha256": given.provenance.sha256[:8]} if given else {})
    variant = "".join(f"-{key}{value}" for key, value in sorted(words.items()))
    path = datasets.generated_path(name, variant if given or recipe != RECIPES[name] else "")
    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.with_suffix(".lock")):  # Runs that start together wait for one of them to make it.
        if not path.exists():
            files.remove(io.validation_path(path))  # From a process that was killed between the two files.
            return _make(name, recipe, given, workers, path)
    return Result(describe_dataset(datasets.open_dataset(str(path))))


def _make(name: str, recipe: Recipe, given: Dataset | None, workers: int, path: Path) -> Result:
    from ..collect.recipes import work

    format, origin = io.format_of(path), Provenance(name, "generate", recipe=_note(name, recipe, given))
    if not recipe.length:
        return _make_in_memory(recipe, origin, path, format)
    identity = hashlib.sha256(repr((origin, __version__)).encode()).hexdigest()[:8]
    folder, env_id = path.with_name(f"{path.name}.unfinished-{identity}"), f"{VISUAL}{recipe.env_id}"
    simulation = work.Simulation(recipe)
    plan: Simulation | Drawing = work.Drawing(env_id, given) if given else simulation
    needs_states = name.startswith(VISUAL) and not given
    job = work.drawing_job(env_id, simulation.job.rows) if needs_states else plan.job
    _require_room(name, job, folder, format, beside=simulation.job.size if name.startswith(VISUAL) else 0)
    what = f"{recipe.episodes:,} episodes of {recipe.length:,} steps, seed {recipe.seed}"
    say(f"Generating {name}: {f'from {given.label}' if given else what}.{_forecast(Workshop(job, folder), workers)}")
    if needs_states:
        plan = work.Drawing(env_id, io.read(Path(_kept(name.removeprefix(VISUAL), recipe, None, workers).path)))
    folder.mkdir(exist_ok=True)
    try:
        with filelock.FileLock(folder / "lock", blocking=False):
            made = _finish(plan, origin, Workshop(plan.job, folder), workers, path, format)
    except filelock.Timeout:
        raise UserError(f"Another process is generating {path}. Wait for it, or choose another --out.") from None
    files.remove(folder)
    return made


def _make_in_memory(recipe: Recipe, origin: Provenance, path: Path, format: str) -> Result:
    if recipe.family == "maze2d":
        from ..collect.recipes.maze2d import make
    else:
        from .runners import make
    size = f"{recipe.episodes:,} episodes" if recipe.episodes else "as many steps as the published recipe"
    say(f"Generating {origin.name}: {size}, seed {recipe.seed}.")
    dataset, facts = make(recipe)
    io.write(replace(dataset, provenance=replace(origin, recipe=(origin.recipe or {}) | facts)), path, format)
    return Result(describe_dataset(datasets.open_dataset(str(path))))


def _finish(
    plan: "Simulation | Drawing", origin: Provenance, shop: Workshop, workers: int, path: Path, format: str
) -> Result:
    """Returns what `describe_dataset` would say of the file, which would take unpacking it."""
    with progress_display(shop.rows_done, plan.job.rows, "rows", "starting") as show:
        arrays = shop.finish(workers, lambda rows: show(rows, ""))
    files.remove(staging := shop.folder / "whole")  # A save that is killed leaves its remains here, and nowhere else.
    written = io.write(dataset := plan.dataset(arrays, origin), staging / path.name, format)
    files.refuse_existing(path, io.validation_path(path))
    for file in reversed(written):
        file.replace(path.with_name(file.name))
    if format != "ogbench" or origin.name in d4rl.table():
        return Result(describe_dataset(datasets.open_dataset(str(path))))
    held_out = dataset.validation and files.sha256(io.validation_path(path))
    stored = {
        "path": str(path.resolve()),
        "sha256": files.sha256(path),
        "format": format,
        "validation_sha256": held_out,
    }
    return Result(describe_dataset(dataset) | stored)


def _require_room(name: str, job: Job, folder: Path, format: str, beside: int) -> None:
    """The raw arrays and the finished file are on disk together. To be used, the file is unpacked into the cache."""
    packed = job.size * (0.3 if name.startswith("powder") and format == "ogbench" else 1) + beside
    unmade = job.size * (1 - Workshop(job, folder).rows_done / job.rows)
    for place, size in ((folder.parent, unmade + packed), (files.home(), unmade + 2 * beside)):
        place.mkdir(parents=True, exist_ok=True)
        if (free := shutil.disk_usage(place).free) < size:
            raise UserError(
                f"{name} needs about {size / 1e9:,.2f} GB on the disk of {place}, which has {free / 1e9:,.2f} GB "
                "free. Make room, or lower --episodes."
            )


def _forecast(shop: Workshop, workers: int) -> str:
    share = shop.rows_done / shop.job.rows
    resumed = f" {share:.0%} was done before." * bool(share)
    if (minutes := shop.job.seconds * (1 - share) / min(workers, machine.cores()) / 60) < 0.5:
        return resumed
    time = f"{minutes / 60:,.0f} hours" if minutes > 120 else f"{math.ceil(minutes)} min"
    return f"{resumed} It holds {shop.job.size / 1e9:,.1f} GB and takes roughly {time}. If stopped, it resumes."
