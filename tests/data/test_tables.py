"""Tables of logs, in the forms that people keep them in."""

import gzip
import json
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import minari
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from toys import save_csv

import stitchrl
from stitchrl import UserError, load_dataset

HEADER = ["episode", "step", "obs_level", "obs_mode", "action", "reward", "done"]
ROWS = [
    [1, 0, 0.5, "day", -0.25, 1.5, "false"],
    [1, 1, 1.5, "night", 0.75, 0.0, "false"],
    [1, 2, 2.5, "day", 0.5, -2.0, "true"],
    [2, 0, 10.5, "night", 0.125, 4.0, "false"],
    [2, 1, 11.5, "night", -1.0, 0.25, "false"],
]
CLEAN = "".join(",".join(map(str, row)) + "\n" for row in [HEADER, *ROWS])


def assert_clean(data):
    np.testing.assert_array_equal(data.observations, [[row[2], row[3] == "day", row[3] == "night"] for row in ROWS])
    np.testing.assert_array_equal(data.actions, [[row[4]] for row in ROWS])
    assert (data.ends.tolist(), data.terminated.tolist()) == ([3, 5], [True, False])
    assert (data.truncated.tolist(), data.returns.tolist()) == ([False, True], [-0.5, 4.25])


def written(text, name="log.csv"):
    Path(name).write_bytes(text.encode())
    return name


def changed(row, column, value):
    rows = [list(one) for one in ROWS]
    rows[row][HEADER.index(column)] = value
    return save_csv("log.csv", HEADER, rows)


SPELLINGS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "a byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "other letter case": CLEAN.replace(",".join(HEADER), ",".join(HEADER).upper()).replace("true", "TRUE"),
    "yes and no": CLEAN.replace("true", "yes").replace("false", "No"),
    "1 and blank": CLEAN.replace("true", "1").replace("false", ""),
    "empty rows": CLEAN.replace("true\n", "true\n\n,,,,,,\n") + ",,,,,,\n\n",
    "a title": "Plant log, March\n\n" + CLEAN,
    "a title padded by a spreadsheet": "Plant log,,,,,,\n,,,,,,\n" + CLEAN,
    "spaces": CLEAN.replace(",", " , "),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_as_people_save_it_gives_the_clean_files_result(spelling):
    assert_clean(load_dataset(written(SPELLINGS[spelling])))


@pytest.mark.parametrize("seed", range(3))
def test_rows_may_be_in_any_order(seed):
    assert_clean(load_dataset(save_csv("log.csv", HEADER, random.Random(seed).sample(ROWS, len(ROWS)))))


