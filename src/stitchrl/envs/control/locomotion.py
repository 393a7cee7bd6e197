"""The CMU humanoid and the rodent, in the arenas of RL Unplugged (Gulcehre et al. 2020, arXiv:2006.13888).

They see through a camera on the head, and feel their joints. `dm_control` builds, steps and draws each episode.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from ...errors import DivergedError
from ..physics import DIVERGED
from ..rendering.backend import backend
from ..replayed import Outcome, Replayed
from .library import load

SENSES = "egocentric_camera joints_pos joints_vel world_zaxis sensors_accelerometer sensors_velocimeter sensors_gyro"
OWN_SENSES = {
    "humanoid": "body_height end_effectors_pos",
    "rodent": "tendons_pos tendons_vel appendages_pos sensors_touch",
}
CAMERA = {"observable_options": {"egocentric_camera": {"enabled": True}}}
_global_generator = threading.Lock()


def _humanoid(place: str) -> Any:
    arenas, chance = load("locomotion.arenas"), load("composer.variation.distributions")
    size = {"corridor_width": 10, "corridor_length": 100}
    if place == "corridor":
        arena = arenas.EmptyCorridor(**size)
    elif place == "gaps":
        arena = arenas.GapsCorridor(
            platform_length=chance.Uniform(0.3, 2.5), gap_length=chance.Uniform(0.75, 1.25), **size
        )
    else:
        colour = load("composer.variation.colors").RgbVariation(chance.Uniform(0.5, 0.6), chance.Uniform(0.21, 0.41), 0)
        walls = {"wall_width": chance.Uniform(1, 7), "wall_height": chance.Uniform(2.5, 4), "wall_rgba": colour}
        arena = arenas.WallsCorridor(wall_gap=5.0, swap_wall_side=chance.Bernoulli(0.5), **walls, **size)
    walker = load("locomotion.walkers").CMUHumanoidPositionControlled(name="walker", **CAMERA)
    start = {"walker_spawn_position": (2 * (place == "gaps"), 0, 0), "walker_spawn_rotation": 1.57}
    return load("locomotion.tasks").RunThroughCorridor(
        walker, arena, **start, physics_timestep=0.005, control_timestep=0.03
    )


def _rodent(place: str) -> Any:
    arenas, tasks, balls = (load(f"locomotion.{part}") for part in ("arenas", "tasks", "props.target_sphere"))
    walker, outdoors = load("locomotion.walkers").Rat(**CAMERA), {"aesthetic": "outdoor_natural"}
    clock: dict[str, Any] = {"physics_timestep": 0.001, "control_timestep": 0.02}
    if place == "escape":
        return tasks.Escape(walker, arenas.Bowl(size=(20.0, 20.0), **outdoors), **clock)
    if place == "two_touch":
        targets = [partial(balls.TargetSphereTwoTouch, radius=0.025)]
        floor = arenas.Floor(size=(10.0, 10.0), **outdoors)
        rules = {"target_type_rewards": [25.0], "randomize_spawn_rotation": True, "target_area": (1.5, 1.5)}
        return tasks.TwoTouch(walker, floor, targets, **rules, **clock)
    clock["contact_termination"] = False
    if place == "gaps":
        between = load("composer.variation.distributions").Uniform
        arena = arenas.GapsCorridor(
            between(0.4, 0.8), between(0.05, 0.2), corridor_width=2, corridor_length=40, **outdoors
        )
        rules = {"walker_spawn_position": (5, 0, 0), "walker_spawn_rotation": 0, "terminate_at_height": -0.3}
        return tasks.RunThroughCorridor(walker, arena, target_velocity=1.0, **rules, **clock)
    rooms = {"max_rooms": 4, "room_min_size": 4, "room_max_size": 5, "spawns_per_room": 1, "targets_per_room": 3}
    maze = arenas.RandomMazeWithTargets(
        11, 11, 0.5, 0.3, **rooms, wall_textures=arenas.WallTextures("style_01"), **outdoors
    )
    ball = partial(balls.TargetSphere, radius=0.05, height_above_ground=0.125, rgb1=(0, 0, 0.4), rgb2=(0, 0, 0.7))
    return tasks.ManyGoalsMaze(walker, maze, ball, target_reward_scale=50.0, **clock)


class Locomotion(Replayed):
    """The observation has named fields, such as `walker/joints_pos`. Actions from -1 to 1 span each motor's range."""

    def __init__(self, num_envs: int, name: str, **arguments: Any) -> None:
        self._composer, (self._body, _, self._place) = load("composer"), name.partition("_")
        backend()
        self._originals: list[Any] = [None] * num_envs
        self._generators: list[Any] = [None] * num_envs
        self._names = sorted(f"walker/{sense}" for sense in f"{SENSES} {OWN_SENSES[self._body]}".split())
        seen, self._motors = self._begin(0, 0), self._originals[0].action_spec()
        bounds = {"u": (0, 255), "f": (-np.inf, np.inf)}
        fields = spaces.Dict({k: spaces.Box(*bounds[x.dtype.kind], x.shape, x.dtype) for k, x in seen.items()})
        rate = round(1 / self._originals[0].control_timestep())
        super().__init__(num_envs, fields, spaces.Box(-1, 1, self._motors.shape), {}, rate, **arguments)

    @contextmanager
    def _own_randomness(self, index: int) -> Iterator[None]:
        """Some of the tasks draw from NumPy's global generator. For now, that is this episode's own."""
        with _global_generator:
            others = np.random.get_state()
            np.random.set_state(self._generators[index])
            try:
                yield
            finally:
                self._generators[index] = np.random.get_state()
                np.random.set_state(others)

    def _seen(self, moment: Any) -> dict[str, np.ndarray]:
        fields = {name: np.atleast_1d(moment.observation[name]) for name in self._names}
        return {name: x if x.dtype == np.uint8 else x.astype(np.float32) for name, x in fields.items()}

    def _begin(self, index: int, seed: int) -> dict[str, np.ndarray]:
        self._generators[index] = np.random.RandomState([seed, 1]).get_state()
        self._free(index)
        with self._own_randomness(index):  # It is built anew, since a maze takes its seed only then.
            task = (_humanoid if self._body == "humanoid" else _rodent)(self._place)
            self._originals[index] = self._composer.Environment(
                task, random_state=seed, strip_singleton_obs_buffer_dim=True
            )
            return self._seen(self._originals[index].reset())

    def _act(self, index: int, action: np.ndarray) -> Outcome:
        low, high = self._motors.minimum, self._motors.maximum
        with self._own_randomness(index):
            try:
                moment = self._originals[index].step(low + (high - low) * (action.clip(-1, 1) + 1) / 2)
            except load("rl.control").PhysicsError as error:
                raise DivergedError(DIVERGED) from error
        return self._seen(moment), moment.reward or 0.0, moment.last()

    def frames(self, ids: np.ndarray) -> np.ndarray:
        camera = "walker/side"
        return np.array([self._originals[i].physics.render(self.height, self.width, camera) for i in ids])

    def _free(self, index: int) -> None:
        if original := self._originals[index]:
            original.physics.free()
            self._originals[index] = None

    def close(self, **_: Any) -> None:
        for index in range(len(self._originals)):
            self._free(index)
