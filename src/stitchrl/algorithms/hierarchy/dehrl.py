"""Diversity-driven extensible hierarchical RL (Song et al. 2019, arXiv:1811.04324). Every level learns by PPO.

Departures: all levels learn from each rollout, where the original's wait for 128 of their own steps. An episode's end
starts a new one at once. A sub-policy sees how much of its interval is left. Vectors, values and predictions are
standardised. Images go through the run's encoder, and are predicted by one linear layer, with the centre of mass beside
them. Continuous actions are clipped, not squashed. A level that is paid by the task ignores the advantages of a
rollout with no reward. The mask, which the original only draws, is applied to the change.
"""

import math
from dataclasses import replace
from functools import partial
from itertools import accumulate
from operator import mul
from typing import Any, ClassVar, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import Array, lax, random

from ...data import Rollout, Rollouts
from ...errors import UserError
from ...nn import Spec, static
from ...nn.moments import Moments
from ...nn.skills import InverseMask, Level, Outcomes
from ...policies.hierarchy import Hierarchy
from ..losses import clipped_loss, shuffled
from ..protocol import Budget, Metrics, Phase, Trainable, clipped_adam, either
from . import models
from .bounty import Bounty
from .levels import Pay, bounties, rows_for
from .slicing import Steps, at, steps_of, summed

SETTLED = 0.02  # What is left of the pace.
STUCK = 0.8  # An entropy, in nats.
FORGETTING = 0.05  # For each update, of the usual size of a model's outputs and of past success.


class State(eqx.Module):
    levels: tuple[Trainable[Level], ...]
    returns: tuple[Moments, ...]
    models: tuple[Trainable[Outcomes], ...]  # One for each level below the top.
    scales: Array
    mask: Trainable[InverseMask] | None
    observations: Moments
    updates: Array
    success: Array  # A running share of the episodes that ended on a reward.


