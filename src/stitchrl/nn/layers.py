"""Layers. They take any leading batch axes, and hold arrays only, so that a network can be scanned and saved."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax, random

from .precision import matmul
from .registry import saveable

Initialiser = Literal["glorot", "pytorch"]
GELU_SLOPE, GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715
WIDE = 128  # An output layer at least this wide is an embedding, and as costly and as tolerant as a hidden layer.


@jax.custom_jvp
def gelu(x: Array) -> Array:
    """The tanh form."""
    return x * _gate(x)


def _gate(x: Array) -> Array:
    return 0.5 + 0.5 * jnp.tanh(GELU_SLOPE * x * (1 + GELU_CUBIC * x * x))


@gelu.defjvp
def _gelu_derivative(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # Written out, here and for `standardize`, because the automatic ones keep more arrays and cost 5% of an update.
    (x,), gate = primals, _gate(*primals)
    return x * gate, tangents[0] * (gate + 2 * GELU_SLOPE * x * gate * (1 - gate) * (1 + 3 * GELU_CUBIC * x * x))


@jax.custom_jvp
def standardize(x: Array) -> Array:
    """To mean 0 and variance 1 along the last axis."""
    return _standardized(x)[0]


def _standardized(x: Array) -> tuple[Array, Array]:
    mean = x.mean(-1, keepdims=True)
    gain = lax.rsqrt(jnp.maximum(jnp.square(x).mean(-1, keepdims=True) - jnp.square(mean), 0) + 1e-6)
    return (x - mean) * gain, gain


@standardize.defjvp
def _standardize_derivative(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    y, gain = _standardized(*primals)
    change = gain * tangents[0]
    return y, change - change.mean(-1, keepdims=True) - y * (change * y).mean(-1, keepdims=True)


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {"gelu": gelu, "relu": jax.nn.relu, "tanh": jnp.tanh}


def static(default: Any = ...) -> Any:
    """A field that fixes a shape or a branch, and so is not a pytree leaf."""
    return eqx.field(static=True) if default is ... else eqx.field(default=default, static=True)


@dataclass(frozen=True)
class Architecture:
    """The hidden layers of an MLP. The defaults are those of CORL's small networks."""

    hidden: Sequence[int] = (256, 256)
    activation: str = "relu"
    layer_norm: bool = False  # After each activation.
    initialiser: Initialiser = "pytorch"
    head_variance: float = 1.0  # Scales the variance of the output layer's first weights.
    dropout: float = 0.0


@saveable
class Linear(eqx.Module):
    weight: Array  # [inputs, outputs]
    bias: Array

    def __init__(self, inputs: int, outputs: int, key: Array, initialiser: Initialiser, variance: float = 1.0) -> None:
        """`glorot` is Flax's usual start, with zero biases. `pytorch` draws both from ±1/√inputs."""
        limit = (6 / (inputs + outputs) if initialiser == "glorot" else 1 / inputs) ** 0.5 * variance**0.5
        values = random.uniform(key, (inputs + 1, outputs), minval=-limit, maxval=limit)
        self.weight = values[:-1]
        self.bias = jnp.zeros(outputs) if initialiser == "glorot" else values[-1]

    def __call__(self, x: Array, exact: bool = True) -> Array:
        return matmul(x, self.weight, exact) + self.bias


@saveable
class LayerNorm(eqx.Module):
    scale: Array
    offset: Array

    def __init__(self, size: int) -> None:
        self.scale, self.offset = jnp.ones(size), jnp.zeros(size)

    def __call__(self, x: Array) -> Array:
        return standardize(x) * self.scale + self.offset


@saveable
class MLP(eqx.Module):
    layers: tuple[Linear, ...]
    norms: tuple[LayerNorm, ...]
    activation: str = static()
    dropout: float = static()

    def __init__(self, inputs: int, outputs: int, architecture: Architecture, key: Array) -> None:
        sizes = [inputs, *architecture.hidden, outputs]
        variances = [1.0] * len(architecture.hidden) + [architecture.head_variance]
        self.layers = tuple(
            Linear(sizes[i], sizes[i + 1], random.fold_in(key, i), architecture.initialiser, variance)
            for i, variance in enumerate(variances)
        )
        self.norms = tuple(LayerNorm(size) for size in architecture.hidden if architecture.layer_norm)
        self.activation, self.dropout = architecture.activation, architecture.dropout

    def __call__(self, x: Array, key: Array | None = None) -> Array:
        """Dropout applies only when there is a key."""
        *hidden, head = self.layers
        for i, layer in enumerate(hidden):
            x = ACTIVATIONS[self.activation](layer(x, exact=i == 0))
            if self.norms:
                x = self.norms[i](x)
            if self.dropout and key is not None:
                x = x * random.bernoulli(random.fold_in(key, i), 1 - self.dropout, x.shape) / (1 - self.dropout)
        return head(x, exact=not hidden or len(head.bias) < WIDE)
