from pathlib import Path

import gymnasium
import numpy as np
import pytest

import stitchrl
from stitchrl.envs.maze.layouts import LAYOUTS

PLAN = "######\n#....#\n#.##.#\n######"


def test_the_benchmarks_map_gives_the_benchmarks_episodes_under_another_name():
    layout = LAYOUTS["teleport"]
    arguments = {
        "plan": layout.walls.astype(int),
        "tasks": layout.tasks,
        "entrances": layout.entrances,
        "exits": layout.exits,
    }
    mine, official = stitchrl.make_env("antmaze-custom-v0", **arguments), stitchrl.make_env("antmaze-teleport-v0")
    assert mine.spec.id == "stitchrl/antmaze-custom-v0"
    np.testing.assert_array_equal(mine.reset(seed=3)[1]["goal"], official.reset(seed=3)[1]["goal"])
    np.testing.assert_array_equal(mine.step(np.ones(8))[0], official.step(np.ones(8))[0])
    for make in (stitchrl.make_env, lambda name, **more: gymnasium.make(f"stitchrl/{name}", **more)):
        with pytest.raises(stitchrl.UserError, match="antmaze-custom-v0"):
            make("antmaze-teleport-v0", plan=PLAN)
        with pytest.raises(stitchrl.UserError, match="Unknown argument 'layout'"):
            make("antmaze-teleport-v0", layout=LAYOUTS["large"])


def test_its_walls_block_and_its_score_carries_its_own_name(cli):
    tasks = [((1, 1), (1, 4)), ((2, 1), (2, 4))]
    Path("mine.py").write_text(
        "import stitchrl\ndef make():\n"
        f"    return stitchrl.make_env('pointmaze-custom-v0', plan={PLAN!r}, tasks={tasks})\n"
        "def east(obs, goal):\n    return ((goal - obs) * [1, goal[1] < 2]).clip(-1, 1)"
    )
    result = cli("evaluate", "mine.py:east", "--env", "mine.py:make", "--episodes", 4, "--out", "run", "--json").json
    assert result["task_scores"] == [100, 0] and result["protocol"].endswith("2 tasks x 4 episodes in mine.py:make")
    assert Path("run/paths.png").exists()


@pytest.mark.parametrize(
    "plan",
    [
        PLAN.split(),
        f"\n  {PLAN}\r\n",
        "111111 100001 101101 111111",
        np.array([[c == "#" for c in r] for r in PLAN.split()]),
    ],
)
def test_a_plan_can_be_written_in_several_ways(plan):
    envs = stitchrl.make_vector_env("pointmaze-custom-v0", 1, plan=plan, tasks=np.array([[(1, 1), (2, 4)]]))
    assert envs.layout.plan == PLAN


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tasks": None}, r"list of \(start, goal\)"),
        ({"tasks": [(1, 1), (1, 4)]}, "whole numbers"),
        ({"tasks": [((1, 1), (2, 2))]}, r"Task 1: cell \(2, 2\) is a wall"),
        ({"tasks": [((1, 1), (-2, 1))]}, "off the map"),
        ({"plan": "###### #.#..# #.##.# ######"}, "Task 1 cannot be done"),
        ({"plan": "###### #....# #.##. ######"}, "Row 2 of the plan has 5 cells"),
        ({"plan": "###### #..G.# #.##.# ######"}, "holds 'G'"),
        ({"plan": "###### #..... #.##.# ######"}, "open to the outside"),
        ({"plan": np.ones((500, 500))}, "from 3 to 64"),
        ({"plan": 7}, "A plan"),
        ({"entrances": [(1, 2)]}, "both entrances and exits"),
    ],
)
def test_a_bad_maze_is_refused(arguments, message):
    with pytest.raises(stitchrl.UserError, match=message):
        stitchrl.make_env("antmaze-custom-v0", **{"plan": PLAN, "tasks": [((1, 1), (1, 4))]} | arguments)
