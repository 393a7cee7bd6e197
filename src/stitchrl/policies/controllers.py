"""What an algorithm hands over when it has learned: pure functions of arrays, in the units that it trained in."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array, random

from ..nn import MLP, Actor, Bilinear, Options, Spec, Values, features, static, to_sphere
from ..nn.registry import saveable
from ..nn.vision import Encoder
from .base import View

Arrays = dict[str, Array]


class Controller(eqx.Module):
    """Written for one episode. `LearnedPolicy` batches it, and converts observations and actions."""

    def start(self) -> Arrays:
        return {}

    def step(self, memory: Arrays, view: View, key: Array, temperature: Array) -> tuple[Array, Arrays, Arrays]:
        """The action, the new memory and any extras."""
        raise NotImplementedError

    def took(self, memory: Arrays, action: Array) -> Arrays:
        """The memory, if this action was taken in place of the one that it has just given."""
        return memory


@saveable
class Reactive(Controller):
    """Samples from `actor(obs, goal)`, or `actor(obs)` where there are no goals."""

    actor: Any

    def step(self, memory: Arrays, view: View, key: Array, temperature: Array) -> tuple[Array, Arrays, Arrays]:
        return self._distribution(view).sample(key, temperature), memory, {}

    def probabilities(self, view: View) -> Array:
        return jnp.exp(self._distribution(view).log_probs())

    def _distribution(self, view: View) -> Any:
        distribution = self.actor(view.obs) if view.goal is None else self.actor(view.obs, view.goal)
        return distribution if view.mask is None else distribution.restrict(view.mask)


@saveable
class Jittered(Controller):
    """The actor's most likely action, with clipped Gaussian noise in proportion to the temperature."""

    actor: Actor
    deviation: float
    limit: float

    def step(self, memory: Arrays, view: View, key: Array, temperature: Array) -> tuple[Array, Arrays, Arrays]:
        action = self.actor(view.obs).mode()
        noise = jnp.clip(temperature * self.deviation * random.normal(key, action.shape), -self.limit, self.limit)
        return action + noise, memory, {}


@saveable
class Greedy(Controller):
    """The allowed action of highest value, or with chance `epsilon` times the temperature any allowed one.

    With a `behaviour` policy, only the actions that it finds likely enough are allowed.
    """

    values: Options
    epsilon: float = 0.0
    behaviour: Actor | None = None
    threshold: float = 0.0

    def best(self, obs: Array, mask: Array | None) -> Array:
        if self.behaviour is not None:
            likely = self.behaviour(obs).restrict(mask).likely(self.threshold)  # type: ignore[union-attr]
            mask = likely if mask is None else likely & mask
        return self.values.preferences(self.values(obs), mask).mode()

    def step(self, memory: Arrays, view: View, key: Array, temperature: Array) -> tuple[Array, Arrays, Arrays]:
        (chance_key, choice_key), spec = random.split(key), self.values.spec
        anything = spec.categorical(jnp.zeros(spec.action_size)).restrict(view.mask).sample(choice_key)
        wanders = random.uniform(chance_key) < temperature * self.epsilon
        return jnp.where(wanders, anything, self.best(view.obs, view.mask)), memory, {}


@saveable
class BestOf(Controller):
    """Draws `count` actions from `proposer(obs, key, count)`, and takes the one that the first critic values most."""

    proposer: Any
    critics: Values
    count: int = static()

    def step(self, memory: Arrays, view: View, key: Array, temperature: Array) -> tuple[Array, Arrays, Arrays]:
        actions = self.proposer(view.obs, key, self.count)
        return actions[self.critics(view.obs, action=actions)[0].argmax()], memory, {}


@saveable
class Hierarchical(Controller):
    """At every step, `high` proposes the code of a subgoal and `low` acts towards it."""

    high: Actor
    low: Actor

    def step(self, memory: Arrays, view: View, key: Array, temperature: Array) -> tuple[Array, Arrays, Arrays]:
        high_key, low_key = random.split(key)
        code = to_sphere(self.high(view.obs, view.goal).sample(high_key, temperature))
        action, _, _ = Reactive(self.low).step(memory, view._replace(goal=code), low_key, temperature)
        return action, memory, {"subgoal": code}


@saveable
class Stacked(Controller):
    """Shows `inner` the last few observations, oldest first. The first stands in for earlier ones. A goal repeats."""

    inner: Controller
    frames: int = static()
    width: int = static()  # Of one.

    def start(self) -> Arrays:
        earlier = jnp.zeros((self.frames - 1, self.width))
        return self.inner.start() | {"stack.earlier": earlier, "stack.begun": jnp.zeros((), bool)}

    def step(self, memory: Arrays, view: View, key: Array, temperature: Array) -> tuple[Array, Arrays, Arrays]:
        memory = dict(memory)
        earlier = jnp.where(memory.pop("stack.begun"), memory.pop("stack.earlier"), view.obs)
        stack, goal = jnp.vstack([earlier, view.obs]), None if view.goal is None else jnp.tile(view.goal, self.frames)
        action, memory, extras = self.inner.step(memory, view._replace(obs=stack.ravel(), goal=goal), key, temperature)
        return action, memory | {"stack.earlier": stack[1:], "stack.begun": jnp.ones((), bool)}, extras


@saveable
class SubgoalValues(eqx.Module):
    """V(s, code(s, g)): the goal reaches the values only through a short code."""

    encoder: MLP
    values: Values
    spec: Spec = static()
    vision: Encoder | None = None

    def code(self, obs: Array, goal: Array) -> Array:
        return to_sphere(self.encoder(self.spec.join(*features(self.vision, obs, goal))))

    def __call__(self, obs: Array, goal: Array) -> Array:
        return self.values(obs, self.code(obs, goal))


@saveable
class ValueSteps(eqx.Module):
    """The steps to a goal that a discounted value implies, by its most pessimistic estimate."""

    values: Values | SubgoalValues
    discount: float
    reward_shift: float  # The reward for each step. Reaching the goal pays 1 more, and ends the task.

    def __call__(self, obs: Array, goal: Array) -> Array:
        # After d steps: V = never + discount**d * (1 + reward_shift - never).
        never = self.reward_shift / (1 - self.discount)
        share = (self.values(obs, goal).min(0) - never) / (1 + self.reward_shift - never)
        return jnp.log(jnp.clip(share, 1e-6, 1)) / jnp.log(self.discount)


@saveable
class ContrastiveSteps(eqx.Module):
    """A contrastive logit is the log of a discounted visit rate: each step from the goal adds log(discount) to it."""

    critic: Bilinear
    actor: Actor
    discount: float

    def __call__(self, obs: Array, goal: Array) -> Array:
        def logit(start: Array) -> Array:
            action = self.actor(start, goal).mode()
            return self.critic(start, goal, action if self.actor.spec.discrete else jnp.clip(action, -1, 1)).min(0)

        return jnp.maximum(logit(goal) - logit(obs), 0) / -jnp.log(self.discount)
