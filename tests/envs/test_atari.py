"""The environment, and replays in Dopamine's layout."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import stitchrl
from stitchrl.data import cache
from stitchrl.data.formats import dqn_replay


def test_a_frame_is_the_mean_over_each_area_of_the_brighter_of_two_screens():
    envs = stitchrl.make_vector_env("atari-breakout-v0", 3)
    envs.reset(seed=0)
    for _ in range(12):
        frames = envs.step(np.array([1, 2, 3]))[0]
    fine = envs._screens[0].max(0).repeat(2, axis=0).repeat(21, axis=1)  # 420 x 3360, which 84 divides.
    assert np.abs(frames[0] - np.asarray(Image.fromarray(fine).reduce((40, 5)), int)).max() <= 1
    assert envs.single_action_space.n == 4 and not np.array_equal(frames[1], frames[2])
    with pytest.raises(stitchrl.UserError, match="from 0 to 3"):
        envs.step(np.array([0, 0, 4]))


def test_actions_stick_for_a_quarter_of_the_frames():
    env, pressed = stitchrl.make_env("atari-pong-v0").unwrapped, []
    env.reset(seed=0)
    console = env.batch.consoles[0]

    class Spy:
        def __getattr__(self, name):
            return getattr(console, name)

        def act(self, button):
            pressed.append(button.value)
            return console.act(button)

    env.batch.consoles[0] = Spy()
    for step in range(600):
        env.step(step % 2)
    late = np.reshape(pressed, (-1, 4)) != np.arange(600)[:, None] % 2
    assert late.mean(0) == pytest.approx([0.25, 0.0625, 0.016, 0.004], abs=0.04)


def save(folder, number, **arrays):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for key, array in arrays.items():
        with gzip.open(f"{folder}/{'$store$_' * (key != 'add_count')}{key}_ckpt.{number}.gz", "wb") as stream:
            np.save(stream, array)


@pytest.fixture
def logs():
    """Eleven checkpoints of 200 rows. Each frame holds its row's number, and an episode ends at row 99 of each."""
    for number in range(11):
        frames = np.tile(np.arange(200, dtype=np.uint8)[:, None, None] + 1, (1, 84, 84))
        frames[100:103] = frames[: 3 * (number == 0)] = 0
        steps = {"action": np.full(200, number % 6, np.int32), "reward": np.full(200, number, np.float32)}
        count = np.array(200 * (number + 1) - 150 * (number == 10))
        save(
            "Pong/2/replay_logs",
            number,
            observation=frames,
            terminal=np.uint8(np.arange(200) == 99),
            **steps,
            add_count=count,
        )
    return Path("Pong/2")


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_replay_keeps_each_frame_once_and_no_padding(logs, monkeypatch, on_disk):
    monkeypatch.setattr(cache, "MIN_BYTES", 1 if on_disk else 1 << 40)
    data = stitchrl.load_dataset(logs)
    assert data.lengths.tolist() == [97, 97] + [100, 97] * 9 + [50] and data.terminated.tolist() == [1, 0] * 10 + [0]
    assert data.observations.shape == (data.steps, 84, 84) and data.rewards[data.starts[::2]].tolist() == [*range(11)]
    assert data.observations[:194, 0, 0].tolist() == [*range(4, 101), *range(104, 201)]
    assert stitchrl.inspect_dataset(logs).env == "atari-pong-v0"


def test_cqls_shares_are_the_start_of_every_checkpoint(logs, home, cli):
    tenth = stitchrl.load_dataset(f"{logs}@10%")
    assert tenth.lengths.tolist() == [17] + [20] * 9 + [5] and tenth.provenance.name == "atari-pong-10pct-v0"
    cli("data", "inspect", "atari-pong-10pct-run2-v0").refused("no longer has a public host", "dqn/Pong/2")
    (folder := home / "stitchrl/datasets/official/dqn").mkdir(parents=True)
    logs.parent.rename(folder / "Pong")
    assert stitchrl.load_dataset("atari-pong-10pct-run2-v0").digest() == tenth.digest()
    assert stitchrl.load_dataset("atari-pong-1pct-run2-v0").steps == 2 * 9 + 1


def test_a_damaged_or_incomplete_replay_is_refused(logs, cli):
    file = logs / "replay_logs/$store$_observation_ckpt.3.gz"
    file.write_bytes(file.read_bytes()[:-200])
    cli("data", "inspect", logs).refused("truncated or damaged")
    file.unlink()
    cli("data", "inspect", logs).refused("lacks $store$_observation_ckpt.3.gz")
    cli("data", "inspect", f"{logs}@200%").refused("at most 100%")


def test_cql_trains_and_is_scored_on_a_replay_of_our_own(cli, monkeypatch):
    monkeypatch.setattr(dqn_replay, "CHECKPOINT_ROWS", 256)
    recording = "data", "collect", "random", "--env", "atari-breakout-v0", "--episodes", 3
    assert cli(*recording, "--format", "dqn-replay", "--out", "Breakout/1", "--json").json["env"] == "atari-breakout-v0"
    cli(*recording, "--out", "whole.npz")
    replay, whole = map(stitchrl.load_dataset, ("Breakout/1", "whole.npz"))
    np.testing.assert_array_equal(replay.observations, whole.observations[whole.logged])
    assert replay.rewards.sum() == whole.rewards.sum() > 0 and replay.terminated.sum() == 3

    def short():
        return stitchrl.make_env("atari-breakout-v0", max_episode_steps=10)

    result = stitchrl.train("cql", "Breakout/1@10%", env=short, steps=2, eval_episodes=2, **{"batch.size": 4})
    network = stitchrl.load_policy(result).controller.inner.values
    assert result.score == 0 and result.algorithm == "discrete_cql"
    assert network.vision.image == (4, 84, 84, 1) and network.vision.dense.weight.shape == (7744, 512)
    assert [layer.weight.shape for layer in network.net.layers] == [(512, 4 * 200)]
