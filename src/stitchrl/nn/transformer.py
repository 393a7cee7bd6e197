"""The Decision Transformer's network: a causal, pre-norm transformer over returns, observations and actions."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, random

from .heads import Spec
from .layers import LayerNorm, Linear, dropout, static
from .registry import saveable

EPSILON = 1e-5  # PyTorch's. The embeddings start small enough for it to matter.


@saveable
class Block(eqx.Module):
    norms: tuple[LayerNorm, LayerNorm]
    query: Linear
    key: Linear
    value: Linear
    mix: Linear
    widen: Linear
    narrow: Linear
    heads: int = static()

    def __init__(self, width: int, heads: int, key: Array) -> None:
        keys, self.heads = random.split(key, 6), heads
        self.norms = LayerNorm(width, EPSILON), LayerNorm(width, EPSILON)
        # PyTorch draws the three projections as one Glorot matrix, and CORL's initialiser does not reach them.
        self.query, self.key, self.value = (Linear(width, width, own, "glorot", 0.5) for own in keys[:3])
        self.mix = Linear(width, width, keys[3], "normal")
        self.widen = Linear(width, 4 * width, keys[4], "normal")
        self.narrow = Linear(4 * width, width, keys[5], "normal")

    def __call__(self, x: Array, count: int, wanted: slice, rates: tuple[float, float], key: Array | None) -> Array:
        """The outputs for the tokens `wanted` of `count` sequences. `rates`: attention and residual.

        Tokens come and go as rows of one matrix, since XLA sums over a single leading axis much faster than over two.
        """
        keys = (None,) * 3 if key is None else random.split(key, 3)
        normed, positions, width = self.norms[0](x), jnp.arange(len(x) // count), x.shape[1]

        def chosen(tokens: Array) -> Array:
            return tokens.reshape(count, -1, width)[:, wanted].reshape(-1, width)

        def split(tokens: Array, layer: Linear) -> Array:
            return layer(tokens, exact=False).reshape(count, -1, self.heads, width // self.heads).swapaxes(1, 2)

        query, x = split(chosen(normed), self.query), chosen(x)
        scores = query @ split(normed, self.key).swapaxes(2, 3) * query.shape[-1] ** -0.5
        weights = jax.nn.softmax(jnp.where(positions[wanted, None] >= positions, scores, -jnp.inf))
        attended = (dropout(weights, rates[0], keys[0]) @ split(normed, self.value)).swapaxes(1, 2).reshape(x.shape)
        x = x + dropout(self.mix(attended, exact=False), rates[1], keys[1])
        hidden = _gelu(self.widen(self.norms[1](x), exact=False))
        return x + dropout(self.narrow(hidden, exact=False), rates[1], keys[2])


def _gelu(x: Array) -> Array:
    return 0.5 * x * (1 + jax.lax.erf(x * 2**-0.5))


@saveable
class Transformer(eqx.Module):
    embeddings: tuple[Linear, Linear, Linear]  # Of returns, observations and actions.
    times: Array
    norms: tuple[LayerNorm, LayerNorm]
    blocks: tuple[Block, ...]
    head: Linear

    def __init__(self, spec: Spec, width: int, layers: int, heads: int, episode_steps: int, key: Array) -> None:
        a, b, c, time_key, head_key, *block_keys = random.split(key, 5 + layers)
        sizes = zip((1, spec.obs_size, spec.action_size), (a, b, c), strict=True)
        self.embeddings = tuple(Linear(size, width, own, "normal") for size, own in sizes)  # type: ignore[assignment]
        self.times = 0.02 * random.normal(time_key, (episode_steps, width))
        self.norms = LayerNorm(width, EPSILON), LayerNorm(width, EPSILON)
        self.blocks = tuple(Block(width, heads, own) for own in block_keys)
        self.head = Linear(width, spec.action_size, head_key, "normal")

    def __call__(
        self, to_go: Array, obs: Array, action: Array, time: Array, rates: tuple = (0, 0, 0), key: Array | None = None
    ) -> Array:
        """The action for each step of `[batch, steps, ...]`. `rates` are dropouts: embedding, attention, residual."""
        keys = (None,) * (1 + len(self.blocks)) if key is None else random.split(key, 1 + len(self.blocks))
        tokens = [
            embed(x.reshape(time.size, -1)) for embed, x in zip(self.embeddings, (to_go, obs, action), strict=True)
        ]
        when = self.times[jnp.minimum(time.ravel(), len(self.times) - 1)]
        x = jnp.concatenate([token + when for token in tokens], axis=1).reshape(3 * time.size, -1)
        x = dropout(self.norms[0](x), rates[0], keys[0])
        for block, own in zip(self.blocks, keys[1:], strict=True):  # Only the observations' outputs are ever read.
            x = block(x, len(time), slice(1, None, 3) if block is self.blocks[-1] else slice(None), rates[1:], own)
        return jnp.tanh(self.head(self.norms[1](x))).reshape(action.shape)
