import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from toys import TINY_FLAGS, save_hdf5, table

from stitchrl import settings
from stitchrl.errors import UserError, require

HEAVY = "{'jax', 'numpy', 'mujoco', 'gymnasium', 'h5py', 'matplotlib', 'numba', 'rich', 'yaml'}"


def settings_of(run):
    return yaml.safe_load(Path(run, "config.yaml").read_text())["settings"]


def test_help_loads_no_heavy_library(python):
    script = f"import sys, stitchrl.cli.main as m; m.parse(['list', 'envs']); print({HEAVY} & set(sys.modules))"
    assert python("-c", script).strip() == "set()"


@pytest.mark.parametrize("imports", ["stitchrl, gymnasium", "gymnasium, stitchrl", "stitchrl.envs, gymnasium"])
def test_gymnasium_knows_our_ids_in_any_order_of_import(python, imports):
    assert (
        python(
            "-W",
            "error",
            "-c",
            f"import {imports}; print(gymnasium.spec('stitchrl/pointmaze-giant-v0').max_episode_steps)",
        )
        == "1000\n"
    )


def test_a_bare_file_trains_with_no_simulator_and_a_null_score(python):
    script = "import sys; from stitchrl.cli.main import main; main(sys.argv[1:])"
    script += "; assert not {'mujoco', 'numba'} & set(sys.modules)"
    result = json.loads(
        python(
            "-c", script, "train", "gcivl", save_hdf5("x.hdf5", table()), "--steps", 9, *TINY_FLAGS, "--plan", "--json"
        )
    )
    assert (result["score"], result["planned_score"], result["scores"]) == (None, None, [None])
    assert result["updates_per_second"] > 0 and len(result["dataset"]["sha256"]) == 64
    assert json.loads(Path(result["out"], "result.json").read_text()) == result


