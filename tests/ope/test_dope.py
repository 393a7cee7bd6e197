"""DOPE's metrics, catalogues and weight files, and true values."""

import csv
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from toys import save_hdf5

import stitchrl
from stitchrl.policies.base import View, make_keys


@pytest.fixture
def dope(real):
    if not (folder := real.parent / "dope").is_dir():
        pytest.skip("DOPE's files are absent")
    return folder


def test_the_metrics_by_hand():
    """Scaled, the truths are 0, 0.25, 0.5 and 1, and the estimates 0.25, 0, 2 (capped from 4) and 0.75."""
    truth, estimates = [10, 20, 30, 50], [20, 10, 170, 40]
    found = stitchrl.ope.score(truth, estimates, 1)
    assert (found.abs_error, found.rank_correlation, found.regret) == approx((0.5625, 0.6, 0.5))
    assert stitchrl.ope.score(truth, estimates, k=2).regret == 0
    assert stitchrl.ope.score(dict(enumerate(truth)), dict(list(enumerate(estimates))[::-1]))[:3] == found[:3]
    tied = stitchrl.ope.score([3, 2, 1], [50, 60, 40])
    assert np.isnan(tied.rank_correlation) and tied.regret == 1
    for arguments, message in (((truth, [1]), "one estimate for each"), (([1, 1], [1, 2]), "must differ")):
        with pytest.raises(stitchrl.UserError, match=message):
            stitchrl.ope.score(*arguments)


def test_the_published_table_and_bootstrap(dope):
    rows = [row for name in ("d4rl", "rlunplugged") for row in csv.DictReader((dope / f"{name}_estimates.csv").open())]

    def columns(task, name):
        return ([float(row[key]) for row in rows if row["task"] == task] for key in ("truth", name))

    table = [line.strip("| ").split(" | ") for line in (dope / "README.md").read_text().splitlines()]
    table = [cells for cells in table if len(cells) == 8 and cells[2][0].isdigit()]
    assert len(table) == 18
    for task, name, raw, *expected in table:
        one, five = (stitchrl.ope.score(*columns(task, name), k) for k in (1, 5))
        assert [*one[:3], five.regret, five.sharpe_ratio] == approx(list(map(float, expected)), abs=1e-6)
        assert one.raw_abs_error == approx(float(raw), abs=1e-4)
    spreads = [stitchrl.ope.bootstrap(*columns(task, "mb_ar")) for task in {x["task"] for x in rows if "mb_ar" in x}]
    means = [np.mean([spread[key]["mean"] for spread in spreads]) for key in ("rank_correlation", "regret")]
    assert means == approx([0.69, 0.29], abs=0.015)


def test_the_catalogues(dope, cli):
    assert [len(stitchrl.ope.catalogue(dope / f"{name}_policies.json")) for name in ("d4rl", "rlunplugged")] == [
        154,
        861,
    ]
    hoppers = stitchrl.ope.catalogue(dope / "d4rl_policies.json", "hopper-medium-v0")
    assert [entry.path.name for entry in hoppers] == [f"hopper_online_{number}.pkl" for number in range(11)]
    cli("truth", f"{dope}/rlunplugged_policies.json:walker_walk").refused("is missing")


def weights(nonlinearity, output):
    rng, sizes = np.random.default_rng(0), {"fc0": (8, 11), "fc1": (8, 8), "last_fc": (3, 8), "last_fc_log_std": (3, 8)}
    found = {f"{name}/weight": np.asfortranarray(0.3 * rng.normal(size=size)) for name, size in sizes.items()}
    found |= {f"{name}/bias": np.float32(rng.normal(size=size[0]) - ("std" in name)) for name, size in sizes.items()}
    return found | {"nonlinearity": nonlinearity, "output_distribution": output}


