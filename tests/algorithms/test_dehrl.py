"""DEHRL's parts by hand, and its skills on a plane."""

from pathlib import Path

import jax
import numpy as np
import pytest
from pytest import approx
from toys import assert_exports, contents

import stitchrl
from stitchrl import settings
from stitchrl.algorithms import DEHRL, Rollout, Spec
from stitchrl.algorithms.hierarchy.bounty import Bounty, Change
from stitchrl.algorithms.hierarchy.levels import bounties
from stitchrl.algorithms.hierarchy.slicing import steps_of
from stitchrl.policies.base import View, make_keys
from stitchrl.training.engine import Engine
from stitchrl.workflows import configure

PLANE = {"preset": "quick", "hidden": (16,), "model_width": 16, "lr": 0.01, "model_lr": 0.005, "eval_episodes": 2}
PLANE |= {"top_hold": 1, "eval_every": 0, "batch_size": 256, "batch.envs": 32, "batch.length": 16, "log_every": 2048}


def test_the_distances_and_the_clipping():
    predicted, own = Change(np.float32([[3, 4], [0, 1], [6, 8]]), np.float32([[0, 0], [1, 1], [0.5, 0]])), np.eye(3)[1]
    still = Change(np.zeros(2), np.zeros(2))
    assert Bounty(2.0).raw(still, predicted._replace(picture=None), own) == 10
    assert Bounty(combine="sum").raw(still, predicted._replace(picture=None), own) == 15
    assert [Bounty(distance=x, combine="sum").raw(still, predicted, own) for x in ("l1", "l1_mass_center")] == [
        0.25,
        16.25,
    ]
    moved = np.zeros((4, 4))
    moved[1, 0], moved[1, 3] = -1, 1  # One white pixel goes three to the right, against sixteen of grey.
    assert Bounty().change(moved.ravel(), (1, 4, 4, 1)).place == approx([0, 3 / 16])
    forms = {"none": [1, 5], "linear": [-2, 2], "relu": [0, 2], "u": [0, 1], "shrink_relu": [-1, 2]}
    assert {x: Bounty(clipping=x).paid(np.float32([1, 5]), 3.0).tolist() for x in forms} == forms


def rollout(ages, ended):
    places = np.arange(len(ages) + 1, dtype=np.float32)[:, None, None]
    extras = {"age": np.float32(ages)[:, None], "skills": np.zeros((len(ages), 1, 2), np.float32)}
    flags = np.isin(np.arange(len(ages)), ended)[:, None]
    return jax.device_put(Rollout(places[:-1], places[:-1], 0 * flags, places[1:], flags, flags, extras))


@pytest.mark.parametrize(("extend", "expected"), [(0, [0, 0, 3, 0, 0, 0, 0, 3, 0]), (2, [1, 0, 3, 1, 0, 1, 0, 3, 1])])
def test_a_rollout_is_sliced_at_each_episodes_own_intervals_and_paid_at_their_ends(extend, expected):
    """An interval is three frames, each of which moves by 1. The first frame closes one from an earlier rollout."""
    batch = rollout([2, 0, 1, 2, 0, 1, 0, 1, 2, 0], ended=[5])
    own, above = steps_of(batch, 1), steps_of(batch, 3)
    found = [x[:4, 0].tolist() for x in above[:4]]
    assert found == [[1, 4, 6, 9], [3, 5, 8, 9], [True, False, True, False], [True, True, True, False]]
    algorithm = DEHRL((2,), (3,), bounty=Bounty(extend=extend), hidden=(4,), model_width=4)
    state = jax.tree.map(
        lambda x: np.zeros(x.shape, x.dtype), jax.eval_shape(lambda: algorithm.init(Spec(1, 1), jax.random.key(0)))
    )
    assert (
        jax.jit(lambda: bounties(algorithm.policy(state), algorithm.bounty, batch, 0, own, above, None)[0].reward)()[
            1:, 0
        ].tolist()
        == expected
    )


