"""Training from images, and from observations that stay on disk."""

import tracemalloc
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
from toys import CELLS, contents, corridor, episodes_of

import stitchrl
from stitchrl import machine, settings
from stitchrl.algorithms import ALGORITHMS, Spec
from stitchrl.data import cache, io
from stitchrl.nn import Linear
from stitchrl.policies import View
from stitchrl.policies.learned import Units
from stitchrl.training import streaming
from stitchrl.training.engine import Engine

PICTURES = np.zeros((CELLS, 32, 32, 1), np.uint8)  # A bright band for each cell.
for cell, picture in enumerate(PICTURES):
    picture[:, 4 + 4 * cell : 8 + 4 * cell] = 255
STARTS, GOALS = np.nonzero(1 - np.eye(CELLS))
FAST = {"hidden": (32,), "batch_size": 32, "lr": 1e-3, "precision": "float32", "pixels_encoder": "patches"}


def pictured(dataset):
    return replace(dataset, observations=PICTURES[dataset.observations.argmax(1)])


def engine_for(algorithm, data, frames=1, **more):
    discrete, size = data.actions.dtype.kind != "f", frames * 32 * 32
    spec = Spec(size, data.action_space.size, discrete, size * algorithm.batch.has_goals)
    units = Units(np.zeros(1, np.float32), np.ones(1, np.float32), data.action_space)
    return Engine(
        algorithm, replace(spec, image=(frames, 32, 32, 1), encoder="patches"), data, units, "float32", **more
    )


@pytest.mark.parametrize("name", [name for name, cls in ALGORITHMS.items() if getattr(cls, "takes_images", True)])
def test_no_algorithm_that_takes_images_gives_them_to_a_dense_layer(name):
    algorithm = settings.replace(ALGORITHMS[name](), {"hidden": (8,), "schedule_steps": 9, "batch.size": 4})
    data = pictured(replace(corridor(getattr(algorithm, "actions", "") == "discrete", 1), rewards=np.ones(60)))
    state = engine_for(algorithm, data, frames=3).shapes.state  # This also traces its updates.
    layers = [x for x in jax.tree.leaves(state, lambda x: isinstance(x, Linear)) if isinstance(x, Linear)]
    assert max(layer.weight.shape[-2] for layer in layers) == 1024  # The encoder's own. An observation has 3,072.


@pytest.mark.parametrize(("name", "encoder"), [("gcbc", "impala_debug"), ("gcivl", "patches")])
@pytest.mark.thorough
def test_pictures_of_a_random_walk_teach_the_way_along_a_corridor(name, encoder, optimised):
    near = {"batch.actor_goals.geometric": True, "batch.actor_goals.horizon": 2, "pixels_encoder": encoder}
    run = stitchrl.train(name, pictured(corridor(True)), steps=400, **FAST | near)
    assert run.transforms["observations"] == "obs / 255"
    assert ((stitchrl.load_policy(run)(PICTURES[STARTS], PICTURES[GOALS]) > 0) != (GOALS > STARTS)).sum() <= 2


def test_stacked_frames_show_a_policy_which_way_it_came(optimised):
    cells = corridor().observations.argmax(1).reshape(-1, 60)
    came = np.sign(np.diff(cells, axis=1, prepend=cells[:, :1])).ravel() + 1
    data = episodes_of(PICTURES[cells.ravel()], came, 60)
    policy = stitchrl.load_policy(stitchrl.train("bc", data, steps=400, pixels_frames=2, **FAST))
    memory, answers = policy.start(1), []
    for cell in (3, 4, 3, 2, 3):
        action, memory, _ = policy.step(memory, View(PICTURES[cell][None]), np.zeros((1, 2), np.uint32))
        answers.append(int(action[0]) - 1)
    assert answers == [0, 1, -1, -1, 1]


