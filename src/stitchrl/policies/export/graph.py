"""From the jaxpr of one example to ONNX for a batch.

Whatever depends on an input is a `Tensor`, which has one more axis in ONNX, the first. Everything else, such as weights
and random numbers from a fixed key, is worked out here and becomes a constant.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.extend import core

from ...errors import UserError, require

NAMED_ALIKE = "Add Sub Mul Div Neg Max Min Exp Log Tanh Erf Sqrt Abs Sign Floor Ceil Sin Cos Pow And Or Not"
ELEMENTWISE = {name.lower(): name for name in NAMED_ALIKE.split()} | {
    "logistic": "Sigmoid",
    "eq": "Equal",
    "lt": "Less",
    "le": "LessOrEqual",
    "gt": "Greater",
    "ge": "GreaterOrEqual",
}
UNCHANGED = ("optimization_barrier", "stop_gradient", "copy", "copy_p")
CALLS = (
    "jit",
    "pjit",
    "closed_call",
    "custom_jvp_call",
    "custom_vjp_call",
    "custom_vjp_call_jaxpr",
    "remat",
    "checkpoint",
)


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]  # Of one example.
    dtype: Any


class Graph:
    def __init__(self) -> None:
        self.onnx = require("onnx", "export", "Exporting a policy")
        self.nodes: list[Any] = []
        self.constants: dict[str, np.ndarray] = {}
        self.rows: str = ""  # Any tensor with the batch's first axis.

    def node(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Inputs are tensors, names, or constants just as ONNX should see them."""
        names = [x.name if isinstance(x, Tensor) else x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(self.onnx.helper.make_node(kind, names, [name := f"~{len(self.nodes)}"], **attributes))
        return name

    def constant(self, value: Any) -> str:
        self.constants[name := f"~c{len(self.constants)}"] = np.asarray(
            value, np.int64 if isinstance(value, list) else None
        )
        return name

    def batched(self, value: Any, shape: Sequence[int] | None = None) -> Tensor:
        """A constant for every row, or anything broadcast to `shape`."""
        shape = tuple(value.shape if shape is None else shape)
        if isinstance(value, Tensor) and value.shape == shape:
            return value
        wanted: Any = [1, *shape]
        if not isinstance(value, Tensor):
            wanted = self.node("Concat", self.node("Shape", self.rows, end=1), list(shape), axis=0)
        return Tensor(self.node("Expand", self.aligned(value, len(shape)), wanted), shape, value.dtype)

    def aligned(self, value: Any, rank: int) -> Any:
        """A scalar gets axes, so that its batch does not meet another's last axis."""
        return self.reshaped(value, (1,) * rank) if isinstance(value, Tensor) and len(value.shape) < rank else value

    def reshaped(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return x if x.shape == tuple(shape) else Tensor(self.node("Reshape", x, [0, *shape]), tuple(shape), x.dtype)

    def cast(self, x: Any, dtype: Any) -> str:
        return self.node("Cast", x, to=self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """What `function` returns for these trees of tensors."""
        tensors, structure = jax.tree.flatten(arguments)
        examples = jax.tree.unflatten(structure, [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in tensors])
        closed, shapes = jax.make_jaxpr(function, return_shape=True)(*examples)
        return jax.tree.unflatten(jax.tree.structure(shapes), map(self.batched, self._run(closed, tensors)))

    def _run(self, closed: Any, arguments: Sequence[Any]) -> list[Any]:
        jaxpr = getattr(closed, "jaxpr", closed)
        known = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*getattr(closed, "consts", ()), *arguments), strict=True))

        def read(atom: Any) -> Any:
            value = atom.val if isinstance(atom, core.Literal) else known[atom]
            is_key = jax.dtypes.issubdtype(atom.aval.dtype, jax.dtypes.prng_key)
            return value if isinstance(value, Tensor) or is_key else np.asarray(value, atom.aval.dtype)

        for equation in jaxpr.eqns:
            inputs, name, options = list(map(read, equation.invars)), equation.primitive.name, equation.params
            if name in CALLS:
                results = self._run(
                    next(options[k] for k in ("jaxpr", "call_jaxpr", "fun_jaxpr") if k in options), inputs
                )
            elif name in UNCHANGED:
                results = inputs
            elif not any(isinstance(x, Tensor) for x in inputs):
                results = jax.tree.leaves(equation.primitive.bind(*inputs, **options))
            else:
                results = self._translate(name, inputs, [out.aval for out in equation.outvars], options)
            known |= zip(equation.outvars, results, strict=True)
        return list(map(read, jaxpr.outvars))

    def _translate(self, name: str, inputs: list[Any], outs: list[Any], options: dict[str, Any]) -> list[Any]:
        if name in ELEMENTWISE or name in _COMPOSED:
            inputs = [self.aligned(x, outs[0].ndim) for x in inputs]
            made = (
                _COMPOSED[name](self, *inputs, **options)
                if name in _COMPOSED
                else self.node(ELEMENTWISE[name], *inputs)
            )
        elif (rule := globals().get(f"_{name}")) is not None:
            made = rule(self, outs[0], *inputs, **options)
        else:
            raise UserError(
                f"The policy cannot be exported: it uses JAX's {name!r}, which has no translation to ONNX here."
            )
        names = made if isinstance(made, list) else [made]
        return [Tensor(getattr(x, "name", x), out.shape, out.dtype) for x, out in zip(names, outs, strict=True)]


