"""Settings that change what any algorithm sees or hands over."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from toys import TINY, contents, corridor

import stitchrl
from stitchrl.workflows.goal_columns import goal_columns

RNG = np.random.default_rng(0)
# Noise, a slow drift, something that is moved every other step, and a constant.
COLUMNS = RNG.normal(size=6000), np.arange(6000.0), np.repeat(RNG.normal(size=3000), 2), np.ones(6000)
DATA = replace(corridor(), observations=np.stack(COLUMNS, 1))


@pytest.mark.parametrize(("slow", "still", "kept"), [(0, 0, ()), (0.5, 0, (1,)), (0, 0.4, (2,)), (2, 0, (0, 1, 2))])
def test_goals_keep_the_columns_that_are_slow_or_often_still(slow, still, kept):
    assert goal_columns(DATA, slow, still) == kept


def test_a_policy_ignores_the_other_columns_of_its_goal():
    run = stitchrl.train("gcbc", DATA, steps=1, still_goals=0.4, goal_offset=1, **TINY)
    policy, obs = stitchrl.load_policy(run), np.zeros(4)
    assert run.transforms["goals"] == "only columns 2"
    assert policy(obs, [0, 0, 1, 0]) == policy(obs, [5, 5, 1, 5]) != policy(obs, [0, 0, 2, 0])
    with pytest.raises(stitchrl.UserError, match="No column"):
        stitchrl.train("gcbc", DATA, still_goals=0.9)


def test_an_averaged_policy_is_the_running_mean_of_the_plain_ones_and_resumes():
    options = TINY | {"lr": 0.1, "eval_every": 1, "snapshots": True}
    stitchrl.train("gcbc", corridor(), steps=3, out="plain", **options)
    for out, steps in (("whole", 3), ("parts", 2), ("parts", 3)):
        stitchrl.train("gcbc", corridor(), steps=steps, average_steps=2, out=out, **options)
    assert contents("parts") == contents("whole")
    plain = [stitchrl.load_policy(f"plain/seed-0/snapshots/step-{n:09}.safetensors").controller for n in (1, 2, 3)]
    expected = jax.tree.map(lambda a, b, c: a / 4 + b / 4 + c / 2, *plain)
    mean = stitchrl.load_policy("whole").controller
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), mean, expected)
