"""`export`: a policy as one ONNX file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import files, user_code
from ..errors import UserError
from .output import Result, say
from .policies import load_policy


def export(policy: Any, out: str | Path, *, algorithm: Any = None) -> Result:
    """The graph takes the most likely action, from raw observations. A run gives its first seed's policy."""
    from ..policies.export.model import to_onnx

    files.refuse_existing(path := Path(out).expanduser())
    if path.suffix.lower() != ".onnx":
        raise UserError(f"The file's name must end in .onnx, and {path} does not.")
    policy = learned(policy, algorithm, "exported")
    if policy.temperature or policy.noise:
        say("Note: this policy was scored with randomness in its actions. The graph has none.")
    model = to_onnx(policy)
    files.write(path, model.SerializeToString())
    return Result(
        path=str(path), inputs=list(map(_port, model.graph.input)), outputs=list(map(_port, model.graph.output))
    )


def learned(policy: Any, algorithm: Any, done: str) -> Any:
    from ..policies.learned import LearnedPolicy

    if isinstance(policy, str | Path | Mapping) and not user_code.names_file(str(policy)):
        policy = load_policy(policy, algorithm=algorithm)
    if hasattr(policy, "unplanned"):
        raise UserError(
            f"A planned policy cannot be {done}: its planner searches a graph of the dataset's states, outside the "
            "network. Take the policy without the planner."
        )
    if not isinstance(policy, LearnedPolicy):
        raise UserError(f"Only a policy that stitchrl trained can be {done}, and this one is Python code of its own.")
    return policy


def _port(port: Any) -> dict[str, Any]:
    from onnx import TensorProto

    kind = port.type.tensor_type
    shape = [axis.dim_param or axis.dim_value for axis in kind.shape.dim]
    return {"name": port.name, "type": TensorProto.DataType.Name(kind.elem_type).lower(), "shape": shape}
