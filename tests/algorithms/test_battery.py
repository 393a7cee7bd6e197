"""What every algorithm must satisfy."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import CELLS, contents, corridor

import stitchrl
from stitchrl import settings
from stitchrl.algorithms import ALGORITHMS, Spec
from stitchrl.policies.learned import Units
from stitchrl.training.engine import SAMPLE, UPDATE, Engine, key_for

DATA = replace(corridor(), rewards=np.random.default_rng(0).normal(size=6000))
SMALL = {
    "hidden": (8,),
    "batch.size": 16,
    "latent_size": 8,
    "const_std": False,
    "actor_dropout": 0.1,
    "schedule_steps": 50,
}


@pytest.fixture(scope="module", params=ALGORITHMS)
def engine(request):
    algorithm = settings.replace(ALGORITHMS[request.param](), SMALL)
    units = Units(np.zeros(CELLS, np.float32), np.ones(CELLS, np.float32), DATA.action_space)
    return Engine(algorithm, Spec(CELLS, 1, goal_size=CELLS * algorithm.batch.has_goals), DATA, units, "float32")


def assert_close(first, second):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-5, rtol=1e-3), first, second)


def test_the_compiled_loop_equals_single_updates(engine):
    @jax.jit
    def update(state, step):
        batch = engine.gather(engine.data, engine.draw(engine.data, key_for(3, SAMPLE, step)))
        return engine.update(state, batch, key_for(3, UPDATE, step))[0]

    state = engine.init(3).state
    for step in range(5):
        state = update(state, step)
    assert_close(engine.advance([engine.init(3)], [3], 0, 5)[0].state, state)


def test_seeds_trained_together_equal_separate_runs(engine):
    together = engine.advance([engine.init(0), engine.init(1)], [0, 1], 0, 5)
    assert_close(together, [engine.advance([engine.init(seed)], [seed], 0, 5)[0] for seed in (0, 1)])
    assert together[0].totals != together[1].totals


def test_float_settings_can_be_vmapped(engine):
    key, state = jax.random.key(0), engine.init(0).state
    batch = engine.gather(engine.data, engine.draw(engine.data, key))
    variants = [engine.algorithm, replace(engine.algorithm, lr=0.01)]
    update = jax.jit(lambda algorithm: algorithm.update(state, batch, key)[0])
    swept = jax.vmap(update)(jax.tree.map(lambda *floats: jnp.array(floats), *variants))
    assert_close(jax.tree.map(lambda leaf: leaf[1], swept), update(variants[1]))


def test_a_resumed_run_equals_an_unbroken_one_bit_for_bit(engine):
    options = {"env": "none", "log_every": 8}
    stitchrl.train(engine.algorithm, DATA, steps=30, out="whole", **options)
    for steps in (11, 30):
        stitchrl.train(engine.algorithm, DATA, steps=steps, out="parts", **options)
    assert contents("parts") == contents("whole")
