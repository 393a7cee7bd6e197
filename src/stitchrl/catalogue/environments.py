"""From an `ENV` argument, or a dataset, to the environment that scores it."""

from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from .. import user_code
from ..data.dataset import Dataset
from ..data.spaces import ActionSpace, Box, Fields, declaration, discrete, leaves
from ..envs import foreign, registry
from ..envs.batched import BatchedEnv, SingleEnv
from ..errors import UserError, unknown
from . import atari, d4rl, datasets, minari, ogbench

FOREIGN_BATCH = 16  # A foreign environment is a whole simulator for each episode.


@dataclass(frozen=True)
class Environment:
    """How to make an environment, and how returns in it become scores."""

    name: str  # One of our ids, a Gymnasium id, or `my_file.py:make`.
    arguments: dict[str, Any] = field(default_factory=dict)
    reference_scores: list[float] | None = None  # The returns that score 0 and 100.
    maker: Any = None  # The user's own function, if they named or passed one.

    @property
    def is_ours(self) -> bool:
        return self.maker is None and self.name in registry.ENVS

    @property
    def gymnasium_id(self) -> str:
        return registry.NAMESPACE * self.is_ours + self.name

    @cached_property
    def widest(self) -> int:
        """The most episodes that it pays to play together."""
        if self.maker is None:
            return registry.ENVS[self.name].widest if self.is_ours else FOREIGN_BATCH
        with closing(self.make_batch(1)) as envs:
            return registry.Entry.widest if isinstance(envs, BatchedEnv) else FOREIGN_BATCH

    def make(self) -> gymnasium.Env:
        if self.maker is not None:
            if not isinstance(env := self.maker(), gymnasium.Env):
                raise UserError(f"{self.name} must return a gymnasium.Env, not {type(env).__name__}.")
            return env
        try:
            return gymnasium.make(self.gymnasium_id, **self.arguments)
        except (gymnasium.error.Error, ImportError, TypeError) as error:
            raise UserError(f"Gymnasium cannot make {self.name}: {error}") from error

    def make_batch(self, count: int) -> BatchedEnv | foreign.ForeignEnvs:
        if self.is_ours:
            return registry.make_batched(self.name, count, **self.arguments)
        if self.maker is not None:
            with self.make() as env:  # One of ours with no wrapper of the user's, such as their own maze, is batched.
                if (spec := env.spec) and type(env.unwrapped) is SingleEnv and not spec.additional_wrappers:
                    arguments = spec.kwargs | {"max_episode_steps": spec.max_episode_steps} | self.arguments
                    return registry.make_batched(spec.id.removeprefix(registry.NAMESPACE), count, **arguments)
        return foreign.ForeignEnvs(self.make, count)

    def metadata(self, envs: gymnasium.vector.VectorEnv) -> dict[str, Any]:
        """What a dataset that was recorded here says of it, in Minari's form."""
        actions, described = spaces_of(envs)[1], dict[str, Any]()
        if self.maker is None:
            spec = gymnasium.spec(self.gymnasium_id)
            described["env"] = {
                "id": spec.id,
                "kwargs": self.record()["kwargs"],
                "max_episode_steps": self.arguments.get("max_episode_steps") or spec.max_episode_steps,
                "additional_wrappers": [],
                "entry_point": spec.entry_point if isinstance(spec.entry_point, str) else None,
            }
        scores = {"reference_scores": self.reference_scores} if self.reference_scores else {}
        return described | scores | {"action_space": declaration(actions)}

    def record(self) -> dict[str, Any]:
        """What runs and policies store."""
        return {
            "id": self.name,
            "kwargs": {key: value for key, value in self.arguments.items() if key != "max_episode_steps"},
            "max_episode_steps": self.arguments.get("max_episode_steps"),
            "reference_scores": self.reference_scores,
            "user_code": self.maker is not None,
        }


def is_id(name: str) -> bool:
    return name in registry.ENVS or foreign.is_registered(name)


def references(env_id: str) -> list[float] | None:
    """D4RL's, if this is one of its tasks."""
    same = (entry for name, entry in d4rl.table().items() if _same_task(name, env_id))
    return next((list(entry.references) for entry in same), None)


def _same_task(first: str, second: str) -> bool:
    return first in registry.ENVS and registry.ENVS[first] == registry.ENVS.get(second)