def _select(g: Graph, which: Any, no: Any, yes: Any) -> str:
    if no.dtype == bool:  # ONNX Runtime has no Where for these.
        return g.node("Or", g.node("And", which, yes), g.node("And", g.node("Not", which), no))
    return g.node("Where", which, yes, no)


_COMPOSED: dict[str, Callable[..., Any]] = {
    "ne": lambda g, x, y: g.node("Not", g.node("Equal", x, y)),
    "square": lambda g, x: g.node("Mul", x, x),
    "integer_pow": lambda g, x, y: g.node("Pow", x, np.array(y, x.dtype)),
    "rsqrt": lambda g, x, **_: g.node("Reciprocal", g.node("Sqrt", x)),
    "log1p": lambda g, x, **_: g.node("Log", g.node("Add", x, np.float32(1))),
    "expm1": lambda g, x, **_: g.node("Sub", g.node("Exp", x), np.float32(1)),
    "clamp": lambda g, low, x, high: g.node("Min", g.node("Max", x, low), high),
    "select_n": _select,
    "convert_element_type": lambda g, x, new_dtype, **_: x if x.dtype == new_dtype else g.cast(x, new_dtype),
}

# The rest are found by their names: `_reshape` translates JAX's `reshape`.


def _axes(axes: Sequence[int]) -> list[int]:
    return [int(axis) + 1 for axis in axes]


def _reshape(g: Graph, out: Any, x: Tensor, **_: Any) -> Tensor:
    return g.reshaped(x, out.shape)


_squeeze = _reshape


def _broadcast_in_dim(g: Graph, out: Any, x: Tensor, broadcast_dimensions: Sequence[int], **_: Any) -> Tensor:
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    return g.batched(g.reshaped(x, [sizes.get(axis, 1) for axis in range(out.ndim)]), out.shape)


def _tile(g: Graph, out: Any, x: Tensor, reps: Sequence[int]) -> str:
    return g.node("Tile", x, [1, *reps])


def _transpose(g: Graph, out: Any, x: Tensor, permutation: Sequence[int]) -> str:
    return g.node("Transpose", x, perm=[0, *_axes(permutation)])


def _concatenate(g: Graph, out: Any, *parts: Any, dimension: int) -> str:
    return g.node("Concat", *(g.batched(x) for x in parts if math.prod(x.shape)), axis=dimension + 1)


def _stack(g: Graph, out: Any, *parts: Any, axis: int) -> str:
    shape = (*out.shape[:axis], 1, *out.shape[axis + 1 :])
    return _concatenate(g, out, *(g.reshaped(g.batched(x), shape) for x in parts), dimension=axis)


def _slice(g: Graph, out: Any, x: Tensor, start_indices: Any, limit_indices: Any, strides: Any) -> str:
    return g.node(
        "Slice", x, [*start_indices], [*limit_indices], _axes(range(out.ndim)), [*(strides or [1] * out.ndim)]
    )


def _split(g: Graph, out: Any, x: Tensor, sizes: Sequence[int], axis: int) -> list[str]:
    ends = np.cumsum(sizes).tolist()
    return [g.node("Slice", x, [start], [end], [axis + 1]) for start, end in zip((0, *ends), ends, strict=False)]


def _unstack(g: Graph, out: Any, x: Tensor, axis: int) -> list[str]:
    return [g.node("Gather", x, np.int64(k), axis=axis + 1) for k in range(x.shape[axis])]


def _pad(g: Graph, out: Any, x: Tensor, fill: Any, padding_config: Any) -> str:
    before, after, between = zip(*padding_config, strict=True)
    if any(between) or isinstance(fill, Tensor):
        raise UserError("The policy cannot be exported: it pads between entries, or with a value that varies.")
    return g.node("Pad", x, [0, *before, 0, *after], fill)


def _reducing(kind: str) -> Callable[..., str]:
    def rule(g: Graph, out: Any, x: Tensor, axes: Sequence[int], **_: Any) -> str:
        result = g.node(
            kind, g.cast(x, np.int32) if x.dtype == bool else x, _axes(axes), keepdims=0, noop_with_empty_axes=1
        )
        return g.cast(result, bool) if x.dtype == bool else result

    return rule


