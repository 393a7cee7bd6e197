"""Layers, networks and action distributions."""

from .distributions import Categorical, Distribution, Gaussian, Squashed
from .heads import Actor, Bilinear, Ensemble, Guided, Options, Spec, SpreadActor, Values, features, to_sphere
from .layers import MLP, Architecture, LayerNorm, Linear, static
from .precision import matmul
from .quasimetric import Quasimetric
from .transformer import Transformer
from .vae import VAE

__all__ = [
    "MLP",
    "VAE",
    "Actor",
    "Architecture",
    "Bilinear",
    "Categorical",
    "Distribution",
    "Ensemble",
    "Gaussian",
    "Guided",
    "LayerNorm",
    "Linear",
    "Options",
    "Quasimetric",
    "Spec",
    "SpreadActor",
    "Squashed",
    "Transformer",
    "Values",
    "features",
    "matmul",
    "static",
    "to_sphere",
]
