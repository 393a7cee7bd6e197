"""Our environments by id, and their registration with Gymnasium."""

import importlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import gymnasium

from ..data.formats.dqn_replay import GAMES, atari_id
from ..data.formats.rlds import LOCOMOTION, SUITE
from ..errors import UserError, unknown
from .batched import BatchedEnv, SingleEnv
from .d4rl.mazes import POINT
from .maze.layouts import LAYOUTS, SOCCER

if TYPE_CHECKING:
    from .goals import Tasks

NAMESPACE = "stitchrl/"
TASKS = range(1, 6)
# What a user may set. Anything else would make another task under the benchmark's name.
GENERAL = ("max_episode_steps", "render_mode", "width", "height")
FOR_GOALS = (*GENERAL, "terminate_at_goal")
FOR_CUSTOM = ("plan", "tasks", "entrances", "exits")


@dataclass(frozen=True)
class Entry:
    location: str  # The module and class. It is imported on first use, since it brings a simulator with it.
    max_episode_steps: int
    arguments: dict[str, Any]
    open_arguments: tuple[str, ...] = FOR_GOALS
    widest: int = 256  # The most episodes that it pays to play together.

    def with_arguments(self, **arguments: Any) -> "Entry":
        return replace(self, arguments=self.arguments | arguments)

    def load(self) -> Any:
        module, name = self.location.split(":")
        return getattr(importlib.import_module(f"{__package__}.{module}"), name)


def _goal_tasks() -> Iterator[tuple[str, Entry, int, bool]]:
    """Each one's name, its default single task, and whether it also comes in pixels."""
    for body in ("point", "ant", "humanoid"):
        for size, layout in LAYOUTS.items():
            steps = 1000 if body != "humanoid" else 4000 if size == "giant" else 2000
            entry = Entry("maze.env:Maze", steps, {"body": body, "layout": layout})
            yield f"{body}maze-{size}", entry, 1, body != "point"
    for size, layout in SOCCER.items():
        yield f"antsoccer-{size}", Entry("maze.env:Maze", 1000, {"body": "soccer", "layout": layout}), 4, False
    limits = {"cube-single": 200, "cube-double": 500, "cube-triple": 1000, "cube-quadruple": 1000, "cube-octuple": 1500}
    limits |= {"scene": 750, "puzzle-3x3": 500, "puzzle-4x4": 500, "puzzle-4x5": 1000, "puzzle-4x6": 1000}
    for name, steps in limits.items():
        entry = Entry("manipulation.env:Manipulation", steps, {"table": name})
        yield name, entry, 4 if name in ("puzzle-3x3", "puzzle-4x4") else 2, name != "cube-octuple"


def _entries() -> Iterator[tuple[str, Entry]]:
    for name, entry, default, has_pixels in _goal_tasks():
        forms = {name: entry} | ({f"visual-{name}": entry.with_arguments(pixels=True)} if has_pixels else {})
        for prefix, form in forms.items():
            yield prefix, form
            yield f"{prefix}-oraclerep", form.with_arguments(oracle_goal=True)
            yield f"{prefix}-singletask", form.with_arguments(single_task=default)
            yield from ((f"{prefix}-singletask-task{task}", form.with_arguments(single_task=task)) for task in TASKS)
    for level in ("easy", "medium", "hard"):
        yield f"powderworld-{level}", Entry("powder.env:Powderworld", 500, {"level": level})
    for body in ("ant", "humanoid"):
        yield f"online-{body}", Entry("online:Running", 1000, {"body": body}, GENERAL)
        yield f"online-{body}-xy", Entry("online:Steering", 1000, {"body": body}, GENERAL)
    yield "online-antball", Entry("online:Dribbling", 200, {}, GENERAL)
    for name, body in {
        "pointmaze": "point",
        "antmaze": "ant",
        "humanoidmaze": "humanoid",
        "antsoccer": "soccer",
    }.items():
        entry = Entry(
            "maze.custom:custom_maze", 2000 if body == "humanoid" else 1000, {"body": body}, FOR_GOALS + FOR_CUSTOM
        )
        yield f"{name}-custom", entry
        if body in ("ant", "humanoid"):
            yield f"visual-{name}-custom", entry.with_arguments(pixels=True)


