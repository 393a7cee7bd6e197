"""Small datasets whose answers are known."""

import csv
from pathlib import Path

import h5py
import numpy as np
import onnxruntime

import stitchrl
from stitchrl.data import Dataset
from stitchrl.data.spaces import rows_of
from stitchrl.policies.base import View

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


def save_csv(name, header, rows, delimiter=","):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([header, *rows])
    return name


def assert_exports(run, data, mask=None):
    """Over five steps of three episodes, each side with its own memory."""
    policy, rng = stitchrl.load_policy(run), np.random.default_rng(0)
    session = onnxruntime.InferenceSession(stitchrl.export(policy, Path(run, "policy.onnx")).path)
    ports = {port.name: port for port in session.get_inputs()}
    memory, masks = policy.start(3), None if mask is None else np.tile(mask, (3, 1))
    packed = np.zeros((3, ports["memory"].shape[1]), np.float32) if "memory" in ports else None
    for _ in range(5):
        obs, goal = (rows_of(data.observations, rng.integers(data.steps, size=3)) for _ in range(2))
        reward = rng.normal(size=3).astype(np.float32)
        wanted, memory, _ = policy.step(memory, View(obs, goal, reward, masks), np.zeros((3, 2), np.uint32))
        given = {"obs": obs, "goal": goal, "last_reward": reward, "memory": packed, "action_mask": masks}
        given |= obs if isinstance(obs, dict) else {}
        given = {name: np.float32(x) if (x := given[name]).dtype.kind == "f" else x for name in ports}
        found = dict(zip((port.name for port in session.get_outputs()), session.run(None, given), strict=True))
        np.testing.assert_allclose(found["action"], wanted, atol=1e-5, rtol=0)
        packed = found.get("next_memory")
