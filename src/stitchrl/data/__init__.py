"""Datasets, their file formats and batch sampling. Nothing here imports JAX."""

from .dataset import Dataset, Provenance
from .sampling import Batch, Demonstrations, GoalBatch, Goals, GoalTransitions, Sampler, Transitions
from .spaces import Box, Discrete

__all__ = [
    "Batch",
    "Box",
    "Dataset",
    "Demonstrations",
    "Discrete",
    "GoalBatch",
    "GoalTransitions",
    "Goals",
    "Provenance",
    "Sampler",
    "Transitions",
]
