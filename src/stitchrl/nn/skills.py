"""The networks of a hierarchy of skills: a level's sub-policies, what they lead to, and what the agent controls."""

from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, random

from .distributions import Distribution, Gaussian
from .heads import Spec
from .layers import MLP, Architecture, Linear, static
from .registry import saveable
from .vision import Encoder, Image, see

GRID = 7  # The mask's cells along each side.


@saveable
class Level(eqx.Module):
    """Sub-policies that share all but their last layer. With images, the actor and the critic share the encoder."""

    actor: MLP
    critic: MLP
    log_std: Array | None
    vision: Encoder | None
    spec: Spec = static()

    def __init__(self, spec: Spec, hidden: tuple[int, ...], heads: int, key: Array) -> None:
        self.vision, self.spec = spec.with_vision(key)
        layers = Architecture(hidden[:1] if self.vision else hidden, "tanh", False, "orthogonal")
        inputs = self.spec.obs_size + 1
        self.actor = MLP(inputs, heads * spec.action_size, replace(layers, head_variance=5e-5), random.fold_in(key, 1))
        self.critic = MLP(inputs, heads, replace(layers, head_variance=0.05), random.fold_in(key, 2))
        self.log_std = None if spec.discrete else jnp.zeros((heads, spec.action_size))

    def __call__(self, obs: Array, head: Array, clock: Array) -> tuple[Distribution, Array]:
        """The policy and the value of one sub-policy. `head` is one-hot, and `clock` how far its interval has got."""
        x = jnp.concatenate([see(self.vision, obs), 2 * clock[..., None] - 1], axis=-1)
        out = jnp.sum(self.actor(x).reshape(*head.shape, -1) * head[..., None], axis=-2)
        policy = self.spec.categorical(out) if self.log_std is None else Gaussian(out, head @ self.log_std)
        return policy, jnp.sum(self.critic(x) * head, axis=-1)


@saveable
class Outcomes(eqx.Module):
    """The transition model: from where an interval starts, what each sub-policy will change, and its bounty."""

    encoder: MLP
    embedding: Array  # [sub-policies, width]
    decoder: MLP  # To the change in a place: some columns of a vector, or the centre of mass of an image.
    painter: Linear | None  # To the change in every pixel.
    bounty: Linear
    vision: Encoder | None

    def __init__(self, spec: Spec, width: int, heads: int, places: int, key: Array) -> None:
        keys, layers = random.split(key, 5), Architecture((width,), "tanh", False, "orthogonal")
        self.vision, seen = spec.with_vision(key)
        self.encoder = MLP(seen.obs_size, width, layers, keys[0])
        self.embedding = random.normal(keys[1], (heads, width))
        self.decoder = MLP(width, places, replace(layers, head_variance=1e-3), keys[2])
        self.painter = Linear(width, spec.obs_size, keys[3], "glorot", 1e-4) if self.vision else None
        self.bounty = Linear(width, 1, keys[4], "glorot", 1e-4)

    def __call__(self, obs: Array, head: Array | None = None) -> tuple[Array, Array]:
        """The features of the state, and those for one sub-policy, or for each as `[..., sub-policies, width]`."""
        state = 1 + jnp.tanh(self.encoder(see(self.vision, obs)))
        return state, state[..., None, :] * self.embedding if head is None else state * (head @ self.embedding)


@saveable
class InverseMask(eqx.Module):
    """Guesses the action from each cell of a frame's change, and learns which cells to attend to."""

    guesser: MLP
    scorer: MLP
    image: Image = static()

    def __init__(self, spec: Spec, hidden: tuple[int, ...], key: Array) -> None:
        self.image = spec.image
        inputs = 2 * self.cells(jnp.zeros((1, spec.obs_size))).shape[-1]
        self.guesser = MLP(inputs, spec.action_size, Architecture(hidden, initialiser="glorot"), random.fold_in(key, 1))
        self.scorer = MLP(inputs, 1, Architecture(tuple(min(x, 64) for x in hidden)), random.fold_in(key, 2))

    def cells(self, pictures: Array) -> Array:
        """From `[rows, width]` to `[rows, cells, pixels]`."""
        _, height, width, colours = self.image
        x = jnp.pad(
            pictures.reshape(-1, height, width, colours), ((0, 0), (0, -height % GRID), (0, -width % GRID), (0, 0))
        )
        return x.reshape(len(x), GRID, x.shape[1] // GRID, GRID, -1).swapaxes(2, 3).reshape(len(x), GRID**2, -1)

    def pixels(self, cells: Array) -> Array:
        """From a number for each cell to one for each pixel."""
        _, height, width, colours = self.image
        x = cells.reshape(-1, GRID, GRID).repeat(-(-height // GRID), 1).repeat(-(-width // GRID), 2)
        return x[:, :height, :width, None].repeat(colours, 3).reshape(len(cells), -1)

    def __call__(self, obs: Array, next_obs: Array) -> tuple[Array, Array]:
        """Each cell's logits, and the log of the attention that it gets."""
        x = jnp.concatenate([self.cells(next_obs - obs), self.cells(next_obs)], axis=-1)
        return self.guesser(x), jax.nn.log_softmax(self.scorer(x)[..., 0])

    def moves(self, obs: Array, next_obs: Array, taken: Array) -> Array:
        """The change in the controlled cells, less its mean, so that half of a move is not taken for a long one."""
        kept, change = self.controlled(obs, next_obs, taken), next_obs - obs
        return kept * (change - (kept * change).sum(-1, keepdims=True) / jnp.maximum(kept.sum(-1, keepdims=True), 1))

    def controlled(self, obs: Array, next_obs: Array, taken: Array) -> Array:
        """1 for each pixel of a cell that tells which action was `taken`, which is one-hot.

        Attention alone would not do: it sums to 1, so it falls somewhere even when the agent has changed nothing.
        """
        chances = jnp.sum(jax.nn.softmax(self(obs, next_obs)[0]) * taken[:, None], axis=-1)
        return self.pixels(chances > (1 + jnp.median(chances, axis=1, keepdims=True)) / 2) * 1.0
