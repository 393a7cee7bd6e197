import csv
import shutil
from pathlib import Path

import pytest
from toys import TINY, save_csv, save_hdf5, table

import stitchrl

HEADER = ["algorithm", "dataset", "seed", "score"]
# By algorithm: the IQM, the share of runs above 50, and the chance that ReBRAC is better.
CORL = {"iql": (73.13, 0.7, 0.8719), "spot": (71.10, 0.65, 0.775), "cal_ql": (66.96, 0.6, 0.6562)}
CORL |= {"cql": (65.67, 0.6, 0.7031), "awac": (0.02, 0.2, 0.925), "rebrac": (97.95, 0.775, 0.5)}


def test_corls_curves_give_the_known_values(real, cli):
    found = cli("report", real.parent / "corl_finetune_curves.csv.gz", "--json").json
    for name, (iqm, share, beaten) in CORL.items():
        profile = found["profiles"][name]
        assert found["aggregates"][name]["iqm"] == pytest.approx(iqm, abs=0.006)
        assert profile["share"][profile["thresholds"].index(50)] == pytest.approx(share)
        assert found["probability_of_improvement"]["rebrac"].get(name, 0.5) == pytest.approx(beaten, abs=1e-4)
    assert len(found["published"]) == 60
    for paper in found["published"]:
        assert found["scores"][paper["algorithm"]][paper["dataset"]]["score"] == pytest.approx(
            paper["score"], abs=0.011
        )
    assert found["scores"]["awac"]["antmaze-umaze-v2"]["offline"] == pytest.approx(52.75)
    assert found["scores"]["awac"]["hammer-cloned-v1"]["regret"] == pytest.approx(1, abs=0.005)


def test_missing_and_repeated_cells_are_never_filled_or_pooled():
    rows = [
        ["a", "x", 0, "1,5"],
        ["a", "x", 1, "2,5"],
        ["a", "y", 0, 6],
        ["a", "y", 1, ""],
        ["b", "x", 0, 9],
        ["b", "x", 0, 3],
    ]
    found = stitchrl.make_report(save_csv("scores.csv", [name.upper() for name in HEADER], rows, ";"))
    assert found.algorithms == ["a", "b", "b (repeat 2)"]
    assert (found.aggregates["a"]["mean"], found.aggregates["a"]["mean_interval"]) == (4, None)
    assert found.aggregates["b"]["iqm"] is None
    assert {"algorithm": "b", "dataset": "y"} in found.missing
    assert [(run["dataset"], run["seed"]) for run in found.unfinished] == [("y", "1")]
    assert "| y | 6.0 (1)\\* | missing | missing |" in Path("report/tables.md").read_text()


def test_names_stay_text_in_every_format():
    name = "=<script>\\input{x} $a_b$ & 5% | x"
    rows = [[name, name, 0, step, step] for step in (1, 2)]
    stitchrl.make_report(save_csv("scores.csv", [*HEADER, "step"], rows), out="out")
    assert "<script>" not in (page := Path("out/report.html").read_text()) and "=&lt;script&gt;" in page
    assert r"\textbackslash{}input\{x\} \$a\_b\$ \& 5\% \textbar{} x" in Path("out/tables.tex").read_text()
    assert r"=\<script\>\\input{x} \$a\_b\$ \& 5% \| x" in Path("out/tables.md").read_text()
    assert list(csv.reader(Path("out/scores.csv").read_text().splitlines()))[1][:2] == [f"'{name}"] * 2
    assert Path("out/curves.pdf").read_bytes().startswith(b"%PDF")


def test_bad_requests_are_refused(cli):
    cli("report", save_csv("a.csv", HEADER[:3], [["a", "x", 0]])).refused("no column 'score'")
    cli("report", save_csv("b.csv", HEADER, [["a", "x", 0, 1], ["a", "x", 1, "high"]])).refused(
        "'score', row 2", "'high'"
    )
    cli("report", save_csv("a.xlsx", HEADER, [])).refused("is not a table")
    cli("report", "nowhere").refused("nowhere")
    cli("report", ".").refused("no run")
    assert cli("report", save_csv("c.csv", HEADER, [["a", "x", 0, 1]]), "--out", "out").status == 0
    cli("report", "c.csv", "--out", "out").refused("exists")


def test_runs_are_grouped_by_what_differs():
    def train(out, data="one/logs.hdf5", **settings):
        options = {"env": "Pendulum-v1", "steps": 4, "eval_every": 2, "eval_episodes": 1} | TINY | settings
        return stitchrl.train("bc", data, out=Path("runs", out), **options)

    for folder, rows in (("one", 60), ("two", 80)):
        Path(folder).mkdir()
        save_hdf5(f"{folder}/logs.hdf5", table(rows))
    first, second, _ = train("a", seeds=2), train("b", seed=2, log_every=3), train("c", lr=0.01)
    train("d", seed=3)
    Path("runs/d/result.json").unlink()
    found = stitchrl.make_report(["runs", "runs/a"])
    assert found.algorithms == ["bc", "bc (lr=0.01)"]
    assert found.scores["bc"]["logs"]["scores"] == first.scores + second.scores
    assert [(run["seed"], run["state"]) for run in found.unfinished] == [(3, "unfinished")]
    best = max(row["logs"]["score"] for row in found.scores.values())
    worst = min(row["logs"]["score"] for row in found.scores.values())
    assert found.expected_online_performance["logs"]["bc"]["mean"][1] == pytest.approx(0.75 * best + 0.25 * worst)

    shutil.copytree("runs/b", "runs/e")
    train("f", "two/logs.hdf5")
    found = stitchrl.make_report("runs")
    assert "bc (repeat 2)" in found.algorithms
    assert [name.partition("=")[0] for name in found.datasets] == ["logs (data"] * 2


def test_a_published_score_is_credited_and_marked(maze):
    options = {"preset": "quick", "steps": 2, "eval_episodes": 1, "plan": True, "planner.states": 20}
    found = stitchrl.make_report(stitchrl.train("gcivl", maze, **options, **TINY))
    assert found.algorithms == ["gcivl (quick preset)", "gcivl (with the planner, quick preset)"]
    assert found.datasets == ["pointmaze-medium-navigate-v0 (regenerated)"]
    assert (found.published[0]["score"], found.published[0]["differs"]) == (63, ["data", "preset", "protocol"])
    plain = stitchrl.make_report(stitchrl.train("gcivl", maze, **options | {"plan": False}, **TINY))
    assert (list(plain.aggregates), plain.labels) == (["gcivl"], {"gcivl": "gcivl (quick preset)"})
    assert "Park et al." in Path(found.page).read_text()
