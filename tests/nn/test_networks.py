import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

from stitchrl.nn import (
    MLP,
    Actor,
    Architecture,
    Categorical,
    Gaussian,
    Guided,
    LayerNorm,
    Linear,
    Quasimetric,
    Spec,
    matmul,
    precision,
)
from stitchrl.nn.layers import gelu, standardize
from stitchrl.nn.quasimetric import union_length

KEY = jax.random.key(0)


def test_union_length_by_hand():
    # [0, 2] and [1, 3] merge, [5, 6] stands alone, and the interval from 9 down to 4 is empty.
    start, end = jnp.array([[0.0], [1], [5], [9]]), jnp.array([[2.0], [3], [6], [4]])
    value, (by_start, by_end) = jax.value_and_grad(lambda *ends: union_length(*ends)[0], (0, 1))(start, end)
    assert (value, by_start.ravel().tolist(), by_end.ravel().tolist()) == (4, [-1, 0, -1, 0], [0, 1, 1, 0])


def test_union_length_equals_counting_cells_even_with_ties():
    start, end = np.random.default_rng(0).integers(12, size=(2, 8, 2000))
    cells = np.arange(12)[:, None, None]
    expected = ((start <= cells) & (cells < end)).any(1).sum(0)
    np.testing.assert_array_equal(union_length(jnp.float32(start), jnp.float32(end)), expected)


@pytest.mark.parametrize("kind", ["iqe", "mrn"])
def test_quasimetrics_obey_the_triangle_inequality_and_are_not_symmetric(kind):
    distance = Quasimetric(3, 32, Architecture((16,)), KEY, kind)
    x, y, z = jax.random.normal(KEY, (3, 500, 3))
    assert (distance(x, z) <= distance(x, y) + distance(y, z) + 1e-5).all()
    np.testing.assert_allclose(distance(x, x), 0, atol=1e-5)
    assert not np.allclose(distance(x, y), distance(y, x), rtol=0.05)


def test_bfloat16_rounds_operands_in_both_passes_and_accumulates_in_float32():
    x, weight = jnp.full((1, 1000), 1 + 2**-10), jnp.ones((1000, 1))  # bfloat16 rounds x to 1, and cannot hold 999.

    def value_and_gradient(x):
        return jax.value_and_grad(lambda weight: (1 + 2**-10) * matmul(x[:, 1:], weight[1:]).sum())(weight)

    with precision.use("bfloat16"):
        value, gradient = value_and_gradient(x)
    assert (value, gradient[1, 0]) == (999 * (1 + 2**-10), 1)
    assert value_and_gradient(x)[1][1, 0] == (1 + 2**-10) ** 2


def test_the_first_layer_sees_a_small_step_at_a_large_coordinate():
    net, x = MLP(1, 1, Architecture((64,)), KEY), jnp.array([[40.0], [40.05]])
    with precision.use("bfloat16"):
        rounded = net(x)
    np.testing.assert_array_equal(rounded, net(x))
    assert rounded[0] != rounded[1]


def test_auto_is_bfloat16_only_where_the_hardware_has_it(monkeypatch):
    if jax.default_backend() != "cpu":
        pytest.skip("this is about processors")
    for features, expected in (({"avx2"}, "float32"), ({"avx2", "avx512_bf16"}, "bfloat16")):
        monkeypatch.setattr(precision, "cpu_features", lambda features=features: features)
        assert (precision.resolve("auto"), precision.resolve("float32")) == (expected, "float32")


def test_initialisers_have_their_variances():
    glorot, head, pytorch = (Linear(400, 100, KEY, *how) for how in (["glorot"], ["glorot", 0.01], ["pytorch"]))
    variances = [glorot.weight.var(), head.weight.var(), pytorch.weight.var()]
    np.testing.assert_allclose(variances, [2 / 500, 0.02 / 500, 1 / 1200], rtol=0.03)
    assert not glorot.bias.any() and 0.04 < jnp.abs(pytorch.bias).max() <= 0.05


@pytest.mark.parametrize(("ours", "stock"), [(gelu, jax.nn.gelu), (standardize, jax.nn.standardize)])
def test_written_out_derivatives_equal_automatic_ones(ours, stock):
    x = 3 * jax.random.normal(KEY, (16,))
    for derivative in (lambda f: f, jax.jacrev, jax.hessian):
        np.testing.assert_allclose(derivative(ours)(x), derivative(stock)(x), atol=2e-5)


def test_layer_norm_by_hand():
    np.testing.assert_allclose(LayerNorm(2)(jnp.array([1.0, 5.0])), [-1, 1], atol=1e-6)


def test_distributions_agree_with_scipy_and_cool_to_their_mode():
    gaussian = Gaussian(jnp.array([1.0, -2.0]), jnp.log(jnp.array([0.5, 3.0])))
    assert gaussian.log_prob(jnp.zeros(2)) == pytest.approx(scipy.stats.norm([1, -2], [0.5, 3]).logpdf(0).sum())
    assert gaussian.sample(KEY, 0.0).tolist() == [1, -2]
    choices = Categorical(jnp.tile(jnp.log(jnp.array([0.25, 0.75])), (20000, 1)))
    np.testing.assert_allclose([choices.sample(KEY, t).mean() for t in (0.0, 0.5, 1.0)], [1, 0.9, 0.75], atol=0.01)
    assert choices.restrict(jnp.array([True, False])).sample(KEY).max() == 0


@pytest.mark.parametrize(("relative", "other"), [(True, [-1.0, 6.0]), (False, [1.0, 2.0])])
def test_guidance_moves_away_from_the_opposite_goal_or_from_staying_put(relative, other):
    actor = Actor(Spec(2, 3, goal_size=2, goal_offset=1.0, relative=relative), Architecture((8,)), KEY)
    obs, goal = jnp.array([1.0, 2.0]), jnp.array([3.0, -2.0])
    expected = 1.5 * actor(obs, goal).mean - 0.5 * actor(obs, jnp.array(other)).mean
    np.testing.assert_allclose(Guided(actor, 0.5)(obs, goal).mean, expected, atol=1e-6)
