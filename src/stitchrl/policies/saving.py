"""A policy is one safetensors file: its arrays, and in the header a JSON tree of the classes that hold them.

Loading builds registered classes only, and calls no constructor. A user's own classes and functions are found in the
file that the user names when loading, never from anything stored.
"""

import dataclasses
import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import numpy as np

from .. import tensors
from ..errors import UserError
from ..nn.registry import SAVEABLE
from . import planner
from .base import Policy

FORMAT = 1
ACTIVATIONS = ("relu", "gelu", "silu", "elu", "leaky_relu", "sigmoid", "softplus", "mish", "tanh")
# Stock layers and activations that a user's own networks may hold.
STOCK: dict[str, Any] = {
    **{f"equinox.{name}": getattr(eqx.nn, name) for name in ("Linear", "LayerNorm", "RMSNorm", "GRUCell", "LSTMCell")},
    **{f"jax.{name}": getattr(jax.nn, name) for name in ACTIVATIONS},
}


def encode(policy: Policy) -> tuple[dict[str, np.ndarray], Any]:
    names = {id(known): name for name, known in (SAVEABLE | STOCK).items()}
    arrays: dict[str, np.ndarray] = {}

    def name_of(thing: Any, path: str) -> str:
        if id(thing) in names:
            return names[id(thing)]
        name, module = getattr(thing, "__qualname__", ""), getattr(thing, "__module__", None) or ""
        if getattr(sys.modules.get(module), name, None) is not thing or module.startswith(("equinox", "jax")):
            raise UserError(
                f"The policy cannot be saved: {path} is {thing!r}. Build it from stitchrl.nn, and from Equinox modules "
                "and functions that stand at the top level of your algorithm's file."
            )
        return f"user:{name}"

    def visit(node: Any, path: str) -> Any:
        if node is None or isinstance(node, bool | int | float | str):
            return node
        if isinstance(node, np.ndarray | np.generic | jax.Array):
            arrays[path] = np.asarray(node)
            return {"array": path}
        if isinstance(node, Mapping):
            return {"dict": {key: visit(child, f"{path}.{key}") for key, child in node.items()}}
        if type(node) in (list, tuple):
            return {type(node).__name__: [visit(child, f"{path}.{i}") for i, child in enumerate(node)]}
        if dataclasses.is_dataclass(node):
            fields = {f.name: visit(getattr(node, f.name), f"{path}.{f.name}") for f in dataclasses.fields(node)}
            return {"class": name_of(type(node), path), "fields": fields}
        return {"function": name_of(node, path)}

    tree = visit(policy, "policy")
    return arrays, json.loads(json.dumps(tree))


def save(policy: Policy, path: Path) -> None:
    arrays, tree = encode(policy)
    tensors.save(path, arrays, {"kind": "policy", "format": FORMAT, "tree": tree})


def load(path: Path, user_names: Mapping[str, Any] | None = None) -> Any:
    """`user_names` are the top-level names of the user's algorithm file, if they named it."""
    arrays, header = tensors.load(path, "policy", FORMAT)

    def find(name: str) -> Any:
        if name.startswith("user:"):
            if name[5:] not in (user_names or {}):
                raise UserError(
                    f"{path} uses {name[5:]}, from your own code, which loads only when you name its file: "
                    "--algorithm FILE.py:Class"
                )
            return (user_names or {})[name[5:]]
        return (SAVEABLE | STOCK)[name]

    def build(node: Any) -> Any:
        match node:
            case {"array": key}:
                return arrays[key]
            case {"dict": children}:
                return {key: build(child) for key, child in children.items()}
            case {"list": children}:
                return [build(child) for child in children]
            case {"tuple": children}:
                return tuple(build(child) for child in children)
            case {"function": name}:
                return find(name)
            case {"class": name, "fields": stored}:
                instance = object.__new__(cls := find(name))
                for field in dataclasses.fields(cls):
                    is_new = field.name not in stored and field.default is not dataclasses.MISSING
                    object.__setattr__(instance, field.name, field.default if is_new else build(stored[field.name]))
                return instance
        return node

    try:
        policy = build(header["tree"])
    except (KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged, or uses a layer that this stitchrl does not have: {error}") from error
    if not isinstance(policy, planner.LearnedPolicy | planner.Planned):
        raise UserError(f"{path} does not hold a policy.")
    return policy
