"""Critic-regularised regression (Wang et al. 2020, arXiv:2006.15134), with Acme's settings.

Departures: the networks are feed-forward, the actor is one Gaussian, and it acts by its mean. The critic's range of
returns is taken from the data.
"""

from typing import Any, ClassVar, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import Array, random

from ...data import Batch, Dataset, Transitions
from ...nn import MLP, Architecture, Spec, SpreadActor, static
from ...nn.atoms import shifted
from ...nn.layers import beside
from ...policies.controllers import Reactive
from ..losses import advantage_weights, backup, value_range
from ..protocol import Metrics, Trainable, clipped_adam, either


class State(eqx.Module):
    actor: Trainable[SpreadActor]
    critic: Trainable[MLP]
    target_actor: SpreadActor
    target: MLP
    step: Array


class CRR(eqx.Module):
    weighting: Literal["exp", "binary", "all"] = static("exp")  # "all" is behavioural cloning.
    temperature: float = 1.0  # β
    max_weight: float = 20.0
    samples: int = static(4)  # Of the actor's actions, for the advantage.
    atoms: int = static(51)  # The critic is a distribution over this many returns. With 1, it is their mean alone.
    min_value: float | None = None  # None: from the lowest and the highest reward.
    max_value: float | None = None
    target_every: int = static(100)
    discount: float = 0.99
    lr: float = 1e-4
    max_gradient: float = 40.0
    hidden: tuple[int, ...] = static((256, 256))
    batch: Transitions = Transitions()

    takes_images: ClassVar[bool] = False
    actions: ClassVar[str] = "continuous"
    run_defaults: ClassVar[dict[str, Any]] = {"standardize": True}

    def adapt(self, dataset: Dataset) -> dict[str, Any]:
        return value_range(dataset, self.batch, self.discount)

    def optimiser(self) -> optax.GradientTransformation:
        return clipped_adam(self.lr, self.max_gradient)

    def init(self, spec: Spec, key: Array) -> State:
        (actor_key, critic_key), layers = random.split(key), Architecture(self.hidden)
        actor = SpreadActor(spec, layers, actor_key, squashed=False)
        critic = MLP(spec.input_size(action=True), self.atoms, layers, critic_key)
        trained = Trainable.of(actor, self.optimiser()), Trainable.of(critic, self.optimiser())
        return State(*trained, actor, critic, jnp.int32(0))

    def support(self) -> Array:
        return jnp.linspace(either(self.min_value, -1), either(self.max_value, 1), self.atoms)

    def mean(self, outputs: Array) -> Array:
        return outputs[..., 0] if self.atoms == 1 else jax.nn.softmax(outputs) @ self.support()

    def critic_loss(self, critic: MLP, batch: Batch, following: Array) -> Array:
        """Eq. 1: the cross-entropy to the next state's distribution, shifted by the reward and put on the atoms."""
        outputs = critic(beside(batch.obs, batch.action))
        if self.atoms == 1:
            return jnp.square(self.mean(outputs) - backup(batch, self.discount, self.mean(following))).mean()
        target = shifted(following, self.support(), batch.reward, jnp.where(batch.terminated, 0, self.discount))
        return optax.softmax_cross_entropy(outputs, target).mean()

    def actor_loss(self, actor: SpreadActor, batch: Batch, advantage: Array) -> Array:
        """Eqs. 2 to 4."""
        exponential = advantage_weights(advantage, 1 / self.temperature, self.max_weight)
        weights = {"exp": exponential, "binary": advantage > 0, "all": jnp.ones(())}[self.weighting]
        return -jnp.mean(weights * actor(batch.obs).log_prob(batch.action))

    def update(self, state: State, batch: Batch, key: Array) -> tuple[State, Metrics]:
        next_key, own_key = random.split(key)
        next_action = jnp.clip(state.target_actor(batch.next_obs).sample(next_key), -1, 1)
        following = state.target(beside(batch.next_obs, next_action))
        critic, critic_loss = state.critic.step(self.optimiser(), self.critic_loss, batch, following)
        own = jnp.clip(state.actor.net(batch.obs).samples(own_key, self.samples), -1, 1)
        q, others = (self.mean(state.critic.net(beside(batch.obs, action))) for action in (batch.action, own))
        actor, actor_loss = state.actor.step(self.optimiser(), self.actor_loss, batch, q - others.mean(0))
        new, old, step = (actor.net, critic.net), (state.target_actor, state.target), state.step + 1
        metrics = {"critic_loss": critic_loss, "actor_loss": actor_loss, "q": q.mean()}
        return State(actor, critic, *optax.periodic_update(new, old, step, self.target_every), step), metrics  # type: ignore[call-arg, misc]

    def policy(self, state: State) -> Reactive:
        return Reactive(state.actor.net)
