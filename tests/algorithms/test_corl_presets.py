from pathlib import Path

import numpy as np
import pytest
import yaml
from toys import TINY, TINY_FLAGS, save_hdf5, table

import stitchrl
from stitchrl import settings
from stitchrl.algorithms.presets import corl
from stitchrl.data import Dataset
from stitchrl.workflows import configure

ROW = Dataset(np.zeros((2, 1)), np.zeros((2, 1)), np.array([2]), np.ones(1, bool), np.zeros(1, bool), np.zeros(2))


def resolved(algorithm, preset, **wanted):
    choice = configure.choose(algorithm)
    learner, run = configure.resolve(choice, ROW, preset, configure.requested(choice, None, {}, wanted)[0])
    return settings.flatten(run) | settings.flatten(learner)


def test_each_of_the_459_configs_gives_the_same_settings_as_a_preset_and_as_a_file():
    assert len(corl.configs()) == 459
    for (mode, algorithm, dataset), config in corl.configs().items():
        Path("corl.yaml").write_text("\n".join(f"{key}: {value}" for key, value in config.items()))
        wanted = configure.requested(configure.choose(algorithm), "corl.yaml", configure.written_in("corl.yaml"), {})[0]
        assert ("online_steps" in wanted) == (mode == "finetune")
        online = {"online_steps": wanted["online_steps"]} if mode == "finetune" else {}
        assert resolved(algorithm, dataset, **online) == resolved(algorithm, "paper", **wanted), (algorithm, dataset)


@pytest.mark.parametrize(
    ("algorithm", "dataset", "expected"),
    [
        ("bc_10", "hopper-medium-v2", {"top_fraction": 0.1}),
        ("sac_n", "hopper-medium-v2", {"critics": 500, "steps": 3_000_000, "standardize": False}),
        ("edac", "halfcheetah-medium-expert-v2", {"critics": 10, "diversity": 5}),
        ("iql", "hopper-medium-v2", {"deterministic": True, "polyak": 0.001, "return_span": 1000}),
        ("iql", "antmaze-large-play-v2", {"expectile": 0.9, "inverse_temperature": 10, "batch.reward_shift": -1}),
        ("iql", "door-human-v1", {"lr": 3e-4, "actor_lr": None, "value_lr": None, "actor_dropout": 0.1}),
        ("cql", "antmaze-umaze-v2", {"target_gap": 0.8, "batch.reward_scale": 10, "batch.reward_shift": -5}),
        ("cql", "halfcheetah-medium-v2", {"target_gap": None, "conservatism": 10, "actor_lr": 3e-5}),
        ("rebrac", "antmaze-umaze-v2", {"discount": 0.999, "batch.reward_scale": 100, "lr": 5e-5}),
        ("dt", "hopper-medium-v2", {"batch.size": 4096, "lr": 8e-4, "target_return": 3600, "return_scale": 0.001}),
        ("spot", "antmaze-umaze-v2", {"support_weight": 0.25, "online_discount": 0.995, "online_steps": 0}),
        ("cal_ql", "antmaze-umaze-v2", {"online_share": 0.5, "batch.failure_reward": 0}),
    ],
)
def test_published_values(algorithm, dataset, expected):
    found = resolved(algorithm, dataset)
    assert {name: found[name] for name in expected} == expected


def test_a_users_corl_file_runs(cli):
    logs = save_hdf5("logs.hdf5", table())
    text = "env: antmaze-umaze-v2\ndevice: cuda\nseed: 7\nmax_timesteps: 3\n"
    text += "qf_lr: 3e-4\niql_tau: 0.9\nnormalize_reward: true\n"
    Path("iql.yaml").write_text(text)
    result = cli("train", "iql", logs, "--config", "iql.yaml", *TINY_FLAGS, "--out", "run", "--json").json
    assert (result["seeds"], result["steps"], result["transforms"]["rewards"]) == ([7], 3, "reward - 1")
    stored = yaml.safe_load(Path("run/config.yaml").read_text())["settings"]
    assert (stored["lr"], stored["expectile"]) == (3e-4, 0.9)
    Path("iql.yaml").write_text(text + "iql_tua: 0.5")
    cli("train", "iql", logs, "--config", "iql.yaml").refused("iql_tua")


def test_a_file_named_after_a_d4rl_dataset_gets_its_preset_and_reward_scale():
    logs = save_hdf5("hopper_medium-v2.hdf5", table(rewards=np.float32(np.arange(60) // 20)))
    assert stitchrl.train("iql", logs, steps=1, **TINY).transforms["rewards"] == "25 * reward"  # Returns span 40.


def test_dt_aims_for_the_best_logged_return():
    logs = save_hdf5("logs.hdf5", table(rewards=np.float32(np.arange(60) // 20 % 2)))
    stitchrl.train("dt", logs, steps=1, width=8, layers=1, batch_size=2, out="run")
    assert stitchrl.load_policy("run").controller.target == 20
