"""Trained policies that move the ant, the ball and the humanoid. `benchmarks/experts/train.py` made their weights."""

import math
from functools import cache
from pathlib import Path

import numpy as np
from numba import njit

from ... import tensors
from ...envs.maze.env import Maze
from . import senses


def walk(env: Maze, direction: np.ndarray) -> np.ndarray:
    """Actions that take each body of the batch along its unit `direction`."""
    if env.kind == "point":
        return direction
    if env.kind == "humanoid":
        return _act("humanoid", senses.humanoid(env.qpos, env.body.observe(np.arange(env.num_envs)), direction))
    return _act("ant", senses.ant(env.qpos, env.qvel, direction))


def dribble(env: Maze, aim: np.ndarray) -> np.ndarray:
    """Actions that bring each ball to its `aim`."""
    return _act("ball", senses.dribbler(env.qpos, env.qvel, aim, env.layout))


def file_of(name: str) -> Path:
    return Path(__file__).with_name(f"{name}.safetensors")


@cache
def _weights(name: str) -> dict[str, np.ndarray]:
    return tensors.load(file_of(name), "expert", 1)[0]


def _act(name: str, sensed: np.ndarray) -> np.ndarray:
    weights = _weights(name)
    x = np.clip((sensed - weights["mean"]) * weights["gain"], -10, 10).astype(np.float32, order="C")
    for layer in range(3):
        x = _layer(x, weights[f"weight{layer}"], weights[f"bias{layer}"], layer < 2)
    return x.clip(-1, 1)


@njit(cache=True)
def _layer(x: np.ndarray, weight: np.ndarray, bias: np.ndarray, squash: bool) -> np.ndarray:
    """A matrix product would sum in an order that depends on the batch and the processor. This has one order."""
    out = np.empty((len(x), len(bias)), np.float32)
    for row in range(len(x)):
        total = bias.copy()
        for i in range(x.shape[1]):
            value = x[row, i]
            for j in range(len(bias)):
                total[j] += value * weight[i, j]
        for j in range(len(bias)):
            out[row, j] = math.tanh(total[j]) if squash else total[j]
    return out
