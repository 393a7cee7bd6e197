"""Problems whose values are known exactly."""

import numpy as np

from stitchrl.data import Dataset
from stitchrl.data.spaces import Box
from stitchrl.policies.base import Policy

STATES, OPTIONS, HORIZON, DISCOUNT = 4, 3, 8, 0.9
_rng = np.random.default_rng(1)
NEXT = _rng.dirichlet(np.ones(STATES), (STATES, OPTIONS))
REWARD = _rng.uniform(0, 1, (STATES, OPTIONS)) * np.arange(1, STATES + 1)[:, None]
END = _rng.uniform(0.02, 0.25, (STATES, OPTIONS))
LOGGING = _rng.dirichlet(8 * np.ones(OPTIONS), STATES)
GOOD, POOR = (0.5 * LOGGING + 0.5 * np.eye(OPTIONS)[best] for best in (REWARD.argmax(1), REWARD.argmin(1)))


def _drawn(chances, rng):
    return (chances.cumsum(1) < rng.random((len(chances), 1))).sum(1)


def tabular(count, seed=0):
    """Episodes end by chance, and a quarter are cut off halfway. The last step's outcome is not logged."""
    rng, steps = np.random.default_rng(seed), []
    state, limit = rng.integers(2, size=count), rng.choice([HORIZON // 2, *[HORIZON] * 3], count)
    going, ended = np.ones(count, bool), np.zeros(count, bool)
    for step in range(HORIZON):
        steps.append((state, action := _drawn(LOGGING[state], rng), going))
        ended |= going & (rng.random(count) < END[state, action])
        state, going = _drawn(NEXT[state, action], rng), going & ~ended & (step + 1 < limit)
    state, action, kept = (np.stack(part, 1) for part in zip(*steps, strict=True))
    state, action, seen = state[kept], action[kept], np.eye(STATES, dtype=np.float32)
    rewards = np.float32(REWARD[state, action] + 0.1 * rng.normal(size=len(state)))
    extras = {"action_probability": LOGGING[state, action], "first option": np.float32(action == 0)}
    return Dataset(seen[state], action, kept.sum(1).cumsum(), ended, ~ended, rewards, extras=extras)


def tabular_value(chances, signal=REWARD):
    value = np.zeros(STATES)
    for _ in range(HORIZON):
        value = (chances * (signal + DISCOUNT * (1 - END) * (NEXT @ value))).sum(1)
    return value[:2].mean()


def by_table(chances):
    return lambda obs: chances[obs.argmax(-1)]


STEPS, DECAY, PUSH, NOISE, EFFORT, BOUND = 5, 0.9, 0.5, 0.2, 0.3, 5.0


class Linear(Policy):
    """a = gain * x + Gaussian noise."""

    actions = Box((-BOUND,), (BOUND,))

    def __init__(self, gain, deviation):
        self.gain, self.deviation = gain, deviation

    def density(self, obs, action):
        return np.exp(-(((action - self.gain * obs) / self.deviation) ** 2) / 2) / (self.deviation * (2 * np.pi) ** 0.5)

    def step(self, memory, view, keys):
        action = self.gain * view.obs + self.deviation * np.random.default_rng(keys[0]).normal(size=view.obs.shape)
        extras = {} if view.taken is None else {"log_density": np.log(BOUND * self.density(view.obs, view.taken))[:, 0]}
        return action, memory, extras

    def value(self):
        """x' = 0.9 x + 0.5 a + noise from a standard normal start, and the reward is -(x² + 0.3 a²)."""
        square, total = 1.0, 0.0
        for step in range(STEPS):
            total -= DISCOUNT**step * (square + EFFORT * (self.gain**2 * square + self.deviation**2))
            square = (DECAY + PUSH * self.gain) ** 2 * square + (PUSH * self.deviation) ** 2 + NOISE**2
        return total


CARELESS = Linear(-0.3, 0.9)


def linear_quadratic(count, seed=0):
    rng, steps = np.random.default_rng(seed), []
    x = rng.normal(size=count)
    for _ in range(STEPS):
        steps.append((x, action := CARELESS.gain * x + CARELESS.deviation * rng.normal(size=count)))
        x = DECAY * x + PUSH * action + NOISE * rng.normal(size=count)
    x, action = (np.float32(np.stack(part, 1)).reshape(-1, 1) for part in zip(*steps, strict=True))
    cut, rewards = np.ones(count, bool), -(x**2 + EFFORT * action**2)[:, 0]
    about = {"action_space": {"type": "Box", "low": [-BOUND], "high": [BOUND]}}
    extras = {"action_probability": CARELESS.density(x, action)[:, 0]}
    return Dataset(x, action, STEPS * np.arange(1, count + 1), ~cut, cut, rewards, extras=extras, metadata=about)


def thermostat(days, seed=0, exploring=0.0, drift=0.0, hidden=0.0, logged_chances=False):
    """A heater that is on below 20 degrees, or with chance `exploring` at random. A day is 12 steps.

    With `drift`, heating comes to cost that much more over the log. With `hidden`, an unlogged crowd both turns the
    heater on and adds that to the reward, so heating seems to pay.
    """
    rng, steps = np.random.default_rng(seed), []
    inside = rng.uniform(15, 25, days)
    for _ in range(12):
        crowd = rng.random(days) < 0.5
        chance = (1 - exploring) * np.where(bool(hidden), crowd, inside < 20) + exploring / 2
        on = rng.random(days) < chance
        reward = -np.abs(inside - 20) / 4 - (0.5 + drift * np.linspace(-1, 1, days)) * on + hidden * crowd
        steps.append((inside, on, reward, np.where(on, chance, 1 - chance)))
        inside = inside + 0.2 * (16 - inside) + 1.4 * on + rng.normal(0, 0.3, days)
    inside, on, reward, chance = (np.stack(part, 1).ravel() for part in zip(*steps, strict=True))
    extras = {"time": np.arange(len(on), dtype=float)} | ({"action_probability": chance} if logged_chances else {})
    cut, ends = np.ones(days, bool), 12 * np.arange(1, days + 1)
    return Dataset(np.float32(inside[:, None]), on.astype(int), ends, ~cut, cut, np.float32(reward), extras=extras)
