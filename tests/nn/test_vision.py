import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, random

from stitchrl.nn import vision

RNG = np.random.default_rng(0)


def value_and_gradients(function, *inputs):
    def both(*inputs):
        value, back = jax.vjp(function, *inputs)
        return value, back(jnp.sin(jnp.arange(value.size, dtype=float)).reshape(value.shape))

    return jax.jit(both)(*inputs)


def assert_close(first, second):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4, rtol=1e-4), first, second)


@pytest.mark.parametrize("shape", [(2, 8, 6, 3), (1, 7, 10, 2)])
def test_pooling_and_its_gradient_equal_xlas_own_even_among_ties(shape):
    def theirs(x):
        return lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")

    x = RNG.integers(-3, 0, shape).astype(np.float32)
    assert_close(value_and_gradients(vision.max_pool, x), value_and_gradients(theirs, x))


def test_a_convolutions_gradients_equal_the_automatic_ones():
    inputs = RNG.standard_normal((2, 5, 7, 3), np.float32), RNG.standard_normal((3, 3, 3, 4), np.float32)
    assert_close(value_and_gradients(vision.convolve, *inputs), value_and_gradients(vision._correlate, *inputs))


def test_a_batch_in_parts_equals_its_rows_alone(monkeypatch):
    monkeypatch.setattr(vision, "CPU_PIXELS", 2 * 81)
    encoder = jax.jit(lambda key: vision.make_encoder((2, 9, 9, 1), 2, "impala_debug", key))(random.key(0))
    obs, goal, see = *RNG.random((2, 5, 162), np.float32), jax.jit(vision.see)
    assert_close(see(encoder, obs, goal[:1]), np.stack([see(encoder, row, goal[0]) for row in obs]))


def test_the_encoder_of_the_presets_has_as_many_weights_as_ogbenchs():
    shapes = jax.eval_shape(lambda: vision.make_encoder((1, 64, 64, 3), 2, "impala_small", random.key(0)))
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes)) == 1_105_488


def test_a_shift_moves_every_frame_of_a_row_alike_and_repeats_the_edge():
    frames = np.arange(2 * 2 * 4 * 4, dtype=np.float32).reshape(2, 2, 4, 4)
    moved = vision.shifted(frames.reshape(2, -1), (2, 4, 4, 1), np.array([[1, -2], [0, 0]])).reshape(frames.shape)
    np.testing.assert_array_equal(moved, [frames[0][:, [1, 2, 3, 3]][:, :, [0, 0, 0, 1]], frames[1]])


@pytest.mark.parametrize(("side", "size", "stride"), [(84, 8, 4), (21, 4, 2), (11, 3, 1)])
def test_a_product_over_patches_is_a_strided_convolution(side, size, stride):
    rng, reach = np.random.default_rng(0), size // stride
    x, kernel = rng.random((2, side, side, 3), "f"), rng.random((size, size, 3, 5), "f")
    expected = jax.lax.conv_general_dilated(
        x, kernel, (stride,) * 2, "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
    weight = kernel.reshape(reach, stride, reach, -1).swapaxes(1, 2).reshape(-1, 5)
    np.testing.assert_allclose(vision._patches(x, size, stride) @ weight, expected, rtol=1e-4)


def test_a_shift_moves_the_images_among_named_fields_and_nothing_else():
    rows, shifts = np.random.default_rng(0).random((2, 2, 3 + 64), "f"), np.array([[1, 0], [0, -2]])
    moved = vision.shifted(rows.reshape(2, -1), (2,), shifts, ((3,), (8, 8, 1))).reshape(rows.shape)
    np.testing.assert_array_equal(moved[..., :3], rows[..., :3])
    np.testing.assert_array_equal(moved[..., 3:], vision.shifted(rows[..., 3:], (2, 8, 8, 1), shifts))