_reduce_sum, _reduce_max, _reduce_min = map(_reducing, ("ReduceSum", "ReduceMax", "ReduceMin"))
_reduce_or, _reduce_and = _reduce_max, _reduce_min


def _argmax(g: Graph, out: Any, x: Tensor, axes: Sequence[int], **_: Any) -> str:
    return g.cast(g.node("ArgMax", x, axis=axes[0] + 1, keepdims=0), out.dtype)


def _dot_general(g: Graph, out: Any, x: Any, y: Any, dimension_numbers: Any, **_: Any) -> str:
    (x_summed, y_summed), (x_batch, y_batch) = dimension_numbers
    if isinstance(y, np.ndarray) and y.ndim == 2 and not x_batch and tuple(x_summed) == (len(x.shape) - 1,):
        return g.node("MatMul", x, y.T if y_summed[0] else y)
    first, second = list("abcdefgh"[: len(x.shape)]), list("ijklmnop"[: len(y.shape)])
    for own, other in zip((*x_summed, *x_batch), (*y_summed, *y_batch), strict=True):
        second[other] = first[own]
    kept = [first[axis] for axis in x_batch] + [k for k in (*first, *second) if (k in first) != (k in second)]
    terms = ["z" * isinstance(value, Tensor) + "".join(letters) for value, letters in ((x, first), (y, second))]
    return g.node("Einsum", x, y, equation=f"{terms[0]},{terms[1]}->z{''.join(kept)}")


def _conv_general_dilated(g: Graph, out: Any, x: Tensor, kernel: Any, **options: Any) -> str:
    x_order, kernel_order, out_order = options["dimension_numbers"]
    before, after = zip(*options["padding"], strict=True)
    if isinstance(kernel, Tensor) or max(options["lhs_dilation"]) > 1:
        raise UserError("The policy cannot be exported: it has a transposed convolution, or one whose kernel varies.")
    images = g.node("Reshape", _transpose(g, out, x, x_order), [-1, *(x.shape[axis] for axis in x_order[1:])])
    shape = {"strides": options["window_strides"], "dilations": options["rhs_dilation"], "pads": [*before, *after]}
    maps = g.node("Conv", images, kernel.transpose(kernel_order), group=options["feature_group_count"], **shape)
    maps = g.node("Reshape", maps, [-1, *(out.shape[axis] for axis in out_order)])
    return g.node("Transpose", maps, perm=[0, *_axes(np.argsort(out_order).tolist())])


def _window(g: Graph, out: Any, x: Any, places: np.ndarray, offset: str | None) -> str:
    """The entries of `x` at these flat places, each moved on by `offset`, which has the result's rank."""
    moved = g.batched(places) if offset is None else g.node("Add", offset, places)
    if isinstance(x, Tensor):
        flat = g.node("GatherElements", g.reshaped(x, [math.prod(x.shape)]), g.node("Reshape", moved, [0, -1]), axis=1)
        return g.node("Reshape", flat, [0, *out.shape])
    return g.node("Gather", x.ravel(), moved)


def _places(x: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each entry's flat place, and how far one step along each axis moves it."""
    places = np.arange(math.prod(x.shape), dtype=np.int32).reshape(x.shape)
    return places, np.array([math.prod(x.shape[axis + 1 :]) for axis in range(len(x.shape))], np.int32)


def _dynamic_slice(g: Graph, out: Any, x: Any, *starts: Any, slice_sizes: Sequence[int]) -> str:
    (places, strides), room = _places(x), np.subtract(x.shape, slice_sizes, dtype=np.int32)
    index = g.node("Concat", *(g.reshaped(g.batched(start), [1]) for start in starts), axis=1)
    offset = g.node("Reshape", _offset(g, index, room, strides), [0, *[1] * out.ndim])
    return _window(g, out, x, places[tuple(map(slice, slice_sizes))], offset)


def _offset(g: Graph, index: Any, room: np.ndarray, strides: np.ndarray) -> str:
    inside = g.node("Min", g.node("Max", index, np.int32(0)), room)
    return g.node("ReduceSum", g.node("Mul", inside, strides), [-1], keepdims=0)


def _gather(g: Graph, out: Any, x: Any, index: Any, **options: Any) -> str:
    (places, strides), numbers, sizes = _places(x), options["dimension_numbers"], options["slice_sizes"]
    first = np.zeros(index.shape, index.dtype) if isinstance(index, Tensor) else index
    places, axes = np.asarray(jax.lax.gather(places, first, numbers, sizes, mode="clip")), list(numbers.start_index_map)
    if not isinstance(index, Tensor):
        return _window(g, out, x, places, None)
    offset = _offset(g, index, np.subtract(x.shape, sizes, dtype=np.int32)[axes], strides[axes])
    shape = [1 if axis in numbers.offset_dims else size for axis, size in enumerate(out.shape)]
    return _window(g, out, x, places, g.node("Reshape", offset, [0, *shape]))
