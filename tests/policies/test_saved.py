import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from toys import ROOT, TINY, TINY_FLAGS, episodes_of, save_hdf5, table

import stitchrl
from stitchrl import tensors
from stitchrl.policies import saving

OWN_LAYER = """
import equinox as eqx, jax, jax.numpy as jnp, optax
from stitchrl.algorithms import Controller, Demonstrations, Trainable, static
open("loaded", "w").close()

class Counting(Controller):
    linear: eqx.nn.Linear
    squash: object = static(jax.nn.tanh)
    def start(self):
        return {"steps": jnp.zeros(())}
    def step(self, memory, view, key, temperature):
        return self.squash(self.linear(view.obs)) * 0 + memory["steps"] / 10, {"steps": memory["steps"] + 1}, {}

class Mine(eqx.Module):
    batch: Demonstrations = Demonstrations(8)
    def init(self, spec, key):
        return Trainable.of(eqx.nn.Linear(spec.obs_size, spec.action_size, key=key), optax.sgd(0.1))
    def update(self, state, batch, key):
        state, loss = state.step(optax.sgd(0.1), lambda net: jnp.mean((jax.vmap(net)(batch.obs) - batch.action) ** 2))
        return state, {"loss": loss}
    def policy(self, state):
        return Counting(state.net)
"""
ADDS_ACTIONS = """
import gymnasium, numpy as np
class Adds(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(-9, 9, (3,)), gymnasium.spaces.Box(-1, 1, (1,))
    def reset(self, seed=None, options=None):
        return np.zeros(3, "float32"), {}
    def step(self, action):
        return np.zeros(3, "float32"), float(action[0]), False, False, {}
def make():
    return gymnasium.wrappers.TimeLimit(Adds(), 4)
"""


def test_a_policy_acts_the_same_in_a_fresh_process_and_in_any_batch(maze, python):
    stitchrl.train("hiql", maze, preset="quick", steps=20, env="none", out="run", **TINY)
    shutil.copy("run/seed-0/policy.safetensors", "alone.safetensors")
    np.save("inputs.npy", inputs := np.random.default_rng(0).uniform(0, 20, (2, 70, 2)))
    script = (
        "import numpy, stitchrl; print(stitchrl.load_policy('alone.safetensors')(*numpy.load('inputs.npy')).tolist())"
    )
    policy = stitchrl.load_policy("run")
    actions = policy(*inputs)
    assert json.loads(python("-c", script)) == actions.tolist()
    np.testing.assert_array_equal(policy(*inputs[:, 69]), actions[69], strict=True)
    for bad, message in ((inputs[:1], "needs goals"), (np.zeros((2, 3)), "shape"), (inputs * np.nan, "not finite")):
        with pytest.raises(stitchrl.UserError, match=message):
            policy(*bad)


def test_named_fields_go_in_by_name():
    rng = np.random.default_rng(0)
    observations = {"speed": rng.normal(size=400), "arm/angles": rng.normal(size=(400, 2))}
    data = episodes_of(observations, np.tanh(observations["speed"])[:, None] / 2, 20)
    policy = stitchrl.load_policy(stitchrl.train("bc", data, steps=500, lr=0.01, **TINY))
    assert policy({"arm": {"angles": [0.0, 0.0]}, "speed": 1.0}) == pytest.approx([np.tanh(1) / 2], abs=0.03)


def test_own_layers_and_environments_load_only_when_the_user_names_their_file(cli):
    Path("mine.py").write_text(OWN_LAYER)
    Path("adds.py").write_text(ADDS_ACTIONS)
    trained = cli(
        "train",
        "mine.py:Mine",
        save_hdf5("x.hdf5", table()),
        "--steps",
        2,
        "--env",
        "adds.py:make",
        "--out",
        "run",
        "--json",
    )
    assert trained.json["score"] == pytest.approx(0 + 0.1 + 0.2 + 0.3)  # Its memory counts the steps.
    Path("loaded").unlink()
    cli("evaluate", "run", "--env", "adds.py:make").refused("Counting", "--algorithm")
    assert not Path("loaded").exists()
    cli("evaluate", "run", "--algorithm", "mine.py:Mine").refused("adds.py:make", "--env")
    assert (
        cli("evaluate", "run", "--algorithm", "mine.py:Mine", "--env", "adds.py:make", "--json").json["score"]
        == trained.json["score"]
    )


def test_a_policy_that_could_not_be_saved_is_refused_before_training(cli):
    Path("mine.py").write_text(OWN_LAYER.replace("jax.nn.tanh", "lambda x: x"))
    cli("train", "mine.py:Mine", save_hdf5("x.hdf5", table()), "--out", "run").refused("cannot be saved", "squash")
    assert not Path("run").exists()


def test_other_files_are_not_policies(cli):
    assert cli("train", "bc", save_hdf5("x.hdf5", table()), "--steps", 1, *TINY_FLAGS, "--out", "run").status == 0
    tensors.save(Path("system"), {}, {"kind": "policy", "format": 1, "tree": {"function": "os.system"}})
    tensors.save(Path("newer"), {}, {"kind": "policy", "format": saving.FORMAT + 1})
    Path("cut").write_bytes(Path("run/seed-0/policy.safetensors").read_bytes()[:-9])
    cases = {
        "system": "does not have",
        "newer": "newer stitchrl",
        "cut": "damaged",
        "run/seed-0/checkpoint.safetensors": "not a stitchrl policy",
    }
    for name, words in cases.items():
        cli("evaluate", name, "--env", "Pendulum-v1").refused(name, words)
    cli("evaluate", "run").refused("--env")


def test_a_transposed_array_survives_saving():
    tensors.save(
        Path("x"), {"a": (array := np.arange(6).reshape(2, 3).T), "b": np.float32(2)}, {"kind": "test", "format": 1}
    )
    np.testing.assert_equal(tensors.load(Path("x"), "test", 1)[0], {"a": array, "b": 2})


STORED = sorted(path.parent for path in (ROOT / "tests" / "stored").glob("*/*/config.yaml"))


@pytest.mark.parametrize("run", STORED, ids=lambda run: f"{run.parent.name}-{run.name}")
def test_runs_stored_by_earlier_releases_still_act_and_resume(run):
    expected = json.loads((run.parent / "expected.json").read_text())
    policy, inputs, outputs = stitchrl.load_policy(run), np.array(expected["inputs"]), expected[run.name]
    np.testing.assert_allclose(policy(*inputs), outputs["actions"], atol=1e-5)
    if "distances" in outputs:
        np.testing.assert_allclose(policy.distances(*np.float32(inputs)), outputs["distances"], rtol=1e-3, atol=1e-3)
    shutil.copytree(run, "run")
    resumed = stitchrl.train(
        run.name, run.parent / "data.npz", config="run/config.yaml", steps=4, env="none", out="run"
    )
    assert resumed.steps == 4 and resumed.dataset["source"] == "generate"


def test_a_stored_run_resumes_on_a_file_that_has_a_preset_of_its_own():
    stored = ROOT / "tests" / "stored" / "format-1"
    shutil.copytree(stored / "iql", "run")
    for file in stored.glob("data*.npz"):
        shutil.copy(file, file.name.replace("data", "hopper_medium-v2"))
    options = {"config": "run/config.yaml", "return_span": 0, "steps": 4, "env": "none", "out": "run"}
    assert stitchrl.train("iql", "hopper_medium-v2.npz", **options).steps == 4
