"""The returns of random actions, and of Flow's driver model, beside D4RL's reference returns.

python benchmarks/d4rl_references.py
"""

import tempfile
from pathlib import Path

import numpy as np

import stitchrl
from stitchrl.catalogue import d4rl

EPISODES = dict.fromkeys(("hopper-random-v2", "walker2d-random-v2", "ant-random-v2", "pen-human-v1"), 500)
EPISODES |= dict.fromkeys((f"maze2d-{maze}-v1" for maze in ("umaze", "medium", "large", "large-dense")), 2000)
EPISODES |= dict.fromkeys(("halfcheetah-random-v2", "door-human-v1", "hammer-human-v1", "relocate-human-v1"), 100)
EPISODES |= {"antmaze-umaze-v2": 20, "kitchen-mixed-v0": 20, "flow-ring-random-v0": 100, "flow-merge-random-v0": 40}
EPISODES |= {"flow-ring-controller-v0": 100, "flow-merge-controller-v0": 40}

with tempfile.TemporaryDirectory() as folder:
    for name, episodes in EPISODES.items():
        options = {"episodes": episodes, "seed": 100, "out": Path(folder, f"{name}.hdf5")}
        driven = "controller" in name
        data = (
            stitchrl.generate_dataset(name, **options)
            if driven
            else stitchrl.collect_dataset("random", name, **options)
        )
        (low, high), mean, error = (
            d4rl.table()[name].references,
            data.returns.mean(),
            np.std(data.returns) / episodes**0.5,
        )
        score = 100 * (mean - low) / (high - low)
        print(
            f"| {name} | {mean:.1f} ± {error:.1f} | {high if driven else low:.1f} | {score:.1f} |",
            flush=True,
        )
