"""Layers, networks and action distributions."""

from .distributions import Categorical, Distribution, Gaussian
from .heads import Actor, Bilinear, Spec, Values, to_sphere
from .layers import MLP, Architecture, LayerNorm, Linear, static
from .precision import matmul
from .quasimetric import Quasimetric

__all__ = [
    "MLP",
    "Actor",
    "Architecture",
    "Bilinear",
    "Categorical",
    "Distribution",
    "Gaussian",
    "LayerNorm",
    "Linear",
    "Quasimetric",
    "Spec",
    "Values",
    "matmul",
    "static",
    "to_sphere",
]
