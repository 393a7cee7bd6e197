"""Datasets, their file formats and batch sampling. Nothing here imports JAX."""

from .dataset import Dataset, Provenance
from .sampling import Batch, Demonstrations, GoalBatch, Goals, GoalTransitions, Sampler, Transitions
from .sequences import (
    GuidedRollouts,
    Histories,
    ReturnTransitions,
    Rollout,
    Rollouts,
    SarsaTransitions,
    Window,
    Windows,
)
from .spaces import Box, Discrete, MultiDiscrete

__all__ = [
    "Batch",
    "Box",
    "Dataset",
    "Demonstrations",
    "Discrete",
    "GoalBatch",
    "GoalTransitions",
    "Goals",
    "GuidedRollouts",
    "Histories",
    "MultiDiscrete",
    "Provenance",
    "ReturnTransitions",
    "Rollout",
    "Rollouts",
    "Sampler",
    "SarsaTransitions",
    "Transitions",
    "Window",
    "Windows",
]
