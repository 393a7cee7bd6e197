import csv
import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from toys import ROOT, TINY, save_hdf5, table

import stitchrl
from stitchrl.catalogue.environments import named
from stitchrl.envs.maze.layouts import LAYOUTS, cells_at, centres
from stitchrl.evaluation.scoring import Scorer

MAZE = "pointmaze-medium-v0"


def with_a_map(obs, goal):
    """Batched, and always arrives."""
    here, there = cells_at(obs), cells_at(goal)
    target = np.where((here == there).all(1, keepdims=True), goal, centres(LAYOUTS["medium"].next_cells(here, there)))
    return np.clip(target - obs, -1, 1)


def test_scores_are_per_cent_success_by_task():
    assert stitchrl.evaluate(with_a_map, MAZE, episodes=3).task_scores == [100] * 5

    def only_task_1(obs, goal):
        return with_a_map(obs, goal) * (cells_at(goal) == 6).all(1, keepdims=True)

    result = stitchrl.evaluate(only_task_1, MAZE, episodes=3, out="run")
    assert (result.score, result.task_scores) == (20, [100, 0, 0, 0, 0])
    assert result.protocol == "per cent success over 5 tasks x 3 episodes in pointmaze-medium-v0"
    assert json.loads(Path("run/result.json").read_text()) == result and Path("run/paths.png").exists()
    with pytest.raises(stitchrl.UserError, match="in use"):
        stitchrl.evaluate(with_a_map, MAZE, out="run")


def test_the_oracles_own_environment_scores_the_same_way():
    import ogbench  # noqa: F401

    assert stitchrl.evaluate(with_a_map, lambda: gymnasium.make(MAZE), episodes=1).task_scores == [100] * 5


def test_a_return_equals_a_plain_gymnasium_loop_whatever_the_batch(monkeypatch):
    def balance(obs):  # Written for one observation.
        return int(obs[2] > 0)

    returns, env = [], gymnasium.make("CartPole-v1")
    for episode in range(5):
        obs, _ = env.reset(seed=int(np.random.SeedSequence([7, 0, 0, episode]).generate_state(1)[0]))
        returns.append(1)
        while not (step := env.step(balance(obs)))[2]:
            obs, returns[-1] = step[0], returns[-1] + 1
    for size in (2, 16):
        monkeypatch.setattr("stitchrl.catalogue.environments.FOREIGN_BATCH", size)
        result = stitchrl.evaluate(balance, "CartPole-v1", episodes=5, seed=7)
        assert result.score == np.mean(returns) and result.protocol.startswith("raw return")


def test_a_function_for_one_observation_is_not_given_a_batch():
    def unit(axis):
        return lambda obs, goal: (goal - obs) / np.linalg.norm(goal - obs, axis=axis, keepdims=True)

    for axis in (None, 1):
        stitchrl.evaluate(unit(axis), MAZE, episodes=1, out=str(axis))
    assert Path("None/metrics.csv").read_text() == Path("1/metrics.csv").read_text()


def test_bad_actions_are_errors_and_never_scores():
    with pytest.raises(stitchrl.DivergedError, match="non-finite action"):
        stitchrl.evaluate(lambda obs: obs * np.nan, MAZE)
    with pytest.raises(stitchrl.UserError, match=r"\(3,\)"):
        stitchrl.evaluate(lambda obs: np.zeros(3), MAZE)
    with pytest.raises(stitchrl.UserError, match="takes a goal"):
        stitchrl.evaluate(with_a_map, "Pendulum-v1")
    with pytest.raises(ZeroDivisionError):
        stitchrl.evaluate(lambda obs: 1 / 0, MAZE)


def test_the_score_is_the_mean_of_the_last_evaluations_and_evaluate_replays_the_last():
    options = {"steps": 40, "eval_every": 10, "score_evals": 3, "eval_episodes": 2, "seeds": 2}
    result = stitchrl.train("bc", save_hdf5("x.hdf5", table()), env="Pendulum-v1", out="run", **options, **TINY)
    rows = list(csv.DictReader(Path("run/metrics.csv").read_text().splitlines()))
    scores = np.array([float(row["eval/score"]) for row in rows]).reshape(2, 4)
    assert result.scores == pytest.approx(scores[:, 1:].mean(1)) and result.score == pytest.approx(scores[:, 1:].mean())
    assert stitchrl.evaluate("run").scores == scores[:, -1].tolist()
    assert stitchrl.evaluate("run/seed-1", seed=5).scores != [scores[1, -1]]


def test_the_door_is_scored_in_its_own_environment_against_its_own_references(cli, real):
    result = cli(
        "train",
        "iql",
        real / "minari/D4RL/door/human-v2",
        "--steps",
        50,
        "--eval-episodes",
        2,
        "--out",
        "run",
        "--json",
    ).json
    row = next(csv.DictReader(Path("run/metrics.csv").read_text().splitlines()))
    assert (result["env"], float(row["eval/length"])) == ("minari-door-v2", 200)
    assert result["score"] == pytest.approx(100 * (float(row["eval/return"]) + 45.807) / (2940.578 + 45.807), abs=1e-3)
    assert stitchrl.evaluate("run").score == result["score"]


def test_numpy_batches_and_scoring_need_no_jax(maze, python):
    script = f"""
import sys, stitchrl
from stitchrl.data import GoalTransitions
batch = next(GoalTransitions(8).batches(stitchrl.load_dataset({maze!r})))
score = stitchrl.evaluate(lambda obs, goal: 0 * obs, {maze!r}, episodes=1, out="run").score
print(type(batch.actor_goal).__name__, batch.actor_goal.dtype, score, "jax" in sys.modules)
"""
    assert python("-c", script).split() == ["ndarray", "float32", "0.0", "False"]


def test_the_pytorch_example_learns(python):
    pytest.importorskip("torch")
    python(ROOT / "examples" / "pytorch_gcbc.py", "run")
    assert json.loads(Path("run/result.json").read_text())["score"] > 5


@pytest.mark.parametrize("kind", [dict, tuple])
def test_a_goal_with_several_fields_has_the_observations_fields(kind):
    def parts(x):
        return {"place": x, "speed": x} if kind is dict else (x, x)

    class Pointing(gymnasium.Env):
        action_space = gymnasium.spaces.Box(-1, 1, (1,))
        observation_space = (gymnasium.spaces.Dict if kind is dict else gymnasium.spaces.Tuple)(parts(action_space))

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.goal = self.np_random.uniform(-1, 1, 1).astype(np.float32)
            return parts(0 * self.goal), {"goal": parts(self.goal)}

        def step(self, action):
            return parts(action), 0.0, True, False, {"success": action[0] == self.goal[0]}

    scorer = Scorer(named(Pointing), 3)
    assert scorer.goal_fields == scorer.fields
    assert stitchrl.evaluate(lambda obs, goal: goal["place" if kind is dict else "0"], Pointing).score == 100
