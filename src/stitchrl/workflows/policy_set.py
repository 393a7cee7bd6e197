"""Policies from random to expert, logs, and true values: what it takes to test an off-policy estimator."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from .. import files
from ..catalogue import datasets
from ..errors import UserError
from ..evaluation.scoring import Scorer
from ..evaluation.values import monte_carlo
from . import candidates
from .collect import collect_dataset
from .evaluate import environment_for, fitted
from .output import Result, progress_display, say

SNAPSHOTS, OFFLINE_SNAPSHOTS, TEACHERS_KEPT = 20, 2, 7
OFFLINE = ("bc", "d4pg", "abm", "crr")
SAC = {"hidden": (128, 128), "lr": 1e-3, "warmup_steps": 2000}
DATA, TRUTH, POLICIES = "data.hdf5", "truth.json", "policies"


def true_values(
    policies: Any,
    env: Any = None,
    *,
    discount: float | None = None,
    horizon: int | None = None,
    episodes: int = 100,
    temperature: float | None = None,
    seed: int = 0,
    algorithm: Any = None,
    out: str | Path | None = None,
) -> Result:
    """Each policy's discounted return in an environment, with its standard error. `out` is a JSON file."""
    if episodes < 2 or seed < 0 or (horizon is not None and horizon < 1):
        raise UserError("--episodes must be at least 2, --seed at least 0, and --horizon at least 1.")
    if path := out and Path(out).expanduser():
        files.refuse_existing(path)
    found = candidates.find(policies, algorithm, temperature)
    discount, rows = candidates.common_discount(found, discount), []
    scorer = Scorer(environment_for(env, getattr(found[0].policy, "about", {})), episodes)
    with progress_display(0, len(found), "policies", "starting") as show:
        for name, policy, _ in found:
            rows.append({"name": name} | monte_carlo(fitted(policy, name, scorer), scorer, discount, horizon, seed))
            show(len(rows), "")
    result = Result(policies=rows, discount=discount, horizon=horizon, episodes=episodes, env=scorer.environment.name)
    if path:
        files.write_json(path, result)
    return result


def make_policy_set(
    env: Any,
    *,
    out: str | Path,
    steps: int = 200_000,
    offline_steps: int = 6000,
    data_steps: int = 200_000,
    episodes: int = 50,
    demonstrations: Any = None,
    discount: float = 0.995,
    seed: int = 0,
) -> Result:
    """The same call resumes. The teacher is SAC, or with `demonstrations` DAPG.

    Every other snapshot of the teacher records the logs, and none of those is a candidate. Of the rest, the first, the
    best and a few evenly between them are. So are snapshots of four offline algorithms, trained on those logs.
    """
    from .train import train

    if steps < SNAPSHOTS or offline_steps < OFFLINE_SNAPSHOTS:
        raise UserError(f"--steps must be at least {SNAPSHOTS}, and --offline-steps at least {OFFLINE_SNAPSHOTS}.")
    if episodes < 2 or data_steps < 1 or not 0 < discount <= 1:  # They are not used until the teacher has trained.
        raise UserError("--episodes must be at least 2, --data-steps at least 1, and --discount above 0 and at most 1.")
    folder, shared = Path(out).expanduser(), {"seed": seed, "snapshots": True, "eval_temperature": 1.0}
    asked = {"steps": steps, "offline_steps": offline_steps, "data_steps": data_steps, "episodes": episodes}
    asked |= {"discount": discount, "seed": seed, "teacher": "sac" if demonstrations is None else "dapg"}  # type: ignore[dict-item]
    if (note := folder / "set.json").exists() and (before := json.loads(note.read_text())) != asked:
        raise UserError(f"{folder} holds a set with other settings: {before}. Repeat them, or choose another --out.")
    watched: dict[str, Any] = shared | {"eval_every": steps // SNAPSHOTS, "out": folder / str(asked["teacher"])}
    if demonstrations is None:
        teacher = train("sac", _as_environment(env), steps=steps, eval_episodes=2, **SAC, **watched)  # type: ignore[arg-type]
    else:
        teacher = train("dapg", demonstrations, env=env, preset="quick", online_steps=steps, eval_episodes=5, **watched)
    files.write_json(note, asked)
    snapshots = sorted(Path(teacher.out).glob("seed-*/snapshots/*.safetensors"))
    if not (folder / DATA).exists():
        say(f"Recording {data_steps:,} steps.")
        collect_dataset(snapshots[1::2], env, steps=data_steps, seed=seed, out=folder / DATA)
    own: dict[str, Any] = shared | {"preset": "quick", "env": "none", "steps": offline_steps, "holdout": 0.5}
    own["eval_every"] = offline_steps // OFFLINE_SNAPSHOTS
    for name in OFFLINE:
        own["eval_temperature"] = 0.1 if name == "bc" else 1.0  # BC's deviation is 1, and is not learned.
        train(name, folder / DATA, out=folder / name, **own)
    if not (folder / TRUTH).exists():
        _choose(folder, snapshots[::2], env, discount, episodes, seed)
    paths = {"data": str(folder / DATA), "folder": str(folder / POLICIES), "truth": str(folder / TRUTH)}
    return Result(json.loads((folder / TRUTH).read_text()), **paths)


def _as_environment(env: Any) -> Any:
    """A name that is both a dataset's and an environment's means the environment here."""
    return f"stitchrl/{env}" if isinstance(env, str) and datasets.is_published(env) else env


def _choose(folder: Path, teachers: list[Path], env: Any, discount: float, episodes: int, seed: int) -> None:
    """The teachers are chosen on other episodes than those which give their truths."""
    trial = true_values(teachers, env, discount=discount, episodes=max(2, episodes // 5), seed=seed + 1)
    values, kept = np.array([row["value"] for row in trial.policies]), []
    for level in np.linspace(values.max(), values.min(), min(TEACHERS_KEPT, len(values))):
        kept.append(nearest := int(np.abs(values - level).argmin()))
        values[nearest] = np.inf
    students = [file for name in OFFLINE for file in sorted((folder / name).glob("seed-*/snapshots/*.safetensors"))]
    for file in [*(teachers[number] for number in sorted(kept)), *students]:
        files.write(folder / POLICIES / f"{file.parents[2].name}-{int(file.stem[5:])}.safetensors", file.read_bytes())
    true_values(folder / POLICIES, env, discount=discount, episodes=episodes, seed=seed, out=folder / TRUTH)
