"""Checks the offline algorithms against CORL's and d3rlpy's, on the same weights, batches and noise in float32.

    python benchmarks/offline_agreement/run.py --corl PATH --d3rlpy PATH

Both sides make four real updates from the same random weights, in which targets differ from the live networks and no
head is small. The peer is handed the noise that we drew. Losses are compared at every update. Gradients are compared
through Adam's first moments after the last, and so are the target networks. An error is the largest difference,
relative to the peer's loss or to the largest entry of that network. Weights that put a PyTorch ReLU within rounding of
its kink are redrawn, whatever the errors. `with_corl.py` and `with_d3rlpy.py` say where the definitions differ,
and how each difference is set aside.
"""

import argparse
import importlib
import sys
from functools import partial
from pathlib import Path

import jax
import numpy as np
from pairs import compare

TOLERANCE = 1e-4


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--corl", type=Path, help="a checkout of CORL")
    parser.add_argument("--d3rlpy", type=Path, help="the folder that holds the d3rlpy package, such as a site-packages")
    parser.add_argument("--algorithms", nargs="+")
    args = parser.parse_args()
    jax.config.update("jax_default_matmul_precision", "float32")
    cases = []
    if args.d3rlpy:  # First, because it imports the real Gym, for which CORL's scripts get a stand-in.
        if not (args.d3rlpy / "d3rlpy").is_dir():
            parser.error(f"{args.d3rlpy} does not hold d3rlpy")
        sys.path.append(str(args.d3rlpy))
        cases = [("d3rlpy", (), *case) for case in importlib.import_module("with_d3rlpy").CASES]
    if args.corl:
        if not (args.corl / "algorithms").is_dir():
            parser.error(f"{args.corl} is not a checkout of CORL")
        sys.path.append(str(Path(__file__).parents[1] / "offline_peers"))
        cases[:0] = [
            ("CORL", (args.corl / "algorithms",), *case) for case in importlib.import_module("with_corl").CASES
        ]
    if not cases:
        parser.error("give --corl, --d3rlpy or both")
    if unknown := set(args.algorithms or ()) - {case[2] for case in cases}:
        parser.error(f"there is no comparison for {', '.join(sorted(unknown))}")
    print("| Algorithm | Peer | Options | Losses | Loss | Gradient | Target |\n|---|---|---|---|--:|--:|--:|")
    found = []
    for peer, where, name, build, options in cases:
        if name in (args.algorithms or [name]):
            pair, errors = compare(partial(build, *where, **options))
            found += [error for error in errors if error is not None]
            shown = ", ".join(f"{key}={value}" for key, value in options.items())
            losses = ", ".join(key.removesuffix("_loss") for key in pair.losses)
            figures = " | ".join("" if error is None else f"{error:.1e}" for error in errors)
            print(f"| {name} | {peer} | {shown} | {losses} | {figures} |", flush=True)
    worst = np.max(found)  # Unlike `max`, it keeps a NaN.
    print(f"\nThe largest error is {worst:.1e}, against a tolerance of {TOLERANCE:.0e}.")
    raise SystemExit(0 if worst <= TOLERANCE else 1)


if __name__ == "__main__":
    main()
