"""Demo-augmented policy gradient (Rajeswaran et al. 2018, arXiv:1709.10087), with mjrl's settings.

`--steps` clones the demonstrations. `--online-steps` then follows the natural gradient, with the demonstrations in each
batch at an advantage that fades. Departures: a rollout has a fixed length and is bootstrapped where it is cut, and the
demonstrations in a batch are drawn at random.
"""

from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import Array, lax, random
from jax.flatten_util import ravel_pytree

from ...data import Batch, GuidedRollouts, Rollout
from ...nn import Actor, Architecture, Spec, Values, precision, static
from ...policies.controllers import Reactive
from ..losses import advantages, minibatches
from ..protocol import Budget, Metrics, Phase, Trainable

FIRST_LOG_STD, MIN_LOG_STD, DAMPING, BASELINE_BATCH = -1.0, -3.0, 1e-4, 64


class State(eqx.Module):
    actor: Trainable[Actor]
    baseline: Trainable[Values]
    iteration: Array


class DAPG(eqx.Module):
    step_size: float = 0.01  # δ: twice the divergence from one policy to the next.
    demonstration_weight: float = 1.0  # λ₀
    demonstration_decay: float = 0.95  # λ₁, for each iteration.
    solver_steps: int = static(10)  # Of conjugate gradients.
    trace_decay: float = 0.97
    discount: float = 0.995
    lr: float = 1e-3  # For cloning, and for the baseline.
    epochs: int = static(2)  # Of the baseline.
    hidden: tuple[int, ...] = static((128, 128))
    actor_hidden: tuple[int, ...] = static((32, 32))
    batch: GuidedRollouts = GuidedRollouts(size=1024, envs=40, length=200)

    takes_images: ClassVar[bool] = False
    actions: ClassVar[str] = "continuous"
    run_defaults: ClassVar[dict[str, Any]] = {"standardize": True}

    def init(self, spec: Spec, key: Array) -> State:
        (actor_key, value_key), adam = random.split(key), optax.adam(self.lr)
        layers = Architecture(self.actor_hidden, "tanh", head_variance=1e-4)
        actor = Actor(spec, layers, actor_key, learn_std=True, min_log_std=MIN_LOG_STD)
        actor = eqx.tree_at(lambda net: net.log_std, actor, jnp.full(spec.action_size, FIRST_LOG_STD))
        baseline = Values(spec, Architecture(self.hidden), value_key)
        return State(Trainable.of(actor, adam), Trainable.of(baseline, adam), jnp.zeros(()))

    def cloning_loss(self, actor: Actor, batch: Batch) -> Array:
        """Only the mean is fitted, so the policy keeps its exploration."""
        return jnp.square(actor(batch.obs).mode() - batch.action).mean()

    def baseline_loss(self, baseline: Values, rows: tuple[Array, Array]) -> Array:
        return jnp.square(baseline(rows[0])[0] - rows[1]).mean()

    def natural_step(self, actor: Actor, obs: Array, action: Array, weight: Array, own_obs: Array) -> Actor:
        """A step of fixed divergence along the natural gradient, by the Fisher matrix of the policy's own states."""
        start, rebuild = ravel_pytree(actor)
        gradient = jax.grad(lambda flat: jnp.mean(weight * rebuild(flat)(obs).log_prob(action)))(start)
        with precision.use("float32"):  # Rounded products have no forward derivative.
            policy, change = jax.linearize(lambda flat: rebuild(flat)(own_obs), start)
        back, sharpness = jax.linear_transpose(change, start), jnp.exp(-2 * policy.log_std) / len(own_obs)

        def fisher(vector: Array) -> Array:
            moved = change(vector)
            return back(type(moved)(sharpness * moved.mean, 2 * moved.log_std))[0] + DAMPING * vector

        direction = jax.scipy.sparse.linalg.cg(fisher, gradient, maxiter=self.solver_steps)[0]
        actor = rebuild(start + jnp.sqrt(self.step_size / (jnp.abs(gradient @ direction) + 1e-20)) * direction)
        return eqx.tree_at(lambda net: net.log_std, actor, replace_fn=lambda x: jnp.maximum(x, MIN_LOG_STD + 1e-3))

    def update(self, state: State, batch: Batch, key: Array) -> tuple[State, Metrics]:
        actor, loss = state.actor.step(optax.adam(self.lr), self.cloning_loss, batch)
        return State(actor, state.baseline, state.iteration), {"actor_loss": loss}

    def improve(self, state: State, batch: Rollout, key: Array) -> tuple[State, Metrics]:
        assert batch.logged is not None
        unit = 1 / jnp.maximum(1 - self.discount, 1e-3)  # The baseline gives a mean reward, which is nearer to 1.
        value, next_value = (unit * state.baseline.net(obs)[0] for obs in (batch.obs, batch.next_obs))
        advantage = advantages(batch, value, next_value, self.discount, self.trace_decay).ravel()
        obs, action = batch.obs.reshape(len(advantage), -1), batch.extras["drawn"].reshape(len(advantage), -1)
        shown = self.demonstration_weight * self.demonstration_decay**state.iteration * jnp.ones(len(batch.logged.obs))
        own = obs, action, (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        joined = jax.tree.map(lambda *x: jnp.concatenate(x), own, (batch.logged.obs, batch.logged.action, shown))
        actor = Trainable(self.natural_step(state.actor.net, *joined, obs), state.actor.optimiser_state)  # type: ignore[call-arg]
        rows = minibatches((obs, (value.ravel() + advantage) / unit), BASELINE_BATCH, self.epochs, key)
        baseline, loss = lax.scan(lambda n, x: n.step(optax.adam(self.lr), self.baseline_loss, x), state.baseline, rows)
        return State(actor, baseline, state.iteration + 1), {"value_loss": loss, "entropy": actor.net(obs).entropy()}  # type: ignore[union-attr]

    def phases(self, budget: Budget) -> list[Phase]:
        every = self.batch.envs * self.batch.length
        online = Phase("online", budget.online_steps, self.improve, explorer=self.explorer, update_every=every)
        return [Phase("offline", budget.steps, self.update), online]

    def explorer(self, state: State) -> "Telling":
        return Telling(state.actor.net)

    def policy(self, state: State) -> Reactive:
        return Reactive(state.actor.net)


class Telling(Reactive):
    """Also gives the action as drawn, before it is clipped."""

    def step(self, memory: Any, view: Any, key: Array, temperature: Array) -> tuple[Array, Any, Any]:
        action = super().step(memory, view, key, temperature)[0]
        return action, memory, {"drawn": action}
