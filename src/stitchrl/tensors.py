"""Arrays and a JSON header in one safetensors file: the form of checkpoints and policies."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from . import files
from .errors import UserError


def save(path: Path, arrays: Mapping[str, np.ndarray], header: dict[str, Any]) -> None:
    # safetensors writes an array's memory as it lies, which scrambles a transposed one.
    ordered = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    files.write(path, safetensors.numpy.save(ordered, {"stitchrl": json.dumps(header)}))


def load(
    path: Path, kind: str, newest_format: int, arrays: bool = True
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {}).get("stitchrl", "{}"))
            if header.get("kind") != kind:
                raise UserError(f"{path} is not a stitchrl {kind}.")
            if header["format"] > newest_format:
                raise UserError(f"{path} was written by a newer stitchrl. Upgrade to open it.")
            return {name: file.get_tensor(name) for name in (file.keys() if arrays else ())}, header
    except (safetensors.SafetensorError, json.JSONDecodeError) as error:
        raise UserError(f"{path} is damaged, or is not a stitchrl {kind}: {error}") from error
