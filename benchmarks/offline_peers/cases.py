"""Which peers implement each algorithm, and the made-up data that all contestants train on."""

import numpy as np

EPISODES, ROWS, OBSERVATIONS, ACTIONS = 200, 1000, 17, 6

CASES = {
    "bc": ("corl", "d3rlpy", "unifloral"),
    "td3_bc": ("corl", "d3rlpy", "jax_corl", "unifloral"),
    "awac": ("corl", "d3rlpy", "jax_corl"),
    "iql": ("corl", "d3rlpy", "jax_corl", "unifloral"),
    "cql": ("corl", "d3rlpy", "jax_corl"),  # Unifloral's penalty is a different computation.
    "cal_ql": ("corl", "d3rlpy"),
    "rebrac": ("corl", "d3rlpy", "unifloral"),
    "sac_n": ("corl", "d3rlpy", "unifloral"),
    "edac": ("corl", "unifloral"),
    "lb_sac": ("corl",),
    "dt": ("corl", "d3rlpy", "jax_corl"),
    "spot": ("corl",),
    "sac": ("d3rlpy",),
    "bcq": ("d3rlpy",),
    "bear": ("d3rlpy",),
    "crr": ("d3rlpy",),
    "discrete_cql": ("d3rlpy",),
    "discrete_bcq": ("d3rlpy",),
}


def arrays(discrete=False):
    """Random walks, one episode after another. Each episode ends at a time limit, after `ROWS` rows."""
    rng, count = np.random.default_rng(0), EPISODES * ROWS
    walks = (0.05 * rng.standard_normal((EPISODES, ROWS, OBSERVATIONS), np.float32)).cumsum(1)
    actions = rng.integers(ACTIONS, size=count) if discrete else rng.uniform(-1, 1, (count, ACTIONS))
    return {
        "observations": walks.reshape(count, OBSERVATIONS),
        "actions": actions.astype(np.int32 if discrete else np.float32),
        "rewards": rng.standard_normal(count, np.float32),
    }
