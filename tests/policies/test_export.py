"""ONNX Runtime against the policy itself. Every algorithm's turn is in the battery."""

import jax.numpy as jnp
import numpy as np
import pytest
from toys import TINY, assert_exports, episodes_of

import stitchrl
from stitchrl import UserError
from stitchrl.policies.export.graph import Graph, Tensor

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("algorithm", ["gcbc", "hiql", "iql"])
@pytest.mark.thorough
def test_several_masked_choices_with_a_history(algorithm):
    actions = RNG.integers([3, 2], size=(120, 2))
    extras = {"action_mask": np.ones((120, 5), bool)}
    data = episodes_of(RNG.normal(size=(120, 3)), actions, 20, np.ones(120), extras=extras)
    stitchrl.train(algorithm, data, history=2, steps=10, lr=0.01, out="run", **TINY)
    assert_exports("run", data, mask=np.array([False, True, True, True, True]))


@pytest.mark.parametrize("encoder", ["impala_small", "patches", "nature"])
def test_images_with_vectors_and_stacked_frames(encoder):
    observations = {"camera": RNG.integers(256, size=(40, 36, 36, 3), dtype=np.uint8), "arm": RNG.normal(size=(40, 2))}
    data = episodes_of(observations, RNG.uniform(-1, 1, (40, 2)), 10)
    stitchrl.train("bc", data, steps=1, out="run", **{"pixels.encoder": encoder, "pixels.frames": 2}, **TINY)
    assert_exports("run", data)


def test_what_cannot_be_exported_is_named(maze):
    stitchrl.train("gcivl", maze, steps=1, env="none", out="run", **TINY, **{"planner.states": 20})
    with pytest.raises(UserError, match="planner searches a graph"):
        stitchrl.export(stitchrl.load_policy("run", plan=True), "policy.onnx")
    with pytest.raises(UserError, match="Python code of its own"):
        stitchrl.export(lambda obs: obs, "policy.onnx")
    with pytest.raises(UserError, match="JAX's 'sort'"):
        Graph().call(jnp.sort, Tensor("x", (3,), np.float32))
