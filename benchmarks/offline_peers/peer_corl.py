"""CORL (github.com/corl-team/CORL). Each script runs its own `train`, and its calls to the logger drive the clock."""

import dataclasses

import numpy as np
from cases import EPISODES, ROWS
from stand_ins import load

NEVER = 10**9

# The scripts name their settings differently. Each takes those that it has.
COMMON = {
    "device": "cpu",
    "buffer_size": EPISODES * ROWS,
    "normalize_reward": False,
    "log_every": 1,
    **dict.fromkeys(("max_timesteps", "num_train_ops", "offline_iterations", "update_steps"), NEVER),
    **dict.fromkeys(("num_epochs", "num_updates_on_epoch", "eval_freq", "eval_frequency", "eval_every"), NEVER),
}

# Sizes that are not given here are the script's defaults.
SCRIPTS = {
    "bc": ("offline/any_percent_bc.py", {"frac": 1.0}),
    "td3_bc": ("offline/td3_bc.py", {}),
    "awac": ("offline/awac.py", {}),
    "iql": ("offline/iql.py", {}),
    "cql": ("offline/cql.py", {}),
    "cal_ql": ("finetune/cal_ql.py", {"q_n_hidden_layers": 3}),
    "rebrac": ("offline/rebrac.py", {"num_updates_on_epoch": 40}),
    "sac_n": ("offline/sac_n.py", {}),
    "edac": ("offline/edac.py", {}),
    "lb_sac": ("offline/lb_sac.py", {"num_critics": 4}),
    # Loader processes would sample ahead between requests, off the clock.
    "dt": ("offline/dt.py", {"num_workers": 0, "target_returns": ()}),
    "spot": ("finetune/spot.py", {"vae_iterations": 0}),
}


def train(algorithm, checkout, clock):
    script, settings = SCRIPTS[algorithm]
    peer, updates = load(checkout / "algorithms" / script), 1
    if algorithm == "rebrac":  # In JAX. It logs once an epoch, after fetching that epoch's losses.
        peer.jax.tree_map = peer.jax.tree.map  # The script uses a name that JAX has dropped.
        peer.evaluate = lambda *args, **kwargs: np.zeros(1)
        config_class, updates = peer.Config, settings["num_updates_on_epoch"]
    else:
        config_class = peer.TrainConfig

    def log(figures, step=None):
        if "eval/return_mean" not in figures:
            clock.tick(updates)

    peer.wandb.log = log
    peer.trange = lambda count, **style: range(count)
    peer.wrap_env = lambda env, *args, **kwargs: env
    known = {field.name for field in dataclasses.fields(config_class)}
    peer.train(config_class(**{name: value for name, value in COMMON.items() if name in known} | settings))
