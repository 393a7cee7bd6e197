"""A model of one step: the signals, the chance that the episode ends, and otherwise the next observation.

The change in the continuous columns is Gaussian: in each alone, or given those before it (Zhang et al. 2021,
arXiv:2104.13877). Columns with few values, such as labels, flags and masks, are together one categorical variable.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax, random

from ..algorithms import Metrics, Spec, Trainable, static
from ..nn import MLP, Architecture, Gaussian, Linear
from ..nn.layers import gelu
from .fitting import Settings, Step, Steps
from .logs import Logs

FEW, MOST_CODES = 32, 1024  # Values in a column, and combinations of them.
CONTEXT = 64  # Units through which one column sees those before it.


class Columns(NamedTuple):
    """How the columns of a state move. A state is an observation with any mask after it. The rest never change."""

    smooth: np.ndarray  # Their numbers.
    change: np.ndarray  # [2, smooth]: the mean and the deviation of a step.
    coded: np.ndarray
    codebook: np.ndarray  # [codes, coded]


def states_of(logs: Logs) -> np.ndarray:
    return logs.obs if logs.masks is None else np.hstack([logs.obs, logs.masks], dtype=np.float32)


def describe(logs: Logs, states: np.ndarray) -> tuple[Columns, dict[str, np.ndarray]]:
    """And for each row, what the model must predict."""
    steps, going = np.diff(states, axis=0, append=states[-1:]), logs.has_next & ~logs.terminated
    moving = (steps[going] != 0).any(0)
    few = moving & [len(np.unique(column)) <= min(FEW, len(column) / 4) for column in states[logs.sample].T]
    codebook, codes = (
        np.unique(states[:, few], axis=0, return_inverse=True) if few.any() else (np.zeros((1, 0)), going * 0)
    )
    if len(codebook) > MOST_CODES:
        few, codebook, codes = few & False, np.zeros((1, 0)), going * 0
    steps = steps[:, moving & ~few]
    change = np.stack([steps[going].mean(0), steps[going].std(0) + 1e-12]) if going.any() else np.ones((2, 0))
    columns = Columns(np.flatnonzero(moving & ~few), change, np.flatnonzero(few), codebook)
    return columns, {"change": going[:, None] * (steps - change[0]) / change[1], "code": codes.ravel()}


class Given(eqx.Module):
    """Each column's distribution, from the step's context and the columns before it."""

    earlier: Array  # [columns, CONTEXT]
    own: Array
    hidden: Linear
    out: Array  # [columns, CONTEXT, 2]

    def __init__(self, columns: int, key: Array) -> None:
        self.earlier, self.own = 0.3 * random.normal(random.fold_in(key, 0), (2, columns, CONTEXT))
        self.hidden, self.out = Linear(CONTEXT, CONTEXT, key, "glorot"), jnp.zeros((columns, CONTEXT, 2))

    def __call__(self, context: Array, own: Array, out: Array) -> Array:
        x = gelu(context + own)
        return jnp.sum(gelu(self.hidden(x.reshape(-1, CONTEXT))).reshape(x.shape)[..., None] * out, axis=-2)


class Model(eqx.Module):
    net: MLP
    given: Given | None
    sizes: tuple[int, ...] = static()

    def __init__(
        self, inputs: int, sizes: tuple[int, int, int], layers: Architecture, key: Array, ordered: bool
    ) -> None:
        signals, codes, smooth = sizes
        self.given = Given(smooth, random.fold_in(key, 99)) if ordered and smooth else None
        self.sizes = signals, 1, codes, 2 * smooth, CONTEXT * bool(self.given)
        self.net = MLP(inputs, sum(self.sizes), layers, key)

    def __call__(self, obs: Array, action: Array) -> list[Array]:
        """Signals, the logit of an end, logits of codes, each column's mean and spread, and the context."""
        parts = jnp.split(self.net(jnp.hstack([obs, action])), np.cumsum(self.sizes[:-1]), axis=-1)
        return [parts[0], parts[1][:, 0], parts[2], parts[3].reshape(len(obs), -1, 2), parts[4]]

    def change(self, alone: Array, context: Array, true: Array) -> Gaussian:
        if self.given is not None:
            effects = true[..., None] * self.given.earlier
            alone += self.given(
                context[:, None] + jnp.cumsum(effects, axis=1) - effects, self.given.own, self.given.out
            )
        return _gaussian(alone)

    def draw_change(self, alone: Array, context: Array, key: Array) -> Array:
        if (given := self.given) is None:
            return _gaussian(alone).sample(key)

        def column(context: Array, parts: tuple) -> tuple[Array, Array]:
            base, earlier, own, out, noise = parts
            found = _gaussian(base + given(context, own, out))
            drawn = found.mean + jnp.exp(found.log_std) * noise
            return context + drawn[:, None] * earlier, drawn

        noise = random.normal(key, alone.shape[1::-1])
        return lax.scan(column, context, (alone.swapaxes(0, 1), given.earlier, given.own, given.out, noise))[1].T


def _gaussian(outputs: Array) -> Gaussian:
    return Gaussian(outputs[..., 0], -6 + 8 * jax.nn.sigmoid(outputs[..., 1] / 2 + 1))


class Learner(eqx.Module):
    settings: Settings = static()
    sizes: tuple[int, int, int] = static()  # Signals, codes and smooth columns.
    ordered: bool = static()
    batch: Steps = Steps()

    def init(self, spec: Spec, key: Array) -> Trainable[Model]:
        hidden = self.settings.hidden
        layers = Architecture((*hidden, hidden[-1]), "gelu", False, "glorot", head_variance=0.01)
        return Trainable.of(Model(spec.input_size(True), self.sizes, layers, key, self.ordered), self.optimiser())

    def optimiser(self) -> optax.GradientTransformation:
        return self.settings.optimiser(2.0)

    def loss(self, model: Model, batch: Step) -> tuple[Array, Metrics]:
        """A column's likelihood is weighted by its deviation, so that hard steps are not written off as noise."""
        now, (signals, end, codes, alone, context) = batch.now, model(batch.obs, batch.now["taken"])
        going = now["has_next"] & ~now["terminated"]
        change = model.change(alone, context, now["change"])
        squares = jnp.square(now["change"] - change.mean)
        surprise = squares * jnp.exp(-2 * change.log_std) / 2 + change.log_std
        surprise *= lax.stop_gradient(jnp.exp(change.log_std))
        others = jnp.square(signals - now["signals"]).sum(-1)
        others += optax.sigmoid_binary_cross_entropy(end, now["terminated"] * 1.0)
        others += going * optax.softmax_cross_entropy_with_integer_labels(codes, batch.next["code"])
        return jnp.mean(others + going * surprise.sum(-1)), {"loss": jnp.mean(others + going * squares.sum(-1))}

    def update(self, state: Trainable[Model], batch: Step, key: Array) -> tuple[Any, Metrics]:
        return state.step(self.optimiser(), self.loss, batch, has_aux=True)
