"""robomimic, RLDS, RL Unplugged, and flat arrays under other names."""

import gzip
import io
import json
import struct
from pathlib import Path

import google_crc32c
import h5py
import numpy as np
import pytest
from PIL import Image
from toys import TINY, save_hdf5, table

import stitchrl
from stitchrl import UserError, load_dataset


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, payload):
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def example(features):
    """A tf.Example, encoded by hand so that it does not share the reader's description of it."""

    def feature(values):
        if isinstance(values[0], bytes):
            return field(1, b"".join(field(1, value) for value in values))
        if (values := np.ravel(values)).dtype.kind == "f":
            return field(2, field(1, values.astype("<f4").tobytes()))
        return field(3, field(1, b"".join(varint(int(value)) for value in values)))

    return field(1, b"".join(field(1, field(1, key.encode()) + field(2, feature(x))) for key, x in features.items()))


def records(*payloads):
    def checked(data):
        crc = google_crc32c.value(data)
        return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

    return b"".join(checked(struct.pack("<Q", len(payload))) + checked(payload) for payload in payloads)


def png(shade, shape=(8, 8, 3)):
    Image.fromarray(np.full(shape, shade, np.uint8)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def rlds_episode(first):
    steps = {
        "observation/arm/joints": first + np.arange(6.0).reshape(3, 2),
        "observation/camera": [png(first + n) for n in range(3)],
        "action": [0.5, -0.5, 0.0],
        "reward": [1.0, 2.0, 0.0],
        "is_first": [1, 0, 0],
        "is_last": [0, 0, 1],
        "is_terminal": [0, 0, first > 0],
        "instruction": [b"lift"] * 3,
    }
    return example({f"steps/{key}": values for key, values in steps.items()})


@pytest.fixture
def shard():
    (path := Path("arm-train.tfrecord-00000-of-00001")).write_bytes(records(rlds_episode(0), rlds_episode(10)))
    return path


def test_a_bare_shard_keeps_its_names_images_and_final_observations(shard):
    data = load_dataset(shard)
    assert data.fields == {"arm/joints": (2,), "camera": (8, 8, 3)}
    assert (data.steps, data.returns.tolist(), data.terminated.tolist()) == (4, [3, 3], [False, True])
    assert data.observations["camera"][:, 0, 0, 0].tolist() == [0, 1, 2, 10, 11, 12]
    assert load_dataset(shard, observations="arm").vectors(np.array([4])).tolist() == [[12, 13]]


def test_an_algorithm_trains_on_its_images_and_vectors_together(shard):
    stitchrl.train("iql", shard, steps=2, out="run", **TINY)
    policy, obs = stitchrl.load_policy("run"), {"arm": {"joints": np.ones(2)}, "camera": np.zeros((8, 8, 3), np.uint8)}
    others = (obs, obs | {"camera": obs["camera"] + 200}, obs | {"arm": {"joints": np.zeros(2)}})
    assert len({policy(one).item() for one in others}) == 3


def test_damaged_records_give_a_message_or_a_dataset(shard):
    """Half of the damage is under a valid checksum, so that it reaches the parser."""
    rng, whole, refused = np.random.default_rng(0), shard.read_bytes(), 0
    for number in range(600):
        data = bytearray(rlds_episode(10) if number % 2 else whole)
        at = rng.integers(len(data))
        data[at : at + rng.choice([1, 1, 1, 5, 10_000])] = rng.bytes(rng.choice([0, 1, 1, 1, 4]))
        data = records(rlds_episode(0), bytes(data)) if number % 2 else data
        shard.write_bytes(gzip.compress(data)[: None if number % 3 else -9] if number % 5 == 0 else data)
        try:
            assert load_dataset(shard).steps <= 6
        except UserError as error:
            refused += shard.name in str(error)
    assert refused > 500


def test_deep_features_are_refused(shard):
    described = {"tensor": {}}
    for _ in range(20):
        described = {"featuresDict": {"features": {"x": described}}}
    Path("features.json").write_text(json.dumps(described))
    with pytest.raises(UserError, match="16 deep"):
        load_dataset(shard)


def test_rl_unplugged_files_are_tied_to_their_environments():
    atari = {
        "observations": [png(n, (84, 84)) for n in range(3)],
        "actions": [0, 3, 5],
        "unclipped_rewards": [0.0, 4.0, -2.0],
        "clipped_rewards": [0.0, 1.0, -1.0],
        "discounts": [1.0, 1.0, 0.0],
        "episode_return": [2.0],
    }
    control = {
        "observation/position": np.arange(9.0),
        "observation/velocity": np.arange(6.0),
        "action": [0.5, 0.25, 0.0],
        "reward": [0.0, 0.5, 0.75],
        "discount": [1.0, 1.0, 1.0],
        "step_type": [0.0, 1.0, 2.0],
    }
    for path, features in (("Pong/run_1-00000-of-00050", atari), ("cartpole_swingup/train-00000-of-00100", control)):
        Path(path).parent.mkdir()
        Path(path).write_bytes(gzip.compress(records(example(features))))
    pong, cartpole = load_dataset("Pong"), load_dataset("cartpole_swingup")
    assert (pong.rewards.tolist(), pong.terminated.tolist()) == ([0, 1, -1], [True])
    assert stitchrl.inspect_dataset("Pong").env == "atari-pong-v0"
    assert (cartpole.rewards[cartpole.logged].tolist(), cartpole.truncated.tolist()) == ([0.5, 0.75], [True])
    assert stitchrl.inspect_dataset("cartpole_swingup", env=cartpole.metadata["env"]["id"]).problems == []
    with pytest.raises(UserError, match="data download"):
        load_dataset("rlu-cartpole-swingup-v0")


def test_robomimic_keeps_its_order_and_its_validation_split():
    with h5py.File("demos.hdf5", "w") as file:
        for n in (0, 2, 10):
            steps = {"obs/eef": np.full((2, 3), n), "next_obs/eef": np.tile([[n], [n + 0.5]], 3)}
            steps |= {"actions": np.zeros((2, 2)), "rewards": [0.0, n], "dones": [0, n > 0]}
            file.create_group(f"data/demo_{n}").update(steps)
        file["mask/valid"] = [b"demo_2"]
    data = load_dataset("demos.hdf5")
    assert (data.returns.tolist(), data.terminated.tolist()) == ([0, 10], [False, True])
    assert data.observations["eef"][:, 0].tolist() == [0, 0, 0.5, 10, 10, 10.5]
    assert data.validation.returns.tolist() == [2]


@pytest.mark.parametrize("names", [("obs", "acts", "rews", "episode_starts"), ("states", "action", "reward", "dones")])
def test_flat_arrays_may_have_their_other_usual_names(names):
    usual = table()
    ends = np.roll(usual["timeouts"], names[-1] == "episode_starts")
    arrays = dict(zip(names, (usual["observations"], usual["actions"], usual["rewards"], ends), strict=True))
    np.savez("flat.npz", **arrays)
    for given in ("flat.npz", save_hdf5("flat.h5", arrays), arrays):
        data = load_dataset(given)
        assert (data.returns.tolist(), data.observations.tolist()) == ([20] * 3, usual["observations"].tolist())


@pytest.mark.parametrize(
    ("name", "episodes", "steps", "mean_return"),
    [
        ("rlds/bridge_dataset", 25, 250, 0),
        ("robomimic/indy7_reach_annotated.hdf5", 8, 335, None),
        ("d3rlpy/cartpole_v1.1.0.h5", 1582, 99_866, 63.13),
        ("rollouts/hopper_v4_expert.npz", 2, 2000, 3717.51),
        ("rollouts/halfcheetah_v4_expert.npz", 2, 2000, 4034.80),
        ("rollouts/hopper_legacy_expert.npz", 2, 2000, 3772.67),
        ("rollouts/halfcheetah_legacy_expert.npz", 2, 2000, 4205.78),
        ("rollouts/ant_legacy_expert.npz", 2, 2000, 4713.65),
    ],
)
def test_real_files_give_their_known_counts(real, name, episodes, steps, mean_return):
    found = stitchrl.inspect_dataset(real / name)
    assert (found.episodes, found.steps, found.mean_return) == (episodes, steps, pytest.approx(mean_return, abs=0.01))


def test_real_files_that_hold_no_steps_are_refused(real, cli):
    cli("data", "inspect", real / "d4rl/soccer_empty.hdf5").refused("soccer_empty.hdf5")
    cli("data", "inspect", real / "policies/hopper_expert_policy.npz").refused("observations")
