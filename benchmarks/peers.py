"""Running OGBench's own code from where the user has it, on the same made-up data as stitchrl."""

import importlib
import sys
from pathlib import Path

import numpy as np

from stitchrl.data import Dataset

AGENTS = ("gcbc", "gcivl", "gciql", "qrl", "crl", "hiql")


def random_dataset(obs_size, action_size, episodes=1000, rows=1001, discrete=False):
    """Random walks. What an update costs does not depend on the values."""
    rng, count = np.random.default_rng(0), episodes * rows
    walks = (0.05 * rng.standard_normal((episodes, rows, obs_size), np.float32)).cumsum(1).reshape(count, obs_size)
    actions = rng.integers(action_size, size=count) if discrete else rng.uniform(-1, 1, (count, action_size))
    return Dataset(
        walks,
        actions.astype(np.int32 if discrete else np.float32),
        ends=rows * np.arange(1, episodes + 1),
        terminated=np.zeros(episodes, bool),
        truncated=np.ones(episodes, bool),
        rewards=rng.standard_normal(count, np.float32),
    )


def ogbench_agent(checkout, name, dataset, **changes):
    """The reference agent and its sampler. `checkout` is a copy of github.com/seohongpark/ogbench."""
    if (folder := str(Path(checkout) / "impls")) not in sys.path:
        sys.path.insert(0, folder)
    datasets, config = importlib.import_module("utils.datasets"), importlib.import_module(f"agents.{name}").get_config()
    config.update(changes)
    valid = np.ones(len(dataset.actions), np.float32)
    valid[dataset.ends - 1] = 0
    compact = datasets.Dataset.create(
        observations=dataset.observations,
        actions=dataset.actions,
        valids=valid,
        terminals=1 - valid * np.roll(valid, -1),
    )
    sampler = getattr(datasets, config["dataset_class"])(compact, config)
    actions = dataset.actions.max(keepdims=True) if config["discrete"] else dataset.actions[:1]
    return importlib.import_module("agents").agents[name].create(0, dataset.observations[:1], actions, config), sampler