def test_settings_layer_as_defaults_preset_file_and_flags(cli, maze):
    Path("my.yaml").write_text(
        "LR: 5e-4\nExpectile: 0.8\nbatch:\n  size: 16\n  value_goals: {random: 0.1}\nhidden: [8, 8]"
    )
    flags = ("--expectile=0.6", "--no-layer-norm", "--actor-hidden", 4, 4, "--steps", "1e1", "--env", "none", "--json")
    result = cli("train", "GCIVL", maze, "--preset", "quick", "--config", "my.yaml", *flags).json
    expected = {"const_std": True, "polyak": 0.02, "lr": 5e-4, "batch.size": 16, "batch.value_goals.random": 0.1}
    expected |= {"expectile": 0.6, "layer_norm": False, "actor_hidden": [4, 4], "steps": 10}
    assert expected.items() <= settings_of(result["out"]).items()
    header = Path(result["out"], "metrics.csv").read_text().splitlines()[0].split(",")
    assert {"train/value_loss", "validation/value_loss"} <= set(header)
    again = cli("train", "gcivl", maze, "--config", Path(result["out"], "config.yaml"), "--env", "none", "--json").json
    assert settings_of(again["out"]) == settings_of(result["out"])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("trian", ["Did you mean train"]),
        ("train", ["ALGORITHM", "--help"]),
        ("inspect x.hdf5", ["Did you mean data inspect"]),
        ("train x.hdf5 iql", ["ALGORITHM DATASET"]),
        ("train --lr 0.1 iql x.hdf5", ["--lr comes too early"]),
        ("train iql x.hdf5 --hidden 8 8 --seeds 1 2 3", ["Unknown argument '2'"]),
        ("train iql x.hdf5 --gamma 0.9", ["gamma is called discount"]),
        ("train iql x.hdf5 --config columns.yaml", ["--columns columns.yaml"]),
        ("policy-set Pendulum-v1 --out runs --episodes 1", ["--episodes must be at least 2"]),
        ("train hiqll x.hdf5", ["Did you mean hiql"]),
        ("train hiql pointmaze-medum-stitch-v0", ["Did you mean pointmaze-medium-stitch-v0"]),
        ("train iql x.hdf5 --pixels.frames 3", ["for a dataset of images"]),
        ("train iql x.hdf5 --expectil 0.9", ["Did you mean expectile"]),
        ("train iql x.hdf5 --presets quick", ["Did you mean preset"]),
        ("train iql x.hdf5 --lr fast", ["lr must be a number"]),
        ("train iql x.hdf5 --lr 0,001", ["lr must be a number"]),
        ("train iql x.hdf5 --discount 99", ["discount must be from 0 to 1"]),
        ("train iql x.hdf5 --steps 0", ["steps must be from 1"]),
        ("train iql x.hdf5 --hidden 64,0", ["hidden must be at least 1"]),
        ("train iql x.hdf5 --seeds 0", ["--seeds"]),
        ("train iql x.hdf5 --preset quik", ["Did you mean quick"]),
        ("train iql x.hdf5 --precision float16", ["float32"]),
        ("train iql x.hdf5 --source generate", ["--source"]),
        ("train iql x.hdf5 --env Pendulum-v9", ["Did you mean Pendulum-v1"]),
        ("train iql x.hdf5 --config missing.yaml", ["missing.yaml"]),
        ("train iql x.hdf5 --config twice.yaml", ["twice.yaml", "lr is given twice", "line 2"]),
        ("train iql x.hdf5 --out x.hdf5/run", ["x.hdf5"]),
        ("train gcbc x.hdf5 --plan --planner.graph learned --steps 1", ["--plan", "gcivl"]),
        ("train gcbc x.hdf5 --env Pendulum-v1", ["info['goal']"]),
        ("train crl x.hdf5 --actor-loss ppo", ["ddpgbc, awr"]),
        ("train hiql x.hdf5 --batch.value-goals.random 0.9", ["add up to at most 1"]),
        ("train missing.py:Mine x.hdf5", ["no file missing.py"]),
        ("evaluate mine.py:Mine --env Pendulum-v1", ["not a policy"]),
        ("ope x.hdf5 mine.py:Mine", ["not a policy"]),
        ("evaluate nowhere", ["not a training run"]),
        ("evaluate nowhere --episode 3", ["Did you mean --episodes"]),
        ("data convert x.hdf5 y.csv", [".npz"]),
        (
            "data generate pointmaze-large-stitch-v0 --episodes 999999999",
            ["--episodes must be a whole number from 1 to"],
        ),
        ("list env", ["Did you mean envs"]),
    ],
)
def test_a_mistake_is_one_message_with_its_cure(cli, line, words):
    save_hdf5("x.hdf5", table())
    Path("twice.yaml").write_text("lr: 0.1\nlr: 0.2")
    Path("columns.yaml").write_text("reward: profit")
    Path("mine.py").write_text("class Mine: ...")
    cli(*line.split()).refused(*words)
    assert not Path("runs").exists()


def test_a_setting_takes_its_type_from_numpy_and_paths_too():
    assert settings.convert("x", np.array([64, 32]), tuple[int, ...]) == (64, 32)
    assert settings.convert("x", np.False_, bool) is False
    assert settings.convert("x", Path("weights"), str) == "weights"
    with pytest.raises(UserError, match="x must be text"):
        settings.convert("x", ["a", "b"], str)


def test_an_error_in_the_users_file_shows_their_traceback():
    Path("mine.py").write_text("def policy(obs):\n    print('noise')\n    return obs.oops")
    command = [sys.executable, "-m", "stitchrl", "evaluate", "mine.py:policy", "--env", "Pendulum-v1", "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "") and 'mine.py", line 3' in done.stderr


def test_a_missing_extra_gives_its_install_line():
    with pytest.raises(UserError, match=r"pip install '\.\[arrow\]'"):
        require("not_installed_anywhere", "arrow", "Parquet")


def test_lists(cli):
    names = {
        kind: [entry["name"] for entry in cli("list", kind, "--json").json]
        for kind in ("algorithms", "envs", "datasets")
    }
    assert names["algorithms"][:8] == ["gcbc", "gcivl", "gciql", "qrl", "crl", "hiql", "saw", "bc"]
    assert {"td3_bc", "cal_ql", "discrete_cql", "ppo"} < set(names["algorithms"])
    assert (len(names["envs"]), len(names["datasets"])) == (582, 468)
    assert "--batch.subgoal-steps" in cli("train", "hiql", "--help").out
