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
from peers import AGENTS, ogbench_agent, random_dataset, random_images, spec_and_units

from stitchrl import settings
from stitchrl.algorithms import ALGORITHMS
from stitchrl.training.engine import MAX_CHUNK, Engine
from stitchrl.training.loop import CHUNK_SECONDS

PRECISIONS = ("bfloat16", "float32")


def ours(algorithm, dataset, precision, seeds, shift_probability=0.0):
    spec, units = spec_and_units(dataset, algorithm.batch.has_goals)
    engine = Engine(algorithm, spec, dataset, units, precision, shift_probability=shift_probability)
    carries, step = [engine.init(seed) for seed in range(seeds)], 0

    def run(count):
        nonlocal carries, step
        for first in range(0, count, MAX_CHUNK):  # As the training loop does, wait for each call.
            length = min(MAX_CHUNK, count - first)
            carries = jax.block_until_ready(engine.advance(carries, list(range(seeds)), step, length))
            step += length
        return count * seeds

    return run


def ogbench(checkout, name, dataset, **changes):
    agent, sampler = ogbench_agent(checkout, name, dataset, **changes)

    def run(count):
        nonlocal agent
        for _ in range(count):
            agent, _ = agent.update(sampler.sample(agent.config["batch_size"]))
        jax.block_until_ready(agent)
        return count

    return run


def race(contestants, rounds, seconds=CHUNK_SECONDS, least=2):
    def seconds_each(run, count):
        began = time.perf_counter()
        done = run(count)
        return (time.perf_counter() - began) / done

    for run in contestants:  # Twice, since a peer may compile again once its state has been through an update.
        run(least), run(least)
    counts = [max(least, round(seconds / seconds_each(run, least**2))) for run in contestants]
    times = [[seconds_each(run, count) for run, count in zip(contestants, counts, strict=True)] for _ in range(rounds)]
    return [1e3 * statistics.median(column) for column in zip(*times, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ogbench", required=True, help="a checkout of OGBench")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--pixels", action="store_true", help="the presets of visual-cube-single-play-v0")
    parser.add_argument("--precisions", nargs="+", default=PRECISIONS, choices=PRECISIONS)
    parser.add_argument("--agents", nargs="+", default=AGENTS, choices=AGENTS)
    args = parser.parse_args()
    print(f"Python {platform.python_version()}, JAX {jax.__version__}, {jax.devices()[0].device_kind}\n")
    print("| Algorithm | Peer, ms |", *(f"{precision}, ms | Ratio |" for precision in args.precisions))
    print("|---|--:|" + "--:|--:|" * len(args.precisions))
    dataset = random_images(5) if args.pixels else random_dataset(29, 8)  # The size of antmaze-large-navigate-v0.

    def row(name):
        theirs, mine = {}, {}
        if args.pixels:
            mine = {"low_actor_rep_grad": True} if name == "hiql" else {}
            theirs, mine = (
                mine | {"encoder": "impala_small", "batch_size": 256, "p_aug": 0.5},
                mine | {"batch.size": 256},
            )
        algorithm = settings.replace(ALGORITHMS[name](), mine)
        contestants = [ours(algorithm, dataset, p, args.seeds, 0.5 * args.pixels) for p in args.precisions]
        peer, *times = race(
            [ogbench(args.ogbench, name, dataset, **theirs), *contestants], args.rounds, least=2 - args.pixels
        )
        cells = " | ".join(f"{time:.4g} | {peer / time:.2f}" for time in times)
        print(f"| {name.upper()} | {peer:.4g} | {cells} |", flush=True)
        return [peer / time for time in times]

    means = map(statistics.geometric_mean, zip(*map(row, args.agents), strict=True))
    print("| Geometric mean | |", *(f"| {mean:.2f} |" for mean in means))


if __name__ == "__main__":
    main()
