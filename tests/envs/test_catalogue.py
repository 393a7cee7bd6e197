"""What holds for every id, and for every family."""

import hashlib
import re

import gymnasium
import numpy as np
import ogbench.online_locomotion  # noqa: F401  (It registers the oracle's ids.)
import pytest
from gymnasium.utils.env_checker import check_env

import stitchrl
from stitchrl.envs.registry import ENVS

pytestmark = pytest.mark.filterwarnings("ignore:.*(Box|WARN)")
THEIRS = [name for name, spec in gymnasium.registry.items() if str(spec.entry_point).startswith("ogbench.")]
PLAIN = [name for name in THEIRS if not re.search("singletask|visual", name)]
FAMILIES = "pointmaze-teleport antmaze-teleport humanoidmaze-medium antsoccer-medium cube-double scene puzzle-3x3"
FAMILIES = [f"{name}-v0" for name in f"{FAMILIES} powderworld-hard online-ant-xy online-antball".split()]
FAMILIES += ["Ant-v2", "maze2d-umaze-v1", "antmaze-umaze-v2", "relocate-v0", "kitchen-mixed-v0", "atari-pong-v0"]
DEFAULTS = {"maze": 1, "soccer": 4, "cube": 2, "scene": 2, "3x3": 4, "4x4": 4, "4x5": 2, "4x6": 2}


def test_every_id_of_the_oracle_is_here_with_its_limit_and_form():
    assert len(THEIRS) == 293
    for name in THEIRS:
        spec, entry = gymnasium.spec(name), ENVS[name]
        assert gymnasium.spec(f"stitchrl/{name}").max_episode_steps == spec.max_episode_steps
        assert entry.arguments.get("pixels", False) == (spec.kwargs.get("ob_type") == "pixels")
        if (task := spec.kwargs.get("reward_task_id")) == 0:
            task = next(default for word, default in DEFAULTS.items() if word in name)
        assert entry.arguments.get("single_task") == task


@pytest.mark.parametrize("name", PLAIN)
def test_spaces_are_the_oracles(name):
    stand_in = {"humanoidmaze-teleport-v0": "humanoidmaze-large-v0"}.get(name, name)  # The oracle cannot build that.
    ours = stitchrl.make_env(name)
    if name == "online-antball-v0":  # The oracle cannot be built without drawing.
        assert (ours.observation_space.shape, ours.action_space.shape) == ((42,), (8,))
    else:
        oracle = gymnasium.make(stand_in)
        assert (ours.observation_space, ours.action_space) == (oracle.observation_space, oracle.action_space)
    ends = [part.stop for part in ours.unwrapped.observation_fields.values()]
    assert ends[-1] == ours.observation_space.shape[-1] and ends == sorted(set(ends))


def test_gymnasiums_checker_passes_on_each_environment_and_form():
    forms = [name for name in ENVS if re.match(r"(antsoccer-arena|scene)-(oraclerep|singletask-v0)", name)]
    others = "singletask|visual|oraclerep|atari-(?!pong)|humanoid_(?!run)|rodent"
    for name in [*{repr(entry): name for name, entry in ENVS.items() if not re.search(others, name)}.values(), *forms]:
        with gymnasium.make(f"stitchrl/{name}") as env:
            check_env(env.unwrapped, skip_render_check=True)


def play(envs, steps, seed=0):
    """Every environment takes the same actions. Returns each one's observations, rewards and goals as one row."""
    space, rng, seen = envs.single_action_space, np.random.default_rng(seed), []
    for _ in range(steps):
        action = rng.uniform(-1, 1, space.shape) if space.shape else rng.integers(space.n)
        obs, reward, *_, info = envs.step(np.repeat([action], envs.num_envs, axis=0))
        seen += [obs, reward, *([info["goal"]] if "goal" in info else [])]
    return np.hstack([x.reshape(envs.num_envs, -1) for x in seen])


def episodes(name, count, seed):
    envs = stitchrl.make_vector_env(name, count, max_episode_steps=6)
    envs.reset(seed=seed)
    return play(envs, 20)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_seed_gives_the_same_episodes_alone_and_in_a_batch(name):
    together = episodes(name, 4, 10)
    np.testing.assert_array_equal(together[3], episodes(name, 1, 13)[0])
    assert not np.array_equal(together[2], together[3])


