"""The networks that algorithms are made of. Each takes observations, and goals where the spec has them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax, random

from .distributions import Categorical, Distribution, Gaussian, Squashed
from .layers import MLP, Architecture, beside, static
from .registry import saveable
from .vision import Encoder, Image, Parts, make_encoder, output_size, see

ENSEMBLE_ROWS = 2560  # In one product, over all its members: enough for every core, and few enough for the cache.


@saveable
@dataclass(frozen=True)
class Spec:
    """The sizes of what an algorithm is given. Continuous actions are scaled to ±1, and discrete ones count from 0."""

    obs_size: int
    action_size: int  # The number of dimensions, or of discrete options in all.
    discrete: bool = False
    goal_size: int = 0
    goal_offset: float = 0.0  # Above 0, networks also see tanh(goal_offset * (goal - obs)).
    choices: tuple[int, ...] = ()  # With several discrete choices a step, the number of options in each.
    goal_columns: tuple[int, ...] = ()  # If any are named, networks see only these columns of a goal.
    image: Image = ()  # If an observation is an image: frames, height, width and channels, which `obs_size` counts.
    encoder: str = ""  # The kind that networks see images through.
    parts: Parts = ()  # If an observation has several fields, and images among them. Then `image` is only the frames.
    relative: bool = False  # Networks see the way to the goal, by `goal_offset`, and not where either of the two is.
    # For things that a hand carries: a thing's column, the hand's, and three factors. With them, thing, hand and 1 add
    # up to the gap between the two. Networks also see that gap, and the one from the hand to the thing's goal.
    grips: tuple[tuple[int, int, float, float, float], ...] = ()
    # For each of a place's two columns: that of its velocity, a factor and an offset for it, and a factor for the way
    # to the goal. Networks also see how far ahead and how far to the left of the body's course the goal lies.
    course: tuple[tuple[int, float, float, float], ...] = ()

    def input_size(self, action: bool = False) -> int:
        goal_size = len(self.goal_columns) or self.goal_size
        goal_size *= 2 if self.goal_offset and not self.relative else 1
        return self.obs_size + goal_size + 2 * len(self.grips) + len(self.course) + self.action_size * action

    def of_goal(self, x: Array) -> Array:
        return x[..., jnp.array(self.goal_columns)] if self.goal_columns else x

    def with_vision(self, key: Array, goals: bool = True) -> tuple[Encoder | None, "Spec"]:
        """A network's own encoder, if it needs one, and the spec of what comes out.

        With `goals`, it reads an observation and its goal together. `features` applies it.
        """
        paired = goals and self.goal_size == self.obs_size
        if (vision := make_encoder(self.image, 1 + paired, self.encoder, key, self.parts)) is None:
            return None, self
        sizes = {"obs_size": output_size(vision), "goal_size": self.goal_size * (not paired)}
        return vision, replace(self, **sizes, image=(), parts=())  # type: ignore[arg-type]

    def one_hot(self, action: Array) -> Array:
        """1 for each option taken."""
        if not self.choices:
            return jax.nn.one_hot(action, self.action_size)
        return jnp.concatenate([jax.nn.one_hot(action[..., k], size) for k, size in enumerate(self.choices)], axis=-1)

    def categorical(self, logits: Array) -> Categorical:
        return Categorical(logits, self.choices)

    def join(self, obs: Array, goal: Array | None = None, action: Array | None = None) -> Array:
        """A network's input. Leading axes broadcast."""
        parts = [obs]
        if goal is not None and self.relative:
            way = self.goal_offset * (self.of_goal(goal) - self.of_goal(obs))
            pose = np.isin(np.arange(obs.shape[-1]), self.goal_columns, invert=True) * bool(self.goal_columns)
            parts = [obs * pose, _shortened(way) * 4]
        elif goal is not None:
            parts.append(self.of_goal(goal))
            parts += [jnp.tanh(self.goal_offset * (parts[1] - self.of_goal(obs)))] if self.goal_offset else []
        if goal is not None and self.grips:
            thing, hand, a, b, c = map(np.array, zip(*self.grips, strict=True))
            parts += [2 * jnp.tanh(a * x[..., thing] + b * obs[..., hand] + c) for x in (obs, goal)]
        if goal is not None and self.course:
            velocity, factor, offset, unit = map(np.array, zip(*self.course, strict=True))
            heading = _shortened(factor * obs[..., velocity] + offset)
            way = 4 * _shortened(unit * (self.of_goal(goal) - self.of_goal(obs)))
            left = heading[..., :1] * way[..., 1:] - heading[..., 1:] * way[..., :1]
            parts += [(heading * way).sum(-1, keepdims=True), left]
        if action is not None:
            parts.append(self.one_hot(action) if self.discrete else action)
        return beside(*parts)


