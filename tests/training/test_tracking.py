import csv
import json
import os
import shutil
import time
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toys import ROOT, TINY, corridor

import stitchrl
from stitchrl import UserError, locks
from stitchrl.training import provenance


def rows_in(file):
    return list(csv.DictReader(Path(file).read_text().splitlines()))


def test_a_run_records_where_it_came_from_and_no_secret(monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "hunter2")
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    shutil.copy(ROOT / "examples/own_algorithm.py", "mine.py")
    name = Path("mine.py").read_text().rpartition("\nclass ")[2].partition("(")[0]
    stitchrl.train(f"mine.py:{name}", corridor(), steps=2, out="run")
    (start,) = json.loads(Path("run/provenance.json").read_text())
    assert (start["code"], start["environment"]["OMP_NUM_THREADS"]) == (provenance.code(), "7")
    assert Path("run/algorithm.py").read_bytes() == Path("mine.py").read_bytes()
    assert "Held out: 10 episodes" in Path("run/log.txt").read_text()
    assert float(rows_in("run/usage.csv")[-1]["memory_mb"]) > 50
    assert not any(b"hunter2" in file.read_bytes() for file in Path("run").rglob("*") if file.is_file())


def test_trackers_get_every_row_once_across_a_resume(monkeypatch):
    from wandb.sdk.wandb_run import Run

    monkeypatch.setenv("WANDB_MODE", "offline")
    sent, log = [], Run.log
    monkeypatch.setattr(Run, "log", lambda self, row: sent.append(row) or log(self, row))
    for steps, track in ((4, "tensorboard"), (8, ["tensorboard", "wandb"])):
        stitchrl.train("bc", corridor(), steps=steps, log_every=2, track=track, out="run", **TINY)
    expected = [(int(row["step"]), pytest.approx(float(row["train/actor_loss"]))) for row in rows_in("run/metrics.csv")]
    events = EventAccumulator("run/tensorboard/seed-0").Reload().Scalars("train/actor_loss")
    assert [(event.step, event.value) for event in events] == expected
    assert [(row["step"], row["train/actor_loss"]) for row in sent] == expected
    assert len(expected) == 4 and list(Path("run/wandb").glob("offline-run-*/*.wandb"))


def test_another_machines_lock_holds_until_it_goes_stale():
    (lease := Path("run", locks.LEASE)).parent.mkdir()
    lease.write_text("another-machine")
    with pytest.raises(UserError, match="Another machine"):
        stitchrl.train("bc", corridor(), steps=1, out="run", **TINY)
    os.utime(lease, (0, time.time() - locks.EXPIRY - 5))
    assert stitchrl.train("bc", corridor(), steps=1, out="run", **TINY).steps == 1
    assert not lease.exists()
