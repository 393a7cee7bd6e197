"""Running OGBench's own code from where the user has it, on the same made-up data as stitchrl."""

import importlib
import math
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from stitchrl.data import Dataset
from stitchrl.nn import Spec
from stitchrl.policies.learned import Units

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


def random_images(episodes, rows=1001, shape=(64, 64, 3), discrete=False):
    dataset = random_dataset(1, 8, episodes, rows, discrete)
    images = np.random.default_rng(0).integers(256, size=(episodes * rows, *shape), dtype=np.uint8)
    return replace(dataset, observations=images)


def spec_and_units(dataset, has_goals=True, frames=1):
    shape, actions = dataset.observations.shape[1:], dataset.action_space
    size, images = frames * math.prod(shape), len(shape) > 1
    spec = Spec(size, actions.size, dataset.actions.dtype.kind != "f", size * has_goals)
    spec = replace(spec, image=(frames, *shape), encoder="impala_small") if images else spec
    return spec, Units(np.zeros(1, np.float32), np.float32([1 / 255 if images else 1]), actions)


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
    return importlib.import_module("agents").agents[name].create(
        0, sampler.sample(1)["observations"], actions, config
    ), sampler
