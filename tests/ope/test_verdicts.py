"""When to believe an estimate, and what the command says."""

import json
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from ope import worlds
from pytest import approx
from toys import TINY_FLAGS, episodes_of, save_csv

import stitchrl
from stitchrl.ope import checks
from stitchrl.ope.candidates import as_policy, replayed
from stitchrl.ope.fitting import Settings
from stitchrl.ope.logs import Logs
from stitchrl.ope.study import Study
from stitchrl.training.run import Run
from stitchrl.workflows import held_out

SMALL = ("--hidden", 16, 16, "--lr", 0.005, "--steps", 600)


def test_better_not_better_and_cannot_tell_with_a_paired_baseline():
    tables = {"poor": worlds.POOR, "same": worlds.LOGGING, "good": worlds.GOOD}
    policies = {name: worlds.by_table(table) for name, table in tables.items()}
    options = {"discount": worlds.DISCOUNT, "hidden": (16, 16), "lr": 0.005, "baseline": policies["poor"]}
    result = stitchrl.evaluate_offline(worlds.tabular(4000), policies, steps=800, **options)
    verdicts = [(row["name"], row["verdict"]) for row in result.policies]
    assert verdicts == [("good", "better than the logs"), ("same", "can't tell"), ("poor", "not better")]
    assert (result.best, result.episodes) == ("good", {"fit": 4000, "select": 2000, "judge": 2000})
    low, high = result.policies[0]["over_baseline"]["interval"]
    assert 0 < low < worlds.tabular_value(worlds.GOOD) - worlds.tabular_value(worlds.POOR) < high


def study_of(data, *policies):
    logs = Logs(data, 1.0)
    acted = replayed([""] * len(policies), [as_policy(policy, "", logs) for policy in policies], logs, 0)
    return Study(logs, acted, Settings(400, 2, (16, 16), 0.01), lambda *_: nullcontext(lambda _: None))


def test_a_thermostat_a_confounder_and_drift_are_noticed_and_honest_logs_are_not():
    honest = study_of(worlds.thermostat(300, exploring=0.5, logged_chances=True))
    assert checks.variation(honest) == approx(0.75, abs=0.05)
    assert checks.hidden_information(honest) < checks.HIDDEN / 2
    assert checks.drift(honest.logs) == 0
    assert checks.variation(study_of(worlds.thermostat(300))) < checks.DETERMINED
    confounded = study_of(worlds.thermostat(300, exploring=0.5, hidden=2, logged_chances=True))
    assert checks.hidden_information(confounded) == approx(0.12, abs=0.03)  # log 2, less the entropy of 1 in 4.
    assert checks.drift(Logs(worlds.thermostat(300, exploring=0.5, drift=0.5), 1.0)) > checks.DRIFT


@pytest.mark.parametrize("declared", [False, True])
def test_an_action_is_held_to_the_bounds_and_is_covered_only_if_they_are_declared(declared):
    data, about = worlds.linear_quadratic(50), {"action_space": {"type": "Box", "low": [-2], "high": [0.4]}}
    data = replace(data, actions=data.actions.clip(-2, 0.4), metadata=about if declared else {})
    study = study_of(data, lambda obs: 0.4, lambda obs: 50.0)
    study.behaviour = SimpleNamespace(log_probability=lambda rows, actions=None: np.zeros((len(rows), 1)))
    assert study.candidates.actions == approx(1)
    assert checks.coverage(study).tolist() == [1, declared]


def save_log(name, rows, seed):
    """One decision a row. The right one is the sign of x."""
    rng = np.random.default_rng(seed)
    x, way = rng.normal(size=rows).round(4), rng.choice(["<b>down", "up"], rows)
    profit = ((x > 0) == (way == "up")) + rng.normal(0, 0.1, rows).round(3)
    return save_csv(name, ["x", "way", "profit", "fuel"], zip(x, way, profit, 2 * (way == "up"), strict=True))


