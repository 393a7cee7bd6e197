"""Each algorithm for continuous actions gets a known answer, and loses it with its key term removed."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from algorithms.problems import EPISODES, FIRST, STATES, episodes, first_state, learn, small, value
from pytest import approx

from stitchrl.algorithms import SAC, Spec
from stitchrl.algorithms.losses import backup
from stitchrl.algorithms.soft import Soft
from stitchrl.policies import View

MEAN, SPREAD = -0.3, 0.2
NOISE = np.random.default_rng(0).normal(size=(2, EPISODES))
EARLY, LATE = (MEAN + SPREAD * NOISE)[..., None]  # The logged actions. Hardly any is above 0.2.
HEADS, TAILS = NOISE > 0
# The reward goes on rising past the logged actions, so an unconstrained actor ends at 1.
RISING = episodes((LATE, 2 + SPREAD * NOISE[1]))
STEEP = episodes((LATE, NOISE[1]))
DELAYED = episodes((EARLY, 0), (LATE, NOISE[1]))
# Weighting a Gaussian by exp(its standard score) moves it by one deviation.
TILTED = MEAN + SPREAD


@pytest.mark.parametrize(
    ("name", "setting", "balanced", "free"),
    [
        ("td3_bc", "alpha", 0.88, 1e3),
        ("rebrac", "actor_cloning", 1 / 0.88, 0.0),
        ("spot", "support_weight", 1 / 0.88, 0.0),
    ],
)
def test_the_actor_balances_value_against_staying_with_the_data(name, setting, balanced, free):
    """At d above the mean, the scaled value pulls on by 1 / (2 + d), and a squared error pulls back by 2d.

    With weights of 0.88 to 1 they balance at d = 0.2. SPOT's VAE needs no code for one narrow mode, so its loss is d².
    """
    run = learn(small(name, **{setting: balanced}), RISING)
    assert run.act() == approx(MEAN + 0.2, abs=0.04)
    assert learn(small(name, **{setting: free}), RISING, start=lambda _: run.state).act() > 0.5


def test_rebrac_charges_the_target_for_straying_from_the_next_logged_action():
    """The actor takes the mean, so it strays by the variance. The first step's actions have another mean."""
    data = episodes((EARLY + 0.6, 0), (LATE, 2))
    for weight, expected in ((1 / SPREAD**2, 0.5 * (2 - 1)), (0.0, 0.5 * 2)):
        run = learn(small("rebrac", actor_cloning=10.0, critic_cloning=weight, target_noise=0.0), data)
        assert value(run.state.critics.net, FIRST, MEAN + 0.6) == approx(expected, abs=0.08)


@pytest.mark.parametrize("name", ["awac", "crr"])
def test_advantage_weights_tilt_the_data_and_the_critic_values_the_tilted_policy(name):
    for temperature, action, worth in ((1.0, TILTED, 0.5), (1e6, MEAN, 0)):
        run = learn(small(name, temperature=temperature, max_weight=1e3), DELAYED, steps=1000)
        assert run.act() == approx(action, abs=0.05)
        if name == "awac":
            assert value(run.state.critics.net, FIRST, MEAN) == approx(worth, abs=0.12)
        else:
            outputs = run.state.critic.net(np.append(FIRST, MEAN))
            assert run.algorithm.mean(outputs) == approx(worth, abs=0.12)


def test_awr_credits_an_action_with_a_later_reward():
    """The last state does not show what the first action earned, so only a λ-return can tell."""
    data = episodes((EARLY, 0), (LATE, NOISE[0]))
    fixed = {"batch.length": 2, "discount": 1.0, "actor_lr": 3e-4, "temperature": 1.0}
    assert learn(small("awr", **fixed, trace_decay=1.0), data).act(FIRST) == approx(TILTED, abs=0.05)
    for removed in ({"trace_decay": 0.0}, {"temperature": 1e6}):
        assert learn(small("awr", **fixed | removed), data).act(FIRST) == approx(MEAN, abs=0.05)