def test_and_in_a_new_process_with_no_opengl_and_no_jax(python, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    script = "import hashlib, runpy, sys, types; sys.modules['ogbench.online_locomotion'] = types.ModuleType('x')"
    script += "; sys.modules['ogbench'] = types.ModuleType('x'); module = runpy.run_path(sys.argv[1])"
    script += "; [print(hashlib.md5(module['episodes'](name, 2, 5)).hexdigest()) for name in module['FAMILIES']]"
    script += "; assert not {'jax', 'OpenGL', 'dm_control'} & set(sys.modules)"
    expected = [hashlib.md5(episodes(name, 2, 5)).hexdigest() for name in FAMILIES]
    assert python("-c", script, __file__).split() == expected


@pytest.mark.parametrize("name", FAMILIES)
def test_a_saved_state_has_the_same_future(name):
    first, second = (stitchrl.make_vector_env(name, 2, max_episode_steps=12) for _ in range(2))
    first.reset(seed=0)
    play(first, 7)
    second.set_state(first.get_state())
    np.testing.assert_array_equal(play(second, 12, 1), play(first, 12, 1))


@pytest.mark.parametrize("name", FAMILIES)
def test_stepping_some_leaves_the_others_alone(name):
    envs = stitchrl.make_vector_env(name, 3)
    envs.reset(seed=0)
    before, actions = envs.get_state(), envs.action_space.sample()
    some = [envs.advance(np.array([0, 2]), actions[::2])[0] for _ in range(3)]
    assert all(np.array_equal(before[key][1], x[1]) for key, x in envs.get_state().items() if key != "actions")
    envs.set_state(before)
    np.testing.assert_array_equal(some, [envs.step(actions)[0][::2] for _ in range(3)])


@pytest.mark.parametrize("name", FAMILIES[1:8])
def test_bad_input_raises_at_once(name):
    env = stitchrl.make_env(name).unwrapped
    for options, message in [
        *(({"task_id": task}, "from 1 to 5") for task in (0, 6, 1.5, "1", True)),
        ({"task_id": [1, 2]}, "one task_id"),
        ({"task": 1}, "Did you mean task_id"),
    ]:
        with pytest.raises(stitchrl.UserError, match=message):
            env.reset(options=options)
    env.reset(seed=0)
    good = env.action_space.sample()
    for action, message in ((good * np.nan, "not finite"), ([good, good], "shape"), (np.array(good, str), "numbers")):
        with pytest.raises(stitchrl.UserError, match=message):
            env.step(action)
    with pytest.raises(stitchrl.UserError, match="Restoring this environment needs"):
        env.restore({"actions": good})
    with pytest.raises(stitchrl.UserError, match="must be finite, with shape"):
        env.restore(dict.fromkeys(("qpos", "qvel", "button_states", "observations"), np.zeros(3)))


@pytest.mark.parametrize("name", ["antmaze-medium-v0", "humanoidmaze-medium-v0", "cube-single-v0"])
def test_a_diverged_simulation_is_an_error_until_it_is_reset(name):
    env = stitchrl.make_env(name).unwrapped
    env.reset(seed=0)
    state = env.get_state()
    env.restore({"qpos": state["qpos"][0], "qvel": state["qvel"][0] + 1e9})
    for _ in range(2):
        with pytest.raises(stitchrl.DivergedError, match="diverged"):
            env.step(env.action_space.sample())
    env.reset(seed=0)
    assert np.abs(env.step(env.action_space.sample())[0]).max() < 100


def test_arguments_for_a_function_that_takes_none_are_refused():
    with pytest.raises(stitchrl.UserError, match="Set g inside it"):
        stitchrl.make_env(lambda: gymnasium.make("Pendulum-v1"), g=1.0)


def test_unknown_ids_and_arguments_suggest_the_nearest():
    with pytest.raises(stitchrl.UserError, match="Did you mean visual-cube-double-v0"):
        stitchrl.make_env("visual-cube-doubel-v0")
    with pytest.raises(stitchrl.UserError, match="Did you mean terminate_at_goal"):
        stitchrl.make_env("scene-v0", terminate_on_goal=False)
    with pytest.raises(stitchrl.UserError, match="rgb_array"):
        stitchrl.make_env("scene-v0", render_mode="human")
