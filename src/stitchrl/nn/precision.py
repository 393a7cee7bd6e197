"""The one place that knows about precision.

Under `bfloat16`, the products between hidden layers round their operands to bfloat16 and accumulate in float32, in
the backward pass too. Weights, optimisers, normalisation and losses stay float32, and so does a network's first layer:
bfloat16 resolves only 0.25 at a coordinate of 40, which is more than a whole PointMaze step.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path

import jax
import jax.numpy as jnp
from jax import Array, lax

_precision = ContextVar("precision", default="float32")


@contextmanager
def use(precision: str) -> Iterator[None]:
    """Networks that are traced in this block use this precision."""
    token = _precision.set(precision)
    try:
        yield
    finally:
        _precision.reset(token)


@cache
def cpu_features() -> frozenset[str]:
    """The processor's instruction sets, where Linux lists them."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return frozenset(next((line for line in lines if line.startswith(("flags", "Features"))), "").split())


def resolve(precision: str) -> str:
    """`auto` is bfloat16 where the hardware multiplies it natively. Elsewhere it would be emulated, and slower."""
    if precision != "auto":
        return precision
    device = jax.devices()[0]
    if device.platform == "cpu":
        native = bool(cpu_features() & {"avx512_bf16", "amx_bf16"})
    else:
        capability = str(getattr(device, "compute_capability", "0")).partition(".")[0]
        native = device.platform == "tpu" or (capability.isdigit() and int(capability) >= 8)
    return "bfloat16" if native else "float32"


def matmul(x: Array, weight: Array, exact: bool = False) -> Array:
    """`x @ weight` over the last axis of `x`. `exact` keeps it in float32 whatever the precision in use."""
    if exact or _precision.get() == "float32":
        return x @ weight
    return _rounded(x.reshape(-1, x.shape[-1]), weight).reshape(*x.shape[:-1], weight.shape[-1])


def _dot(a: Array, a_axis: int, b: Array, b_axis: int) -> Array:
    return lax.dot_general(a, b, (((a_axis,), (b_axis,)), ((), ())), preferred_element_type=jnp.float32)


@jax.custom_vjp
def _rounded(x: Array, weight: Array) -> Array:
    return _forward(x, weight)[0]


def _forward(x: Array, weight: Array) -> tuple[Array, tuple[Array, Array]]:
    x, weight = x.astype(jnp.bfloat16), weight.astype(jnp.bfloat16)
    return _dot(x, 1, weight, 0), (x, weight)


def _backward(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    (x, weight), cotangent = saved, cotangent.astype(jnp.bfloat16)
    return _dot(cotangent, 1, weight, 1), _dot(x, 0, cotangent, 0)


_rounded.defvjp(_forward, _backward)