def test_iql_backs_up_an_expectile_and_tilts_the_data():
    """The τ expectile of a fair 0 or 2 is 2τ, and weights of 1 and 4 on ±0.5 have the mean 0.3."""
    data = episodes((EARLY, 0), (TAILS[:, None] - 0.5, 2 * TAILS))
    for expectile, sharpness, action in ((0.9, np.log(4) / 2, 0.3), (0.5, 0.0, 0)):
        run = learn(small("iql", expectile=expectile, inverse_temperature=float(sharpness)), data)
        assert value(run.state.critics.net, FIRST, MEAN) == approx(0.5 * 2 * expectile, abs=0.06)
        assert run.act() == approx(action, abs=0.06)


def test_cql_stays_with_the_data():
    assert MEAN < learn(small("cql", conservatism=10.0, samples=4), STEEP).act() < MEAN + 2 * SPREAD
    assert learn(small("cql", conservatism=0.0, samples=4), STEEP).act() > 0.8


def test_cql_with_a_multiplier_holds_the_gap_at_its_target():
    for target in (2.7, 3.1):
        run = learn(small("cql", conservatism=0.03, samples=4, target_gap=target), STEEP, steps=1000)
        assert run.metrics["gap"] == approx(target, abs=0.15)
    assert learn(small("cql", conservatism=0.03, samples=4), STEEP, steps=1000).metrics["gap"] > 3.35


def test_cal_ql_lifts_a_value_to_the_logged_return():
    """The target networks never move, so the backups know nothing of the last step's reward of 8."""
    data, algorithm = episodes((EARLY, 0), (LATE, 8)), small("cal_ql", conservatism=30.0, polyak=0.0, samples=4)
    calibrated = learn(algorithm, data)
    plain = learn(algorithm, data, edit=lambda batch: batch._replace(to_go=batch.to_go - 1e6))
    assert value(calibrated.state.soft.critics.net, FIRST, MEAN) == approx(0.5 * 8, abs=0.5)
    assert value(plain.state.soft.critics.net, FIRST, MEAN) < 1


def straying(name, reward, **changes):
    """How far the actor ends from the only action in the data, over a few seeds."""
    logged = np.array([0.3, -0.3])
    data = episodes((np.tile(logged, (EPISODES, 1)), reward))
    algorithm = small(name, **{"temperature_lr": 0.05, "batch.size": 16}, **changes)
    return np.mean([np.abs(learn(algorithm, data, seed=seed).act() - logged).max() for seed in range(5)])


@pytest.mark.parametrize("name", ["sac_n", "lb_sac"])
def test_the_lowest_of_many_critics_keeps_the_actor_with_the_data(name):
    assert straying(name, 0, critics=20) < 0.25
    assert straying(name, 0, critics=1) > 0.5


def test_edac_does_so_with_few_critics():
    """Three slopes that are pushed apart surround the logged action, so the lowest critic falls on every side."""
    assert straying("edac", 1, critics=3, diversity=1.0) < 0.2
    assert straying("edac", 1, critics=3, diversity=0.0) > 0.4


