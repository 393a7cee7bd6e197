"""Training on a table, and acting on one."""

import csv
import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from toys import TINY, TINY_FLAGS

import stitchrl
from stitchrl import UserError


def plant(rows=400, seed=0, modes=("day", "night")):
    """Episodes of 20 steps. The later ones have the lower numbers, and run hotter."""
    rng, steps = np.random.default_rng(seed), np.arange(rows)
    heat = 50 + steps // 20 + rng.normal(size=rows)
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(steps, "min")
    columns = {"episode": 99 - steps // 20, "time": times, "obs_heat": heat, "obs_mode": rng.choice(modes, rows)}
    return pd.DataFrame(columns | {"action": rng.uniform(10, 90, rows), "reward": -np.abs(heat - 55)})


def test_the_latest_episodes_are_held_out_and_the_normaliser_never_sees_them():
    log = plant()
    log.loc[360:, "obs_heat"] = 1e4
    stitchrl.train("iql", log, steps=2, standardize=True, out="run", **TINY)
    held = json.loads(Path("run/held_out.json").read_text())
    assert (held["which"], sorted(held["first_rows"])) == ("the latest", [361, 381])
    assert stitchrl.load_policy("run").units.obs_shift[0] == pytest.approx(log.obs_heat[:360].mean())


def test_a_history_shows_earlier_steps_and_never_those_of_another_episode():
    """The action repeats the observation of two steps before."""
    log = plant(2000).drop(columns="obs_mode").assign(obs_heat=np.random.default_rng(0).choice([-1.0, 1.0], 2000))
    log["action"] = log.groupby("episode").obs_heat.shift(2).fillna(0) / 2
    stitchrl.train("bc", log, history=2, steps=1500, lr=0.005, out="run", **TINY)
    shuffled = log.sample(frac=1, random_state=0)
    found = stitchrl.act("run", shuffled).columns["recommended_action"]
    assert np.abs(found - shuffled.action).max() < 0.15


def test_bounds_and_the_largest_change_hold_in_python_on_a_table_and_in_onnx():
    log = plant().assign(action=lambda log: np.where(log.obs_mode == "day", 10.0, 90.0))
    stitchrl.train("bc", log, action_low=20, action_high=80, max_change=5, steps=300, lr=0.01, out="run", **TINY)
    modes = ["day", *["night"] * 14]
    expected = np.minimum(20 + 5 * np.arange(15), 80)
    found = stitchrl.act("run", log[:15].drop(columns="action").assign(obs_mode=modes)).columns["recommended_action"]
    np.testing.assert_allclose(found, expected, atol=1)
    after_logged = stitchrl.act("run", log[:15].assign(obs_mode="night", action=30.0)).columns["recommended_action"]
    np.testing.assert_allclose(after_logged[1:], 35)

    session = onnxruntime.InferenceSession(stitchrl.export("run", "policy.onnx").path)
    memory = np.zeros((1, session.get_inputs()[-1].shape[1]), np.float32)
    for heat, mode, wanted in zip(log.obs_heat, modes, found, strict=False):
        inputs = {"obs_heat": np.float32([heat]), "obs_mode": np.array([mode]), "memory": memory}
        action, memory = session.run(["recommended_action", "next_memory"], inputs)
        assert action == pytest.approx(wanted, rel=1e-5)


def test_init_keeps_the_weights_the_normaliser_and_the_codes(capsys):
    stitchrl.train("iql", plant(), steps=50, lr=0.01, standardize=True, out="first", **TINY)
    newer = plant(seed=1, modes=("dusk", "night")).assign(obs_heat=lambda log: log.obs_heat + 5)
    stitchrl.train("iql", newer, init="first", steps=1, lr=1e-9, out="second")
    assert "a label that the first run never saw" in capsys.readouterr().err
    first, second = (stitchrl.act(run, plant()).columns["recommended_action"] for run in ("first", "second"))
    np.testing.assert_allclose(first, second, atol=1e-3)
    assert np.ptp(first) > 1
    with pytest.raises(UserError, match="continues a run of iql"):
        stitchrl.train("bc", newer, init="first")


def test_labels_go_in_and_come_out_and_doubtful_rows_are_flagged(cli):
    log = plant().assign(action=lambda log: np.where(log.obs_mode == "day", "=vent()", "heat"))
    log.to_csv("log.csv", index=False)
    assert cli("train", "bc", "log.csv", "--steps", 200, "--lr", 0.01, "--out", "run", *TINY_FLAGS).status == 0
    Path("new.csv").write_text("note;OBS_MODE;obs_heat\n@a;day;55,5\nb;night;56\nc;dusk;55\nd;day;\ne;day;900\n")
    assert cli("act", "run", "new.csv", "--json").json["flagged"] == 3
    with Path("new-actions.csv").open() as file:
        rows = list(csv.DictReader(file, delimiter=";"))
    assert [row["flags"] for row in rows] == ["", "", "unseen OBS_MODE", "missing obs_heat", "far out obs_heat"]
    assert [rows[n]["recommended_action"] for n in (0, 1, 3)] == ["'=vent()", "heat", ""]
    assert (rows[0]["note"], rows[0]["obs_heat"]) == ("'@a", "55,5")
    assert float(rows[1]["probability_action=heat"].replace(",", ".")) > 0.9
    cli("act", "run", "new.csv", "--out", "new.csv").refused("exists")
    log.drop(columns="obs_heat").to_csv("less.csv")
    cli("act", "run", "less.csv").refused("obs_heat")

    stitchrl.act("run", "log.csv", out="all.parquet")
    acted = pd.read_parquet("all.parquet")
    assert (acted.recommended_action == log.action).all()
    session = onnxruntime.InferenceSession(cli("export", "run", "policy.onnx", "--json").json["path"])
    labels, chances = session.run(None, {"obs_heat": log.obs_heat.to_numpy("f4"), "obs_mode": log.obs_mode.to_numpy()})
    assert labels.tolist() == log.action.tolist()
    np.testing.assert_allclose(chances[:, 1], acted["probability_action=heat"], atol=1e-5)
