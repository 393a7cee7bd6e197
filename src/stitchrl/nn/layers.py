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

Initialiser = Literal["glorot", "pytorch", "orthogonal", "normal"]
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


def dropout(x: Array, rate: float, key: Array | None) -> Array:
    """The mask is a hash of each entry's position, which costs a fraction of JAX's generator. No key, no dropout."""
    if key is None or not rate:
        return x
    salts = random.bits(key, (2,))
    bits = lax.iota(jnp.uint32, x.size).reshape(x.shape) * jnp.uint32(0x9E3779B1) + salts[0]
    bits = (bits ^ bits >> 16) * jnp.uint32(0x7FEB352D) + salts[1]
    bits = (bits ^ bits >> 15) * jnp.uint32(0x846CA68B)
    return jnp.where(bits >= jnp.uint32(rate * 2**32), x / (1 - rate), 0)


def beside(*parts: Array) -> Array:
    """Joined along the last axis. Leading axes broadcast."""
    lead = jnp.broadcast_shapes(*(part.shape[:-1] for part in parts))
    return jnp.concatenate([jnp.broadcast_to(part, (*lead, part.shape[-1])) for part in parts], axis=-1)


def static(default: Any = ...) -> Any:
    """A field that fixes a shape or a branch, and so is not a pytree leaf."""
    return eqx.field(static=True) if default is ... else eqx.field(default=default, static=True)


@dataclass(frozen=True)
class Architecture:
    """The hidden layers of an MLP. The defaults are those of CORL's small networks."""

    hidden: Sequence[int] = (256, 256)
    activation: str = "relu"
    layer_norm: bool = False  # After each activation, unless `norm_first`.
    initialiser: Initialiser = "pytorch"
    head_variance: float = 1.0  # Scales the variance of the output layer's first weights.
    dropout: float = 0.0
    small_head: float | None = None  # The output layer starts within ± this.
    hidden_bias: float | None = None  # Every hidden bias starts at this.
    norm_first: bool = False


@saveable
class Linear(eqx.Module):
    weight: Array  # [inputs, outputs]
    bias: Array

    def __init__(self, inputs: int, outputs: int, key: Array, initialiser: Initialiser, variance: float = 1.0) -> None:
        """`pytorch` draws weights and biases from ±1/√inputs. The others start biases at 0.

        `glorot` is Flax's usual start, `orthogonal` has gain √2, and `normal` has deviation 0.02.
        """
        self.bias = jnp.zeros(outputs)
        if initialiser == "orthogonal":
            self.weight = (2 * variance) ** 0.5 * random.orthogonal(key, inputs, m=outputs)
        elif initialiser == "normal":
            self.weight = 0.02 * variance**0.5 * random.normal(key, (inputs, outputs))
        else:
            limit = (6 / (inputs + outputs) if initialiser == "glorot" else 1 / inputs) ** 0.5 * variance**0.5
            values = random.uniform(key, (inputs + 1, outputs), minval=-limit, maxval=limit)
            self.weight, self.bias = values[:-1], self.bias if initialiser == "glorot" else values[-1]

    def __call__(self, x: Array, exact: bool = True) -> Array:
        return matmul(x, self.weight, exact) + self.bias


@saveable
class LayerNorm(eqx.Module):
    scale: Array
    offset: Array
    epsilon: float = static(1e-6)

    def __init__(self, size: int, epsilon: float = 1e-6) -> None:
        self.scale, self.offset, self.epsilon = jnp.ones(size), jnp.zeros(size), epsilon

    def __call__(self, x: Array) -> Array:
        if self.epsilon != 1e-6:
            x = x * math.sqrt(1e-6 / self.epsilon)
        return standardize(x) * self.scale + self.offset


@saveable
class MLP(eqx.Module):
    layers: tuple[Linear, ...]
    norms: tuple[LayerNorm, ...]
    activation: str = static()
    dropout: float = static()
    norm_first: bool = static(False)

    def __init__(self, inputs: int, outputs: int, architecture: Architecture, key: Array) -> None:
        sizes = [inputs, *architecture.hidden, outputs]
        initialiser, head = architecture.initialiser, architecture.head_variance
        if architecture.small_head is not None:
            assert initialiser == "pytorch"
            head = architecture.small_head**2 * sizes[-2]
        variances = [1.0] * len(architecture.hidden) + [head]
        layers = [
            Linear(sizes[i], sizes[i + 1], random.fold_in(key, i), initialiser, v) for i, v in enumerate(variances)
        ]
        if (bias := architecture.hidden_bias) is not None:
            layers[:-1] = [eqx.tree_at(lambda x: x.bias, layer, layer.bias * 0 + bias) for layer in layers[:-1]]
        self.layers, self.norm_first = tuple(layers), architecture.norm_first
        epsilon = 1e-5 if self.norm_first else 1e-6  # As in PyTorch and in Flax, where each order is used.
        self.norms = tuple(LayerNorm(size, epsilon) for size in architecture.hidden if architecture.layer_norm)
        self.activation, self.dropout = architecture.activation, architecture.dropout

    def __call__(self, x: Array, key: Array | None = None) -> Array:
        """Dropout applies only when there is a key."""
        *hidden, head = self.layers
        lead, x = x.shape[:-1], x.reshape(-1, x.shape[-1])  # With more axes, XLA transposes whole activations.
        for i, layer in enumerate(hidden):
            x, activate = layer(x, exact=i == 0), ACTIVATIONS[self.activation]
            if not self.norms:
                x = activate(x)
            else:
                x = activate(self.norms[i](x)) if self.norm_first else self.norms[i](activate(x))
            if self.dropout and key is not None:
                x = dropout(x, self.dropout, random.fold_in(key, i))
        return head(x, exact=not hidden or len(head.bias) < WIDE).reshape(*lead, len(head.bias))