def test_sac_reaches_the_soft_fixed_point(monkeypatch):
    """Each step pays -k(a - mean)², so the policy is Gaussian with variance v = temperature / 2k.

    An entropy of -1 fixes v. The last state is then worth -kv in reward, and -2kv in entropy.
    """
    k, variance = 20, np.exp(-3) / (2 * np.pi)
    data = episodes(*((actions, -k * (actions[:, 0] - MEAN) ** 2) for actions in (EARLY, LATE)))
    run = learn(algorithm := small("sac", discount=1.0), data, steps=2000)
    assert run.act() == approx(MEAN, abs=0.04)
    assert run.metrics["entropy"] == approx(-1, abs=0.1)
    assert run.metrics["temperature"] == approx(2 * k * variance, rel=0.25)
    assert value(run.state.critics.net, FIRST, MEAN) == approx(-3 * k * variance, abs=0.1)
    assert learn(algorithm, STEEP).act() > 0.8  # Nothing holds it to the data.

    class Hard(SAC):
        """A new type, so that it is compiled anew."""

    def without_entropy(state, batch, discount, key):
        action = state.actor.net(batch.next_obs).sample(key)
        return backup(batch, discount, state.target(batch.next_obs, action=action).min(0))

    monkeypatch.setattr(Soft, "backup", without_entropy)
    run = learn(Hard(**vars(algorithm)), data, steps=2000)
    assert value(run.state.critics.net, FIRST, MEAN) == approx(-k * variance, abs=0.1)


def test_bcq_moves_the_datas_action_by_its_reach_and_no_further():
    """The VAE gives the mean. The first state is worth half of what the moved action earns."""
    for reach, action in ((SPREAD, TILTED), (0.0, MEAN)):
        run = learn(small("bcq", reach=reach, samples=3), DELAYED)
        assert run.act() == approx(action, abs=0.05)
        assert value(run.state.critics.net, FIRST, MEAN) == approx(0.5 * reach / SPREAD, abs=0.12)
    assert learn(small("bcq", reach=2.0, samples=3), DELAYED).act() > 0.9


def test_bear_goes_as_far_from_the_data_as_its_mmd_allows():
    """Between two points d apart before their tanh, the MMD is √(2 - 2 exp(-d² / 2σ)), which is 0.3 at d = 0.303."""
    fixed = {"kernel_width": 1.0, "samples": 2, "acting_samples": 1}
    run = learn(small("bear", max_mmd=0.3, **fixed), STEEP, steps=1500)
    assert run.metrics["mmd"] == approx(0.3, abs=0.06)
    assert run.act() == approx(np.tanh(np.arctanh(MEAN) + 0.303), abs=0.1)
    assert learn(small("bear", max_mmd=10.0, **fixed), STEEP, steps=1500).act() > 0.9


@pytest.mark.parametrize(("name", "worth"), [("brac_p", 1), ("brac_v", 1 - 0.5)])
def test_brac_tilts_the_clone_and_only_brac_v_backs_up_the_divergence(name, worth):
    """A move of one deviation earns 1, and is a divergence of 1/2."""
    run = learn(small(name, alpha=1.0, discount=1.0), DELAYED)
    assert run.act() == approx(TILTED, abs=0.05)
    assert value(run.state.critics.net, FIRST, MEAN) == approx(worth, abs=0.2)
    assert learn(small(name, alpha=0.0, discount=1.0), DELAYED).act() > 0.9


def test_dt_earns_the_return_that_it_is_asked_for():
    """A positive action pays 2 at the first step and 1 at the last, so each return from 0 to 3 has one way to it."""
    data = episodes((HEADS[:, None] - 0.5, 2 * HEADS), (TAILS[:, None] - 0.5, TAILS))
    sizes = {"width": 16, "layers": 1, "batch.length": 2, "batch.size": 16, "warmup_steps": 10}
    sizes |= {f"{part}_dropout": 0.0 for part in ("embedding", "attention", "residual")}
    step = jax.jit(lambda policy, memory, view: policy.step(memory, view, None, 0.0))

    def earned(run, target):
        policy = replace(run.algorithm, target_return=target).policy(run.state)
        memory, rewards = policy.start(), [0.0]
        for obs, pay in zip(STATES, (2.0, 1.0), strict=True):
            action, memory, _ = step(policy, memory, View(obs, reward=rewards[-1]))
            rewards.append(pay * (action.item() > 0))
        return sum(rewards)

    targets = [0.0, 1.0, 2.0, 3.0]
    run, blind = (learn(small("dt", **sizes, return_scale=scale), data) for scale in (None, 0.0))
    assert [earned(run, target) for target in targets] == targets
    assert earned(run, run.algorithm.target_return) == 3
    assert sum(earned(blind, target) == target for target in targets) == 1


