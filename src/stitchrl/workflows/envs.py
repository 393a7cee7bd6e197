"""Making environments."""

from dataclasses import replace
from typing import Any

import gymnasium

from ..catalogue.environments import Environment, named
from ..errors import UserError


def make_env(env: Any, **arguments: Any) -> gymnasium.Env:
    """One environment, from an id, a dataset's name or `my_file.py:make`."""
    return _with(env, arguments).make()


def make_vector_env(env: Any, count: int, **arguments: Any) -> gymnasium.vector.VectorEnv:
    """A batch of `count` environments."""
    return _with(env, arguments).make_batch(count)


def _with(env: Any, arguments: dict[str, Any]) -> Environment:
    if (found := named(env)).maker and arguments:
        raise UserError(f"{found.name} is called with no arguments. Set {min(arguments)} inside it.")
    return replace(found, arguments=found.arguments | arguments)