def _d4rl() -> Iterator[tuple[str, Entry]]:
    """As in D4RL, a dataset's name is an environment's id. Equal entries are the same task."""

    def task(location: str, steps: int, widest: int = 256, **arguments: Any) -> Entry:
        return Entry(location, steps, arguments, GENERAL, widest)

    for name in ("Hopper", "HalfCheetah", "Walker2d", "Ant"):
        yield f"{name}-v2", (entry := task("d4rl.running:Running", 1000, body=(body := name.lower())))
        for kind in ("random", "medium", "expert", "medium-replay", "medium-expert", "full-replay"):
            yield from ((f"{body}-{kind}-v{v}", entry) for v in range(kind == "full-replay", 3))
    yield "ant-random-expert-v0", entry
    for maze in POINT:
        steps = {"open": 150, "umaze": 300, "medium": 600, "large": 800}[maze.removeprefix("eval-")]
        for dense in (False, True):
            entry = task("d4rl.maze2d:Maze2D", steps, maze=maze, dense=dense)
            yield f"maze2d-{maze}{'-dense' * dense}-v{int(maze != 'open')}", entry
    for name in ("umaze", "umaze-diverse", "medium-play", "medium-diverse", "large-play", "large-diverse"):
        entry = task("d4rl.antmaze:AntMaze", 700 if "umaze" in name else 1000, maze=name.partition("-")[0])
        yield from ((f"antmaze-{name}-v{version}", entry) for version in (0, 2))
    for name in ("pen", "door", "hammer", "relocate"):
        entry = task(location := f"d4rl.adroit:{name.title()}", 100 if name == "pen" else 200)
        yield from ((f"{name}{kind}-v{v}", entry) for kind in ("-human", "-cloned", "-expert") for v in (0, 1))
        yield from ((f"{name}-v0", entry), (f"minari-{name}-v2", task(location, 200, minari=True)))
    for name in ("complete", "partial", "mixed"):
        subtasks = ("microwave", "kettle", "light switch", "bottom burner" if name == "mixed" else "slide cabinet")
        yield f"kitchen-{name}-v0", task("d4rl.kitchen:Kitchen", 280, subtasks=subtasks)
    for name, steps in (("ring", 100), ("merge", 750)):
        entry = task("traffic.env:Traffic", steps, widest=1, road=name)
        yield from ((f"flow-{name}{kind}-v0", entry) for kind in ("", "-random", "-controller"))


def _others() -> Iterator[tuple[str, Entry]]:
    """Atari, and DOPE's tasks from DeepMind Control under its own names."""
    for game in GAMES:
        yield atari_id(game), Entry("atari:Atari", 27_000, {"game": game}, GENERAL, widest=32)
    for name in SUITE:
        yield name, Entry(f"control.suite:{name.partition('_')[0].title()}", 1000, {"name": name}, GENERAL)
    for name, steps in LOCOMOTION.items():
        yield name, Entry("control.locomotion:Locomotion", steps, {"name": name}, GENERAL, widest=4)


def _skills() -> Iterator[tuple[str, Entry]]:
    """DEHRL's domains."""
    for level, steps in enumerate((5, 48, 288)):
        for goal in ("any", "fix", "random")[: 3 if level else 2]:
            entry = Entry("skills.overcooked:OverCooked", steps, {"level": level, "goal": goal}, GENERAL)
            yield f"overcooked-level{level}-{goal}", entry
            yield f"visual-overcooked-level{level}-{goal}", entry.with_arguments(pixels=True)
    for name, location, steps, arguments in (
        ("gridworld", "gridworld:GridWorld", 73, {}),
        ("gridworld-distractor", "gridworld:GridWorld", 73, {"distractors": 2}),
        ("explore2d", "explore:Explore", 1024, {"continuous": False}),
        ("explore2d-continuous", "explore:Explore", 32, {"continuous": True}),
        ("minecraft", "minecraft:MineCraft", 1000, {}),
        ("dehrl-ant", "bodies:Ant", 1000, {}),
        ("dehrl-reacher", "bodies:Reacher", 150, {}),
    ):
        yield name, Entry(f"skills.{location}", steps, arguments, GENERAL)  # type: ignore[arg-type]
    yield "montezuma", Entry("skills.montezuma:Montezuma", 54_000, {}, GENERAL, widest=32)


ENVS = {f"{name}-v0": entry for name, entry in (*_entries(), *_skills())} | dict(_d4rl()) | dict(_others())


def make_batched(env_id: str, num_envs: int, **arguments: Any) -> BatchedEnv:
    entry = ENVS[env_id]
    if num_envs < 1:
        raise UserError(f"A batch needs at least one environment, not {num_envs}.")
    for name in arguments.keys() - set(entry.open_arguments):
        hint = f"{env_id} takes {', '.join(entry.open_arguments)}."
        if name in FOR_CUSTOM:
            hint = "A maze of your own is not the benchmark's, and has its own id, such as antmaze-custom-v0."
        raise unknown("argument", name, entry.open_arguments, hint)
    return entry.load()(num_envs, **{"max_episode_steps": entry.max_episode_steps} | entry.arguments | arguments)


def tasks_of(env_id: str) -> "Tasks":
    """The goals of one of the benchmark's MuJoCo environments, and how they are judged. No simulator is built."""
    return ENVS[env_id].load().define(**ENVS[env_id].arguments)


def _make_single(env_id: str, **arguments: Any) -> SingleEnv:
    return SingleEnv(make_batched(env_id, 1, max_episode_steps=None, **arguments))  # Gymnasium adds the time limit.


def register() -> None:
    for env_id, entry in ENVS.items():
        gymnasium.register(
            NAMESPACE + env_id,
            entry_point=partial(_make_single, env_id),
            vector_entry_point=partial(make_batched, env_id),
            max_episode_steps=entry.max_episode_steps,
        )