def named(env: Any) -> Environment:
    """The environment that the user asked for: an id, a dataset, `my_file.py:make` or a function."""
    if isinstance(env, Environment):
        return env
    if callable(env):
        return Environment(getattr(env, "__name__", type(env).__name__), maker=env)
    if not isinstance(env, str | Path):
        raise UserError(f"Name the environment, or pass a function that makes one, not a {type(env).__name__}.")
    name = str(env).removeprefix(registry.NAMESPACE)
    if user_code.names_file(name):
        return Environment(Path(name).name, maker=user_code.load(name))
    if parts := ogbench.parse(name) or atari.parse(name):
        name = parts.env_id
    if is_id(name):
        return Environment(name, reference_scores=references(name))
    if entry := d4rl.table().get(name):
        raise UserError(f"{name} gives no environment: {d4rl.UNSIMULATED[entry.family]}.")
    if name and (Path(name).exists() or minari.find(name)):
        found, reason = of_dataset(datasets.open_dataset(name))
        if found is None:
            raise UserError(f"{name} gives no environment: {reason}.")
        return found
    others = (known for known in gymnasium.registry if not known.startswith(registry.NAMESPACE))
    raise unknown(
        "environment", name, [*registry.ENVS, *others, *ogbench.scores(), *minari.on_disk()], "See: stitchrl list envs"
    )


def stored(record: dict[str, Any]) -> tuple[Environment | None, str]:
    """The environment that a dataset, run or policy describes, or why there is none. Only a known id is made."""
    name = str(record.get("id")).removeprefix(registry.NAMESPACE)
    if record.get("user_code"):
        return None, f"its environment, {name}, is code, which runs only when you name it with --env"
    if not is_id(name):
        return None, f"its environment, {name}, is not one that stitchrl or Gymnasium knows"
    try:
        arguments = foreign.recorded_arguments(record)
    except UserError as reason:
        return None, f"its environment, {name}, is not rebuilt, because {reason}"
    return Environment(name, arguments, record.get("reference_scores")), ""


def of_dataset(dataset: Dataset) -> tuple[Environment | None, str]:
    """The dataset's own environment, or why it has none."""
    name, metadata = dataset.provenance.name, dataset.metadata
    if parts := ogbench.parse(name) or atari.parse(name):
        return stored({"id": parts.env_id})
    if entry := d4rl.table().get(name):
        return (named(name), "") if entry.env_id else (None, d4rl.UNSIMULATED[entry.family])
    if spec := metadata.get("eval_env") or metadata.get("env"):
        if (own := datasets.env_id(dataset)) != spec.get("id"):
            spec = spec | {"id": own, "kwargs": {}}
        return stored(spec | {"reference_scores": metadata.get("reference_scores")})
    return None, "the dataset records no environment"


def mismatch(name: str, own: str | None, environment: Environment) -> str | None:
    """Why a score in `environment` would mislead, for the dataset `name` that was recorded in the id `own`."""
    own = own and own.removeprefix(registry.NAMESPACE)
    if environment.maker or own in (None, environment.name) or _same_task(str(own), environment.name):
        return None
    if not (references(str(own)) or references(environment.name)):
        return None
    return (
        f"{name} belongs to {own}, and {environment.name} is another task, whose scores do not compare. Leave --env "
        "out, or for a raw return there, name a function that makes it: my_file.py:make."
    )


def spaces_of(envs: gymnasium.vector.VectorEnv) -> tuple[Fields, ActionSpace]:
    """An environment's observation fields and its actions. Bounds may be infinite."""

    def shapes(space: gymnasium.Space) -> Any:
        if isinstance(space, gymnasium.spaces.Dict | gymnasium.spaces.Tuple):
            parts = space.spaces.items() if isinstance(space.spaces, dict) else enumerate(space.spaces)
            return {name: shapes(part) for name, part in parts}
        return list(space.shape or ())

    fields = {name: tuple(shape) for name, shape in sorted(leaves(shapes(envs.single_observation_space)).items())}
    space = envs.single_action_space
    if isinstance(space, gymnasium.spaces.Discrete):
        return fields, discrete(space.n, space.start)
    if isinstance(space, gymnasium.spaces.MultiDiscrete):
        return fields, discrete(space.nvec, space.start)
    if isinstance(space, gymnasium.spaces.MultiBinary):
        return fields, discrete(np.full(space.shape, 2), 0)
    if isinstance(space, gymnasium.spaces.Box):
        return fields, Box(tuple(np.ravel(space.low).tolist()), tuple(np.ravel(space.high).tolist()))
    raise UserError(
        f"The environment's actions are {space}. Only Box, Discrete, MultiDiscrete and MultiBinary are supported."
    )
