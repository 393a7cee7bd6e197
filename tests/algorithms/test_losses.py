"""Losses against numbers worked by hand. Networks are stood in for by functions with known outputs."""

import math
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import pytest

from stitchrl.algorithms import BC, CRL, GCBC, GCIQL, IQL, QRL, Batch, GoalBatch, Spec
from stitchrl.algorithms.goal.qrl import Model
from stitchrl.algorithms.losses import awr_loss, ddpg_bc_loss, twin_value_loss
from stitchrl.nn import Gaussian

A = jnp.array
HALF_LOG_TAU = 0.5 * math.log(2 * math.pi)
ACTIONS, ENDED = A([[1.0], [0.0]]), A([False, True])
GOALS = GoalBatch(
    A([[0.0], [0.0]]), ACTIONS, A([[3.0], [0.5]]), A([[500.0], [500.0]]), A([-1.0, 0.0]), ENDED, A([[9.0], [9.0]])
)
STEPS = Batch(GOALS.obs, ACTIONS, A([1.0, 2.0]), GOALS.next_obs, ENDED)
STANDARD = Gaussian(
    jnp.zeros((2, 1)), A(0.0)
)  # The log-probabilities of ACTIONS are -0.5 - HALF_LOG_TAU and -HALF_LOG_TAU.


class Constant:
    spec = Spec(1, 1)

    def __init__(self, output):
        self.output = output

    def __call__(self, *inputs, **named):
        return self.output


def softplus(x):
    return math.log1p(math.exp(x))


def test_cloning():
    assert GCBC().actor_loss(Constant(STANDARD), GOALS) == pytest.approx(0.25 + HALF_LOG_TAU)
    assert BC().actor_loss(Constant(STANDARD), STEPS) == pytest.approx(0.5)


def test_awr_caps_its_weights_without_overflowing():
    expected = (math.exp(-2) * (0.5 + HALF_LOG_TAU) + 100 * HALF_LOG_TAU) / 2
    with jax.debug_infs(True):
        assert awr_loss(STANDARD, ACTIONS, A([-1.0, 1000.0]), 2.0) == pytest.approx(expected)


def test_ddpg_bc_scales_q_by_its_size_and_clips_the_action():
    def loss(mean, alpha):
        return ddpg_bc_loss(Gaussian(mean, A(0.0)), ACTIONS, lambda action: 10 * action[:, 0] - 20, alpha, None)

    mean = A([[0.0], [3.0]])  # Q is -20 and -10.
    assert loss(mean, 0.5) == pytest.approx(1 + 0.5 * (2.5 + HALF_LOG_TAU))
    assert jax.grad(loss)(mean, 0.0).ravel().tolist() == pytest.approx([-10 / 2 / 15, 0])


def test_the_targets_alone_choose_the_side_of_the_twin_expectile():
    v, backup = A([[0.0], [5.0]]), A([[1.0], [3.0]])
    assert twin_value_loss(v, backup, A([[0.0], [1.0]]), 0.9) == pytest.approx(0.9 * (1 + 4))
    assert twin_value_loss(v, backup, A([[0.0], [3.0]]), 0.9) == pytest.approx(0.1 * (1 + 4))


def test_implicit_q_learning():
    value, critics, next_v = Constant(A([[1.0, 1.0]])), Constant(A([[0.0, 0.0], [4.0, 1.0]])), A([10.0, 10.0])
    assert IQL().value_loss(value, STEPS, A([3.0, 0.0])) == pytest.approx((0.7 * 4 + 0.3 * 1) / 2)
    assert GCIQL().value_loss(value, GOALS, A([3.0, 0.0])) == pytest.approx((0.9 * 4 + 0.1 * 1) / 2)
    # IQL's backups are 6 and 2, and it averages its critics. GCIQL's are 4 and 0, and it adds them.
    assert IQL(discount=0.5).critic_loss(critics, STEPS, next_v) == pytest.approx((36 + 4 + 4 + 1) / 4)
    assert GCIQL(discount=0.5).critic_loss(critics, GOALS, next_v) == pytest.approx((16 + 0 + 0 + 1) / 2)
    assert IQL(deterministic=True).actor_loss(Constant(STANDARD), STEPS, A([1.0, 0.0]), None) == pytest.approx(
        math.exp(3) / 2
    )


def test_the_contrastive_loss_is_cross_entropy_against_the_identity():
    net = SimpleNamespace(embed=lambda *inputs: [(A([[1.0], [2.0]]), A([[1.0], [-1.0]]))])  # Logits [[1, -1], [2, -2]].
    expected = (softplus(-1) + softplus(-1) + softplus(2) + softplus(2)) / 4
    assert CRL().contrastive_loss(net, GOALS, None) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "advantage"), [({}, -20), ({"floor_log_q": True}, math.log(1e-6)), ({"actor_log_q": False}, -1)]
)
def test_what_crls_actor_climbs(options, advantage):
    critics, value = Constant(A([[-20.0] * 2, [7.0] * 2])), Constant(A([[0.0] * 2]))
    state = SimpleNamespace(critics=SimpleNamespace(net=critics), value=SimpleNamespace(net=value))
    loss = CRL(actor_loss="awr", **options).policy_loss(Constant(STANDARD), GOALS, state, None)
    assert loss == pytest.approx(math.exp(0.1 * advantage) * (0.25 + HALF_LOG_TAU))


def test_qrls_multiplier_rises_while_steps_are_too_long():
    line = SimpleNamespace(code=lambda x: x, between=lambda x, y: jnp.abs(x - y)[:, 0])

    def loss(log_multiplier):
        return QRL().model_loss(Model(line, log_multiplier, None), GOALS)[0]

    # Goals are 500 away. The steps are 3 and 0.5 long, so the mean squared excess is 2, against a slack of 0.05.
    value, gradient = jax.value_and_grad(loss)(jnp.log(3.0))
    assert (value, gradient) == pytest.approx((100 * math.log(2) + 3 * 0.05, 3 * (0.05 - 2)))