def test_a_runs_snapshots_are_judged_on_what_it_never_saw(cli):
    log, columns = save_log("log.csv", 2000, 0), ("--observations", "x", "--actions", "way", "--reward", "profit")
    train = "train", "iql", log, *columns, "--bandit", *TINY_FLAGS, "--lr", 0.01, "--steps", 400, "--snapshots"
    assert cli(*train, "--eval-every", 200, "--holdout", 0.3, "--out", "run").status == 0
    result = cli("ope", log, "run", "random", "--costs", "fuel", *SMALL, "--json").json
    assert (result["estimator"], result["episodes"]["judge"], result["verdict"]) == ("dr", 300, "better than the logs")
    best, _, last = result["policies"]
    assert best["name"].startswith("run/seed-0/step-") and (best["overlap"], last["overlap"]) == (0, None)
    assert (best["value"], last["value"], last["costs"]["fuel"]["value"]) == approx((1, 0.5, 1), abs=0.07)
    assert json.loads(Path("ope/result.json").read_text()) == result and "<b>" not in Path(result["page"]).read_text()

    joined = Path(log).read_text() + Path(save_log("more.csv", 500, 1)).read_text().partition("\n")[2]
    Path("longer.csv").write_text(joined)
    longer = stitchrl.load_dataset("longer.csv", observations="x", actions="way", reward="profit", bandit=True)
    (seen,) = held_out.seen_by([Run("run")], longer)
    assert seen[:2000].sum() == approx(1400, abs=3) and seen[2000:].sum() <= 3

    Path("run/held_out.json").unlink()
    text = cli("ope", log, "run/seed-0/policy.safetensors", *SMALL[:-1], 5, "--estimator", "fqe").out
    assert "trained on 100% of the episodes" in text and "can't tell" in text and "(not converged)" in text
    config = Path("run/config.yaml").read_text()
    Path("other/seed-0").mkdir(parents=True)
    Path("other/config.yaml").write_text(config.replace("discount: 0.99", "discount: 0.9"))
    Path("other/seed-0/policy.safetensors").write_bytes(Path("run/seed-0/policy.safetensors").read_bytes())
    cli("ope", log, "run", "other").refused("mixed discounts", "--discount")
    cli("ope", log, "run", "--out", "ope").refused("ope.html")
    cli("ope", log, "run", "--estimator", "fqee").refused("Did you mean fqe")
    with pytest.raises(stitchrl.UserError, match="takes observations of shape"):
        stitchrl.evaluate_offline(worlds.tabular(20), "run", discount=0.9)


@pytest.mark.parametrize(
    ("world", "policy", "options", "message"),
    [
        ("linear_quadratic", lambda obs: -obs, {"estimator": "snis"}, "has none: it is deterministic"),
        ("linear_quadratic", lambda obs: np.zeros(2), {}, "actions here have shape"),
        ("linear_quadratic", lambda obs: obs * np.nan, {}, "not finite"),
        ("tabular", lambda obs, goal: 0, {}, "takes a goal"),
        ("tabular", lambda obs: 7, {}, "gave the action 7"),
        ("tabular", lambda obs: np.array([1.2, -0.2, 0]), {}, "probabilities must be from 0 to 1"),
        ("tabular", "random", {"costs": "fuel"}, "first option"),
        ("tabular", "random", {"discount": 1.5}, "--discount must be"),
        ("tabular", "random", {"discount": 0.9, "truth": {"discount": 0.5, "policies": []}}, "Mixed discounts"),
        ("tabular", "random", {"truth": {"discount": 0.5, "policies": []}}, "no truth for random"),
    ],
)
def test_bad_input_is_named(world, policy, options, message):
    with pytest.raises(stitchrl.UserError, match=message):
        stitchrl.evaluate_offline(getattr(worlds, world)(20), policy, **options)


@pytest.mark.parametrize("chance", [0, 1.5, -0.1])
def test_a_logged_probability_must_be_one(chance):
    data = worlds.tabular(20)
    data = replace(data, extras={"action_probability": np.where(np.arange(len(data.actions)) == 3, chance, 0.5)})
    with pytest.raises(stitchrl.UserError, match=r"row 3, is .* must be in \(0, 1\]"):
        stitchrl.evaluate_offline(data, "random")


def test_auto_keeps_the_snapshot_that_the_data_prefers():
    """The best action is 0.8 x, and the first snapshot has hardly begun to learn that."""
    rng = np.random.default_rng(0)
    x, action = np.float32(rng.uniform(-1, 1, (2, 3000, 1)))
    data = episodes_of(x, action, 2, -np.square(action - 0.8 * x)[:, 0])
    result = stitchrl.train("auto", data, preset="quick", steps=300, lr=0.003, hidden=(16,), batch_size=64, out="run")
    chosen = json.loads(Path("run/seed-0/selection.json").read_text())
    assert list(chosen["values"])[-1] == "60" and result.auto["chosen_steps"] == [chosen["chosen"]]
    assert stitchrl.load_policy("run").about["step"] == chosen["chosen"] > 100
