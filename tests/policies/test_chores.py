from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from toys import TINY_FLAGS, episodes_of

import stitchrl
from stitchrl.data import GoalTransitions, things
from stitchrl.policies import Policy, View, chores, saving
from stitchrl.workflows.goal_columns import GRIP
from stitchrl.workflows.train import rehearse

LOCK, DRAWER, X, Y = 1, 2, 3, 4
PERIOD = 20


def table_top(episodes=60, changes=12):
    """Columns: a restless hand, a lock, a drawer that moves only while unlocked, a block's place and turn, a spring."""
    rng, rows = np.random.default_rng(0), []
    for _ in range(episodes):
        now = np.array([rng.integers(2), rng.integers(2), *rng.uniform(-1, 1, 2), rng.uniform(0, 6)])
        for _ in range(changes):
            then, kind = now.copy(), rng.integers(2 if now[0] else 3)
            if kind == 0:
                then[0] = 1 - now[0]
            elif kind == 1:
                then[2:] = *rng.uniform(-1, 1, 2), rng.uniform(0, 6)
            else:
                then[1] = 1 - now[1].round() + rng.normal(0, 0.01)
            for step in range(PERIOD):  # It moves in steps 11 to 14.
                lock, *places, turn = now + np.clip((step - 10) / 4, 0, 1) * (then - now)
                rows.append([rng.normal(), round(lock), *places, np.cos(turn), np.sin(turn), step == 12])
            now = then
    return episodes_of(np.float32(rows), rng.uniform(-1, 1, (len(rows), 1)).astype(np.float32), changes * PERIOD)


@pytest.fixture(scope="module")
def data():
    return table_top()


def test_things_are_the_columns_that_stay_where_they_are_put(data):
    found = things.find(data)
    assert (found.columns, found.owner.tolist()) == ((LOCK, DRAWER, X, Y), [0, 1, 2, 2])
    assert found.switch.tolist() == [True, False, False, False]


def test_a_wanderer_has_no_things():
    cells = (np.random.default_rng(0).choice([-1, 0, 1], 40_000, p=[0.48, 0.04, 0.48]).cumsum()) % 40
    walk = np.eye(40, dtype=np.float32)[cells]
    assert things.find(episodes_of(walk, walk[:, :1], 100)).columns == ()


def test_a_goal_is_how_things_lie_after_their_next_change(data):
    sampler = GoalTransitions(4000, one_change=True)
    rows = sampler.draw(np.random.default_rng(0), sampler.index(data), 0.99)
    early = rows["obs"] % PERIOD < 10
    period_end = rows["obs"][early] // PERIOD * PERIOD + PERIOD - 1
    same = data.observations[rows["actor_goal"][early], 1:5] == data.observations[period_end, 1:5]
    assert same.all(1).mean() > 0.98  # A block that hardly moved was no change.
    assert (rows["actor_goal"] - rows["obs"]).max() < PERIOD  # The wait through such a move led to nothing.


def test_networks_see_the_gap_from_the_hand_to_a_thing_and_to_its_goal(data):
    obs = data.observations.copy()
    moving = np.roll(np.diff(obs[:, X], prepend=0) != 0, -1) | (np.diff(obs[:, X], prepend=0) != 0)
    obs[moving, 0] = (obs[moving, X] - 1) / 2  # The hand has its own units.
    job = rehearse("auto", replace(data, observations=obs), {}, plan=True, holdout=0)
    assert [grip[:2] for grip in job.spec.grips] == [(X, 0)]
    now, goal = np.float32([[-0.25, 0, 0, 0.5, 0, 1, 0, 0], [9, 0, 0, 0.6, 0, 1, 0, 0]])
    gaps = job.spec.join(job.units.obs(now), job.units.obs(goal))[-2:]
    np.testing.assert_allclose(gaps, [0, 2 * np.tanh(GRIP * 0.1 / obs[:, X].std())], atol=0.01)


class Wishing(Policy):
    fields = property(lambda _: {"": (8,)})

    def step(self, memory, view, keys):
        return view.goal, memory, {}


def test_it_unlocks_the_drawer_and_locks_it_again_and_moves_one_thing_at_a_time(data, optimised):
    policy = chores.arrange(Wishing(), data)
    obs, goal = np.float32([[0, 1, 0, -0.5, 0.5, 1, 0, 0]]), np.float32([[0, 1, 1, 0.7, -0.2, 0, 1, 0]])
    memory, done = policy.start(1), []
    for _ in range(30):
        wish, memory, _ = policy.step(memory, View(obs, goal), np.zeros((1, 2), np.uint32))
        done += [tuple(moved)] if len(moved := np.flatnonzero(np.abs(wish - obs)[0] > 0.05)) else []
        obs = wish
    assert [x for x in done if x != (X, Y)] == [(LOCK,), (DRAWER,), (LOCK,)] and len(done) == 4
    np.testing.assert_allclose(obs[0, 1:5], goal[0, 1:5], atol=0.05)


@pytest.mark.parametrize("shape", [(2, 3), (3, 3), (1, 5)])
def test_the_fewest_flips_are_those_of_a_full_search(shape):
    cells = np.array(list(np.ndindex(shape)))
    flips, fewest = np.abs(cells[:, None] - cells).sum(2) <= 1, {}
    for pressed in product((0, 1), repeat=len(cells)):
        wrong = tuple(np.array(pressed) @ flips % 2)
        fewest[wrong] = min(fewest.get(wrong, 99), sum(pressed))
    assert chores.flip_counter(flips)(np.array(list(fewest), bool)).tolist() == list(fewest.values())


def test_auto_plans_changes_and_the_planned_policy_is_saved_whole(cli, data, tmp_path, optimised):
    settings = rehearse("auto", data, {}, plan=True).record["settings"]
    assert settings["batch.one_change"] and settings["planner.graph"] == "changes"
    stitchrl.train("auto", data, plan=True, steps=2, hidden=(8,), holdout=0, out="run")
    saving.save(policy := stitchrl.load_policy("run", plan=True, dataset=data), tmp_path / "planned.safetensors")
    pair = data.observations[:2], data.observations[500:502]
    np.testing.assert_array_equal(stitchrl.load_policy(tmp_path / "planned.safetensors")(*pair), policy(*pair))


def test_data_without_things_is_refused(cli, maze):
    cli("train", "gcbc", maze, "--batch.one-change", "true", *TINY_FLAGS).refused("batch.one_change", "shows none")
    cli("train", "gcbc", maze, "--plan", "--planner.graph", "changes", *TINY_FLAGS).refused("planner.graph", "none")
