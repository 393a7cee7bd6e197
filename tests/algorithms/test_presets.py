import csv
from dataclasses import replace

import pytest
from toys import ROOT, corridor

from stitchrl import settings
from stitchrl.algorithms.presets import ogbench_rows
from stitchrl.catalogue import ogbench
from stitchrl.data import Provenance
from stitchrl.workflows import configure

DATA = corridor(episodes=1)
OWN = f"{ROOT}/examples/own_algorithm.py:FilteredBC"


def resolved(algorithm, name, preset="paper", **wanted):
    parts = configure.resolve(configure.choose(algorithm), replace(DATA, provenance=Provenance(name)), preset, wanted)
    return settings.flatten(parts[0]) | settings.flatten(parts[1])


@pytest.mark.parametrize(
    ("algorithm", "name", "expected"),
    [
        ("gciql", "pointmaze-medium-navigate-v0", {"alpha": 0.003, "discount": 0.99, "steps": 1_000_000}),
        ("qrl", "pointmaze-giant-stitch-v0", {"alpha": 0.0003, "discount": 0.995, "batch.actor_goals.random": 0.5}),
        ("gcbc", "antmaze-large-explore-v0", {"batch.actor_goals.random": 0.0}),
        ("hiql", "humanoidmaze-large-stitch-v0", {"batch.subgoal_steps": 100, "discount": 0.995}),
        ("hiql", "visual-cube-single-play-v0", {"low_actor_rep_grad": True, "batch.size": 256, "steps": 500_000}),
        ("crl", "powderworld-easy-play-v0", {"actor_loss": "awr", "alpha": 3.0, "eval_temperature": 0.3}),
        (
            "iql",
            "D4RL/door/human-v2",
            {"expectile": 0.8, "actor_dropout": 0.1, "eval_episodes": 10, "standardize": True},
        ),
        (OWN, "pointmaze-giant-stitch-v0", {"discount": 0.995, "batch.actor_goals.random": 0.5, "steps": 1_000_000}),
        (OWN, "visual-antmaze-large-explore-v0", {"batch.actor_goals.random": 1.0, "steps": 500_000}),
    ],
)
def test_the_papers_values_apply(algorithm, name, expected):
    assert expected.items() <= resolved(algorithm, name).items()


def test_every_dataset_has_a_preset_for_every_agent():
    assert ogbench_rows().keys() == ogbench.scores().keys() and len(ogbench_rows()) == 85
    for name in ogbench_rows():
        assert {resolved(agent, name)["eval_episodes"] for agent in ogbench.AGENTS} == {50}


def test_all_510_presets_equal_the_reference_table(real):
    if not (file := real.parents[1] / "facts" / "ogbench_presets.csv").exists():
        pytest.skip("the reference table is absent")
    ours = {
        "train_steps": "steps",
        "actor_p_randomgoal": "batch.actor_goals.random",
        "batch_size": "batch.size",
        "subgoal_steps": "batch.subgoal_steps",
    }
    rows = list(csv.DictReader(file.read_text().splitlines()))
    for row in rows:
        found = resolved(row.pop("algorithm"), name := row.pop("dataset"))
        found |= {
            "encoder": found["pixels.encoder"] if name.startswith(("visual", "powder")) else "none",
            "p_aug": found["pixels.shift_probability"],
        }
        found["actor_p_trajgoal"] = 1 - found["batch.actor_goals.random"]
        for key, value in row.items():
            if value and key not in ("eval_on_cpu", "discrete"):
                mine = found[ours.get(key, key)]
                assert str(mine) == value or mine == float(value), (name, key)
    assert len(rows) == 510