def _shortened(x: Array) -> Array:
    """In the same direction, with a length below 1."""
    return x * lax.rsqrt(1 + jnp.square(x).sum(-1, keepdims=True))


def features(vision: Encoder | None, obs: Array, goal: Array | None) -> tuple[Array, Array | None]:
    """What stands for an observation and a goal behind the encoder. A goal that is no image passes it by."""
    if vision is not None and goal is not None and goal.shape[-1] == obs.shape[-1]:
        return see(vision, obs, goal), None
    return see(vision, obs), goal


@saveable
class Values(eqx.Module):
    """Independent estimates of V(s, g), or of Q(s, g, a) with `action=True`, stacked as `[count, batch]`."""

    members: tuple[MLP, ...]  # Kept apart: on a CPU, two plain products are a fifth faster than one batched product.
    spec: Spec = static()
    vision: Encoder | None = None

    def __init__(
        self, spec: Spec, architecture: Architecture, key: Array, count: int = 1, action: bool = False
    ) -> None:
        self.vision, spec = spec.with_vision(key)
        self.members = tuple(MLP(spec.input_size(action), 1, architecture, own) for own in random.split(key, count))
        self.spec = spec

    def __call__(self, obs: Array, goal: Array | None = None, action: Array | None = None) -> Array:
        x = self.spec.join(*features(self.vision, obs, goal), action)
        return jnp.stack([member(x)[..., 0] for member in self.members])


@saveable
class Actor(eqx.Module):
    """A categorical policy, or a Gaussian whose deviation is 1 or is learned apart from the state."""

    net: MLP
    log_std: Array | None
    spec: Spec = static()
    tanh_mean: bool = static()
    min_log_std: float = static()
    vision: Encoder | None = None

    def __init__(
        self,
        spec: Spec,
        architecture: Architecture,
        key: Array,
        learn_std: bool = False,
        tanh_mean: bool = False,
        min_log_std: float = -5.0,
    ) -> None:
        self.vision, spec = spec.with_vision(key)
        self.net = MLP(spec.input_size(), spec.action_size, architecture, key)
        self.log_std = jnp.zeros(spec.action_size) if learn_std and not spec.discrete else None
        self.spec, self.tanh_mean, self.min_log_std = spec, tanh_mean, min_log_std

    def __call__(self, obs: Array, goal: Array | None = None, dropout_key: Array | None = None) -> Distribution:
        out = self.net(self.spec.join(*features(self.vision, obs, goal)), dropout_key)
        if self.spec.discrete:
            return self.spec.categorical(out)
        log_std = jnp.zeros(()) if self.log_std is None else jnp.clip(self.log_std, self.min_log_std, 2.0)
        return Gaussian(jnp.tanh(out) if self.tanh_mean else out, log_std)


@saveable
class Guided(eqx.Module):
    """An actor that heeds its goal more, as in classifier-free guidance (Ho and Salimans 2022, arXiv:2207.12598).

    Its output moves away from what it would be for the opposite goal, if goals are relative, or else for staying put.
    """

    actor: Actor
    strength: float = static()

    def __call__(self, obs: Array, goal: Array) -> Distribution:
        other = self.actor(obs, 2 * obs - goal if self.actor.spec.relative else obs)
        return jax.tree.map(lambda x, y: x + self.strength * (x - y), self.actor(obs, goal), other)


@saveable
class SpreadActor(eqx.Module):
    """A Gaussian whose deviation depends on the state. Either its samples or only its mean pass through tanh."""

    net: MLP
    log_std_affine: Array | None  # A learned factor and offset, as in CQL.
    min_log_std: float = static()
    squashed: bool = static()
    vision: Encoder | None = None

    def __init__(
        self,
        spec: Spec,
        architecture: Architecture,
        key: Array,
        min_log_std: float = -5.0,
        learn_affine: bool = False,
        squashed: bool = True,
    ) -> None:
        self.vision, spec = spec.with_vision(key, goals=False)
        self.net = MLP(spec.obs_size, 2 * spec.action_size, architecture, key)
        self.log_std_affine = jnp.array([1.0, -1.0]) if learn_affine else None
        self.min_log_std, self.squashed = min_log_std, squashed

    def __call__(self, obs: Array) -> Any:
        mean, log_std = jnp.split(self.net(see(self.vision, obs)), 2, axis=-1)
        if self.log_std_affine is not None:
            log_std = self.log_std_affine[0] * log_std + self.log_std_affine[1]
        log_std = jnp.clip(log_std, self.min_log_std, 2.0)
        return Squashed(Gaussian(mean, log_std)) if self.squashed else Gaussian(jnp.tanh(mean), log_std)


