"""The graph's inputs and outputs: the user's own columns, labels and units."""

import json
import math
from collections import Counter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ... import __version__
from ...data.spaces import MASK, Box, flatten
from ...data.tables.columns import listed
from ...data.tables.schema import Schema
from ...data.tables.values import Field
from ...errors import UserError
from ..base import View
from ..learned import LearnedPolicy, act_once
from .graph import Graph, Tensor

OPSETS, IR_VERSION = {"": 18, "ai.onnx.ml": 2}, 8  # ONNX Runtime has run these since 1.14.


def to_onnx(policy: LearnedPolicy) -> Any:
    return _Model(policy).build()


class _Model(Graph):
    def __init__(self, policy: LearnedPolicy) -> None:
        super().__init__()
        self.policy, self.schema = policy, Schema.stored(policy.about.get("table"))
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []

    def _port(self, name: str, shape: tuple[int, ...], dtype: Any) -> Any:
        helper = self.onnx.helper
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), ["rows", *shape])

    def take(self, name: str, shape: tuple[int, ...] = (), dtype: Any = np.float32) -> Tensor:
        self.inputs.append(self._port(name, shape, dtype))
        self.rows = self.rows or name
        return Tensor(name, shape, dtype)

    def give(self, name: str, x: Tensor) -> None:
        self.nodes.append(self.onnx.helper.make_node("Identity", [x.name], [name]))
        self.outputs.append(self._port(name, x.shape, x.dtype))

    def _column(self, field: Field, name: str) -> Tensor:
        if field.kind != "label":
            return self.take(name, (field.size,) * (field.kind == "list"), np.float64 if field.labels else np.float32)
        codes = {"keys_strings": field.labels, "values_int64s": range(len(field.labels)), "default_int64": -1}
        found = self.node("LabelEncoder", self.take(name, dtype=object), domain="ai.onnx.ml", **codes)
        return Tensor(found, (), np.int64)

    def _vector(self, prefix: str) -> Tensor:
        """The observation or the goal as one row of numbers, in as few nodes as can be."""
        if self.schema is None:
            images = self.policy.about.get("images", ())
            fields = {
                name: self.take(
                    prefix + name if name else prefix.rstrip("_") or "obs",
                    shape,
                    np.uint8 if name in images else np.float32,
                )
                for name, shape in self.policy.fields.items()
            }
            return self.call(lambda fields: flatten({name: x[None] for name, x in fields.items()})[0], fields)
        parts = []
        for field in self.schema.observations:
            x = self._column(field, prefix + field.name)
            if field.labels:
                labels = np.arange(len(field.labels)) if field.kind == "label" else np.array(field.labels, float)
                x = Tensor(
                    self.cast(self.node("Equal", self.reshaped(x, [1]), labels), np.float32), labels.shape, np.float32
                )
            parts.append(x)
        if not any(part.shape for part in parts):
            columns = self.node("Reshape", self.node("Concat", *parts, axis=0), [len(parts), -1])
            return Tensor(self.node("Transpose", columns), (len(parts),), np.float32)
        joined = self.node("Concat", *(self.reshaped(part, part.shape or [1]) for part in parts), axis=1)
        return Tensor(joined, (sum(field.width for field in self.schema.observations),), np.float32)

    def build(self) -> Any:
        policy, space = self.policy, self.policy.actions
        start = {name: x[0] for name, x in policy.start(1).items()}
        view = View(self._vector(""), self._vector("goal_") if policy.needs_goal else None, self.take("last_reward"))
        view = view._replace(mask=self.take(MASK, (space.size,), bool) if policy.about.get("masked") else None)
        memory = self.take("memory", (1 + sum(x.size for x in start.values()),)) if start else None
        action, after, chances = self.call(lambda view, memory: _step(policy, start, view, memory), view, memory)
        first = 0
        for number, field in enumerate(self.schema.actions if self.schema else ()):
            if field.labels:
                labels = np.array(field.labels, object if field.kind == "label" else None)
                code = self.call(lambda a: (a - np.array(space.start, np.int32)).reshape(-1)[number], action)  # type: ignore[union-attr]  # noqa: B023
                value = Tensor(self.node("Gather", labels, code), (), labels.dtype)
            else:
                columns = np.arange(first, first := first + field.size)
                shape = columns.shape * (field.kind == "list")
                value = Tensor(self.node("Gather", action, columns.reshape(shape), axis=1), shape, action.dtype)
            self.give(f"recommended_{field.name}", value)
        outputs = {"action": None if self.schema else action, "probabilities": chances, "next_memory": after}
        for name, x in outputs.items():
            if x is not None:
                self.give(name, x)
        return self._finish()

    def _finish(self) -> Any:
        helper, needed, nodes = self.onnx.helper, {port.name for port in self.outputs}, []
        for node in reversed(self.nodes):
            if node.output[0] in needed:
                nodes.append(node)
                needed.update(node.input)
        inputs = [port for port in self.inputs if port.name in needed]
        names = Counter([*(port.name for port in inputs), *(node.output[0] for node in nodes), *self.constants])
        if clash := [name for name, count in names.items() if count > 1]:
            raise UserError(
                f"The policy cannot be exported: the graph needs the name {listed(clash)} for itself. Rename that "
                "column."
            )
        weights = [self.onnx.numpy_helper.from_array(x, name) for name, x in self.constants.items() if name in needed]
        graph = helper.make_graph(nodes[::-1], "policy", inputs, self.outputs, weights)
        opsets = [helper.make_opsetid(*opset) for opset in OPSETS.items()]
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="stitchrl", producer_version=__version__
        )
        fields = (*self.schema.observations, *self.schema.actions) if self.schema else ()
        labels = {field.name: field.labels for field in fields if field.labels}
        helper.set_model_props(model, {"labels": json.dumps(labels)})
        self.onnx.checker.check_model(model)
        return model


def _step(
    policy: LearnedPolicy, start: dict[str, np.ndarray], view: View, packed: Array | None
) -> tuple[Any, Any, Any]:
    """Memory travels as one row of numbers. Its first says whether the episode has begun, so zeros are a start."""
    memory, first = {}, 1
    for name, fresh in start.items() if packed is not None else ():
        stored = packed[first : (first := first + math.prod(fresh.shape))].reshape(fresh.shape)  # type: ignore[index]
        memory[name] = jnp.where(packed[0] > 0, stored.astype(fresh.dtype), fresh)  # type: ignore[index]
    controller = jax.tree.map(jnp.asarray, policy.controller)
    is_choice = not isinstance(policy.actions, Box)
    action, memory, extras = act_once(
        controller, policy.units, 0.0, 0.0, memory, view, np.zeros(2, np.uint32), is_choice
    )
    after = jnp.concatenate([jnp.ones(1), *(memory[name].astype(float).ravel() for name in start)]) if start else None
    return action, after, extras.get("probabilities")
