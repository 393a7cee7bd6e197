"""Decision Transformer (Chen et al. 2021, arXiv:2106.01345), as in CORL.

A batch is worked through in parts, which gives the same gradient in bounded memory. Departure: one target return is
scored, by default the best in the data, where CORL scores several and its table reports the highest.
"""

from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax, random

from ...data import Dataset, Histories, Window
from ...errors import UserError
from ...nn import Spec, Transformer, static
from ...nn.registry import saveable
from ...policies import View
from ...policies.controllers import Arrays, Controller
from ..protocol import Metrics, Trainable


@saveable
class Conditioned(Controller):
    """Remembers the last `context` steps, and asks for `target` less the rewards so far."""

    net: Transformer
    target: float
    reward_scale: float
    reward_shift: float
    return_scale: float
    context: int = static()

    def start(self) -> Arrays:
        sizes = {
            name: len(layer.weight) for name, layer in zip(("obs", "action"), self.net.embeddings[1:], strict=True)
        }
        past = {name: jnp.zeros((self.context, size)) for name, size in sizes.items()}
        return past | {"to_go": jnp.zeros(self.context), "wanted": jnp.float32(self.target), "time": jnp.int32(0)}

    def step(self, memory: Arrays, view: View, key: Array, temperature: Array) -> tuple[Array, Arrays, Arrays]:
        time, slot = memory["time"], jnp.minimum(memory["time"], self.context - 1)
        wanted = memory["wanted"] - jnp.where(time > 0, self.reward_scale * view.reward + self.reward_shift, 0)
        past = {
            name: jnp.where(time > slot, jnp.roll(memory[name], -1, 0), memory[name])
            for name in ("to_go", "obs", "action")
        }
        to_go, obs = _with(past["to_go"], slot, self.return_scale * wanted), _with(past["obs"], slot, view.obs)
        times = time - slot + jnp.arange(self.context)
        action = self.net(to_go[None], obs[None], past["action"][None], times[None])[0, slot]
        kept = {"to_go": to_go, "obs": obs, "action": _with(past["action"], slot, action)}
        return action, kept | {"wanted": wanted, "time": time + 1}, {}

    def took(self, memory: Arrays, action: Array) -> Arrays:
        return memory | {"action": _with(memory["action"], jnp.minimum(memory["time"], self.context) - 1, action)}


def _with(rows: Array, slot: Array, row: Array) -> Array:
    return jnp.where((jnp.arange(len(rows)) == slot).reshape(-1, *[1] * (rows.ndim - 1)), row, rows)


class DT(eqx.Module):
    target_return: float | None = None  # After `batch.reward_scale` and `batch.reward_shift`. None: the best logged.
    return_scale: float | None = None  # Returns enter the network times this. None: so that the largest is 1.
    episode_steps: int | None = static(None)  # Later steps share the last embedding. None: the longest episode's.
    width: int = static(128)
    layers: int = static(3)
    heads: int = static(1)
    embedding_dropout: float = static(0.1)
    attention_dropout: float = static(0.1)
    residual_dropout: float = static(0.1)
    lr: float = 1e-4  # CORL's presets mostly use 8e-4, with a batch of 4,096.
    warmup_steps: int = static(10_000)
    betas: tuple[float, ...] = static((0.9, 0.999))
    weight_decay: float = 1e-4
    max_gradient: float | None = 0.25
    part_size: int = static(16)  # Windows worked through at a time. On a GPU, use some hundreds.
    batch: Histories = Histories(size=64, length=20)

    takes_images: ClassVar[bool] = False
    actions: ClassVar[str] = "continuous"
    run_defaults: ClassVar[dict[str, Any]] = {"standardize": True, "steps": 100_000}

    def __check_init__(self) -> None:
        if min(self.width, self.heads) < 1 or self.width % self.heads or len(self.betas) != 2:
            raise UserError("width must be a multiple of heads, and betas must be two numbers.")

    def adapt(self, dataset: Dataset) -> dict[str, Any]:
        to_go = self.batch.columns(dataset, 1)["to_go"]
        scale, longest = 1 / (float(np.abs(to_go).max()) or 1), int(dataset.lengths.max())
        return {"target_return": float(to_go[dataset.starts].max()), "return_scale": scale, "episode_steps": longest}

    def optimiser(self) -> optax.GradientTransformation:
        def rate(step: Any) -> Array:
            return self.lr * jnp.minimum((step + 1) / max(self.warmup_steps, 1), 1)

        clip = optax.identity() if self.max_gradient is None else optax.clip_by_global_norm(self.max_gradient)
        return optax.chain(clip, optax.adamw(rate, self.betas[0], self.betas[1], weight_decay=self.weight_decay))

    def init(self, spec: Spec, key: Array) -> Trainable[Transformer]:
        net = Transformer(spec, self.width, self.layers, self.heads, self.episode_steps or 1000, key)
        return Trainable.of(net, self.optimiser())

    def loss(self, net: Transformer, batch: Window, key: Array) -> Array:
        """Steps past an episode's end count as 0 in the mean, as in CORL."""
        rates = self.embedding_dropout, self.attention_dropout, self.residual_dropout
        assert self.return_scale is not None and batch.to_go is not None
        predicted = net(self.return_scale * batch.to_go, batch.obs, batch.action, batch.time, rates, key)
        return jnp.mean(batch.valid[..., None] * jnp.square(predicted - batch.action))

    def update(
        self, state: Trainable[Transformer], batch: Window, key: Array
    ) -> tuple[Trainable[Transformer], Metrics]:
        parts = self.batch.size // max(size for size in range(1, self.part_size + 1) if self.batch.size % size == 0)

        def add(total: Any, part: tuple[Window, Array]) -> tuple[Any, None]:
            own = jax.value_and_grad(self.loss)(state.net, *part)
            return jax.tree.map(lambda a, b: a + b / parts, total, own), None

        split = jax.tree.map(lambda x: x.reshape(parts, -1, *x.shape[1:]), batch), random.split(key, parts)
        (loss, gradient), _ = lax.scan(add, (jnp.zeros(()), jax.tree.map(jnp.zeros_like, state.net)), split)
        return state.descend(self.optimiser(), gradient), {"actor_loss": loss}

    def policy(self, state: Trainable[Transformer]) -> Conditioned:
        assert self.target_return is not None and self.return_scale is not None
        rewards = self.batch.reward_scale, self.batch.reward_shift
        return Conditioned(state.net, self.target_return, *rewards, self.return_scale, self.batch.length)
