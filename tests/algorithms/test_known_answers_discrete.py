"""Known answers with discrete actions: each algorithm's key term, action masks, and several choices a step."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from algorithms.problems import EPISODES, FIRST, LAST, STATES, episodes, first_state, learn, small
from pytest import approx

from stitchrl.algorithms import Rollout, Spec
from stitchrl.policies import View

THREE, SEVERAL = Spec(2, 3, discrete=True), Spec(2, 5, discrete=True, choices=(2, 3))
EARLY, LATE = np.arange(EPISODES) // 2 % 2, np.arange(EPISODES) % 2  # Two independent fair coins.
ANY = np.ones((2, 3), bool)
# Action 2 is never logged. The others cost something, so its untrained value looks the best.
COSTLY = episodes((EARLY, 0), (LATE, LATE - 4), masks=ANY)
MASKS = np.array([[False, True, True], [True, True, False]])
MASKED = episodes((1 + EARLY, EARLY), (LATE, 2 * LATE), masks=MASKS)
NAMES = ["discrete_cql", "discrete_bcq", "discrete_cal_ql", "bc", "iql"]


def tabular(name, **changes):
    """With one-hot states and no hidden layer, each network is a table."""
    return small(name, **{"hidden": (), "lr": 0.03, "actor_lr": 0.03} | changes)


def table(head):
    """The outputs of a tabular network, as `[state, option]`."""
    (layer,) = head.net.layers
    return np.asarray(layer.weight) + np.asarray(layer.bias)


def chances(actor, masks=ANY):
    weights = np.exp(np.where(masks, table(actor), -np.inf))
    return weights / weights.sum(1, keepdims=True)


def test_discrete_cql_avoids_the_unseen_action_and_reaches_its_fixed_point():
    """The logged actions pay -4 and -3. Their values keep that mean, and differ by d = 1 - 2α tanh(d / 2) = 0.505."""
    run = learn(tabular("discrete_cql", conservatism=1.0), COSTLY, THREE, steps=2000)
    values = table(run.state.values.net)
    assert run.act(LAST, ANY[1]) == 1
    assert values[1, :2] == approx([-3.753, -3.247], abs=0.06)
    assert values[0, :2] == approx(0.5 * -3.247, abs=0.06)
    dqn = learn(tabular("discrete_cql", conservatism=0.0), COSTLY, THREE, steps=2000)
    assert dqn.act(LAST, ANY[1]) == 2
    assert table(dqn.state.values.net)[0, :2].min() > -0.5


def test_discrete_cql_with_quantiles_avoids_the_unseen_action_and_learns_the_spread():
    """The one logged action pays -10 or -2, by chance. The Huber loss draws each quartile in by 1/3, at each step."""
    data = episodes((0 * EARLY, 0), (0 * LATE, 8 * LATE - 10), masks=ANY)
    run, plain = (
        learn(tabular("discrete_cql", quantiles=2, conservatism=weight), data, THREE, steps=2000)
        for weight in (1.0, 0.0)
    )
    assert run.act(LAST, ANY[1]) == 0
    assert plain.act(LAST, ANY[1]) != 0
    last = np.array([-10 + 1 / 3, -2 - 1 / 3])
    assert table(run.state.values.net)[:, :2] == approx(np.stack([0.5 * last + [1 / 3, -1 / 3], last]), abs=0.1)


def test_discrete_bcq_takes_and_backs_up_the_best_likely_action():
    run, dqn = (learn(tabular("discrete_bcq", threshold=threshold), COSTLY, THREE) for threshold in (0.3, 0.0))
    assert run.act(LAST, ANY[1]) == 1
    assert table(run.state.values.net)[:, :2] == approx(np.array([[-1.5, -1.5], [-4, -3]]), abs=0.05)
    assert dqn.act(LAST, ANY[1]) == 2
    assert table(dqn.state.values.net)[0, :2].min() > -0.5


def test_discrete_cal_ql_lifts_a_value_to_the_logged_return():
    """The target network is never renewed, so the backups know nothing of the last step's reward of 8."""
    data = episodes((0 * EARLY, 0), (0 * LATE, 8), masks=ANY)
    algorithm = tabular("discrete_cal_ql", conservatism=2.0, target_every=10**6)
    calibrated = learn(algorithm, data, THREE)
    plain = learn(algorithm, data, THREE, edit=lambda batch: batch._replace(to_go=batch.to_go - 1e6))
    assert table(calibrated.state.values.net)[0, 0] == approx(0.5 * 8, abs=0.2)
    assert table(plain.state.values.net)[0, 0] < 1


def test_discrete_bc_clones_the_frequencies_of_all_episodes_or_of_the_best():
    data = episodes((EARLY * LATE, EARLY * LATE), masks=ANY)
    for name, expected in (("bc", [0.75, 0.25, 0]), ("bc_10", [0, 1, 0])):
        assert chances(learn(tabular(name), data, THREE).state.net)[1] == approx(expected, abs=0.03)


def test_discrete_iql_backs_up_an_expectile_and_tilts_the_data():
    """The last step pays 0 or 2, and its τ expectile is 2τ. The first pays 0 or 1, whose expectile is τ."""
    for expectile, sharpness, chance in ((0.9, np.log(4) / 2, 0.8), (0.5, 0.0, 0.5)):
        run = learn(tabular("iql", expectile=expectile, inverse_temperature=float(sharpness)), MASKED, THREE)
        assert run.state.value.net(STATES)[0] == approx(np.array([1 + 0.5 * 2, 2]) * expectile, abs=0.06)
        assert chances(run.state.actor.net, MASKS)[1, 1] == approx(chance, abs=0.04)


