"""FQE over ten policies, beside d3rlpy's.

    python benchmarks/ope_speed.py --python PYTHON

PYTHON is an interpreter with d3rlpy. Both sides have 2 x 256 networks for Q and for the policies, batches of 256, and
100,000 made-up steps of HalfCheetah's sizes. Ours is everything from the policies to their values, compilation
included. d3rlpy's is `fit` for one policy, on a fifth of the updates, times fifty.
"""

import argparse
import subprocess
import sys
import time
from contextlib import nullcontext

import numpy as np

ROWS, OBS, ACTIONS, POLICIES, STEPS = 100_000, 17, 6, 10, 10_000


def theirs():
    import d3rlpy

    rng, ends = np.random.default_rng(0), np.arange(ROWS) % 1000 == 999
    arrays = (np.float32(rng.uniform(-1, 1, (ROWS, size))) for size in (OBS, ACTIONS, 1))
    data = d3rlpy.dataset.MDPDataset(*arrays, terminals=0.0 * ends, timeouts=1.0 * ends)
    (policy := d3rlpy.algos.TD3Config().create()).build_with_dataset(data)
    fqe, quiet = d3rlpy.ope.FQE(policy, d3rlpy.ope.FQEConfig(batch_size=256)), d3rlpy.logging.NoopAdapterFactory()
    fqe.fit(data, 50, 50, logger_adapter=quiet, show_progress=False)
    began = time.perf_counter()
    fqe.fit(data, STEPS // 5, STEPS // 5, logger_adapter=quiet, show_progress=False)
    return 5 * POLICIES * (time.perf_counter() - began)


def ours(together):
    import jax
    from peers import random_dataset, spec_and_units

    from stitchrl.algorithms import Reactive
    from stitchrl.nn import Actor, Architecture
    from stitchrl.ope.candidates import replayed
    from stitchrl.ope.fitting import Settings
    from stitchrl.ope.logs import Logs
    from stitchrl.ope.study import Study
    from stitchrl.policies.learned import LearnedPolicy

    data = random_dataset(OBS, ACTIONS, ROWS // 1000, 1000)
    spec, units = spec_and_units(data, has_goals=False)
    actors = [Actor(spec, Architecture(), jax.random.key(seed), tanh_mean=True) for seed in range(together)]
    policies, began = [LearnedPolicy(Reactive(actor), units, data.fields) for actor in actors], time.perf_counter()
    logs = Logs(data, 0.99)
    candidates = replayed([""] * together, policies, logs, 0)
    study = Study(logs, candidates, Settings(STEPS, 1, (256, 256)), lambda *_: nullcontext(lambda _: None))
    study.estimate("fqe", np.arange(data.episodes))
    return (time.perf_counter() - began) * POLICIES / together


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        return print(theirs())
    peer = float(subprocess.check_output([args.python, __file__, "--worker"], text=True).splitlines()[-1])
    print(f"| d3rlpy | {peer:.0f} s | |")
    for label, together in (("Ours, all ten in one network", POLICIES), ("Ours, one alone, times ten", 1)):
        print(f"| {label} | {(seconds := ours(together)):.0f} s | {peer / seconds:.1f} |")


if __name__ == "__main__":
    main()
