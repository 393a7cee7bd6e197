import jax
import numpy as np
import pytest
from toys import episodes_of

from stitchrl.data import Dataset, Demonstrations, Goals, GoalTransitions, Transitions
from stitchrl.data.sampling import Table
from stitchrl.training.engine import KeyRandom

DRAWS = 100_000
COUNTING = episodes_of(np.arange(3000.0)[:, None], np.zeros((3000, 1)), 1000)  # An observation is its row.


@pytest.fixture(params=["numpy", "jax"])
def sample(request):
    def draw(sampler, dataset, discount=0.9):
        if request.param == "numpy":
            batch = next(sampler.batches(dataset, discount=discount))
        else:
            table, index = jax.device_put((Table.of(dataset), sampler.index(dataset)))
            batch = sampler.gather(table, sampler.draw(KeyRandom(jax.random.key(0)), index, discount), False)
        return jax.tree.map(lambda array: np.asarray(array).ravel(), batch)

    return draw


def ragged(final_observations):
    ends, terminated = np.array([3, 5, 9]), np.array([True, False, False])
    return Dataset(np.arange(9.0), np.arange(9.0), ends, terminated, ~terminated, np.arange(9.0), final_observations)


def steps_in(batch):
    return set(zip(batch.obs.tolist(), batch.next_obs.tolist(), batch.terminated.tolist(), strict=True))


def test_transitions_never_cross_a_reset(sample):
    inner = {(0, 1, False), (3, 4, False), (5, 6, False), (6, 7, False), (7, 8, False)}
    assert steps_in(sample(Transitions(1000), ragged(True))) == inner | {(1, 2, True)}
    # With no final observation, the terminating step is still learned from, and the truncated ones are not.
    assert steps_in(sample(Transitions(1000), ragged(False))) == inner | {(1, 2, False), (2, 2, True)}


def test_rows_are_uniform_and_rewards_are_transformed(sample):
    batch = sample(Transitions(DRAWS, reward_scale=10, reward_shift=-5), ragged(True))
    np.testing.assert_allclose(np.unique(batch.obs, return_counts=True)[1] / DRAWS, 1 / 6, atol=0.005)
    np.testing.assert_array_equal(batch.reward, 10 * batch.obs - 5)


def test_imitation_uses_every_logged_action_and_no_padding(sample):
    assert set(sample(Demonstrations(1000), ragged(False)).action) == set(range(9))
    assert set(sample(Demonstrations(1000), ragged(True)).action) == {0, 1, 3, 5, 6, 7}


def test_the_goal_mix_is_ogbenchs(sample):
    batch = sample(GoalTransitions(DRAWS), COUNTING)
    ahead, last = batch.value_goal - batch.obs, batch.obs // 1000 * 1000 + 998
    assert np.mean(ahead == 0) == pytest.approx(0.2, abs=0.006)
    assert np.mean(batch.value_goal // 1000 != batch.obs // 1000) == pytest.approx(0.3 * 2 / 3, abs=0.006)
    assert np.mean(ahead == 1) == pytest.approx(0.5 * 0.1, abs=0.004)
    assert np.mean(ahead == 11) == pytest.approx(0.5 * 0.1 * 0.9**10, abs=0.002)
    np.testing.assert_array_equal(batch.terminated, ahead == 0)
    np.testing.assert_array_equal(batch.reward, np.where(ahead == 0, 0, -1))
    assert not (batch.value_goal % 1000 == 999).any()
    assert ((np.minimum(batch.obs + 1, last) <= batch.actor_goal) & (batch.actor_goal <= last)).all()
    assert np.mean((batch.actor_goal - batch.obs) / (last - batch.obs + 1)) == pytest.approx(0.5, abs=0.005)


def test_a_horizon_replaces_the_discount(sample):
    batch = sample(GoalTransitions(DRAWS, actor_goals=Goals(geometric=True, horizon=30)), COUNTING)
    assert np.mean((batch.actor_goal - batch.obs)[batch.obs % 1000 < 500]) == pytest.approx(30, abs=0.5)


@pytest.mark.parametrize("random", [0.0, 1.0])
def test_a_waypoint_stops_at_a_goal_that_is_on_the_way(sample, random):
    batch = sample(GoalTransitions(DRAWS, actor_goals=Goals(random=random), subgoal_steps=25), COUNTING)
    np.testing.assert_array_equal(batch.subgoal, np.minimum(batch.obs + 25, batch.obs // 1000 * 1000 + 998))
    np.testing.assert_array_equal(
        batch.waypoint, batch.subgoal if random else np.minimum(batch.subgoal, batch.actor_goal)
    )