def spread(run):
    """The least distance between the mean moves of two sub-policies in three steps. Four of them can be 6 apart."""
    policy, envs = stitchrl.load_policy(run), stitchrl.make_vector_env("explore2d-continuous-v0", 256)
    obs, skills = envs.reset(seed=0)[0], np.float32(np.outer(np.arange(256) // 64, [1, 0]))
    memory = {"hierarchy.age": np.ones(256, np.float32), "hierarchy.skills": skills}
    for step in range(3):
        actions, memory, _ = policy.step(memory, View(obs), make_keys(np.arange(256), step))
        obs = envs.step(actions)[0]
    means = obs.reshape(4, 64, 2).mean(1)
    return np.sort(np.linalg.norm(means - means[:, None], axis=-1).ravel())[4]


def test_sub_policies_become_distinct_with_the_bounty_and_not_without_it(monkeypatch, cli):
    compiled, run = {}, Engine.run
    with monkeypatch.context() as patch:  # The resumed run borrows the unbroken one's programs.
        patch.setattr(Engine, "run", lambda self, *args, **more: run(compiled.setdefault(0, self), *args, **more))
        for steps, out in ((40_000, "whole"), (10_013, "parts"), (40_000, "parts")):
            stitchrl.train("dehrl", "explore2d-continuous-v0", steps=steps, out=out, **PLANE)
    assert contents("parts") == contents("whole")
    unpaid = stitchrl.train("dehrl", "explore2d-continuous-v0", steps=40_000, **PLANE, **{"bounty.scale": 0})
    assert spread("whole") > 4 and spread(unpaid) < 1
    data = stitchrl.collect_dataset("whole", episodes=20, out="explored.hdf5")
    assert np.median(np.hypot(*data.observations[data.ends - 1].T)) > 9  # Random actions get about 4 away.
    policy = stitchrl.load_policy("whole")
    stitchrl.policies.saving.save(
        type(policy)(**vars(policy) | {"temperature": 0.0}), Path("whole/seed-0/policy.safetensors")
    )
    assert_exports("whole", data)
    shown = cli("skills", "whole", "--episodes", 50, "--video", "--json").json
    assert [Path(file).name for file in shown["files"]] == [
        "curves.png",
        "outcomes.png",
        "positions.png",
        "episode.mp4",
    ]


def test_the_mask_keeps_the_agent_and_drops_the_distractors():
    import optax

    from stitchrl.algorithms import Trainable
    from stitchrl.algorithms.hierarchy import models
    from stitchrl.nn.skills import InverseMask

    rng, count = np.random.default_rng(0), 2000
    ways, frames = rng.integers(2, size=count), np.zeros((2, count, 14, 14), np.float32)
    row, column = 2 * rng.integers(7, size=(2, count))
    for time in range(2):
        frames[time, np.arange(count), *rng.integers(14, size=(2, count))] = 0.4
        frames[time, np.arange(count), row, column + (ways == time)] = 1
    rows, adam = jax.device_put((*frames.reshape(2, count, -1), np.eye(2, dtype=np.float32)[ways])), optax.adam(0.01)

    @jax.jit
    def moves(key):
        mask = Trainable.of(InverseMask(Spec(196, 2, True, image=(1, 14, 14, 1)), (16,), key), adam)
        return models.descend(mask, adam, models.mask_loss, rows, 32, 6, key)[0].net.moves(*rows)

    shifts = [196 * Bounty().change(x, (1, 14, 14, 1)).place for x in (moves(jax.random.key(0)), rows[1] - rows[0])]
    right = [np.mean(np.abs(shift - np.outer(2 * ways - 1, [0, 1])).max(1) < 0.2) for shift in shifts]
    assert right[0] > 0.9 and right[1] < 0.1


@pytest.mark.thorough
def test_images_the_mask_and_the_switching_mode_train_the_parts_in_turn():
    algorithm = settings.replace(
        configure.resolve(configure.choose("dehrl"), "gridworld-v0", "quick", {})[0],
        {"mode": "switch", "bounty.distance": "l1_mass_center", "bounty.baseline": "all", "mask_values": False},
    )
    spec = Spec(196, 5, True, image=(1, 14, 14, 1), encoder="patches")
    batch = rollout(np.arange(8) % 4, ended=[])._replace(action=np.zeros((8, 1), int), reward=np.ones((8, 1)))
    pictures = np.random.default_rng(0).random((9, 1, 196), np.float32)
    extras = batch.extras | {"drawn": batch.action, "log_probs": np.full((8, 1, 2), -1.6)}
    batch, update = batch._replace(obs=pictures[:-1], next_obs=pictures[1:], extras=extras), jax.jit(algorithm.update)
    state, moved = jax.jit(algorithm.init, static_argnums=0)(spec, jax.random.key(0)), []
    for step in range(algorithm.warmup_updates + 2):
        before, state = state, update(state, batch, jax.random.key(step))[0]
        biases = [
            (x.levels[0].net.actor.layers[-1].bias, x.models[0].net.bounty.weight, x.models[0].net.embedding)
            for x in (before, state)
        ]
        moved.append([bool((old != new).any()) for old, new in zip(*biases, strict=True)])
    assert moved[:2] == [[False, False, True], [False, True, True]]
    assert moved[-2:] == [[True, False, False], [False, True, True]]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("overcooked-level2-fix-v0", "--intervals", 4), ("(5, 5)", "(4,)", "same length")),
        (("overcooked-level1-fix-v0", "--bounty.distance", "mass_center"), ("mass_center does not fit vectors",)),
        (("gridworld-v0", "--bounty.distance", "l2"), ("l2 does not fit images",)),
        (("explore2d-v0", "--bounty.columns", 0, 2), ("bounty.columns",)),
        (("explore2d-v0", "--inverse-mask"), ("needs images",)),
        (("explore2d-v0", "--batch.length", 64), ("at least 128",)),
        (("overcooked-level0-random-v0",), ("Did you mean",)),
    ],
)
def test_bad_settings_are_refused_before_training(cli, arguments, words):
    cli("train", "dehrl", *arguments).refused(*words)
    assert not Path("runs").exists()


def test_it_needs_a_simulator(cli, maze):
    cli("train", "dehrl", maze).refused("learns only in an environment")