def test_whole_batches_are_shifted_and_a_row_and_its_goals_alike():
    dot = np.zeros((120, 32, 32, 1), np.uint8)
    dot[:, 10, 20] = 1
    algorithm = settings.replace(ALGORITHMS["gcbc"](), {"batch.size": 16})
    engine = engine_for(algorithm, replace(corridor(episodes=2), observations=dot), shift_probability=0.5)
    sample = jax.jit(jax.vmap(lambda key: engine.gather(engine.data, engine.draw(engine.data, key))))
    batches = sample(jax.random.split(jax.random.key(0), 100))
    np.testing.assert_array_equal(batches.obs, batches.actor_goal)
    rows, columns = np.divmod(np.argmax(batches.obs, -1), 32)
    assert (set(rows.ravel().tolist()), set(columns.ravel().tolist())) == (set(range(7, 14)), set(range(17, 24)))
    assert (rows == 10).all(1).mean() == pytest.approx(0.5, abs=0.15)


def test_a_run_from_disk_equals_one_in_memory(monkeypatch, capsys):
    monkeypatch.setattr(cache, "MIN_BYTES", 1000)
    monkeypatch.setattr(streaming, "PAGE_BYTES", 3 * 32 * 4 * 2 * 1024)  # Three updates.
    io.write(replace(pictured(corridor(episodes=9)), validation=pictured(corridor(episodes=2))), Path("x.npz"))
    options = FAST | {"seeds": 2, "log_every": 6, "pixels_frames": 2, "pixels_shift_probability": 0.5}
    stitchrl.train("gcbc", "x.npz", steps=11, out="memory", **options)
    assert "from disk" not in capsys.readouterr().err
    monkeypatch.setattr(machine, "memory", lambda: 1e6)
    stitchrl.train("gcbc", "x.npz", steps=11, out="disk", **options)
    assert "from disk" in capsys.readouterr().err
    assert contents("disk") == contents("memory")


def test_a_big_array_is_unpacked_without_passing_through_memory(monkeypatch, tmp_path):

    monkeypatch.setenv("STITCHRL_HOME", str(tmp_path))
    monkeypatch.setattr(cache, "MIN_BYTES", 1 << 20)
    io.write(data := pictured(corridor(episodes=400)), Path("x.npz"))
    tracemalloc.start()
    read, peak = io.read(Path("x.npz")), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < data.observations.nbytes / 4 and not list(tmp_path.rglob(".partial*"))
    np.testing.assert_array_equal(read.observations, data.observations)


def test_memory_is_the_tightest_limit_of_any_enclosing_group(monkeypatch, tmp_path):
    (tmp_path / "memory.max").write_text("12345\n")
    monkeypatch.setattr(machine, "GROUPS", [("", str(tmp_path), "memory.max")])
    assert machine.memory() == 12345
    (tmp_path / "memory.max").write_text("max\n")
    assert machine.memory() > 1e9


@pytest.mark.parametrize(
    ("algorithm", "options", "message"),
    [
        ("bcq", {}, "vectors only.*These fit: gcbc"),
        ("gcivl", {"plan": True}, "--plan takes vectors"),
        ("iql", {"online_steps": 5}, "--online-steps takes vectors"),
        ("gcbc", {"pixels_encoder": "resnet"}, "impala_small"),
        ("gcbc", {"pixels_frames": 0}, "from 1 to 16"),
    ],
)
def test_what_cannot_be_done_with_images_is_refused(algorithm, options, message):
    with pytest.raises(stitchrl.UserError, match=message):
        stitchrl.train(algorithm, pictured(replace(corridor(episodes=1), rewards=np.ones(60))), **options)


@pytest.mark.thorough
def test_two_cameras_and_a_vector_each_decide_one_action(optimised):
    rng = np.random.default_rng(0)
    left, right, dial = rng.integers(CELLS, size=600), rng.integers(CELLS, size=600), rng.uniform(900, 1100, (600, 1))
    seen = {"camera/left": PICTURES[left], "dial": dial, "right": PICTURES[right].swapaxes(1, 2)[..., 0]}
    actions = np.column_stack([left / CELLS, (dial - 1000) / 200, -right / CELLS]).astype(np.float32)
    data = stitchrl.data.Dataset(seen, actions, np.arange(1, 601), np.ones(600, bool), np.zeros(600, bool))
    errors = [
        np.abs(stitchrl.load_policy(stitchrl.train("bc", data, **FAST | more))(seen) - actions).mean(0)
        for more in ({"steps": 500}, {"steps": 1, "pixels_frames": 2, "pixels_shift_probability": 1, "memory_gb": 1e-6})
    ]
    assert errors[0].max() < 0.06 < errors[1].min()
