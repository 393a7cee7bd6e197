"""Milliseconds an update, beside OGBench in one run, with sampling included and compilation left out.

    python benchmarks/update_speed.py --ogbench PATH

The contestants take turns for several rounds, and each figure is the median round. `--seeds 8` trains eight seeds
together, as on a GPU, against eight times the peer's single run.
"""

import argparse
import platform
import statistics
import time

import jax
import numpy as np
from peers import AGENTS, ogbench_agent, random_dataset

from stitchrl.algorithms import ALGORITHMS, Spec
from stitchrl.policies.learned import Units
from stitchrl.training.engine import MAX_CHUNK, Engine
from stitchrl.training.loop import CHUNK_SECONDS

PRECISIONS = ("bfloat16", "float32")


def ours(algorithm, dataset, precision, seeds):
    size = dataset.observations.shape[1]
    spec = Spec(
        size, dataset.action_space.size, dataset.actions.dtype.kind != "f", goal_size=size * algorithm.batch.has_goals
    )
    units = Units(np.zeros(size, np.float32), np.ones(size, np.float32), dataset.action_space)
    engine = Engine(algorithm, spec, dataset, units, precision)
    carries, step = [engine.init(seed) for seed in range(seeds)], 0

    def run(count):
        nonlocal carries, step
        for first in range(0, count, MAX_CHUNK):  # As the training loop does, wait for each call.
            length = min(MAX_CHUNK, count - first)
            carries = jax.block_until_ready(engine.advance(carries, list(range(seeds)), step, length))
            step += length
        return count * seeds

    return run


def ogbench(checkout, name, dataset):
    agent, sampler = ogbench_agent(checkout, name, dataset)

    def run(count):
        nonlocal agent
        for _ in range(count):
            agent, _ = agent.update(sampler.sample(agent.config["batch_size"]))
        jax.block_until_ready(agent)
        return count

    return run


def race(contestants, rounds, seconds=CHUNK_SECONDS):
    def seconds_each(run, count):
        began = time.perf_counter()
        done = run(count)
        return (time.perf_counter() - began) / done

    for run in contestants:  # Twice, since a peer may compile again once its state has been through an update.
        run(2), run(2)
    counts = [max(2, round(seconds / seconds_each(run, 4))) for run in contestants]
    times = [[seconds_each(run, count) for run, count in zip(contestants, counts, strict=True)] for _ in range(rounds)]
    return [1e3 * statistics.median(column) for column in zip(*times, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ogbench", required=True, help="a checkout of OGBench")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--agents", nargs="+", default=AGENTS, choices=AGENTS)
    args = parser.parse_args()
    print(f"Python {platform.python_version()}, JAX {jax.__version__}, {jax.devices()[0].device_kind}\n")
    print("| Algorithm | Peer, ms | bfloat16, ms | Ratio | float32, ms | Ratio |\n|---|--:|--:|--:|--:|--:|")

    def row(name, peer, dataset):
        theirs, *times = race(
            [peer, *(ours(ALGORITHMS[name](), dataset, p, args.seeds) for p in PRECISIONS)], args.rounds
        )
        cells = " | ".join(f"{mine:.3g} | {theirs / mine:.2f}" for mine in times)
        print(f"| {name.upper()} | {theirs:.3g} | {cells} |", flush=True)
        return [theirs / mine for mine in times]

    dataset = random_dataset(29, 8)  # The size of antmaze-large-navigate-v0.
    ratios = [row(name, ogbench(args.ogbench, name, dataset), dataset) for name in args.agents]
    means = [statistics.geometric_mean(column) for column in zip(*ratios, strict=True)]
    print(f"| Geometric mean | | | {means[0]:.2f} | | {means[1]:.2f} |")


if __name__ == "__main__":
    main()
