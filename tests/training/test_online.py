"""Learning in an environment: from scratch, and after a dataset."""

import csv
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from toys import TINY, contents

import stitchrl
from stitchrl.algorithms import ALGORITHMS
from stitchrl.training import online

SMALL = TINY | {"eval_episodes": 1, "precision": "float32"}


class Dial(gymnasium.Env):
    """Five steps. The reward is highest at 17, and an episode succeeds if an action is above 18."""

    observation_space, action_space = gymnasium.spaces.Box(0, 5, (1,)), gymnasium.spaces.Box(10, 20, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        assert self.action_space.contains(np.float32(action))
        self.time += 1
        reward = -abs(float(action[0]) - 17) / 5
        return np.float32([self.time]), reward, False, self.time == 5, {"success": bool(action[0] > 18)}


@pytest.fixture(scope="module")
def swings(tmp_path_factory):
    out = tmp_path_factory.mktemp("swings") / "swings.hdf5"
    return stitchrl.collect_dataset("random", "Pendulum-v1", out=out, episodes=2).provenance.path


def stop_once(monkeypatch, at):
    advance = online.Interaction.advance

    def failing(self, carry, step, count):
        if step >= at:
            monkeypatch.setattr(online.Interaction, "advance", advance)
            raise KeyboardInterrupt
        return advance(self, carry, step, count)

    monkeypatch.setattr(online.Interaction, "advance", failing)


def test_fine_tuning_resumes_mid_episode_with_its_buffer_and_simulator(swings, monkeypatch):
    options = SMALL | {"steps": 20, "online_steps": 300, "eval_every": 90, "log_every": 50, "samples": 2}
    stitchrl.train("cal_ql", swings, out="whole", **options)
    stitchrl.train("cal_ql", swings, out="run", **options | {"online_steps": 0})
    stop_once(monkeypatch, at=270)
    with pytest.raises(KeyboardInterrupt):
        stitchrl.train("cal_ql", swings, out="run", **options)
    stitchrl.train("cal_ql", swings, out="run", **options)
    assert contents("run") == contents("whole")
    with pytest.raises(stitchrl.UserError, match="offline phase, which cannot change"):
        stitchrl.train("cal_ql", swings, out="run", **options | {"steps": 30})


def test_ppo_extends_mid_rollout_and_seeds_do_not_affect_each_other():
    options = SMALL | {"batch_envs": 3, "batch_length": 16, "eval_every": 100, "log_every": 100}
    stitchrl.train("ppo", "CartPole-v1", steps=400, seeds=2, out="whole", **options)
    stitchrl.train("ppo", "CartPole-v1", steps=200, out="run", **options)
    stitchrl.train("ppo", "CartPole-v1", steps=400, seeds=2, out="run", **options)
    assert contents("run") == contents("whole")
    snapshots = sorted(Path("run/seed-1/snapshots").iterdir())
    assert [stitchrl.load_policy(file).about["step"] for file in snapshots] == [100, 200, 300, 400]


def test_ppo_balances_the_pole(optimised):
    assert stitchrl.train("ppo", "CartPole-v1", steps=25_000, precision="float32").score > 300


def test_sac_learns_in_the_users_units_and_saves_what_it_did(capsys):
    options = SMALL | {"lr": 3e-3, "discount": 0.5, "warmup_steps": 100, "eval_every": 500, "save_replay": True}
    result = stitchrl.train("sac", Dial, steps=1502, out="run", **options)
    assert "actions from their bounds (10 to 20) to ±1" in capsys.readouterr().err
    assert stitchrl.load_policy("run")(np.zeros(1)) == pytest.approx(17, abs=0.7)
    replay = stitchrl.load_dataset(result.replays[0])
    assert (replay.steps, replay.episodes, replay.terminated.any()) == (1502, 301, False)
    actions = replay.actions[replay.logged, 0]
    np.testing.assert_allclose(replay.rewards[replay.logged], -abs(actions - 17) / 5, atol=1e-5)
    failed = (actions[:1500].reshape(-1, 5) <= 18).all(1)
    assert result.training_regret == pytest.approx(failed.mean()) and 0 < failed.mean() < 1
    assert result.evaluation_regret == 1
    with Path("run/metrics.csv").open() as stream:
        scores = [float(row["eval/score"]) for row in csv.DictReader(stream) if row["eval/score"]]
    assert (result.last_score, result.best_score) == pytest.approx((scores[-1], max(scores)))


def test_fine_tuning_finds_what_the_data_lacks():
    stitchrl.collect_dataset(lambda obs: np.full((len(obs), 1), 13.0), Dial, out="low.hdf5", episodes=20, noise=0.1)
    options = SMALL | {"lr": 3e-3, "discount": 0.5, "polyak": 0.05, "temperature": 0.05, "eval_every": 0}
    result = stitchrl.train("awac", "low.hdf5", env=Dial, steps=200, online_steps=2000, **options)
    assert result.offline_score < -2.5 and result.score > -1.5


@pytest.mark.parametrize(("name", "share"), [("rebrac", 0.5), ("cal_ql", 0.5), ("iql", 100 / 500), ("spot", 100 / 500)])
@pytest.mark.thorough
def test_batches_mix_as_each_algorithm_says(name, share, swings, monkeypatch):
    seen, rows = [], online.Interaction._rows
    monkeypatch.setattr(online.Interaction, "_rows", lambda *args: seen.append(rows(*args)) or seen[-1])
    small = {"vae_hidden": [8]} if hasattr(ALGORITHMS[name], "vae_hidden") else {}
    stitchrl.train(name, swings, steps=2, online_steps=110, **SMALL, **small)
    assert np.mean(~np.isnan(seen[90:])) == pytest.approx(share, abs=0.05)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (
            "td3_bc DATA --online-steps 5",
            ("no online phase", "These fit: iql, awac, cql, rebrac, spot, cal_ql, fql, qc, sac, d4pg, dapg."),
        ),
        ("iql DATA --online-steps 5 --env none", ("needs an environment", "--env")),
        ("ppo DATA", ("only in an environment", "td3_bc")),
        ("discrete_cql DATA", ("needs discrete actions", "continuous ones", "rebrac")),
        ("iql Pendulum-v1", ("learns from a dataset", "These fit: sac, ppo, d4pg, dehrl.")),
        ("sac CartPole-v1", ("needs continuous actions", "These fit: ppo, dehrl.")),
        ("sac Hoper-v4", ("Unknown environment", "Hopper-v4")),
        ("ppo CartPole-v1 --save-replay", ("replay buffer",)),
        ("sac Pendulum-v1 --standardize", ("this run has none",)),
    ],
)
def test_a_request_that_cannot_work_is_refused(cli, swings, words, message):
    cli("train", *words.replace("DATA", swings).split()).refused(*message)
    assert not Path("runs").exists()


