"""Steps recorded from the `ogbench` package on MuJoCo 3.1.6. These fail if a new MuJoCo's physics drifts."""

from pathlib import Path

import numpy as np
import pytest

import stitchrl


def replayed(name):
    """Our observations after each recorded step, the recorded ones, those before, and the fields' columns."""
    trace = stitchrl.load_dataset(Path(__file__).with_name("traces") / f"{name}.npz")
    envs = stitchrl.make_vector_env(f"{name}-v0", trace.episodes)
    envs.reset(seed=0)
    envs.restore(rows := trace.row(trace.starts))
    return envs.step(rows["actions"])[0], trace.observations[1::2], rows["observations"], envs.observation_fields


@pytest.mark.parametrize("name", ["antmaze-large", "antsoccer-medium", "humanoidmaze-medium"])
def test_bodies_move_as_they_did_in_2024(name):
    ours, recorded, _, fields = replayed(name)
    errors = np.abs(ours - recorded).max(1)
    assert np.median(errors) < 1e-11 and np.percentile(errors, 95) < 1e-5
    assert recorded[:, fields["xy"]].min() < -1  # It reached a wall.
    if "humanoid" in name:
        assert recorded[:, fields["head_height"]].min() < 0.2


@pytest.mark.parametrize("name", ["cube-single", "cube-triple", "scene", "puzzle-3x3"])
def test_the_arm_moves_grasps_and_presses_as_it_did_in_2024(name):
    ours, recorded, before, fields = replayed(name)
    errors = {field: np.abs(ours - recorded)[:, columns].max(1) for field, columns in fields.items()}
    assert np.median(errors["joint_angles"]) < 1e-7 and errors["joint_angles"].max() < 1e-3
    assert errors["gripper_closure"].max() < 0.02 and np.percentile(errors["gripper_contact"], 90) < 0.03
    moved = {field for field, columns in fields.items() if np.abs(recorded - before)[:, columns].max() > 0.1}
    for field, error in errors.items():
        if field.endswith("_state"):
            assert not error.any()
        elif field.endswith("_position"):
            assert error.max() < 0.03
    wanted = {
        "cube": {"cube_0_position"},
        "scene": {"button_0_state", "drawer_position", "window_position"},
        "puzzle": {"button_4_state"},
    }
    assert wanted[name.partition("-")[0]] <= moved  # The trace holds what it is meant to test.
