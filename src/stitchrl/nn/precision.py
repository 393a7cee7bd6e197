"""The one place that knows about precision.

Under `bfloat16`, the products between hidden layers round their operands to bfloat16 and accumulate in float32, in
the backward pass too. Weights, optimisers, normalisation and losses stay float32, and so does a network's first layer:
bfloat16 resolves only 0.25 at a coordinate of 40, which is more than a whole PointMaze step.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from pathlib import Path

import jax
import jax.numpy as jnp
from jax import Array, lax

NARROW = 32  # Below this many columns, XLA's product for a weight's gradient is eight times as fast transposed.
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
        if 1 < weight.shape[1] < min(NARROW, len(weight)) and x.ndim == 2:
            return lax.dot_general(x, lax.optimization_barrier(weight.T), (((1,), (1,)), ((), ())))
        return x @ weight
    return contract(x.reshape(-1, x.shape[-1]), 1, weight, 0).reshape(*x.shape[:-1], weight.shape[-1])


@partial(jax.custom_vjp, nondiff_argnums=(1, 3))
def contract(a: Array, a_axis: int, b: Array, b_axis: int) -> Array:
    """The product of two matrices over these axes, in bfloat16. So are its derivatives, to any order."""
    a, b = a.astype(jnp.bfloat16), b.astype(jnp.bfloat16)
    return lax.dot_general(a, b, (((a_axis,), (b_axis,)), ((), ())), preferred_element_type=jnp.float32)


def _forward(a: Array, a_axis: int, b: Array, b_axis: int) -> tuple[Array, tuple[Array, Array]]:
    return contract(a, a_axis, b, b_axis), (a, b)


def _backward(a_axis: int, b_axis: int, saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    a, b = saved
    for_a = contract(cotangent, 1, b, 1 - b_axis) if a_axis else contract(b, 1 - b_axis, cotangent, 1)
    for_b = contract(cotangent, 0, a, 1 - a_axis) if b_axis else contract(a, 1 - a_axis, cotangent, 0)
    return for_a, for_b


contract.defvjp(_forward, _backward)
