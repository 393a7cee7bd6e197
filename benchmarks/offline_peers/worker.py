"""Time one peer's updates on request, with sampling included and logging and evaluation left out.

    python benchmarks/offline_peers/worker.py PEER ALGORITHM [CHECKOUT]

Prints `ready` once the learner is built and compiled. For each integer read from standard input, it makes at least
that many updates and prints `UPDATES SECONDS`. An update is one gradient step of the critics, or of the actor where
there are none. Whatever the peer prints goes to standard error.
"""

import argparse
import importlib
import os
import sys
import time
from pathlib import Path

from cases import CASES

WARM_UP_CALLS = 2  # A JAX peer may compile again once its state has been through an update.


class Clock:
    """A peer's endless training loop reports to this, and is held here between requests."""

    def __init__(self, replies):
        self.replies, self.calls = replies, 0
        self.wanted = self.done = self.began = 0

    def tick(self, updates=1, wait=lambda: None):
        """Count `updates`. `wait` returns when all work dispatched so far has finished."""
        self.calls, self.done = self.calls + 1, self.done + updates
        if self.calls < WARM_UP_CALLS or self.done < self.wanted:
            return
        wait()
        reply = "ready" if self.calls == WARM_UP_CALLS else f"{self.done} {time.perf_counter() - self.began:.6f}"
        print(reply, file=self.replies, flush=True)
        if not (request := sys.stdin.readline()):
            sys.exit()
        self.wanted, self.done, self.began = int(request), 0, time.perf_counter()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peer", choices=sorted(set().union(*CASES.values())))
    parser.add_argument("algorithm", choices=CASES)
    parser.add_argument("checkout", nargs="?", type=Path, help="the root of the peer's repository; d3rlpy needs none")
    args = parser.parse_args()
    if args.peer not in CASES[args.algorithm]:
        parser.error(f"the peers for {args.algorithm} are {', '.join(CASES[args.algorithm])}")
    if args.peer != "d3rlpy" and not (args.checkout and args.checkout.is_dir()):
        parser.error(f"{args.peer} needs the folder of its checkout")
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # By descriptor, so that native code's output moves too.
    importlib.import_module(f"peer_{args.peer}").train(args.algorithm, args.checkout, Clock(replies))


if __name__ == "__main__":
    main()
