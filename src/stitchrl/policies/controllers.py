"""What an algorithm hands over when it has learned: pure functions of arrays, in the units that it trained in."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array, random

from ..nn import MLP, Actor, Bilinear, Gaussian, Options, Spec, Values, features, static, to_sphere
from ..nn.flow import OneStep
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

    def distribution(self, view: View) -> Any:
        """What it samples from at temperature 1, if it has no memory and can say."""
        return None


@saveable
class Reactive(Controller):
    """Samples from `actor(obs, goal)`, or `actor(obs)` where there are no goals."""

    actor: Any

    def step(self, memory: Arrays, view: View, key: Array, temperature: Array) -> tuple[Array, Arrays, Arrays]:
        return self.distribution(view).sample(key, temperature), memory, {}

    def distribution(self, view: View) -> Any:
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

    def distribution(self, view: View) -> Any:
        """It leaves out the limit on the noise."""
        return Gaussian(self.actor(view.obs).mode(), jnp.log(self.deviation))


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
    """Draws `count` actions from `proposer(obs, key, count)`, and takes the one that the critics value most."""

    proposer: Any
    critics: Values
    count: int = static()
    combine: str = static("first")  # Or the critics' "mean" or "min".

    def choose(self, obs: Array, key: Array) -> Array:
        actions = self.proposer(obs, key, self.count)
        q = self.critics(obs, action=actions)
        best = (q[0] if self.combine == "first" else getattr(q, self.combine)(0)).argmax(0)
        return actions[best] if obs.ndim == 1 else actions[best, jnp.arange(len(obs))]

    def step(self, memory: Arrays, view: View, key: Array, temperature: Array) -> tuple[Array, Arrays, Arrays]:
        return self.choose(view.obs, key), memory, {}


@saveable
class FromNoise(Controller):
    """The actor has no most likely action, so it samples at any temperature."""

    actor: OneStep

    def choose(self, obs: Array, key: Array) -> Array:
        return self.actor.sample(obs, key)

    def step(self, memory: Arrays, view: View, key: Array, temperature: Array) -> tuple[Array, Arrays, Arrays]:
        return self.choose(view.obs, key), memory, {}


@saveable
class Chunked(Controller):
    """`inner` gives `length` actions side by side, which are then taken in turn whatever is observed."""

    inner: BestOf | FromNoise
    length: int = static()
    size: int = static()  # Of one action.

    def start(self) -> Arrays:
        return {"chunk.actions": jnp.zeros(self.length * self.size), "chunk.left": jnp.zeros(())}

    def step(self, memory: Arrays, view: View, key: Array, temperature: Array) -> tuple[Array, Arrays, Arrays]:
        going = memory["chunk.left"] > 0
        chunk = jnp.where(going, memory["chunk.actions"], self.inner.choose(view.obs, key))
        left = jnp.where(going, memory["chunk.left"], self.length) - 1
        return chunk[: self.size], {"chunk.actions": jnp.roll(chunk, -self.size), "chunk.left": left}, {}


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

    def took(self, memory: Arrays, action: Array) -> Arrays:
        return memory | self.inner.took({name: memory[name] for name in self.inner.start()}, action)


@saveable
class SubgoalValues(eqx.Module):
    """V(s, code(s, g)): the goal reaches the values only through a short code. An actor can stand in their place."""

    encoder: MLP
    values: Any
    spec: Spec = static()
    vision: Encoder | None = None

    def code(self, obs: Array, goal: Array) -> Array:
        return to_sphere(self.encoder(self.spec.join(*features(self.vision, obs, goal))))

    def __call__(self, obs: Array, goal: Array) -> Any:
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