class DEHRL(eqx.Module):
    subpolicies: tuple[int, ...] = static((5,))  # Of each level below the top, from the lowest.
    intervals: tuple[int, ...] = static((4,))  # How many of its own steps each of those runs for.
    blind: tuple[int, ...] = static(())  # Columns that no network sees, so that a skill is the same in every place.
    bounty: Bounty = static(Bounty())
    top_reward: float = 1.0  # The weight of the task's reward at the top,
    lower_reward: float = 0.0  # and beside the bounty.
    # Above 0, the top level does not learn: it keeps a random choice for this many of its steps. With no reward it
    # would learn from noise, and settle on one sub-policy.
    top_hold: int = static(0)
    # Above 0, steps and entropy bonuses shrink over this many frames. Otherwise skills keep drifting under the top.
    settling: int = static(0)
    enough: float = 0.0  # Above 0, lower levels slow down as `success` nears this, and stop there.
    reward_sign: bool = static(False)  # Only the sign of the task's reward counts.
    mask_values: bool = static(True)  # A sub-policy's return ends with its interval.
    mode: Literal["together", "switch"] = static("together")  # "switch": every other rollout is greedy, for the models.
    inverse_mask: bool = static(False)
    mask_hidden: tuple[int, ...] = static((256, 128))
    mask_epochs: float = 4.0
    mask_lr: float = 1e-4
    model_lr: float = 1e-4
    model_width: int = static(256)
    model_batch: int = static(64)
    model_epochs: float = 4.0
    warmup_updates: int = static(2)  # In which only the models and the mask learn,
    warmup_epochs: float = 800.0  # and for this many epochs each.
    clip: float = 0.1
    trace_decay: float = 0.95
    value_weight: float = 1.0
    entropy_weight: float = 0.01
    middle_entropy_weight: float = 0.01
    top_entropy_weight: float = 0.01
    epochs: int = static(4)
    top_epochs: int | None = static(None)  # None: `epochs`. The top has the fewest steps, and its rewards are rare.
    top_noise: float = 0.0  # Its advantages below this share of its values are not blown up by standardising.
    top_clip: float | None = None  # How far the ratio of a choice may rise above 1 at the top. None: `clip`.
    discount: float = 0.99
    lr: float = 2.5e-4
    max_gradient: float = 0.5
    hidden: tuple[int, ...] = static((256, 256))
    batch: Rollouts = Rollouts(size=256, envs=8, length=128)

    from_scratch: ClassVar[bool] = True
    run_defaults: ClassVar[dict[str, Any]] = {"eval_temperature": 1.0}

    @property
    def periods(self) -> tuple[int, ...]:
        return tuple(accumulate(self.intervals, mul, initial=1))

    def optimiser(self) -> optax.GradientTransformation:
        return clipped_adam(self.lr, self.max_gradient, eps=1e-5)

    def model_optimiser(self, lr: float | None = None) -> optax.GradientTransformation:
        return optax.adam(either(lr, self.model_lr), b1=0, b2=0.9)

    def check(self, spec: Spec) -> None:
        too_few = min(self.subpolicies, default=2) < 2 or min(self.intervals, default=1) < 1
        if too_few or len(self.subpolicies) != len(self.intervals):
            raise UserError(
                f"subpolicies {self.subpolicies} and intervals {self.intervals} must have the same length, with an "
                "entry for each level below the top: at least 2 sub-policies, and at least 1 step."
            )
        if self.batch.length < 2 * self.periods[-1]:
            raise UserError(f"batch.length must be at least {2 * self.periods[-1]}, two of the top level's steps.")
        if self.top_hold < 0 or (self.top_hold and not self.intervals):
            raise UserError("top_hold must be at least 0, and needs a level below the top.")
        if self.blind and (spec.image or not set(self.blind) <= set(range(spec.obs_size))):
            raise UserError(f"blind {self.blind} are not columns of a vector of {spec.obs_size} numbers.")
        if self.inverse_mask and not (spec.image and spec.discrete):
            raise UserError("inverse_mask needs images and discrete actions.")
        self.bounty.check(spec)

    def init(self, spec: Spec, key: Array) -> State:
        specs = [spec, *(replace(spec, action_size=count, discrete=True, choices=()) for count in self.subpolicies)]
        keys, heads, adam = iter(random.split(key, 2 * len(specs))), (*self.subpolicies, 1), self.model_optimiser()
        levels = (Level(own, self.hidden, count, next(keys)) for own, count in zip(specs, heads, strict=True))
        outcomes = (Outcomes(spec, self.model_width, n, self.bounty.places(spec), next(keys)) for n in self.subpolicies)
        return State(
            tuple(Trainable.of(level, self.optimiser()) for level in levels),
            (Moments.of_shape(),) * len(specs),
            tuple(Trainable.of(model, adam) for model in outcomes),
            jnp.zeros((len(self.subpolicies), 3)),
            Trainable.of(InverseMask(spec, self.mask_hidden, next(keys)), adam) if self.inverse_mask else None,
            Moments.of_shape(spec.obs_size),
            jnp.int32(0),
            jnp.zeros(()),
        )

    def with_task(self, bounty: Pay, batch: Rollout, own: Steps, top: bool) -> Pay:
        """At the top, a time limit is final too, or putting a risky step off for ever would seem to cost nothing.

        The task's end is no concern of a level that does not get its reward, or skills would learn to avoid it.
        """
        weight, over = (self.top_reward, batch.ended) if top else (self.lower_reward, batch.terminated)
        task = summed(jnp.sign(batch.reward) if self.reward_sign else batch.reward, own.first, own.last)
        final = (at(over, own.last) & (weight != 0)) | (bounty.final & self.mask_values)
        return Pay(bounty.reward + weight * task, final)

    def level_loss(self, net: Level, rows: dict[str, Array], bonus: float, rise: float) -> tuple[Array, Metrics]:
        policy, value = net(rows["obs"], rows["head"], rows["clock"])
        return clipped_loss(policy.restrict(rows.get("mask")), value, rows, (self.clip, rise), self.value_weight, bonus)

    def improve(self, state: State, batch: Rollout, level: int, own: Steps, pay: Pay, key: Array) -> tuple[Any, ...]:
        """PPO on one level's steps. Advantages are standardised over all its sub-policies together."""
        net, returns, top = state.levels[level], state.returns[level], level == len(self.intervals)
        rows = rows_for(self.policy(state), returns, batch, level, own, pay, (self.discount, self.trace_decay))
        value, advantage = rows.pop("value"), rows["advantage"]
        new_returns = returns.including((value + advantage).ravel())
        # With no reward in sight, advantages are all noise. A level then waits, or if it has all but stopped exploring,
        # follows its entropy.
        is_paid = ((self.top_reward if top else self.lower_reward) == 0) | (pay.reward != 0).any()
        learns = (state.updates >= self.warmup_updates) & ~self.greedy(state) & own.known.any()
        learns &= is_paid | (-rows["log_prob"].mean(where=own.known) < STUCK)
        spread = advantage.std(where=own.known) + top * self.top_noise * jnp.abs(value).mean() + 1e-8
        rows["advantage"] = is_paid * (advantage - advantage.mean(where=own.known)) / spread
        rows["target"] = new_returns.standard(value + advantage)
        rows = jax.tree.map(lambda x: x.reshape(advantage.size, *x.shape[2:]), rows)
        pace = jnp.maximum(1 - state.updates * (batch.ended.size / self.settling), SETTLED) if self.settling else 1.0
        bonus = pace * (
            self.top_entropy_weight if top and level else self.middle_entropy_weight if level else self.entropy_weight
        )
        rise, epochs = (either(self.top_clip, self.clip), self.top_epochs) if top else (self.clip, None)

        def one(net: Trainable[Level], drawn: Array) -> tuple[Trainable[Level], Metrics]:
            minibatch = jax.tree.map(lambda x: x[drawn], rows)
            return net.step(self.optimiser(), self.level_loss, minibatch, bonus, rise, has_aux=True)

        size = math.ceil(self.batch.size / self.periods[level] ** 0.5)
        new, metrics = lax.scan(one, net, shuffled(advantage.size, size, epochs or self.epochs, key))
        share = pace if top else pace * self.unfinished(state)
        new = Trainable(optax.incremental_update(new.net, net.net, share), new.optimiser_state)  # type: ignore[arg-type]
        kept = jax.tree.map(partial(jnp.where, learns), (new, new_returns), (net, returns))
        return *kept, jax.tree.map(jnp.nan_to_num, metrics | {"reward": pay.reward.mean(where=own.known)})

    def fit_model(self, state: State, level: int, rows: models.Intervals, key: Array) -> tuple[Any, ...]:
        """The bounty's prediction is learned from the second update on, when there are changes to measure it from."""
        warm, gap = state.updates < self.warmup_updates, models.sizes(rows) - state.scales[level]
        scales = state.scales[level] + jnp.where(warm | (gap > state.scales[level]), 1, FORGETTING) * gap
        epochs = jnp.where(warm, self.warmup_epochs, self.model_epochs * (self.greedy(state) | (self.mode != "switch")))
        loss = partial(models.model_loss, scales=scales, bounty=self.bounty, knows_bounty=state.updates > 0)
        adam = self.model_optimiser()
        model, value = models.descend(state.models[level], adam, loss, rows, self.model_batch, epochs, key)
        bounty = jnp.sum(rows.bounty * rows.weight) / jnp.maximum(rows.weight.sum(), 1)
        return model, scales, {"model_loss": value, "bounty": bounty}

    def fit_mask(self, state: State, batch: Rollout, key: Array) -> tuple[Any, Array | None, Metrics]:
        """And each frame's masked change."""
        if state.mask is None:
            return None, None, {}
        taken, adam = state.levels[0].net.spec.one_hot(batch.action), self.model_optimiser(self.mask_lr)
        frames = tuple(x.reshape(batch.ended.size, -1) for x in (batch.obs, batch.next_obs, taken))
        epochs = jnp.where(state.updates < self.warmup_updates, self.warmup_epochs, self.mask_epochs)
        mask, loss = models.descend(state.mask, adam, models.mask_loss, frames, self.model_batch, epochs, key)
        return mask, mask.net.moves(*frames).reshape(batch.obs.shape), {"mask_loss": loss}

    def update(self, state: State, batch: Rollout, key: Array) -> tuple[State, Metrics]:
        frames, keys = batch.obs.reshape(batch.ended.size, -1), iter(random.split(key, 2 * len(self.periods)))
        seen = state.observations.including(frames[:: 7 if state.levels[0].net.vision else 1])
        first = jax.tree.map(partial(jnp.where, state.updates == 0), seen, state.observations)
        state, steps = replace(state, observations=first), [steps_of(batch, period) for period in self.periods]
        mask, moves, metrics = self.fit_mask(state, batch, next(keys))
        nets, returns, outcomes, scales = list(state.levels), list(state.returns), list(state.models), state.scales
        for level, own in enumerate(steps[: -1 if self.top_hold else None]):
            pay, found, top = Pay(jnp.zeros(()), jnp.zeros((), bool)), Metrics(), level == len(self.intervals)
            if not top:
                pay, rows = bounties(self.policy(state), self.bounty, batch, level, own, steps[level + 1], moves)
                own = own._replace(known=own.known & (at(steps[level + 1].number, own.first) >= 0))
                outcomes[level], sizes, found = self.fit_model(state, level, rows, next(keys))
                scales = scales.at[level].set(sizes)
            pay = self.with_task(pay, batch, own, top)
            nets[level], returns[level], more = self.improve(state, batch, level, own, pay, next(keys))
            metrics |= {f"level{level}_{name}": x for name, x in (found | more).items()}
        won = jnp.sum(batch.ended & (batch.reward > 0)) / jnp.maximum(batch.ended.sum(), 1)
        success = state.success + jnp.where(won > state.success, 0.5, FORGETTING) * (won - state.success)
        seen = optax.incremental_update(seen, state.observations, self.unfinished(state))  # type: ignore[assignment]
        learned = tuple(nets), tuple(returns), tuple(outcomes), scales, mask
        return State(*learned, seen, state.updates + 1, success), metrics

    def unfinished(self, state: State) -> Array:
        """The pace of the lower levels, and of the moments of what they see, which would otherwise shift under them."""
        return 1 - (self.enough > 0) * jnp.minimum(state.success / (self.enough + 1e-9), 1)

    def greedy(self, state: State) -> Array:
        return (state.updates >= self.warmup_updates) & (state.updates % 2 == 1) & (self.mode == "switch")

    def explorer(self, state: State) -> Hierarchy:
        return replace(self.policy(state), looseness=1.0 - self.greedy(state))

    def phases(self, budget: Budget) -> list[Phase]:
        every = self.batch.envs * self.batch.length
        return [Phase("online", budget.online_steps, self.update, explorer=self.explorer, update_every=every)]

    def policy(self, state: State) -> Hierarchy:
        levels, outcomes = tuple(x.net for x in state.levels), tuple(x.net for x in state.models)
        kept = outcomes, state.scales, None if state.mask is None else state.mask.net
        return Hierarchy(
            levels, state.observations, jnp.ones(()), *kept, self.periods, max(self.top_hold, 1), self.blind
        )
