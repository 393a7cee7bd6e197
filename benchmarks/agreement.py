"""Checks each agent's losses, gradients and targets against OGBench's, on the same weights and batch in float32.

    python benchmarks/agreement.py --ogbench PATH

The reference first trains briefly, so that targets differ from online weights and no bias is zero. Gradients are
compared through Adam's first moment after one real update from a fresh optimiser, which is a tenth of the gradient.
An error is the largest difference in an array, relative to the largest entry of that network's gradient.
"""

import argparse

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from peers import ogbench_agent, random_dataset, random_images, spec_and_units

from stitchrl import settings
from stitchrl.algorithms import ALGORITHMS, GoalBatch, Trainable

TOLERANCE = 1e-4
AWR = {"actor_loss": "awr", "alpha": 3.0}
PIXELS = {"encoder": "impala_small"}
CASES = [
    *((name, {}) for name in ("gcbc", "gcivl", "gciql", "qrl", "crl", "hiql")),
    *((name, AWR) for name in ("gciql", "qrl", "crl")),
    ("qrl", {"quasimetric": "mrn"}),
    ("hiql", {"low_actor_rep_grad": True}),
    *((name, {"const_std": False}) for name in ("gcbc", "hiql")),
    ("gcivl", {"layer_norm": False}),
    *((name, {"discrete": True}) for name in ("gcbc", "gcivl", "hiql")),
    *((name, {"discrete": True, **AWR}) for name in ("gciql", "qrl", "crl")),
    *((name, PIXELS) for name in ("gcbc", "gcivl", "gciql", "qrl", "crl")),
    ("hiql", {"low_actor_rep_grad": True, **PIXELS}),
    ("crl", {"discrete": True, **AWR, **PIXELS}),
    ("gcbc", {"frame_stack": 3, **PIXELS}),
]
# The reference's name for each of our losses.
LOSSES = {
    "actor_loss": ["actor/actor_loss"],
    "value_loss": ["value/total_loss", "value/value_loss", "value/contrastive_loss"],
    "critic_loss": ["critic/critic_loss", "critic/contrastive_loss"],
    "dynamics_loss": ["dynamics/dynamics_loss"],
    "low_actor_loss": ["low_actor/actor_loss"],
    "high_actor_loss": ["high_actor/actor_loss"],
}


def mlp(tree, member=None):
    """A Flax MLP's arrays in the order of our MLP's leaves."""
    tree = jax.tree.map(lambda array: array if member is None else array[member], tree)
    layers = [tree[key][part] for key in sorted(tree) if key.startswith("Dense") for part in ("kernel", "bias")]
    return layers + [tree[key][part] for key in sorted(tree) if key.startswith("Layer") for part in ("scale", "bias")]


def members(tree):
    return mlp(tree) if tree["Dense_0"]["bias"].ndim == 1 else mlp(tree, 0) + mlp(tree, 1)


def impala(tree):
    """The arrays of every encoder in the tree. Those of states come before those of goals."""
    if "stack_blocks_0" not in tree:
        keys = [key for key in sorted(tree, reverse=True) if key.endswith("encoder")]
        return [array for key in keys for array in impala(tree[key])]
    convolutions = [stage[key] for name, stage in sorted(tree.items()) if "stack" in name for key in sorted(stage)]
    return [layer[part] for layer in convolutions for part in ("kernel", "bias")] + mlp(tree["MLP_0"])


def values(tree):
    return members(tree["value_net"]) + impala(tree)


def actor(tree):
    head, deviation = tree.get("mean_net") or tree["logit_net"], [tree["log_stds"]] if "log_stds" in tree else []
    return [*mlp(tree["actor_net"]), head["kernel"], head["bias"], *deviation, *impala(tree)]


def translate(name, tree):
    """The reference's parameters (or gradients), as the leaves of each field of our state."""
    parts = {key.removeprefix("modules_"): value for key, value in tree.items()}
    if name == "hiql":
        *vision, encoder = (layer for _, layer in sorted(parts["goal_rep"].items()))
        value = mlp(encoder) + values(parts["value"]) + (impala(*vision) if vision else [])
        model = value + actor(parts["low_actor"])
        return {"model": model, "high": actor(parts["high_actor"]), "target": values(parts["target_value"])}
    found = {"actor": actor(parts.pop("actor"))}
    if name == "qrl":
        value = parts["value"]
        distance = [*mlp(value["phi"]), value.get("alpha", {"value": jnp.zeros(())})["value"], *impala(value)]
        return found | {"model": [*distance, parts["lam"]["log_value"], *mlp(parts.get("dynamics", {}))]}
    for key, part in parts.items():
        ours = "target" if key.startswith("target") else key.replace("critic", "critics")
        found[ours] = members(part["phi"]) + members(part["psi"]) + impala(part) if name == "crl" else values(part)
    return found


