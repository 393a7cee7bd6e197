"""Running one of our algorithms beside a peer's: shared weights, batches and noise, and the errors between them."""

from collections.abc import Callable
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from operator import attrgetter
from typing import Any
from unittest.mock import patch

import equinox as eqx
import jax
import numpy as np
import optax
import torch
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.optim.optimizer import register_optimizer_step_post_hook

from stitchrl.algorithms import Batch, Spec, Trainable

OBS, ACTIONS, SIZE, WIDTH, STEPS = 7, 3, 48, 32, 4
TWO, THREE = (WIDTH,) * 2, (WIDTH,) * 3
MOMENTS = {}  # Adam's first moment, for each PyTorch parameter that has been stepped.
register_optimizer_step_post_hook(lambda adam, *_: MOMENTS.update({p: s["exp_avg"] for p, s in adam.state.items()}))


def transitions(rng, discrete):
    def normal(*shape):
        return rng.standard_normal((SIZE, *shape), np.float32)

    action = rng.integers(ACTIONS, size=SIZE) if discrete else np.tanh(normal(ACTIONS))
    extras = {"next_action": np.tanh(normal(ACTIONS)), "to_go": normal()}
    return Batch(normal(OBS), action, normal(), normal(OBS), rng.random(SIZE) < 0.2, **extras)


@dataclass
class Pair:
    algorithm: Any
    parts: Callable  # From `weight` or `moment` to the peer's arrays, as the leaves of each part of our state.
    train: Callable  # From the batches to the peer's log of each update.
    losses: dict[str, str]  # The peer's name for each of our metrics. Names joined by " + " are added.
    noise: Callable = list  # From our distinct draws in an update to the peer's, in its order and shapes.
    ungraded: tuple[str, ...] = ()  # Parts whose gradients are not compared.
    discrete: bool = False
    update: Callable | None = None  # None: the algorithm's `update`.
    batch: Callable = transitions


def weight(parameter):
    return parameter.detach().numpy().copy()


def moment(parameter):
    return weight(MOMENTS.get(parameter, torch.zeros_like(parameter)))


def tensors(*arrays):
    """In float32, with a vector as a column."""
    return [torch.tensor(np.float32(array[:, None] if array.ndim == 1 else array)) for array in arrays]


def scramble(*modules):
    """Redraws every parameter at a size that makes each term matter, and narrows layers that are fixed at 256."""
    for module in modules:
        for name, parameter in module.named_parameters():
            shape = [WIDTH if size == 256 else size for size in parameter.shape]
            if name.endswith("weight") and len(shape) > 1:
                parameter.data = torch.randn(shape) * shape[1] ** -0.5
            elif shape:  # A bias, or a LayerNorm's scale.
                parameter.data = 0.2 * torch.randn(shape) + name.endswith("weight")
            else:
                parameter.data += 0.2 * torch.randn(())


def mlp(read, *modules):
    """The linear layers of these modules, in the order of our leaves."""
    layers = [layer for module in modules for layer in module.modules() if isinstance(layer, torch.nn.Linear)]
    return [array for layer in layers for array in (read(layer.weight).T, read(layer.bias))]


def forked(read, *modules):
    """The same for a network whose last two layers are heads, which ours holds side by side."""
    *trunk, first, first_bias, second, second_bias = mlp(read, *modules)
    return [*trunk, np.hstack([first, second]), np.hstack([first_bias, second_bias])]


@contextmanager
def recorded(draws):
    """Whatever is traced in this block writes its random draws to `draws` as it runs, numbered in program order."""
    order = count()

    def record(draw, *args, **kwargs):
        values = draw(*args, **kwargs)
        jax.debug.callback(partial(draws.__setitem__, next(order)), values)
        return values

    with patch.multiple(jax.random, **{n: partial(record, getattr(jax.random, n)) for n in ("normal", "uniform")}):
        yield


