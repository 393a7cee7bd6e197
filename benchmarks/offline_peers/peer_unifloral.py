"""Unifloral (github.com/EmptyJackson/unifloral), which scans its own step. Its fixed sizes are the benchmark's."""

from functools import partial

import jax
import jax.numpy as jnp
from cases import ACTIONS
from stand_ins import load, transitions

SCAN_LENGTHS = {"bc": 1000, "td3_bc": 150, "iql": 200, "rebrac": 20, "sac_n": 25, "edac": 15}


def networks(peer, algorithm, args, table):
    """Each network with an example of its inputs, by its name in the peer's state, in the order its step takes them."""
    moments, obs, both = (table.obs.mean(0), table.obs.std(0)), [table.obs[0]], [table.obs[0], table.action[0]]
    if algorithm in ("sac_n", "edac"):
        actor, critics = peer.TanhGaussianActor(ACTIONS), peer.VectorQ(args.num_critics)
        return {"actor": (actor, obs), "vec_q": (critics, both), "alpha": (peer.EntropyCoef(), [])}
    if algorithm == "iql":
        actor, critics = peer.TanhGaussianActor(ACTIONS, *moments), peer.DualQNetwork(*moments)
        return {"actor": (actor, obs), "dual_q": (critics, both), "value": (peer.StateValueFunction(*moments), obs)}
    if algorithm == "rebrac":
        actor = peer.DeterministicTanhActor(ACTIONS, *moments, args.actor_ln, args.norm_obs)
        return {"actor": (actor, obs), "dual_q": (peer.DualQNetwork(*moments, args.critic_ln, args.norm_obs), both)}
    nets = {"actor": (peer.DeterministicTanhActor(ACTIONS, *moments), obs)}
    return nets if algorithm == "bc" else nets | {"dual_q": (peer.DualQNetwork(*moments), both)}


def train(algorithm, checkout, clock):
    peer, data = load(checkout / "algorithms" / f"{algorithm}.py"), transitions()
    columns = {
        "obs": data["observations"],
        "action": data["actions"],
        "reward": data["rewards"],
        "next_obs": data["next_observations"],
        "next_action": jnp.roll(data["actions"], -1, axis=0),
        "done": data["terminals"],
    }
    table = peer.Transition(*(jnp.asarray(columns[name]) for name in peer.Transition._fields))
    args, key, length = peer.Args(), jax.random.PRNGKey(0), SCAN_LENGTHS[algorithm]
    nets = networks(peer, algorithm, args, table)
    parts = (nets[name.removesuffix("_target")] for name in peer.AgentTrainState._fields)
    carry = key, peer.AgentTrainState(*(peer.create_train_state(args, key, *part) for part in parts))
    step = peer.make_train_step(args, *(net.apply for net, _ in nets.values()), table)
    # A step of TD3+BC or ReBRAC is two critic updates, which share one batch.
    updates = length * getattr(args, "num_critic_updates_per_step", 1)
    while True:
        carry, _ = jax.lax.scan(step, carry, None, length)
        clock.tick(updates, partial(jax.block_until_ready, carry))
