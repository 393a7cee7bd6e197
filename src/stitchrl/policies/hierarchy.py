"""A hierarchy of skills as a controller: each level picks which sub-policy of the level below runs for a while."""

import jax.numpy as jnp
import numpy as np
from jax import Array, random

from ..nn import static
from ..nn.moments import Moments
from ..nn.registry import saveable
from ..nn.skills import InverseMask, Level, Outcomes
from .base import View
from .controllers import Arrays, Controller

CONTRAST = 4  # Deviations of a pixel that span the range of shades.


@saveable
class Hierarchy(Controller):
    """Its extras have an entry for each level: the `skills` that are running, 0 at the top, and `log_probs`."""

    levels: tuple[Level, ...]  # From the lowest.
    moments: Moments
    looseness: Array  # It multiplies the temperature.
    # These do not act, and are kept to be looked at.
    models: tuple[Outcomes, ...]
    scales: Array  # Of each model's outputs: the size of a change in place, of one in the picture, and of a bounty.
    mask: InverseMask | None

    periods: tuple[int, ...] = static()  # The frames in one step of each level.
    hold: int = static()  # The top level's steps for each of its choices.
    blind: tuple[int, ...] = static()  # Columns that it does not see.

    def seen(self, obs: Array) -> Array:
        """An image's mean becomes mid-grey, so that a small sprite is not lost in a background that never changes."""
        if self.levels[0].vision is None:
            return self.moments.standard(obs) * np.isin(np.arange(obs.shape[-1]), self.blind, invert=True)
        return 0.5 + (obs - self.moments.mean) / (CONTRAST * jnp.sqrt(self.moments.variance.mean()) + 0.1)

    def head(self, level: int, skill: Array) -> Array:
        return 1.0 * (skill[..., None] == jnp.arange(len(self.levels[level].critic.layers[-1].bias)))

    def clock(self, level: int, age: Array) -> Array:
        """How far the interval of the level above has got. `age` is the frames since the top level last chose."""
        if level + 1 == len(self.levels):
            return 0 * age
        return _remainder(age, self.periods[level + 1]) / self.periods[level + 1]

    def start(self) -> Arrays:
        return {"hierarchy.age": jnp.zeros(()), "hierarchy.skills": jnp.zeros(len(self.levels))}

    def step(self, memory: Arrays, view: View, key: Array, temperature: Array) -> tuple[Array, Arrays, Arrays]:
        age, skills, obs, log_probs = memory["hierarchy.age"], list(memory["hierarchy.skills"]), self.seen(view.obs), []
        for level in reversed(range(len(self.levels))):
            policy = self.levels[level](obs, self.head(level, skills[level]), self.clock(level, age))[0]
            policy = policy.restrict(None if level else view.mask)
            action = policy.sample(random.fold_in(key, level), temperature * self.looseness)
            log_probs.append(policy.log_prob(action))
            if level:
                due = (age if level + 1 == len(self.levels) else _remainder(age, self.periods[level])) == 0
                skills[level - 1] = jnp.where(due, action * 1.0, skills[level - 1])
        extras = {"drawn": action, "log_probs": jnp.stack(log_probs[::-1]), "skills": jnp.stack(skills), "age": age}
        age = _remainder(age + 1, self.hold * self.periods[-1])
        return action, {"hierarchy.age": age, "hierarchy.skills": extras["skills"]}, extras


def _remainder(age: Array, period: int) -> Array:
    return age - period * jnp.floor((age + 0.5) / period)
