import numpy as np
import pytest
from pytest import approx

from stitchrl import UserError
from stitchrl.data.spaces import Box, Discrete, MultiDiscrete
from stitchrl.policies import View, make_keys
from stitchrl.policies.foreign import Chances, Uniform

SEEDS = np.arange(20_000)
BOX, CHANCES = Uniform(Box((0.0, -3.0), (1.0, 3.0))), Chances(lambda obs: np.array([0.2, 0, 0.8]), Discrete(3, 5))


def draws(policy, seeds, step=0):
    return policy.step({}, View(np.zeros((len(seeds), 1))), make_keys(seeds, step))[0]


@pytest.mark.parametrize("policy", [BOX, CHANCES, Uniform(Discrete(4)), Uniform(MultiDiscrete((3, 4), (0, 1)))])
def test_a_random_action_depends_on_its_own_key_alone(policy):
    some = SEEDS[99:0:-3]
    np.testing.assert_equal(draws(policy, some), draws(policy, SEEDS[:100])[some])


def test_draws_have_their_distribution_and_are_independent_across_columns_steps_and_seeds():
    first, later = draws(BOX, SEEDS), draws(BOX, SEEDS, 1)
    assert np.quantile(first[:, 1], [0, 0.25, 0.5, 1]) == approx([-3, -1.5, 0, 3], abs=0.07)
    assert np.corrcoef(np.hstack([first, later, draws(BOX, SEEDS + 1)]).T) == approx(np.eye(6), abs=0.03)
    assert np.bincount(draws(CHANCES, SEEDS[:5000]) - 5) / 5000 == approx([0.2, 0, 0.8], abs=0.02)
    with pytest.raises(UserError, match="infinite"):
        Uniform(Box((0.0,), (np.inf,)))
