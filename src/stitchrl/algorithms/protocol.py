"""What the engine needs of an algorithm, and the few things that every algorithm uses."""

import dataclasses
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

import equinox as eqx
import jax
import optax
from jax import Array

from ..data.sampling import Demonstrations, Goals, GoalTransitions, Sampler, Transitions
from ..nn import Spec
from ..policies.controllers import Controller

Metrics = dict[str, Array]
Net = TypeVar("Net")


class Algorithm(Protocol):
    """A frozen dataclass of settings with pure methods. Its state is any pytree of arrays.

    Optional parts:
    - `distance(state)`: a module from observations and goals to steps, which lets `--plan` work.
    - `prepare(dataset)`: the dataset to train on, such as its best episodes.
    - `run_defaults`: a class-level mapping of run settings, such as `{"standardize": True}`.
    - A field `discount`, which also shapes geometric goals.
    - A field `schedule_steps`. If it is None it becomes the run's length, and the run cannot then be extended.
    """

    @property
    def batch(self) -> Sampler: ...
    def init(self, spec: Spec, key: Array) -> Any: ...
    def update(self, state: Any, batch: Any, key: Array) -> tuple[Any, Metrics]: ...
    def policy(self, state: Any) -> Controller: ...


class Trainable(eqx.Module, Generic[Net]):
    """A network with the state of its optimiser."""

    net: Net
    optimiser_state: Any

    @staticmethod
    def of(net: Net, optimiser: optax.GradientTransformation) -> "Trainable[Net]":
        return Trainable(net, optimiser.init(net))

    def step(
        self, optimiser: optax.GradientTransformation, loss: Callable[..., Any], *args: Any, has_aux: bool = False
    ) -> "tuple[Trainable[Net], Any]":
        """One step down `loss(net, *args)`. Also returns the loss, or with `has_aux` the second thing it returns."""
        value, gradient = jax.value_and_grad(loss, has_aux=has_aux)(self.net, *args)
        updates, state = optimiser.update(gradient, self.optimiser_state, self.net)
        return Trainable(optax.apply_updates(self.net, updates), state), value[1] if has_aux else value


def _register(cls: Any) -> None:
    """Make a batch description a pytree like the algorithm that holds it: floats are leaves, the rest is static."""
    names = [field.name for field in dataclasses.fields(cls)]
    data = [field.name for field in dataclasses.fields(cls) if field.type in (float, Goals)]

    def rebuild(meta: tuple, leaves: Any) -> Any:
        instance = object.__new__(cls)  # Leaves may be tracers, which the class's own checks cannot compare.
        vars(instance).update(meta, **dict(zip(data, leaves, strict=True)))
        return instance

    def split(instance: Any) -> tuple[list, tuple]:
        return [getattr(instance, n) for n in data], tuple((n, getattr(instance, n)) for n in names if n not in data)

    jax.tree_util.register_pytree_node(cls, split, rebuild)


for _cls in (Transitions, Demonstrations, Goals, GoalTransitions):
    _register(_cls)