def test_every_container_gives_the_same_dataset():
    frame = pd.read_csv(written(CLEAN))
    frame.to_parquet("log.parquet")
    frame.to_json("log.jsonl", orient="records", lines=True)
    Path("log.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    Path("parts").mkdir()
    parts = [save_csv("parts/2.csv", HEADER, ROWS[:2]), "parts/10.csv"]
    frame[2:][HEADER[::-1]].to_csv(parts[1], index=False)
    arrays = {name: np.array(frame[name].tolist()) for name in frame}
    frames = (
        frame,
        frame.astype({"obs_mode": "category"}),
        pl.read_csv("log.csv"),
        pa.Table.from_pandas(frame),
        arrays,
    )
    for given in ("log.parquet", "log.jsonl", "log.csv.gz", "parts", "parts/*.csv", parts, *frames):
        assert_clean(load_dataset(given))


def test_lists_and_nested_records_become_columns():
    steps = [{"t": t, "obs": {"arm": [t, 2 * t], "grip": t > 0}, "action": [0.5, t / 4]} for t in range(3)]
    frame = pl.read_ndjson(written("\n".join(map(json.dumps, steps)), "log.jsonl"))
    frame.write_parquet("log.parquet")
    rows = [[t, f"[{t}, {2 * t}]", t > 0, f"[0.5  {t / 4}]"] for t in range(3)]
    for given in ("log.jsonl", "log.parquet", frame, save_csv("log.csv", ["t", "obs.arm", "obs.grip", "action"], rows)):
        data = load_dataset(given)
        assert data.observations.tolist() == [[0, 0, 0], [1, 2, 1], [2, 4, 1]]
        assert data.actions.tolist() == [[0.5, 0], [0.5, 0.25], [0.5, 0.5]]


def test_columns_are_named_by_flags_or_a_file_and_never_guessed(cli):
    save_csv("log.csv", ["Batch", "Tick", "Level (m)", "Mode", "Valve command", "Profit", "Failed"], ROWS)
    cli("train", "bc", "log.csv").refused("does not say which columns", "'Level (m)'")
    found = cli("data", "inspect", "log.csv", "--json").json
    assert (found["proposal"]["actions"], found["proposal"]["reward"], found["rows"]) == (
        ["Valve command"],
        "Profit",
        5,
    )
    assert not Path("runs").exists()
    text = "episode: batch\ntime: tick\nobservations: [Level (m), mode]\naction: valve*\nreward: profit\n"
    assert_clean(load_dataset("log.csv", columns=written(text, "columns.yaml"), terminated="Failed"))
    cli("data", "inspect", "log.csv", "--columns", "columns.yaml", "--reward", "proft").refused("proft", "Profit")


def test_episodes_go_by_date_whatever_their_names():
    rows = [[name, f"2024-03-{day} 0{hour}:00", day, 0.5] for name, day in (("b1", 12), ("a9", 11)) for hour in (1, 2)]
    data = load_dataset(save_csv("log.csv", ["episode", "time", "obs", "action"], rows))
    assert data.observations.ravel().tolist() == [11, 11, 12, 12]


def test_a_bandit_log_has_an_episode_in_each_row():
    rows = [[0.5, "b", 1, 0.25, 1, 1], [1.5, "a", 0, 1, 1, 0], [2.5, "b", 0, 0.5, 1, 1]]
    data = load_dataset(
        save_csv("log.csv", ["obs", "action", "reward", "pscore", "mask_a", "mask_b"], rows), bandit=True
    )
    assert (data.actions.tolist(), data.ends.tolist(), data.terminated.all()) == ([1, 0, 1], [1, 2, 3], True)
    assert data.extras["action_probability"].tolist() == [0.25, 1, 0.5]
    assert data.extras["action_mask"].tolist() == [[True, True], [True, False], [True, True]]


def test_a_last_row_without_an_action_is_the_final_observation():
    rows = [[1, 0.0, 0.5, 1, 0], [1, 1.0, 0.25, 2, 1], [1, 2.0, "", "", ""], [2, 5.0, 0.5, 4, 0], [2, 6.0, "", "", ""]]
    data = load_dataset(save_csv("log.csv", ["episode", "obs", "action", "reward", "done"], rows))
    assert (data.final_observations, data.steps) == (True, 3)
    assert (data.returns.tolist(), data.terminated.tolist()) == ([3, 4], [True, False])


def timed(times, **columns):
    return load_dataset(
        save_csv("log.csv", ["time", "obs", "action"], [[t, n, 0.5] for n, t in enumerate(times)]), **columns
    )


@pytest.mark.parametrize(
    "spelling", ["%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%SZ", "%d.%m.%Y %H:%M", "%m/%d/%y %I:%M %p", "%d %b %Y %H:%M"]
)
def test_a_continuous_log_is_truncated_at_gaps_and_at_the_horizon(spelling):
    times = [datetime(2024, 3, 13, 20) + timedelta(minutes=15 * n + 120 * (n >= 25)) for n in range(40)]
    data = timed([time.strftime(spelling) for time in times], horizon=10)
    assert (data.lengths.tolist(), data.terminated.any()) == ([10, 10, 5, 10, 5], False)
    assert data.extras["time"][0] == times[0].replace(tzinfo=UTC).timestamp()


@pytest.mark.parametrize("night", [datetime(2024, 3, 30, 22, tzinfo=UTC), datetime(2024, 10, 26, 22, tzinfo=UTC)])
def test_a_clock_change_is_neither_a_gap_nor_a_repeat(night):
    times = [(night + timedelta(minutes=15 * n)).astimezone(ZoneInfo("Europe/Berlin")) for n in range(24)]
    local = [time.replace(tzinfo=None) for time in times]
    for data in (timed(local, timezone="Europe/Berlin"), timed(times[::-1])):
        assert data.episodes == 1
        assert data.extras["time"].tolist() == [time.timestamp() for time in times]
    if night.month == 10:
        with pytest.raises(UserError, match="--timezone"):
            timed(local)


def test_dates_that_can_be_read_two_ways_are_refused_until_the_format_is_given():
    days = ["01/02/2024", "02/02/2024", "03/02/2024"]
    with pytest.raises(UserError, match="day first or the month first"):
        timed(days)
    assert np.diff(timed(days, date_format="%d/%m/%Y").extras["time"]).tolist() == [86400] * 2


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("obs_level", "", "has no value"),
        ("obs_level", "offline", "'offline'"),
        ("obs_level", "1e999", "not a finite number"),
        ("reward", "NaN", "has no value"),
        ("step", 0, "repeats the time of row 1"),
        ("done", 2, "true or false"),
    ],
)
def test_a_bad_cell_is_named_by_column_and_row(cli, column, value, words):
    cli("data", "inspect", changed(1, column, value)).refused(f"'{column}', row 2", words)