def tempted(state):
    """Every table over the options gives the masked ones 50 more."""

    def raised(path, leaf):
        name = jax.tree_util.keystr(path)
        return leaf + 50 * ~MASKS if leaf.shape == MASKS.shape and "optimiser" not in name else leaf

    return jax.tree.map_with_path(raised, jax.device_get(state))


def learned_table(name, state):
    if name.startswith("discrete"):
        return table(state.values.net)[MASKS]
    return chances(state.net if name == "bc" else state.actor.net, MASKS)[MASKS]


@pytest.mark.parametrize("name", NAMES)
def test_a_masked_action_with_a_huge_value_changes_nothing(name):
    """The two states mask different actions, so a target must use the next state's mask, and a penalty its own."""
    algorithm = tabular(name, logit_penalty=0.0)
    plain, run = (learn(algorithm, MASKED, THREE, 300, start=start) for start in (jax.device_get, tempted))
    assert learned_table(name, run.state) == approx(learned_table(name, plain.state), abs=1e-4)
    assert run.metrics == approx(plain.metrics, abs=1e-4)
    for obs, mask, best in zip(STATES, MASKS, (2, 1), strict=True):
        assert run.act(obs, mask) == (plain.act(obs, mask) if name == "bc" else best)
        assert not mask[run.act(obs, ANY[0])]
    for field in ("mask", "next_mask") if name.startswith("discrete") else ("mask",):

        def lifted(batch, field=field):
            return batch._replace(**{field: np.ones_like(batch.mask)})

        blind = learn(algorithm, MASKED, THREE, 300, start=tempted, edit=lifted)
        assert blind.metrics != approx(plain.metrics, abs=0.5)


@pytest.mark.parametrize("name", ["discrete_cql", "discrete_cal_ql"])
def test_exploration_draws_evenly_among_the_allowed_actions(name):
    algorithm = tabular(name, exploration=1.0)
    policy = algorithm.policy(tempted(first_state(algorithm, THREE, 0)))
    draw = jax.jit(jax.vmap(lambda key: policy.step({}, View(LAST, mask=MASKS[1]), key, 1.0)[0]))
    counts = np.bincount(draw(jax.random.split(jax.random.key(0), 400)), minlength=3)
    assert counts[2] == 0
    assert counts[:2] == approx(200, abs=40)


@pytest.mark.parametrize("name", ["bc_10" if name == "bc" else name for name in NAMES])
def test_several_choices_a_step_are_each_made_well(name):
    """Each choice pays 1 when it is right, and the right ones differ between the states."""
    actions, best = np.random.default_rng(0).integers((2, 3), size=(2, EPISODES, 2)), np.array([[1, 0], [0, 2]])
    data = episodes(*((taken, (taken == right).sum(1)) for taken, right in zip(actions, best, strict=True)))
    run = learn(small(name), data, SEVERAL)
    assert [run.act(obs).tolist() for obs in STATES] == best.tolist()
    if name == "discrete_bcq":
        options = run.state.values.net
        assert options.of(options(STATES), best)[:, 0] == approx(np.array([2 + 0.5 * 2, 2]), abs=0.1)


@jax.jit
def ppo_update(algorithm, state, batch):
    return algorithm.update(state, batch, jax.random.key(0, impl="unsafe_rbg"))[0]


def ppo_chances(start=jax.device_get, masks=MASKS, **changes):
    """After one long update from even chances. The last step pays 1 if the first took action 2."""
    algorithm = tabular("ppo", **{"epochs": 100, "lr": 0.003, "discount": 1.0, "trace_decay": 1.0} | changes)
    actions, ended = np.stack([1 + EARLY[:64], LATE[:64]]), np.repeat([[False], [True]], 64, 1)
    obs, rewards = np.repeat(STATES[:, None], 64, 1), np.float32(ended * EARLY[:64])
    extras = {"drawn": np.float32(actions), "log_prob": np.full((2, 64), np.log(0.5))}
    batch = Rollout(obs, actions, rewards, obs[[1, 1]], ended, ended, extras, np.repeat(masks[:, None], 64, 1))
    first = start(first_state(algorithm, THREE, 0))
    state = replace(ppo_update(algorithm, first, batch), observations=first.observations)
    policy = algorithm.policy(state)
    assert MASKS[0, policy.step({}, View(FIRST, mask=MASKS[0]), jax.random.key(0), 0.0)[0]]
    return chances(state.nets.net[0], MASKS)[0]


def test_ppo_moves_towards_a_delayed_reward_as_far_as_its_clip():
    assert ppo_chances(clip=0.2)[2] == approx(0.5 * 1.2, abs=0.04)
    assert ppo_chances(clip=1e3)[2] > 0.75
    assert ppo_chances(trace_decay=0.0)[2] == approx(0.5, abs=0.04)  # The last state does not show what was earned.


def test_ppo_ignores_a_masked_action_with_a_huge_logit():
    assert ppo_chances(tempted, entropy_weight=0.01) == approx(ppo_chances(entropy_weight=0.01), abs=1e-4)
    assert ppo_chances(tempted, ANY)[2] == approx(0.5, abs=0.04)