@pytest.mark.parametrize("protocol", [2, 4, 5, "hdf5"])
def test_d4rls_weight_files(protocol):
    squashed = protocol != 4
    stored, obs = weights(*(("relu", "tanh_gaussian") if squashed else ("tanh", "gaussian"))), np.linspace(-1, 1, 11)
    if protocol == "hdf5":
        path = save_hdf5("data.hdf5", {f"metadata/policy/{key}": value for key, value in stored.items()})
    else:
        (path := Path("policy.pkl")).write_bytes(pickle.dumps(stored, protocol))
    for name in ("fc0", "fc1"):
        obs = stored[f"{name}/weight"] @ obs + stored[f"{name}/bias"]
        obs = np.maximum(obs, 0) if squashed else np.tanh(obs)
    mean, log_std = (stored[f"{name}/weight"] @ obs + stored[f"{name}/bias"] for name in ("last_fc", "last_fc_log_std"))
    drawn = stitchrl.load_policy(path)(np.tile(np.linspace(-1, 1, 11), (4000, 1)))
    expected = mean + np.exp(log_std) * np.array([[-0.6745], [0], [0.6745]])
    assert np.quantile(drawn, [0.25, 0.5, 0.75], axis=0) == approx(
        np.tanh(expected) if squashed else expected.clip(-1, 1), abs=0.06
    )


def test_a_pickle_runs_no_code():
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("sprung",)

    for content in (Trap(), weights("relu", "gaussian") | {"fc0/bias": np.array([None])}):
        Path("policy.pkl").write_bytes(pickle.dumps(content))
        with pytest.raises(stitchrl.UserError, match="does not hold a policy"):
            stitchrl.load_policy("policy.pkl")
    assert not Path("sprung").exists()


@pytest.mark.parametrize("recurrent", [False, True])
def test_a_saved_model_in_rl_unpluggeds_layout(recurrent):
    tf = pytest.importorskip("tensorflow")
    module, spec = tf.Module(), {"position": tf.TensorSpec([None, 3]), "velocity": tf.TensorSpec([None, 2])}

    def act(obs):
        return obs["position"][:, :1] - obs["velocity"][:, 1:]

    module.__call__ = tf.function(lambda obs, state: (act(obs), state)) if recurrent else tf.function(act)
    module.__call__.get_concrete_function(spec, *[((),)] * recurrent)
    if recurrent:
        module.initial_state = tf.function(lambda: ((),), input_signature=[])
    tf.saved_model.save(module, "saved")
    policy, obs = stitchrl.load_policy("saved"), {"position": np.eye(2, 3), "velocity": np.ones((2, 2)) / 4}
    assert policy.step({}, View(obs), make_keys(np.arange(2), 0))[0].ravel() == approx([0.75, -0.25])
    with pytest.raises(stitchrl.UserError, match="does not take observations"):
        policy.step({}, View(np.zeros((2, 5))), make_keys(np.arange(2), 0))


def test_true_values_are_discounted_and_have_a_standard_error(cli):
    """At level 0, four right actions in a row win on the fourth step. A coin spoils half of the episodes."""
    Path("mine.py").write_text(
        "import numpy as np\n"
        "def sure(obs):\n    return 1 + 4 * np.argmin(obs[2:10:2] - obs[0] - np.array([0, 1, 0, 1]) * 6.3 / 67.2 > "
        "0.01)\n"
        "rng = np.random.default_rng(0)\n"
        "def coin(obs):\n    return sure(obs) if sure(obs) != 13 or rng.random() < 0.5 else 0\n"
    )
    flags = "--env", "overcooked-level0-any-v0", "--discount", 0.5, "--horizon", 4, "--episodes", 400, "--out", "t.json"
    sure, coin = cli("truth", "mine.py:sure", "mine.py:coin", *flags, "--json").json["policies"]
    assert (sure["value"], sure["standard_error"], sure["mean_return"]) == (0.125, 0, 1)
    assert (coin["value"], coin["standard_error"]) == (approx(0.0625, abs=0.01), approx(0.0625 / 20, rel=0.03))
    assert json.loads(Path("t.json").read_text())["discount"] == 0.5
