"""TD3's state, in which the actor and the targets move less often than the critics."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import optax
from jax import Array, lax

from ..nn import Actor, Values
from .protocol import Trainable


class Delayed(eqx.Module):
    actor: Trainable[Actor]
    critics: Trainable[Values]
    target_actor: Actor
    target: Values
    step: Array  # Updates so far.
    actor_loss: Array  # From the actor's last update.

    @staticmethod
    def of(actor: Actor, critics: Values) -> "Delayed":
        adam = optax.adam(0)  # Its state does not depend on its rate.
        trained = Trainable.of(actor, adam), Trainable.of(critics, adam)
        return Delayed(*trained, actor, critics, jnp.int32(0), jnp.float32(0))

    def advance(
        self,
        critics: Trainable[Values],
        due: Array,
        polyak: float,
        optimiser: Any,
        loss: Callable[..., Array],
        *args: Any,
    ) -> "Delayed":
        """Take the new critics. If it is `due`, the actor steps down `loss(actor, *args)`, and the targets move."""

        def move() -> tuple:
            actor, value = self.actor.step(optimiser, loss, *args)
            targets = optax.incremental_update((actor.net, critics.net), (self.target_actor, self.target), polyak)
            return actor, *targets, value  # type: ignore[misc]

        actor, target_actor, target, value = lax.cond(
            due, move, lambda: (self.actor, self.target_actor, self.target, self.actor_loss)
        )
        return Delayed(actor, critics, target_actor, target, self.step + 1, value)