def test_windows_stop_at_an_episodes_end_and_at_the_latest_step():
    from stitchrl.collect.experience import Experience
    from stitchrl.data.spaces import Box

    envs = stitchrl.make_vector_env("explore2d-continuous-v0", 1, max_episode_steps=4)
    experience = Experience(envs, {"": (2,)}, Box((-1.0, -1.0), (1.0, 1.0)), 0, {})
    for _ in range(6):
        experience.step(1, np.float32([[1, 0]]), {})
    steps = experience.layout.unpack(experience.windows(np.array([0, 2, 4]), 3).reshape(9, -1))
    assert steps["next_obs"][:, 0].tolist() == [1, 2, 3, 3, 4, 4, 1, 2, 2]
    assert steps["ended"].tolist() == [0, 0, 1, 0, 1, 1, 0, 1, 1]


def test_a_chunk_that_is_half_played_survives_a_resume():
    stitchrl.collect_dataset("random", "explore2d-continuous-v0", episodes=3, out="logs.hdf5")
    options = {"steps": 2, "hidden": (8,), "batch_size": 8, "flow_steps": 1, "eval_episodes": 1, "save_replay": True}
    for steps, out in ((40, "whole"), (12, "parts"), (40, "parts")):
        stitchrl.train("qc", "logs.hdf5", online_steps=steps, out=out, **options)
    assert contents("parts") == contents("whole")
