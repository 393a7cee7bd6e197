"""A network that tells logged changes from made-up ones, and so knows what a change needs.

A drawer must be unlocked to move, a cube's new place must be free, and a cube stays up only on another.
"""

from itertools import combinations

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax, random

from ..data.things import Things
from ..nn import MLP, Architecture, static
from ..nn.layers import beside
from ..nn.registry import saveable

LAYERS, BATCH = Architecture((128, 128), "gelu", initialiser="glorot"), 128
# It has an update for every few changes, within limits, since with more it learns the logged ones by heart.
CHANGES_AN_UPDATE, UPDATES = 4, (200, 4000)
CLOSE = 0.3  # In deviations: about the size of a thing.


@saveable
class Judge(eqx.Module):
    net: MLP
    pairs: tuple[tuple[int, int], ...] = static()  # The same column of two like things. It sees how close they are.

    def __call__(self, before: Array, after: Array) -> Array:
        """The log odds that such a change is a logged one."""
        one, other = np.array(self.pairs, int).reshape(-1, 2).T
        close = (jnp.exp(-jnp.square((x[..., one] - x[..., other]) / CLOSE)) for x in (before, after))
        return self.net(2 * beside(before, after, jnp.abs(after - before), *close))[..., 0]


def fit_judge(before: np.ndarray, after: np.ndarray, touched: np.ndarray, things: Things) -> Judge:
    """From the layouts on each side of the logged changes, and the columns of the things that each moved."""
    parts = [np.flatnonzero(things.owner == k).tolist() for k in np.unique(things.owner[~things.switch])]
    pairs = tuple(pair for a, b in combinations(parts, 2) if len(a) == len(b) for pair in zip(a, b, strict=True))
    judge = Judge(MLP(3 * len(things.columns) + 2 * len(pairs), 1, LAYERS, random.key(0)), pairs)
    updates = int(np.clip(len(after) // CHANGES_AN_UPDATE, *UPDATES))
    arrays = jax.device_put((before, np.where(touched, after, before), touched, things.switch))
    return _trained(judge, updates, *arrays)


@eqx.filter_jit
def _trained(judge: Judge, updates: int, before: Array, after: Array, touched: Array, switch: Array) -> Judge:
    """A made-up change takes one change's start, another's kind, and either that one's outcome or a third's."""
    adam = optax.adamw(optax.cosine_decay_schedule(5e-3, updates), weight_decay=0.01)

    def loss(judge: Judge, key: Array) -> Array:
        real, kind, third = random.randint(key, (3, BATCH), 0, len(before))
        outcome = after[jnp.where(jnp.arange(BATCH) % 2, kind, third)]
        made_up = jnp.where(touched[kind], jnp.where(switch, -before[real], outcome), before[real])
        logits = judge(before[real], jnp.stack([after[real], made_up]))
        return optax.sigmoid_binary_cross_entropy(logits, jnp.array([[1.0], [0.0]])).mean()

    def update(carry: tuple, key: Array) -> tuple[tuple, None]:
        judge, state = carry
        steps, state = adam.update(jax.grad(loss)(judge, key), state, judge)
        return (optax.apply_updates(judge, steps), state), None

    return lax.scan(update, (judge, adam.init(judge)), random.split(random.key(1), updates))[0][0]  # type: ignore[arg-type]
