"""Other people's policies: DOPE's pickles, those inside D4RL's HDF5 files, and RL Unplugged's SavedModels."""

import pickle
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import equinox as eqx
import h5py
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..data.spaces import Box, leaves, nest
from ..errors import UserError, require
from ..nn import Gaussian, Squashed, static
from ..nn.layers import ACTIVATIONS
from ..nn.registry import saveable
from .base import Extras, Memory, Policy, View
from .controllers import Reactive
from .learned import LearnedPolicy, Units

LAYERS = ("fc0", "fc1", "last_fc", "last_fc_log_std")


@saveable
class PublishedActor(eqx.Module):
    layers: tuple[tuple[Array, Array], ...]  # As in `LAYERS`, with weights as [inputs, outputs].
    activation: str = static()
    squashed: bool = static()

    def __call__(self, obs: Array) -> Gaussian | Squashed:
        for weight, bias in self.layers[:2]:
            obs = ACTIVATIONS[self.activation](obs @ weight + bias)
        gaussian = Gaussian(*(obs @ weight + bias for weight, bias in self.layers[2:]))
        return Squashed(gaussian) if self.squashed else gaussian


class _Stored:
    """Stands in for NumPy's arrays and types while a pickle is read, so that none of NumPy's constructors is called."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def array(self) -> np.ndarray:
        if hasattr(self, "state"):
            shape, kind, fortran, data = self.state[-4:]
        else:
            data, kind, shape, fortran = *self.arguments[:3], self.arguments[3] == "F"
        dtype = np.dtype({"f4": "f4", "f8": "f8"}[kind.arguments[0]]).newbyteorder(kind.state[1])
        data = data.encode("latin1") if isinstance(data, str) else data
        return np.frombuffer(data, dtype).reshape(shape, order="F" if fortran else "C")


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype", "_frombuffer"):
            return _Stored
        known = {("collections", "OrderedDict"): OrderedDict, ("_codecs", "encode"): lambda text, _: text}
        if (module, name) not in known:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only arrays of floats are read")
        return known[module, name]


def load(path: Path) -> Policy:
    """It samples, as it did for the published returns."""
    if path.is_dir():
        return SavedModel(path)
    try:
        if path.suffix == ".pkl":
            with path.open("rb") as stream:
                stored = _Unpickler(stream, encoding="latin1").load()
            return _from_weights({key: x.array() if isinstance(x, _Stored) else x for key, x in stored.items()})
        with h5py.File(path) as file:
            return _from_weights({key: x[()] for key, x in leaves(file["metadata/policy"]).items()})
    except (pickle.UnpicklingError, EOFError, OSError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise UserError(f"{path} does not hold a policy in D4RL's layout: {error}") from error


def _from_weights(stored: Mapping[str, Any]) -> LearnedPolicy:
    layers = tuple((np.float32(stored[f"{name}/weight"]).T, np.float32(stored[f"{name}/bias"])) for name in LAYERS)
    activation, output = (np.asarray(stored[key]).astype(str).item() for key in ("nonlinearity", "output_distribution"))
    actor = PublishedActor(layers, "tanh" if activation == "tanh" else "relu", output == "tanh_gaussian")  # type: ignore[arg-type]
    size = len(actor(obs := jnp.zeros(len(actor.layers[0][0]))).mode())
    units = Units(obs, obs + 1, Box((-1.0,) * size, (1.0,) * size))
    return LearnedPolicy(Reactive(actor), units, {"": obs.shape}, temperature=1.0)


class SavedModel(Policy):
    """It is a TensorFlow program, and it draws its own random numbers. None of RL Unplugged's has a real memory."""

    def __init__(self, path: Path) -> None:
        self.model = require("tensorflow", "savedmodel", "A SavedModel").saved_model.load(str(path))

    def step(self, memory: Memory, view: View, keys: np.ndarray) -> tuple[np.ndarray, Memory, Extras]:
        obs = nest({name: np.asarray(x, np.float32) for name, x in leaves(view.obs).items()})
        try:
            actions = self.model(obs, ((),))[0] if hasattr(self.model, "initial_state") else self.model(obs)
        except (TypeError, ValueError) as error:
            shapes = {name: x.shape[1:] for name, x in leaves(obs).items()}
            raise UserError(f"The SavedModel does not take observations of shape {shapes}.") from error
        return np.asarray(actions), memory, {}
