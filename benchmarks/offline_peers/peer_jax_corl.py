"""JAX-CORL (github.com/nissymori/JAX-CORL). A jitted call holds its default of 8 updates, since it unrolls them."""

from functools import partial

import jax
from cases import ACTIONS, OBSERVATIONS
from stand_ins import load

DEEP = (256, 256, 256)

# Sizes that are not given here are the script's defaults. TD3+BC and AWAC have LayerNorm in their critics, with no
# setting to remove it, and AWAC keeps one target update of the eight in a call.
SCRIPTS = {
    "td3_bc": ("td3bc", {}),
    "awac": ("awac", {"actor_hidden_dims": DEEP, "critic_hidden_dims": DEEP}),
    "iql": ("iql", {"layer_norm": False, "normalize_reward": False}),
    "cql": ("cql", {"hidden_dims": DEEP, "action_dim": ACTIONS, "target_entropy": -ACTIONS}),
    "dt": ("dt", {}),
}


def actor_critic(peer, name, config, key):
    data = peer.get_dataset(peer.gym.make(config.env_name), config)[0]
    state = getattr(peer, f"create_{name}_train_state")(key, data.observations[0], data.actions[0], config)
    update = jax.jit(getattr(peer, name.upper()).update_n_times, static_argnums=3)

    def advance(state, key):
        key, update_key = jax.random.split(key)
        return update(state, data, update_key, config)[0], key

    return state, advance, config.n_jitted_updates


def transformer(peer, name, config, key):
    episodes, count, lengths, *_ = peer.make_padded_trajectories(config)
    update = jax.jit(peer.DT.update)

    def advance(state, key):
        key, batch_key, update_key = jax.random.split(key, 3)
        batch = peer.sample_traj_batch(batch_key, episodes, config.batch_size, config.context_len, count, lengths)
        return update(state, batch, update_key)[0], key

    return peer.create_dt_train_state(key, OBSERVATIONS, ACTIONS, config), advance, 1


def train(algorithm, checkout, clock):
    name, settings = SCRIPTS[algorithm]
    peer, key = load(checkout / "algos" / f"{name}.py"), jax.random.PRNGKey(0)
    # The copy skips a validation that refuses a third layer. CQL's actor reads the module's own `config`.
    config = peer.config = peer.config.model_copy(update=settings)
    state, advance, updates = (transformer if algorithm == "dt" else actor_critic)(peer, name, config, key)
    while True:
        state, key = advance(state, key)
        clock.tick(updates, partial(jax.block_until_ready, state))
