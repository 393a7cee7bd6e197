"""Generates a few short episodes of each of the 85 datasets twice, and fails unless the two files are the same.

python benchmarks/generators/every.py
"""

import os
import tempfile

import stitchrl
from stitchrl.catalogue import ogbench
from stitchrl.collect.recipes import RECIPES


def main():
    failed = []
    for name in filter(ogbench.parse, RECIPES):
        hashes = set()
        for _ in range(2):
            with tempfile.TemporaryDirectory() as os.environ["STITCHRL_HOME"]:
                dataset = stitchrl.generate_dataset(name, episodes=2, length=6, seed=3)
                hashes.add((dataset.provenance.sha256, dataset.validation.provenance.sha256))
        failed += [name] * (len(hashes) > 1)
        print(f"{name}: observations {dataset.observations.shape}, {len(hashes)} distinct", flush=True)
    raise SystemExit(f"These differ: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
