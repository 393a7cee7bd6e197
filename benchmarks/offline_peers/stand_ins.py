"""Importing a peer's script with stand-ins for its simulator, data, settings and logging libraries."""

import importlib.util
import sys
from unittest.mock import MagicMock

import numpy as np
from cases import ACTIONS, OBSERVATIONS, ROWS, arrays


def rows(discrete=False):
    """The data as D4RL's `get_dataset` gives it."""
    data = arrays(discrete)
    timeouts = np.arange(len(data["rewards"])) % ROWS == ROWS - 1
    return data | {
        "next_observations": np.roll(data["observations"], -1, axis=0),
        "terminals": np.zeros_like(timeouts),
        "timeouts": timeouts,
    }


def transitions():
    """The data as D4RL's `qlearning_dataset` gives it, without the last row of each episode."""
    data = rows()
    kept = ~data.pop("timeouts")
    return {name: column[kept] for name, column in data.items()}


def load(path):
    """The script at `path` as a module. Every environment that it makes holds the made-up data."""
    env = MagicMock(get_dataset=rows, get_normalized_score=lambda score: score, _max_episode_steps=ROWS)
    env.observation_space.shape = (OBSERVATIONS,)
    env.action_space.shape, env.action_space.high = (ACTIONS,), np.ones(ACTIONS)
    sys.modules.update(
        d4rl=MagicMock(qlearning_dataset=lambda env: transitions()),
        gym=MagicMock(make=lambda name: env),
        omegaconf=MagicMock(OmegaConf=MagicMock(from_cli=dict)),
        pyrallis=MagicMock(wrap=lambda: lambda function: function),
        tyro=MagicMock(),
        wandb=MagicMock(),
    )
    spec = importlib.util.spec_from_file_location(f"peer_script_{path.stem}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