def test_a_dropped_row_cuts_its_episode_and_is_counted():
    found = stitchrl.inspect_dataset(changed(1, "obs_level", ""), missing="drop")
    assert (found.episodes, found.steps, found.terminated) == (3, 4, 1)
    assert [p["rows"] for p in found.problems if "left out" in p["message"]] == [[2]]


def test_input_past_the_limits_is_refused(cli):
    nested = {"obs": 1}
    for _ in range(12):
        nested = {"obs": nested}
    cli("data", "inspect", written(json.dumps(nested), "deep.jsonl")).refused("8 deep")
    cli("data", "inspect", save_csv("wide.csv", [f"obs_{n}" for n in range(10_001)], [[0] * 10_001])).refused(
        "10,000 col"
    )
    cli("data", "inspect", written("a,b\n" + "1" * 3_000_000)).refused("2,000,000 characters")
    cli("data", "inspect", written("")).refused("empty")
    cli("data", "inspect", written("obs,action\n")).refused("no rows")
    cli("data", "inspect", written("not parquet", "x.parquet")).refused("cannot be read as a table")


def test_names_and_labels_stay_text(cli):
    names = ['x"; DROP TABLE t; --', "<script>alert(1)</script> $\\frac$"]
    rows = [[n // 10, n / 7, ["it's", "<b>"][n % 2], n / 50] for n in range(40)]
    path = save_csv("it's [a] log.csv", ["episode", *names, "action"], rows)
    assert cli("data", "inspect", path, "--observations", *names, "--out", "page.html", "--json").json["steps"] == 40
    page = Path("page.html").read_text()
    assert "&lt;script&gt;" in page and "<script>" not in page and "<b>" not in page


@pytest.mark.parametrize("out", ["log.npz", "log.hdf5", "log-v0"])
def test_a_converted_table_keeps_its_columns(out):
    stitchrl.convert_dataset(written(CLEAN), out)
    assert_clean(data := load_dataset(out))
    assert data.metadata["table"] == load_dataset("log.csv").metadata["table"]
    if out == "log-v0":
        assert minari.MinariDataset("log-v0/data")[0].rewards.tolist() == [1.5, 0, -2]


def test_the_real_tables_give_their_counts_or_a_proposal(real):
    columns = {"observations": ["user_feature_*", "position"], "actions": "item_id", "reward": "click", "bandit": True}
    data = load_dataset(real / "csv/obd_bts_men.csv", **columns)
    assert (data.episodes, data.steps, data.rewards.sum(), data.action_space.size) == (10_000, 10_000, 69, 34)
    flow = real / "csv/flow_ring_230_emission.csv"
    assert stitchrl.inspect_dataset(flow).rows == 116
    with pytest.raises(UserError, match="actions"):
        load_dataset(flow)