@saveable
class Ensemble(eqx.Module):
    """Many estimates of Q(s, a), as `[count, batch]`. Their weights are stacked, so the count costs no compile time."""

    members: MLP
    spec: Spec = static()
    vision: Encoder | None = None

    def __init__(self, spec: Spec, architecture: Architecture, key: Array, count: int) -> None:
        self.vision, spec = spec.with_vision(key, goals=False)
        self.members = jax.vmap(lambda own: MLP(spec.input_size(True), 1, architecture, own))(random.split(key, count))
        self.spec = spec

    def each(self, obs: Array, function: Callable[[Callable[[Array], Array]], Any]) -> Any:
        """`function(q)` for each member's `q(action)` at `obs`, stacked."""
        obs = see(self.vision, obs)

        def one(member: MLP) -> Any:
            return function(lambda action: member(self.spec.join(obs, action=action))[..., 0])

        together = ENSEMBLE_ROWS // len(obs)
        return lax.map(one, self.members, batch_size=together if together > 1 else None)

    def __call__(self, obs: Array, action: Array) -> Array:
        return self.each(obs, lambda q: q(action))


@saveable
class Options(eqx.Module):
    """The value of every discrete option, as `[..., options, quantiles]`. Several choices a step add their values."""

    net: MLP
    spec: Spec = static()
    vision: Encoder | None = None

    def __init__(self, spec: Spec, architecture: Architecture, key: Array, quantiles: int = 1) -> None:
        self.vision, spec = spec.with_vision(key, goals=False)
        self.net, self.spec = MLP(spec.obs_size, spec.action_size * quantiles, architecture, key), spec

    def __call__(self, obs: Array) -> Array:
        return self.net(see(self.vision, obs)).reshape(*obs.shape[:-1], self.spec.action_size, -1)

    def of(self, values: Array, action: Array) -> Array:
        """The quantiles of one action, from this network's `values`."""
        return jnp.sum(self.spec.one_hot(action)[..., None] * values, axis=-2)

    def preferences(self, values: Array, mask: Array | None) -> Categorical:
        """A softmax over the allowed actions' mean values. Its mode is the greedy action."""
        return self.spec.categorical(values.mean(-1)).restrict(mask)


@saveable
class Bilinear(eqx.Module):
    """Independent estimates of φ(s, a)·ψ(g) / √size, stacked as `[count, batch]`."""

    phi: tuple[MLP, ...]
    psi: tuple[MLP, ...]
    spec: Spec = static()
    vision: Encoder | None = None
    goal_vision: Encoder | None = None

    def __init__(
        self, spec: Spec, architecture: Architecture, key: Array, size: int, count: int = 1, action: bool = False
    ) -> None:
        phi_keys, psi_keys = random.split(key, (2, count))
        self.goal_vision = spec.with_vision(psi_keys[0], goals=False)[0]
        self.vision, spec = spec.with_vision(phi_keys[0], goals=False)
        goal_size = spec.obs_size if self.vision else len(spec.goal_columns) or spec.goal_size
        self.phi = tuple(MLP(spec.obs_size + spec.action_size * action, size, architecture, k) for k in phi_keys)
        self.psi = tuple(MLP(goal_size, size, architecture, k) for k in psi_keys)
        self.spec = spec

    def embed(self, obs: Array, goal: Array, action: Array | None = None) -> list[tuple[Array, Array]]:
        """Each member's two embeddings, scaled so that their dot product is its estimate."""
        x, scale = self.spec.join(see(self.vision, obs), action=action), len(self.psi[0].layers[-1].bias) ** -0.5
        goal = self.spec.of_goal(see(self.goal_vision, goal))
        return [(scale * phi(x), psi(goal)) for phi, psi in zip(self.phi, self.psi, strict=True)]

    def __call__(self, obs: Array, goal: Array, action: Array | None = None) -> Array:
        return jnp.stack([jnp.sum(phi * psi, axis=-1) for phi, psi in self.embed(obs, goal, action)])


def to_sphere(x: Array) -> Array:
    """Scale to length √size, so that entries are about 1."""
    return x * jax.lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + 1e-30)
