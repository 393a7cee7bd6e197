"""The `visual-` datasets: a picture of each row of a state dataset."""

import numpy as np

from ...data.dataset import Dataset
from ...data.spaces import image_fields
from ...errors import UserError
from .episodes import Arrays, simulators

SECONDS_A_ROW = 0.02  # On one core, with no GPU.


def blank(env_id: str) -> np.ndarray:
    """The observations, with no rows. A machine that cannot draw is refused here."""
    return simulators(env_id, 1).reset(seed=0)[0][:0]


def check(env_id: str, dataset: Dataset) -> None:
    """Refuse a dataset whose states are not this environment's."""
    for key, state in simulators(env_id, 1).logged_state().items():
        wanted, held = state.shape[1:], dataset.extras.get(key)
        if held is None or held.shape[1:] != wanted:
            found = "there is none" if held is None else f"it has shape {held.shape}"
            raise UserError(f"{dataset.label}: {env_id} is drawn from '{key}', of {wanted[0]} columns, and {found}.")


def states_of(env_id: str, dataset: Dataset, rows: slice) -> Arrays:
    states = {key: np.array(dataset.extras[key][rows]) for key in simulators(env_id, 1).restored_from}
    if "teleport" in env_id and not image_fields(dataset.observations):
        # After a jump, `qpos` is at the exit while the observation is still of the entrance.
        states["qpos"][:, :2] = dataset.vectors(rows)[:, :2]
    return states


def draw(env_id: str, states: Arrays) -> Arrays:
    env, rows = simulators(env_id, 1), range(len(states["qpos"]))
    if env.rngs[0] is None:
        env.reset(seed=0)
    return {"observations": np.concatenate([env.restore({k: x[i : i + 1] for k, x in states.items()}) for i in rows])}
