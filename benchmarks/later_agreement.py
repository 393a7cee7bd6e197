"""Checks SAW, FQL and Q-chunking against their authors' code: losses and gradients, on the same weights and batch.

    python benchmarks/later_agreement.py saw|fql|qc PATH

PATH is a checkout of johnlyzhou/saw, seohongpark/fql or ColinQiyangLi/qc. The reference first trains briefly. Both
sides then get the same random numbers, which depend on their shape alone. Errors are as in `agreement.py`.
"""

import argparse
import importlib
import sys
from pathlib import Path
from types import ModuleType

import agreement
import equinox as eqx
import jax
import numpy as np

from stitchrl import settings
from stitchrl.algorithms import ALGORITHMS, Batch, GoalBatch, Spec, Window

SIZE, OBS, ACTIONS, LENGTH, HIDDEN = 64, 7, 3, 5, (32, 32)
CASES = {  # Their options, and ours.
    "saw": [({}, {})],
    "fql": [({}, {}), ({"q_agg": "min", "normalize_q_loss": True}, {"combine": "min", "scale_q": True})],
    "qc": [({}, {}), ({"actor_type": "best-of-n", "actor_num_samples": SIZE}, {"acting_samples": SIZE})],
}


def batches(name):
    rng = np.random.default_rng(0)
    lead = (SIZE, LENGTH) if name == "qc" else (SIZE,)
    obs, next_obs, *goals = np.float32(rng.normal(size=(6, *lead, OBS)))
    action, reward = np.float32(rng.uniform(-1, 1, (*lead, ACTIONS))), np.float32(rng.normal(size=lead))
    ended = rng.random(lead) < 0.2
    if name == "qc":  # Some chunks terminate on their last step, and some are cut off early.
        valid = np.arange(LENGTH) < rng.choice([2, LENGTH, LENGTH], (SIZE, 1))
        ended &= valid & (np.arange(LENGTH) == LENGTH - 1)
        theirs = {
            "observations": obs[:, 0],
            "rewards": np.cumsum(reward * 0.99 ** np.arange(LENGTH), 1),
            "valid": valid * 1.0,
        }
        ours = Window(obs, action, reward, next_obs, ended, valid, 0 * valid)
    else:
        names = "value_goals", "high_actor_goals", "low_actor_goals", "high_actor_targets"
        theirs = {"observations": obs, "rewards": reward} | dict(zip(names, goals, strict=True))
        ours = Batch(obs, action, reward, next_obs, ended)
        ours = GoalBatch(obs, action, next_obs, goals[0], reward, ended, *goals[1:]) if name == "saw" else ours
    return theirs | {"actions": action, "next_observations": next_obs, "masks": 1.0 - ended}, ours


def translate(name, tree):
    parts, mlp = {key.removeprefix("modules_"): value for key, value in tree.items()}, agreement.mlp
    if name == "saw":
        value = mlp(parts["goal_rep"]["layers_0"]) + agreement.values(parts["value"])
        actor = mlp(parts["actor_goal_rep_def"]["layers_0"]) + agreement.actor(parts["actor"])
        return {"value": value, "low": agreement.actor(parts["low_actor"]), "actor": actor} | {
            "target": agreement.values(parts["target_value"])
        }
    found = {"flow": mlp(parts["actor_bc_flow"]["mlp"]), "actor": mlp(parts["actor_onestep_flow"]["mlp"])}
    return found | {"critics": agreement.values(parts["critic"]), "target": agreement.values(parts["target_critic"])}


def same_noise(_, shape):
    """It is symmetric in two axes of equal length, so the order of samples and rows does not matter."""
    noise = np.float32(np.random.default_rng(1).normal(size=shape))
    return (noise + noise.swapaxes(0, 1)) / 2**0.5 if len(shape) == 3 else noise


def compare(name, options, own_options):
    module = importlib.import_module(f"agents.{'acfql' if name == 'qc' else name}")
    config, (theirs, ours) = module.get_config(), batches(name)
    config.update({key: HIDDEN for key in config if key.endswith("hidden_dims")} | options)
    config.update({"horizon_length": LENGTH} if name == "qc" else {})
    examples = (
        (theirs["observations"][0], theirs["actions"][0, 0])
        if name == "qc"
        else (theirs["observations"], theirs["actions"])
    )
    agent = next(cls for key, cls in vars(module).items() if key.endswith("Agent")).create(0, *examples, config)
    for _ in range(10):
        agent, _ = agent.update(theirs)
    algorithm = settings.replace(ALGORITHMS[name](), own_options | {"hidden": HIDDEN})
    state = algorithm.init(Spec(OBS, ACTIONS, goal_size=OBS * (name == "saw")), key := jax.random.key(0))
    parts = [part for part in translate(name, agent.network.params) if getattr(state, part) is not None]
    for part in parts:
        state = agreement.with_weights(state, part, translate(name, agent.network.params)[part])
    real = jax.random.normal, jax.random.uniform
    jax.random.normal, jax.random.uniform = (
        same_noise,
        lambda key, shape, *more: real[1](key, shape, *more) if more else same_noise(0, shape) % 1,
    )
    jax.clear_caches()
    (loss, _), gradient = jax.value_and_grad(lambda weights: agent.total_loss(theirs, weights), has_aux=True)(
        agent.network.params
    )
    state, metrics = eqx.filter_jit(algorithm.update)(state, ours, key)
    jax.random.normal, jax.random.uniform = real
    total = sum(value for key, value in metrics.items() if key.endswith("_loss"))
    moments = {part: jax.tree.leaves(getattr(state, part).optimiser_state[0].mu) for part in parts if part != "target"}
    worst = max(
        agreement.relative_error([10 * x for x in own], translate(name, gradient)[part])
        for part, own in moments.items()
    )
    return agreement.relative_error([total], [loss]), worst


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", choices=CASES)
    parser.add_argument("checkout", type=Path)
    args = parser.parse_args()
    sys.path.insert(0, str(folder := args.checkout / "impls" if args.name == "saw" else args.checkout))
    sys.modules["agents"] = ModuleType("agents")  # Its own imports every other agent.
    sys.modules["agents"].__path__ = [str(folder / "agents")]
    errors = [compare(args.name, *case) for case in CASES[args.name]]
    for (_, options), (loss, gradient) in zip(CASES[args.name], errors, strict=True):
        print(f"| {args.name} | {options or ''} | {loss:.1e} | {gradient:.1e} |")
    raise SystemExit(int(np.max(errors) > agreement.TOLERANCE))


if __name__ == "__main__":
    main()
