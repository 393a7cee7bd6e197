"""Proximal policy optimisation (Schulman et al. 2017, arXiv:1707.06347), for continuous and discrete actions.

The defaults are the paper's for MuJoCo, over eight environments. Observations and value targets are standardised by
running moments. A time limit is bootstrapped through.
"""

from typing import Any, ClassVar

import equinox as eqx
import jax
import optax
from jax import Array, lax, random

from ...data import Rollout, Rollouts
from ...nn import Actor, Architecture, Spec, Values, static
from ...nn.moments import Moments
from ...nn.registry import saveable
from ...policies import View
from ...policies.controllers import Arrays, Controller
from ..losses import advantages, clipped_loss, minibatches
from ..protocol import Budget, Metrics, Phase, Trainable, clipped_adam


@saveable
class Standardising(Controller):
    """Also gives the action as drawn, before any clipping, and its log probability."""

    actor: Actor
    moments: Moments

    def step(self, memory: Arrays, view: View, key: Array, temperature: Array) -> tuple[Array, Arrays, Arrays]:
        policy = self.distribution(view)
        action = policy.sample(key, temperature)
        return action, memory, {"drawn": action, "log_prob": policy.log_prob(action)}

    def distribution(self, view: View) -> Any:
        return self.actor(self.moments.standard(view.obs)).restrict(view.mask)


class State(eqx.Module):
    nets: Trainable[tuple[Actor, Values]]
    observations: Moments
    returns: Moments


class PPO(eqx.Module):
    clip: float = 0.2  # ε
    trace_decay: float = 0.95  # λ
    value_weight: float = 0.5
    entropy_weight: float = 0.0
    epochs: int = static(10)
    discount: float = 0.99
    lr: float = 3e-4
    max_gradient: float = 0.5
    hidden: tuple[int, ...] = static((64, 64))
    batch: Rollouts = Rollouts(size=64, envs=8, length=256)

    takes_images: ClassVar[bool] = False
    from_scratch: ClassVar[bool] = True

    def optimiser(self) -> optax.GradientTransformation:
        return clipped_adam(self.lr, self.max_gradient, eps=1e-5)

    def init(self, spec: Spec, key: Array) -> State:
        actor_key, value_key = random.split(key)
        actor_layers, layers = (Architecture(self.hidden, "tanh", False, "orthogonal", head) for head in (5e-5, 0.5))
        nets = Actor(spec, actor_layers, actor_key, learn_std=True), Values(spec, layers, value_key)
        return State(Trainable.of(nets, self.optimiser()), Moments.of_shape(spec.obs_size), Moments.of_shape())

    def loss(self, nets: tuple[Actor, Values], rows: dict[str, Any]) -> tuple[Array, Metrics]:
        policy, value = nets[0](rows["obs"]).restrict(rows["mask"]), nets[1](rows["obs"])[0]
        return clipped_loss(policy, value, rows, (self.clip, self.clip), self.value_weight, self.entropy_weight)

    def update(self, state: State, batch: Rollout, key: Array) -> tuple[State, Metrics]:
        obs, next_obs = (state.observations.standard(x) for x in (batch.obs, batch.next_obs))
        value, next_value = (state.returns.plain(state.nets.net[1](x)[0]) for x in (obs, next_obs))
        advantage = advantages(batch, value, next_value, self.discount, self.trace_decay)
        returns, count = state.returns.including((value + advantage).ravel()), advantage.size
        rows = {"obs": obs, "mask": batch.mask, "target": returns.standard(value + advantage), **batch.extras}
        rows["advantage"] = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        rows = jax.tree.map(lambda x: x.reshape(count, *x.shape[2:]), rows)
        batches = minibatches(rows, self.batch.size, self.epochs, key)
        nets, metrics = lax.scan(lambda n, x: n.step(self.optimiser(), self.loss, x, has_aux=True), state.nets, batches)
        return State(nets, state.observations.including(batch.obs.reshape(count, -1)), returns), metrics

    def phases(self, budget: Budget) -> list[Phase]:
        every = self.batch.envs * self.batch.length
        return [Phase("online", budget.online_steps, self.update, explorer=self.policy, update_every=every)]

    def policy(self, state: State) -> Standardising:
        return Standardising(state.nets.net[0], state.observations)
