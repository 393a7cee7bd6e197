"""A model of the logging policy: a categorical one, or a mixture of Gaussians."""

from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..algorithms import Metrics, Spec, Trainable, static
from ..nn import MLP, Categorical, Gaussian
from .fitting import Settings, Step, Steps, fit
from .logs import Logs

PARTS, MOST_STEPS = 4, 3000


class Learner(eqx.Module):
    settings: Settings = static()
    choices: tuple[int, ...] = static()  # Empty, for continuous actions.
    batch: Steps = Steps()

    def init(self, spec: Spec, key: Array) -> Trainable[MLP]:
        outputs = spec.action_size if self.choices else PARTS * (1 + 2 * spec.action_size)
        return Trainable.of(MLP(spec.obs_size, outputs, self.settings.layers, key), self.settings.optimiser())

    def _mixture(self, net: MLP, obs: Array) -> tuple[Array, Gaussian]:
        out = net(obs).reshape(len(obs), PARTS, -1)
        mean, spread = jnp.split(out[..., 1:], 2, axis=-1)
        return jax.nn.log_softmax(out[..., 0]), Gaussian(mean, -4 + 5 * jax.nn.sigmoid(spread + 1))

    def _options(self, net: MLP, obs: Array, allowed: Array) -> Array:
        return Categorical(net(obs), self.choices).restrict(allowed).log_probs()

    def log_probability(self, net: MLP, obs: Array, allowed: Array, actions: Array) -> Array:
        """Of encoded actions, as `[rows, any, width]`."""
        if self.choices:
            return jnp.sum(actions * jnp.maximum(self._options(net, obs, allowed), -30)[:, None], axis=-1)
        shares, parts = self._mixture(net, obs)
        each = Gaussian(parts.mean[:, None], parts.log_std[:, None]).log_prob(actions[:, :, None])
        return jax.nn.logsumexp(shares[:, None] + each, axis=-1)

    def mean(self, net: MLP, obs: Array, allowed: Array) -> Array:
        if self.choices:
            return jnp.exp(self._options(net, obs, allowed))
        shares, parts = self._mixture(net, obs)
        return jnp.sum(jnp.exp(shares)[..., None] * parts.mean, axis=1)

    def loss(self, net: MLP, batch: Step) -> Array:
        return -self.log_probability(net, batch.obs, batch.now["allowed"], batch.now["taken"][:, None]).mean()

    def update(self, state: Trainable[MLP], batch: Step, key: Array) -> tuple[Any, Metrics]:
        state, loss = state.step(self.settings.optimiser(), self.loss, batch)
        return state, {"loss": loss}


class Behaviour:
    """Each row is judged by the member that has not seen it."""

    def __init__(self, logs: Logs, settings: Settings, moved: Any) -> None:
        choices, standard = getattr(logs.space, "choices", ()), logs.units.obs
        learner = Learner(replace(settings, steps=min(settings.steps, MOST_STEPS)), choices)
        self.logs, self.allowed = logs, np.ones((len(logs.obs), 1), bool) if logs.masks is None else logs.masks > 0
        self.fit = fit(learner, logs, {"allowed": self.allowed}, moved, stop_early=True)
        self._likelihood = jax.jit(lambda state, obs, *rest: learner.log_probability(state.net, standard(obs), *rest))
        self._mean = jax.jit(lambda state, obs, allowed: learner.mean(state.net, standard(obs), allowed))

    def log_probability(self, rows: np.ndarray, actions: np.ndarray | None = None) -> np.ndarray:
        """Of the logged action, as `[rows, 1]`, or of several others."""
        actions = self.logs.taken[rows, None] if actions is None else actions
        return self.fit.unseen(self._likelihood, self.logs, rows, self.logs.obs[rows], self.allowed[rows], actions)

    def mean(self, rows: np.ndarray) -> np.ndarray:
        """The encoded action that is expected."""
        return self.fit.unseen(self._mean, self.logs, rows, self.logs.obs[rows], self.allowed[rows])
