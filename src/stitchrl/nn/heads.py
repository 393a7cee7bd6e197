"""The networks that algorithms are made of. Each takes observations, and goals where the spec has them."""

from dataclasses import dataclass

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, random

from .distributions import Categorical, Distribution, Gaussian
from .layers import MLP, Architecture, static
from .registry import saveable


@saveable
@dataclass(frozen=True)
class Spec:
    """The sizes of what an algorithm is given. Continuous actions are scaled to ±1, and discrete ones count from 0."""

    obs_size: int
    action_size: int  # The number of dimensions, or of choices.
    discrete: bool = False
    goal_size: int = 0
    goal_offset: float = 0.0  # Above 0, networks also see tanh(goal_offset * (goal - obs)).

    def input_size(self, action: bool = False) -> int:
        return self.obs_size + self.goal_size * (2 if self.goal_offset else 1) + self.action_size * action

    def join(self, obs: Array, goal: Array | None = None, action: Array | None = None) -> Array:
        """A network's input. Leading axes broadcast."""
        parts = [obs]
        if goal is not None:
            parts += [goal, jnp.tanh(self.goal_offset * (goal - obs))] if self.goal_offset else [goal]
        if action is not None:
            parts.append(jax.nn.one_hot(action, self.action_size) if self.discrete else action)
        lead = jnp.broadcast_shapes(*(part.shape[:-1] for part in parts))
        return jnp.concatenate([jnp.broadcast_to(part, (*lead, part.shape[-1])) for part in parts], axis=-1)


@saveable
class Values(eqx.Module):
    """Independent estimates of V(s, g), or of Q(s, g, a) with `action=True`, stacked as `[count, batch]`."""

    members: tuple[MLP, ...]  # Kept apart: on a CPU, two plain products are a fifth faster than one batched product.
    spec: Spec = static()

    def __init__(
        self, spec: Spec, architecture: Architecture, key: Array, count: int = 1, action: bool = False
    ) -> None:
        self.members = tuple(MLP(spec.input_size(action), 1, architecture, own) for own in random.split(key, count))
        self.spec = spec

    def __call__(self, obs: Array, goal: Array | None = None, action: Array | None = None) -> Array:
        x = self.spec.join(obs, goal, action)
        return jnp.stack([member(x)[..., 0] for member in self.members])


@saveable
class Actor(eqx.Module):
    """A categorical policy, or a Gaussian whose deviation is 1 or is learned apart from the state."""

    net: MLP
    log_std: Array | None
    spec: Spec = static()
    tanh_mean: bool = static()
    min_log_std: float = static()

    def __init__(
        self,
        spec: Spec,
        architecture: Architecture,
        key: Array,
        learn_std: bool = False,
        tanh_mean: bool = False,
        min_log_std: float = -5.0,
    ) -> None:
        self.net = MLP(spec.input_size(), spec.action_size, architecture, key)
        self.log_std = jnp.zeros(spec.action_size) if learn_std and not spec.discrete else None
        self.spec, self.tanh_mean, self.min_log_std = spec, tanh_mean, min_log_std

    def __call__(self, obs: Array, goal: Array | None = None, dropout_key: Array | None = None) -> Distribution:
        out = self.net(self.spec.join(obs, goal), dropout_key)
        if self.spec.discrete:
            return Categorical(out)
        log_std = jnp.zeros(()) if self.log_std is None else jnp.clip(self.log_std, self.min_log_std, 2.0)
        return Gaussian(jnp.tanh(out) if self.tanh_mean else out, log_std)


@saveable
class Bilinear(eqx.Module):
    """Independent estimates of φ(s, a)·ψ(g) / √size, stacked as `[count, batch]`."""

    phi: tuple[MLP, ...]
    psi: tuple[MLP, ...]
    spec: Spec = static()

    def __init__(
        self, spec: Spec, architecture: Architecture, key: Array, size: int, count: int = 1, action: bool = False
    ) -> None:
        phi_keys, psi_keys = random.split(key, (2, count))
        self.phi = tuple(MLP(spec.obs_size + spec.action_size * action, size, architecture, k) for k in phi_keys)
        self.psi = tuple(MLP(spec.goal_size, size, architecture, k) for k in psi_keys)
        self.spec = spec

    def embed(self, obs: Array, goal: Array, action: Array | None = None) -> list[tuple[Array, Array]]:
        """Each member's two embeddings, scaled so that their dot product is its estimate."""
        x, scale = self.spec.join(obs, action=action), len(self.psi[0].layers[-1].bias) ** -0.5
        return [(scale * phi(x), psi(goal)) for phi, psi in zip(self.phi, self.psi, strict=True)]

    def __call__(self, obs: Array, goal: Array, action: Array | None = None) -> Array:
        return jnp.stack([jnp.sum(phi * psi, axis=-1) for phi, psi in self.embed(obs, goal, action)])


def to_sphere(x: Array) -> Array:
    """Scale to length √size, so that entries are about 1."""
    return x * jax.lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + 1e-30)
