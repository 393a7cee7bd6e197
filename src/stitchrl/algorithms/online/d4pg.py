"""Distributed distributional DDPG (Barth-Maron et al. 2018, arXiv:1804.08617), with Acme's settings.

Departures: there is one actor and no prioritised replay, and the networks are plain MLPs. On a dataset, the critic's
range of returns is taken from the data.
"""

from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import Array, random

from ...data import Dataset, Window, Windows
from ...nn import Actor, Architecture, Spec, static
from ...nn.atoms import AtomValues, shifted
from ...policies.controllers import Jittered
from ..losses import n_step, value_range
from ..protocol import Budget, Metrics, Phase, Trainable, either


class State(eqx.Module):
    actor: Trainable[Actor]
    critic: Trainable[AtomValues]
    target_actor: Actor
    target: AtomValues
    step: Array


class D4PG(eqx.Module):
    atoms: int = static(51)
    min_value: float | None = None  # None: from the data, or with none ±150, which suits rewards up to 1.
    max_value: float | None = None
    exploration: float = 0.3  # The deviation of the noise on actions, at temperature 1.
    target_every: int = static(100)
    discount: float = 0.99
    lr: float = 1e-4
    hidden: tuple[int, ...] = static((256, 256))
    warmup_steps: int = static(1000)  # With no dataset, the steps before the first update.
    update_every: int = static(1)
    batch: Windows = Windows(length=5)  # The backup spans its length.

    takes_images: ClassVar[bool] = False
    actions: ClassVar[str] = "continuous"
    from_scratch: ClassVar[bool] = True

    def adapt(self, dataset: Dataset) -> dict[str, Any]:
        return value_range(dataset, self.batch, self.discount)

    def init(self, spec: Spec, key: Array) -> State:
        (actor_key, critic_key), adam = random.split(key), optax.adam(self.lr)
        actor = Actor(spec, Architecture(self.hidden, small_head=1e-3), actor_key, tanh_mean=True)
        critic = AtomValues(spec, Architecture(self.hidden), critic_key, max(self.atoms, 2))
        return State(Trainable.of(actor, adam), Trainable.of(critic, adam), actor, critic, jnp.int32(0))

    def support(self) -> Array:
        return jnp.linspace(either(self.min_value, -150), either(self.max_value, 150), max(self.atoms, 2))

    def critic_loss(self, critic: AtomValues, batch: Window, following: Array) -> Array:
        """The cross-entropy to the distribution of the n-step return."""
        target = shifted(following, self.support(), *n_step(batch, self.discount))
        return optax.softmax_cross_entropy(critic(batch.obs[:, 0], batch.action[:, 0]), target).mean()

    def actor_loss(self, actor: Actor, critic: AtomValues, obs: Array) -> Array:
        """Climb the distribution's mean."""
        return -jnp.mean(jax.nn.softmax(critic(obs, actor(obs).mode())) @ self.support())

    def update(self, state: State, batch: Window, key: Array) -> tuple[State, Metrics]:
        adam, last_obs = optax.adam(self.lr), batch.next_obs[:, -1]
        following = state.target(last_obs, state.target_actor(last_obs).mode())
        critic, critic_loss = state.critic.step(adam, self.critic_loss, batch, following)
        actor, actor_loss = state.actor.step(adam, self.actor_loss, state.critic.net, batch.obs[:, 0])
        new, old, step = (actor.net, critic.net), (state.target_actor, state.target), state.step + 1
        metrics = {"critic_loss": critic_loss, "actor_loss": actor_loss}
        return State(actor, critic, *optax.periodic_update(new, old, step, self.target_every), step), metrics  # type: ignore[call-arg, misc]

    def phases(self, budget: Budget) -> list[Phase]:
        pace = {"warmup_steps": 0 if budget.steps else self.warmup_steps, "update_every": self.update_every}
        online = Phase("online", budget.online_steps, self.update, explorer=self.policy, **pace)  # type: ignore[arg-type]
        return [Phase("offline", budget.steps, self.update), online]

    def policy(self, state: State) -> Jittered:
        return Jittered(state.actor.net, self.exploration, 2.0)
