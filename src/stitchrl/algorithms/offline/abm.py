"""Advantage-weighted behaviour modelling (Siegel et al. 2020, arXiv:2002.08396), with MPO's policy step.

A prior clones only those steps whose return beat the policy's value. The policy favours the prior's better actions.
Departures: the return spans `batch.length` steps, and the policy has no trust region of its own. There is no public
code to check it against.
"""

import math
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import Array, random

from ...data import Window, Windows
from ...nn import Architecture, Spec, SpreadActor, Values, static
from ...policies.controllers import Reactive
from ..losses import n_step
from ..protocol import Metrics, Trainable


class State(eqx.Module):
    prior: Trainable[SpreadActor]
    actor: Trainable[SpreadActor]
    critic: Trainable[Values]
    log_temperature: Trainable[Array]
    target: Values
    step: Array


class ABM(eqx.Module):
    divergence: float = 0.1  # ε: how far, in nats, the policy may move from the prior.
    samples: int = static(20)  # Of actions, for each expectation.
    target_every: int = static(200)
    discount: float = 0.99
    lr: float = 2e-4
    temperature_lr: float = 0.01
    hidden: tuple[int, ...] = static((256, 256))
    batch: Windows = Windows(length=10)

    takes_images: ClassVar[bool] = False
    actions: ClassVar[str] = "continuous"
    run_defaults: ClassVar[dict[str, Any]] = {"standardize": True}

    def init(self, spec: Spec, key: Array) -> State:
        keys, layers, adam = random.split(key, 3), Architecture(self.hidden), optax.adam(self.lr)
        prior, actor = (Trainable.of(SpreadActor(spec, layers, own, squashed=False), adam) for own in keys[:2])
        critic = Values(spec, layers, keys[2], action=True)
        return State(prior, actor, Trainable.of(critic, adam), Trainable.of(jnp.zeros(()), adam), critic, jnp.int32(0))

    def critic_loss(self, critic: Values, obs: Array, action: Array, backup: Array) -> Array:
        """The squared error of a one-step backup of the actor's mean value."""
        return jnp.square(critic(obs, action=action)[0] - backup).mean()

    def cloning_loss(self, actor: SpreadActor, obs: Array, actions: Array, weights: Array) -> Array:
        """Weighted likelihood, for the prior and for the policy, on `[samples, B, ...]`."""
        return -jnp.mean(jnp.sum(weights * actor(obs).log_prob(actions), axis=0))

    def temperature_loss(self, log_temperature: Array, q: Array) -> Array:
        """The dual of the bound on the divergence."""
        temperature = jnp.exp(log_temperature)
        soft = jax.nn.logsumexp((q - q.max(0)) / temperature, axis=0) - math.log(self.samples)
        return temperature * (self.divergence + soft.mean())

    def update(self, state: State, batch: Window, key: Array) -> tuple[State, Metrics]:
        adam, obs, action = optax.adam(self.lr), batch.obs[:, 0], batch.action[:, 0]

        def judged(actor: SpreadActor, at: Array, number: int) -> tuple[Array, Array]:
            actions = actor(at).samples(random.fold_in(key, number), self.samples)
            return actions, state.target(at, action=jnp.clip(actions, -1, 1))[0]

        places = enumerate((obs, batch.next_obs[:, 0], batch.next_obs[:, -1]))
        here, after, last = (judged(state.actor.net, at, number)[1].mean(0) for number, at in places)
        backup = batch.reward[:, 0] + self.discount * jnp.where(batch.terminated[:, 0], 0, after)
        critic, critic_loss = state.critic.step(adam, self.critic_loss, obs, action, backup)
        reward, discount = n_step(batch, self.discount)
        kept = reward + discount * last >= here
        prior, prior_loss = state.prior.step(adam, self.cloning_loss, obs, action[None], kept[None])
        actions, q = judged(state.prior.net, obs, 3)
        weights = jax.nn.softmax(q * jnp.exp(-state.log_temperature.net), axis=0)
        actor, actor_loss = state.actor.step(adam, self.cloning_loss, obs, actions, weights)
        temperature, _ = state.log_temperature.step(optax.adam(self.temperature_lr), self.temperature_loss, q)
        temperature = Trainable(jnp.maximum(temperature.net, -10), temperature.optimiser_state)
        target: Any = optax.periodic_update(critic.net, state.target, state.step + 1, self.target_every)
        metrics = {"critic_loss": critic_loss, "prior_loss": prior_loss, "actor_loss": actor_loss, "kept": kept.mean()}
        return State(prior, actor, critic, temperature, target, state.step + 1), metrics

    def policy(self, state: State) -> Reactive:
        return Reactive(state.actor.net)