def test_d4pg_backs_up_several_steps_and_climbs_the_mean():
    """The second step pays 1 - (a + 0.1)², and is in the first one's window, so that is worth half the data's mean."""
    data = episodes((EARLY, 0), (LATE, 1 - (LATE[:, 0] + 0.1) ** 2))
    run = learn(small("d4pg", **{"batch.length": 2, "atoms": 21}), data, steps=1000)
    chances = jax.nn.softmax(run.state.critic.net(FIRST, np.float32([MEAN])))
    assert chances @ run.algorithm.support() == approx(0.5 * (1 - 0.2**2 - SPREAD**2), abs=0.01)
    assert run.act() == approx(-0.1, abs=0.06)


def test_abms_prior_clones_what_beat_the_policy():
    """With no room to leave the prior, the two chase each other up through the data. Keeping every step would not."""
    run = learn(small("abm", **{"batch.length": 1, "samples": 8, "divergence": 0.01}), STEEP)
    assert run.state.prior.net(STATES[1]).mode()[0] > MEAN + 2 * SPREAD
    assert run.metrics["kept"] < 0.05


TWO_WAYS = np.where(HEADS, 0.6, -0.6)[:, None] + 0.03 * NOISE[1][:, None]


def test_fql_keeps_both_modes_or_with_less_cloning_leans_to_the_better():
    def actions(alpha):
        run = learn(small("fql", alpha=alpha, hidden=(32, 32), flow_steps=5), episodes((TWO_WAYS, HEADS)), steps=1200)
        return np.asarray(run.state.actor.net.sample(np.tile(STATES[1], (1000, 1)), jax.random.key(0)))

    both = actions(100.0)
    assert np.mean(both > 0) == approx(0.5, abs=0.07) and np.mean(np.abs(both) > 0.3) > 0.75
    assert np.mean(actions(0.05) > 0.3) > 0.95


def test_qc_values_a_whole_chunk_and_plays_the_best_one_through():
    """The reward comes for two actions that differ, the first of them positive."""
    first, second = TWO_WAYS, np.where(TAILS, 0.6, -0.6)[:, None]
    data = episodes((first, 0), (second, HEADS & ~TAILS))
    run = learn(small("qc", hidden=(32, 32), flow_steps=3, acting_samples=16, **{"batch.length": 2}), data)
    assert [value(run.state.critics.net, FIRST, np.float32([0.6, x])) for x in (-0.6, 0.6)] == approx(
        [0.5, 0], abs=0.05
    )
    policy, key = run.algorithm.policy(run.state), jax.random.key(0)
    first, memory, _ = policy.step(policy.start(), View(FIRST), key, 0.0)
    assert first[0] > 0.3 and policy.step(memory, View(np.nan * FIRST), key, 0.0)[0][0] < -0.3


def test_dapgs_step_has_the_size_that_it_is_given_and_follows_the_demonstrations():
    algorithm, rng = small("dapg", step_size=0.01, actor_hidden=(8,)), np.random.default_rng(0)
    actor, obs = first_state(algorithm, Spec(2, 1), 0).actor.net, STATES[rng.integers(2, size=500)]
    before = actor(obs)
    after = jax.jit(algorithm.natural_step)(actor, obs, 0.2 * (obs[:, :1] - obs[:, 1:]), np.ones(500), obs)(obs)
    ratio, shift = np.exp(2 * (before.log_std - after.log_std)), (after.mean - before.mean) * np.exp(-after.log_std)
    assert np.mean(ratio + shift**2 - 1 - np.log(ratio)) == approx(0.01, rel=0.15)  # Twice the divergence.
    assert (np.sign(shift[:, 0]) == obs[:, 0] - obs[:, 1]).all()
