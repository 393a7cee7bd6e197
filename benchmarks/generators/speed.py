"""Rows a second from OGBench's generators and from `stitchrl data generate`, one after the other.

MUJOCO_GL=osmesa python benchmarks/generators/speed.py --ogbench PATH

Ours is the whole command, from a new process to the finished file. OGBench's leaves out its imports.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

import reference

# The episodes of OGBench's run and of ours, and their length. Each adds a tenth for validation.
CASES = {
    "pointmaze-large-navigate-v0": (50, 1000, 1001),
    "powderworld-easy-play-v0": (10, 400, 1001),
    "powderworld-hard-play-v0": (10, 400, 1001),
    "antmaze-large-navigate-v0": (20, 110, 1001),
    "antsoccer-medium-navigate-v0": (20, 110, 1001),
    "humanoidmaze-large-stitch-v0": (40, 400, 401),
    "cube-single-play-v0": (10, 110, 1001),
    "cube-triple-noisy-v0": (10, 160, 1001),
    "scene-play-v0": (10, 60, 1001),
    "puzzle-4x4-noisy-v0": (10, 60, 1001),
    "visual-antmaze-large-stitch-v0": (2, 20, 201),
    "visual-cube-double-play-v0": (1, 10, 201),
}


def ours(name, episodes, length, home):
    words = "-m", "stitchrl", "data", "generate", name, "--episodes", str(episodes), "--length", str(length)
    began = time.perf_counter()
    subprocess.run([sys.executable, *words], check=True, capture_output=True, env=os.environ | {"STITCHRL_HOME": home})
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ogbench", required=True, help="a checkout of OGBench")
    parser.add_argument("--names", nargs="+", default=CASES, choices=CASES)
    args = parser.parse_args()
    print("| Dataset | OGBench, rows/s | Ours, rows/s | Ratio |\n|---|--:|--:|--:|")
    for name in args.names:
        few, many, length = CASES[name]
        with tempfile.TemporaryDirectory() as home:
            theirs = (few + few // 10) * length / reference.generate(args.ogbench, name, few, length, f"{home}/x.npz")
            ours(name, 1, 2, home)  # Numba compiles once for an installation.
            mine = (many + many // 10) * length / ours(name, many, length, home)
        print(f"| `{name}` | {theirs:,.0f} | {mine:,.0f} | {mine / theirs:.1f} |", flush=True)


if __name__ == "__main__":
    main()
