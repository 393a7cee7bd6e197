"""Small datasets whose answers are known."""

from pathlib import Path

import h5py
import numpy as np

from stitchrl.data import Dataset

ROOT = Path(__file__).parents[1]
TINY = {"hidden": (16, 16), "batch_size": 32}
TINY_FLAGS = ("--hidden", "16,16", "--batch-size", "32")
CELLS = 6


def episodes_of(observations, actions, length, rewards=None, terminated=False, **more):
    count = len(actions) // length
    ends, flags = length * np.arange(1, count + 1), np.full(count, terminated)
    return Dataset(observations, actions, ends, flags, ~flags, rewards, **more)


def corridor(discrete=False, episodes=100, length=60):
    """A random walk over six cells, seen as one-hot vectors. The fewest steps from cell i to cell j are |i - j|."""
    rng = np.random.default_rng(0)
    moves, cells = rng.choice([-1, 1], (episodes, length)), np.zeros((episodes, length), int)
    cells[:, 0] = rng.integers(CELLS, size=episodes)
    for t in range(1, length):
        cells[:, t] = np.clip(cells[:, t - 1] + moves[:, t - 1], 0, CELLS - 1)
    sizes = rng.random((episodes * length, 1))  # Only the sign of a continuous action matters.
    actions = (moves.ravel() > 0).astype(np.int32) if discrete else np.float32(sizes * moves.reshape(-1, 1))
    return episodes_of(np.eye(CELLS, dtype=np.float32)[cells.ravel()], actions, length)


def table(rows=60, **changes):
    """D4RL's arrays for episodes of 20 steps. A change to None removes a key."""
    rng = np.random.default_rng(0)
    arrays = {
        "observations": rng.normal(size=(rows, 3)).astype(np.float32),
        "actions": rng.uniform(-1, 1, (rows, 1)).astype(np.float32),
        "rewards": np.ones(rows, np.float32),
        "terminals": np.zeros(rows, bool),
        "timeouts": np.arange(rows) % 20 == 19,
    }
    return {key: value for key, value in (arrays | changes).items() if value is not None}


def save_hdf5(name, arrays):
    with h5py.File(name, "w") as file:
        file.update(arrays)
    return name


def contents(run):
    """The bytes of the files that two equal runs must share."""
    names = ("metrics.csv", "seed-*/*.safetensors")
    found = {str(path.relative_to(run)): path.read_bytes() for name in names for path in Path(run).glob(name)}
    assert len(found) >= 3
    return found
