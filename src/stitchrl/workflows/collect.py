"""`data collect`: roll policies out into a dataset. A callable is rolled out without JAX."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count, product
from pathlib import Path
from typing import Any

import numpy as np

from .. import files
from ..collect.rollouts import Noisy, Recorder
from ..data import Dataset, io
from ..errors import UserError
from ..evaluation.rollout import play
from ..evaluation.scoring import Scorer
from .evaluate import environment_for, find_policies, fitted
from .output import progress_display

MAX_STEPS = 100_000_000  # The dataset is built in memory.
COLLECTION = 2**31 + 1  # Sets these episodes' seeds apart from those of any evaluation.


def collect_dataset(
    policy: Any,
    env: Any = None,
    *,
    out: str | Path,
    episodes: int | None = None,
    steps: int | None = None,
    noise: float | Sequence[float] = 0.0,
    epsilon: float | Sequence[float] = 0.0,
    temperature: float | None = None,
    seed: int = 0,
    format: str | None = None,
    algorithm: Any = None,
) -> Dataset:
    """Record `episodes` (by default 100), or the fewest whole episodes that hold `steps`.

    `policy` is anything that `evaluate` takes, or "random", or a list of those. With several policies, or several
    values of `noise` or `epsilon`, episodes go to each combination in turn. `temperature` makes a policy sample.
    """
    noises, epsilons, path = np.atleast_1d(noise).tolist(), np.atleast_1d(epsilon).tolist(), Path(out).expanduser()
    if episodes is not None and steps is not None:
        raise UserError("Give --episodes or --steps, not both.")
    wanted = next(number for number in (steps, episodes, 100) if number is not None)
    if not 1 <= wanted <= MAX_STEPS:
        raise UserError(f"--episodes and --steps must be from 1 to {MAX_STEPS:,}.")
    if not all(0 <= x < np.inf for x in (*noises, *epsilons, temperature or 0, seed)) or max(epsilons) > 1:
        raise UserError("--noise, --temperature and --seed must be at least 0, and --epsilon from 0 to 1.")
    files.refuse_existing(path, io.validation_path(path))
    format, found = io.format_of(path, format), list[tuple[str, Any]]()
    for given in policy if isinstance(policy, list | tuple) else [policy]:
        name, each = ("random", [(None, None)]) if given == "random" else find_policies(given, algorithm)
        found += [(Path(name).name, one) for one, _ in each]
    scorer = Scorer(environment_for(env, getattr(found[0][1], "about", {})), 1)
    if temperature is not None:
        if not all(hasattr(one, "temperature") for _, one in found):
            raise UserError(
                "--temperature is for policies that stitchrl trained. For others, use --noise or --epsilon."
            )
        found = [(name, replace(one, temperature=temperature)) for name, one in found]
    policies = [(name, None if one is None else fitted(one, name, scorer)) for name, one in found]
    mixes = list(product(policies, noises, epsilons))
    behaviours = [(one, level, chance) for (_, one), level, chance in mixes]
    dataset = record(scorer, behaviours, episodes=wanted, steps=steps, seed=seed)
    described = [{"policy": name, "noise": level, "epsilon": chance} for (name, _), level, chance in mixes]
    about = {"collected": {"seed": seed, "temperature": temperature, "behaviours": described}}
    io.write(replace(dataset, metadata=dataset.metadata | about), path, format)
    return io.read(path)


def record(
    scorer: Scorer, mixes: list[tuple[Any, float, float]], episodes: int, steps: int | None, seed: int
) -> Dataset:
    """Each mix is a policy (or None, for random actions), its noise and its epsilon. `steps` overrides `episodes`."""
    behaviours, wanted = [Noisy(one, scorer.actions, level, chance) for one, level, chance in mixes], steps or episodes
    width = scorer.environment.widest if steps else min(scorer.environment.widest, -(-wanted // len(mixes)))
    envs = scorer.batch_for(width)
    recorder, lengths = Recorder(envs), dict[int, int]()
    with progress_display(0, wanted, "steps" if steps else "episodes", "starting") as show:
        for first in count(0, width * len(mixes)):
            for turn, behaviour in enumerate(behaviours):
                numbers = first + turn + len(mixes) * np.arange(width)
                recorder.numbers = numbers = numbers if steps else numbers[numbers < wanted]
                if len(numbers):
                    seeds = [np.random.SeedSequence([seed, COLLECTION, int(n)]).generate_state(1)[0] for n in numbers]
                    played = play(behaviour, envs, np.array(seeds), None, recorder)
                    lengths |= zip(numbers.tolist(), played.lengths.tolist(), strict=True)
            if (done := sum(lengths.values()) if steps else len(lengths)) >= wanted:
                break
            show(done, "")
            if sum(lengths.values()) > MAX_STEPS:
                raise UserError(f"That would be more than {MAX_STEPS:,} steps, the limit. Ask for fewer episodes.")
    dataset = recorder.dataset(scorer.environment.metadata(scorer.envs))
    return dataset.select(np.arange(np.searchsorted(np.cumsum(dataset.lengths), steps) + 1)) if steps else dataset
