import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import stitchrl
from stitchrl.envs.rendering.renderer import studio

pytestmark = [pytest.mark.usefixtures("opengl"), pytest.mark.filterwarnings("ignore:.*WARN")]


@pytest.mark.parametrize(
    ("name", "limit"),
    [("antmaze-large", 0.6), ("humanoidmaze-medium", 1), ("cube-triple", 0.7), ("scene", 0.9), ("puzzle-3x3", 0.7)],
)
def test_images_are_those_of_2024(name, limit):
    with np.load(Path(__file__).with_name("traces") / f"visual-{name}.npz") as recorded:
        envs = stitchrl.make_vector_env(f"visual-{name}-v0", 2)
        envs.reset(seed=0)
        seen, expected = envs.restore(recorded).astype(float), recorded["observations"]
    assert np.abs(seen - expected).mean() < limit < np.abs(seen[::-1] - expected).mean()


@pytest.mark.parametrize("name", ["visual-antmaze-custom-v0", "visual-cube-single-singletask-v0", "online-antball-v0"])
def test_gymnasiums_checker_passes_with_pictures(name):
    check_env(stitchrl.make_env(name).unwrapped)


def test_many_renderers_share_a_process_and_its_threads():
    names = ["visual-antmaze-teleport-v0", "pointmaze-medium-v0", "visual-puzzle-3x3-v0", "online-humanoid-v0"]
    envs = [stitchrl.make_env(name) for name in names]
    first = [env.reset(seed=0) and env.render() for env in envs]
    for closed in (True, False):
        other = stitchrl.make_env("visual-humanoidmaze-medium-v0")
        other.reset()
        if closed:
            other.close()
        del other
        gc.collect()
        with ThreadPoolExecutor(4) as pool:
            assert all(map(np.array_equal, first, pool.map(lambda env: env.render(), envs)))
    batch = stitchrl.make_vector_env(names[0], 3)
    np.testing.assert_array_equal(batch.reset(seed=[5, 0, 6])[0][1], first[0])


def test_the_goal_is_drawn_without_changing_the_episode():
    env = stitchrl.make_env("visual-cube-double-v0")
    plain, drawn = (env.reset(seed=1, options={"render_goal": wanted}) for wanted in (False, True))
    assert np.array_equal(plain[0], drawn[0]) and np.array_equal(plain[1]["goal"], drawn[1]["goal_rendered"])
    assert "goal_rendered" not in plain[1] and not np.array_equal(plain[0], plain[1]["goal"])


def test_a_dead_context_is_an_error(python):
    script = """
import pytest, stitchrl
from stitchrl.envs.rendering.renderer import studio
env = stitchrl.make_env("visual-antmaze-medium-v0")
env.reset()
studio().run(studio().context.free)
for action in (lambda: env.step(env.action_space.sample()), stitchrl.make_env("visual-antmaze-large-v0").reset):
    with pytest.raises(stitchrl.RenderError):
        action()
"""
    python("-c", script)


def test_a_forked_process_is_told_what_to_do(monkeypatch):
    env = stitchrl.make_env("visual-antmaze-medium-v0")
    env.reset()
    monkeypatch.setattr(studio(), "process", -1)
    with pytest.raises(stitchrl.RenderError, match="spawn"):
        env.render()


def test_with_no_backend_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    Path("mine.py").write_text("def policy(obs):\n    return [0] * 8")
    command = [sys.executable, "-m", "stitchrl", "evaluate", "mine.py:policy", "--env", "visual-antmaze-medium-v0"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and "libosmesa6" in done.stderr and "Traceback" not in done.stderr


def frames(path):
    with av.open(str(path)) as movie:
        return np.array([frame.to_ndarray(format="rgb24") for frame in movie.decode(video=0)])


def test_a_video_shows_the_scored_episode_beside_its_goal():
    def make():
        return stitchrl.make_env(
            "pointmaze-custom-v0", tasks=[((1, 1), (1, 3)), ((1, 1), (3, 1))], max_episode_steps=50
        )

    def straight(obs, goal):
        return np.clip(goal - obs, -1, 1)

    result = stitchrl.evaluate(straight, make, episodes=1, video=True, out="run")
    assert result.task_scores == [100, 0]
    reached, stuck = (frames(path).astype(float) for path in result.videos)
    assert len(reached) < len(stuck) == 50 + 20 and Path(result.videos[0]) == Path("run/videos/episode-task-1.mp4")

    def ball(picture):
        return np.argwhere((picture[24:, :, 0] > 200) & (picture[24:, :, 1] > 170) & (picture[24:, :, 2] < 170)).mean(0)

    def gap(frame):
        return np.linalg.norm(np.subtract(*map(ball, np.split(frame, 2, axis=1))))

    assert gap(reached[0]) > 80 and gap(reached[-1]) < 20 and gap(stuck[-1]) > 60
    again = [stitchrl.evaluate(straight, make, episodes=1, video=True).videos[0] for _ in range(2)]
    assert again == ["videos/episode-task-1.mp4", "videos/episode-task-1-2.mp4"]


def test_a_video_of_an_environment_that_gives_no_pictures_is_refused_before_scoring():
    import gymnasium

    with pytest.raises(stitchrl.UserError, match="render_mode"):
        stitchrl.evaluate(lambda obs: 1 / 0, lambda: gymnasium.make("Pendulum-v1"), video=True)