def field(state, name):
    return state if isinstance(state, Trainable) else getattr(state, name)  # GCBC's state is its actor.


def with_weights(state, part, leaves):
    def network(state):
        return state.target if part == "target" else field(state, part).net

    return eqx.tree_at(network, state, jax.tree.structure(network(state)).unflatten(leaves))


def relative_error(ours, theirs):
    scale = max(float(jnp.abs(array).max()) for array in theirs)
    return max(float(jnp.abs(a - b).max()) for a, b in zip(ours, theirs, strict=True)) / scale


def compare(checkout, name, options):
    discrete = options.get("discrete", False)
    frames, size = options.get("frame_stack", 1), 20 if "encoder" in options else 1024
    dataset = (
        random_images(4, 50, discrete=discrete) if "encoder" in options else random_dataset(29, 8, 20, 1001, discrete)
    )
    spec, units = spec_and_units(dataset, frames=frames)
    renamed = {key.replace("quasimetric", "quasimetric_type"): value for key, value in options.items()}
    agent, sampler = ogbench_agent(checkout, name, dataset, **renamed)
    fresh = agent.network.opt_state
    np.random.seed(0)
    for _ in range(10):
        agent, _ = agent.update(sampler.sample(size))
    agent = agent.replace(network=agent.network.replace(opt_state=fresh))
    theirs = sampler.sample(size)
    after, their_losses = agent.update(theirs)

    algorithm = settings.replace(ALGORITHMS[name](), options)
    state = algorithm.init(spec, jax.random.key(0))
    for part, leaves in translate(name, agent.network.params).items():
        state = with_weights(state, part, leaves)
    for key, x in theirs.items():
        if x.ndim == 4:  # Our frames lie side by side, and theirs are stacked as channels.
            theirs[key] = units.obs(np.stack(np.split(x, frames, axis=-1), axis=1).reshape(size, -1))
    batch = GoalBatch(
        theirs["observations"],
        theirs["actions"],
        theirs["next_observations"],
        theirs["value_goals"],
        theirs["rewards"].astype(np.float32),
        theirs["masks"] == 0,
        theirs.get("actor_goals", theirs.get("high_actor_goals")),
        theirs.get("low_actor_goals"),
        theirs.get("high_actor_targets"),
    )
    state, losses = jax.jit(lambda *inputs: algorithm.update(*inputs))(state, batch, jax.random.key(0))

    def their_loss(ours):
        return next(their_losses[key] for key in LOSSES[ours] if key in their_losses)

    loss = max(relative_error([losses[key]], [their_loss(key)]) for key in losses if key in LOSSES)
    moments, weights = translate(name, after.network.opt_state[0].mu), translate(name, after.network.params)
    moments.pop("target", None)
    gradient = max(
        relative_error(jax.tree.leaves(field(state, part).optimiser_state[0].mu), leaves)
        for part, leaves in moments.items()
    )
    target = relative_error(jax.tree.leaves(state.target), weights["target"]) if "target" in weights else 0.0
    return loss, gradient, target


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ogbench", required=True, help="a checkout of OGBench")
    parser.add_argument("--agents", nargs="+")
    parser.add_argument("--pixels", action="store_true", help="the cases with images, and not those with vectors")
    args = parser.parse_args()
    jax.config.update("jax_default_matmul_precision", "float32")
    print("| Agent | Options | Loss | Gradient | Target |\n|---|---|--:|--:|--:|")
    worst = 0.0
    for name, options in CASES:
        if name in (args.agents or [name]) and ("encoder" in options) == args.pixels:
            errors = compare(args.ogbench, name, options)
            worst = max(worst, *errors)
            shown = ", ".join(f"{key}={value}" for key, value in options.items())
            print(f"| {name} | {shown} | {' | '.join(f'{error:.1e}' for error in errors)} |", flush=True)
    print(f"\nThe largest error is {worst:.1e}, against a tolerance of {TOLERANCE:.0e}.")
    raise SystemExit(0 if worst <= TOLERANCE else 1)


if __name__ == "__main__":
    main()