@contextmanager
def replayed(draws):
    """In this block the peer's random draws are these, and it must use them all."""

    def take(shape):
        assert draws and draws[0].shape == tuple(shape), f"the peer draws {tuple(shape)}, which we did not"
        return draws.pop(0)

    stand_ins = {
        "jax.random.normal": lambda key, shape: take(shape),
        "torch.randn": lambda *shape, **_: torch.tensor(take(np.ravel(shape))),
        "torch.randn_like": lambda like: torch.tensor(take(like.shape)),
        "torch.Tensor.uniform_": lambda like, *_: torch.tensor(take(like.shape)),
        "torch.distributions.normal._standard_normal": lambda shape, **_: torch.tensor(take(shape)),
    }
    with ExitStack() as stack:
        for name, stand_in in stand_ins.items():
            stack.enter_context(patch(name, stand_in))
        yield
    assert not draws, "we draw noise that the peer does not"


class Tie(Exception):
    """A ReLU's input is within rounding of 0, so either side may take its slope to be 0 or 1."""


def refuse_ties(module, inputs):
    if isinstance(module, torch.nn.ReLU) and inputs[0].requires_grad and inputs[0].abs().min() < 5e-7:
        raise Tie


def part(state, path):
    return attrgetter(path)(state) if path else state


def with_weights(state, path, arrays):
    def network(state):
        return found.net if isinstance(found := part(state, path), Trainable) else found

    leaves, structure = jax.tree.flatten(network(state))
    assert [leaf.shape for leaf in leaves] == [array.shape for array in arrays], path
    return eqx.tree_at(network, state, structure.unflatten(arrays))


def relative_error(ours, theirs):
    difference = np.max([np.abs(a - b).max() for a, b in zip(jax.tree.leaves(ours), theirs, strict=True)])
    return difference / np.max([np.abs(array).max() for array in theirs])


def compare(build):
    """A pair and its errors, from the first weights at which the peer's gradients are well defined."""
    for seed in range(20):
        torch.manual_seed(seed)
        with suppress(Tie):
            return (pair := build()), errors_of(pair)
    raise Tie


def errors_of(pair):
    """The largest errors in the losses, the gradients and the targets, if there are any."""
    rng = np.random.default_rng(0)
    batches = [pair.batch(rng, pair.discrete) for _ in range(STEPS)]
    shapes = jax.eval_shape(partial(pair.algorithm.init, Spec(OBS, ACTIONS, pair.discrete)), jax.random.key(0))
    state = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    for path, arrays in pair.parts(weight).items():
        state = with_weights(state, path, arrays)
    update = jax.jit(lambda *inputs: (pair.update or pair.algorithm.update)(*inputs))
    ours, noise, draws = [], [], {}
    for step, batch in enumerate(batches):
        with recorded(draws):
            state, metrics = jax.block_until_ready(update(state, batch, jax.random.key(step)))
        jax.effects_barrier()
        distinct = {array.tobytes(): array for array in (np.array(draws.pop(index)) for index in sorted(draws))}
        noise += pair.noise(list(distinct.values()))
        ours.append(metrics)
    with replayed(noise), register_module_forward_pre_hook(refuse_ties):
        theirs = pair.train(batches)

    losses, gradients, targets = [], [], []
    for name, terms in pair.losses.items():
        terms = terms.split(" + ")
        logged = [(own, log) for own, log in zip(ours, theirs, strict=True) if terms[0] in log]  # An actor may wait.
        assert logged, f"the peer never logs {terms[0]}"
        losses += [relative_error(own[name], [sum(log[term] for term in terms)]) for own, log in logged]
    weights, moments = pair.parts(weight), pair.parts(moment)
    for path in weights:
        if not isinstance(own := part(state, path), Trainable):
            targets.append(relative_error(own, weights[path]))
        elif path not in pair.ungraded:
            gradients.append(relative_error(optax.tree_utils.tree_get(own.optimiser_state, "mu"), moments[path]))
    return [np.max(errors) if errors else None for errors in (losses, gradients, targets)]
