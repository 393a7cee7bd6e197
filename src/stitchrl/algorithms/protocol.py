"""What the engine needs of an algorithm, and the few things that every algorithm uses."""

import dataclasses
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import equinox as eqx
import jax
import optax
from jax import Array

from ..data import sampling, sequences
from ..data.sampling import Goals, Sampler
from ..nn import Spec
from ..policies.controllers import Controller

Metrics = dict[str, Array]
Net = TypeVar("Net")


class Algorithm(Protocol):
    """A frozen dataclass of settings with pure methods. Its state is any pytree of arrays.

    Optional parts:
    - `distance(state)`: a module from observations and goals to steps, which lets `--plan` work.
    - `prepare(dataset)`: the dataset to train on, such as its best episodes.
    - `phases(budget)`: its training as a list of `Phase`s, if that is more than `budget.steps` calls of `update`.
    - `adapt(dataset)`: values for those of its settings that are None and follow from the data.
    - `check(spec)`: raises a `UserError` if its settings do not fit.
    - `run_defaults`: a class-level mapping of run settings, such as `{"standardize": True}`.
    - `actions`: a class-level "continuous" or "discrete", if it cannot take both.
    - `takes_images`: a class-level False, if some network of its own would get them with no encoder.
    - `from_scratch`: a class-level True, if it can learn in an environment with no dataset.
    - A field `discount`, which also shapes geometric goals.
    - A field `schedule_steps`. If it is None it becomes the run's length, and the run cannot then be extended.
    """

    @property
    def batch(self) -> Sampler: ...
    def init(self, spec: Spec, key: Array) -> Any: ...
    def update(self, state: Any, batch: Any, key: Array) -> tuple[Any, Metrics]: ...
    def policy(self, state: Any) -> Controller: ...


class Budget(NamedTuple):
    steps: int  # Updates on the dataset.
    online_steps: int = 0  # Steps in the environment, after them.


@dataclasses.dataclass(frozen=True, eq=False)
class Phase:
    """A stretch of training with one kind of update. A phase with an `explorer` counts steps in the environment."""

    name: str  # "pretraining", "offline" or "online".
    steps: int
    update: Callable[[Any, Any, Array], tuple[Any, Metrics]]
    enter: Callable[[Any], Any] | None = None  # Changes the state as the phase begins.
    scheduled: bool = False  # The updates depend on `steps`, so the phase cannot be extended.
    explorer: Callable[[Any], Controller] | None = None  # From the state. It acts at temperature 1.
    online_share: float | None = None  # Of each batch. None: offline and online steps are drawn alike.
    warmup_steps: int = 0  # Before the first update.
    update_every: int = 1


def phases_of(algorithm: Algorithm, budget: Budget) -> list[Phase]:
    own = getattr(algorithm, "phases", lambda _: [Phase("offline", budget.steps, algorithm.update)])
    return [phase for phase in own(budget) if phase.steps]


def has_online_phase(algorithm: Algorithm) -> bool:
    return any(phase.explorer for phase in phases_of(algorithm, Budget(1, 1)))


def either(value: float | None, otherwise: float) -> float:
    """For a setting that follows another unless it is given."""
    return otherwise if value is None else value


def clipped_adam(lr: Any, max_gradient: float, **options: Any) -> optax.GradientTransformation:
    return optax.chain(optax.clip_by_global_norm(max_gradient), optax.adam(lr, **options))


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
        return self.descend(optimiser, gradient), value[1] if has_aux else value

    def descend(self, optimiser: optax.GradientTransformation, gradient: Net) -> "Trainable[Net]":
        updates, state = optimiser.update(gradient, self.optimiser_state, self.net)  # type: ignore[arg-type]
        return Trainable(optax.apply_updates(self.net, updates), state)  # type: ignore[arg-type]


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


for _cls in (Goals, sampling.Transitions, sampling.Demonstrations, sampling.GoalTransitions, *sequences.SAMPLERS):
    _register(_cls)
