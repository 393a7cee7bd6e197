"""Reading a CSV beside DuckDB's own read of it, and an exported policy's time to act.

python benchmarks/logs_speed.py --rows 1000000 10000000

Each read is in a fresh process, with its imports left out. The files go in a temporary folder: 0.25 GB a million rows.
"""

import argparse
import multiprocessing
import resource
import statistics
import tempfile
import time
import timeit
from pathlib import Path

import duckdb
import numpy as np
import pyarrow  # noqa: F401

import stitchrl

OBSERVATIONS = 24  # With the episode, the step, two actions, the reward and the end, that is 30 columns.


def write(path, rows):
    names = [*(f"obs_{n}" for n in range(OBSERVATIONS)), "action_0", "action_1", "reward"]
    numbers = ", ".join(f"round(2 * random() - 1, 6) AS {name}" for name in names)
    select = f"SELECT range // 200 AS episode, range % 200 AS step, {numbers}, range % 400 = 199 AS done"
    duckdb.execute(f"SET enable_progress_bar = false; COPY ({select} FROM range({rows})) TO '{path}'")


def read(path, ours):
    load = stitchrl.load_dataset
    duckdb.execute("SET enable_progress_bar = false")
    start = time.perf_counter()
    load(path) if ours else duckdb.read_csv(str(path)).to_arrow_table()  # The fastest way out of it.
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def apart(function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def microseconds_to_act(data, out):
    import onnxruntime

    stitchrl.train("iql", data, steps=1, out=out)
    session = onnxruntime.InferenceSession(stitchrl.export(out, out / "policy.onnx").path)
    inputs = {port.name: np.zeros((1, *port.shape[1:]), np.float32) for port in session.get_inputs()}
    return 1e3 * statistics.median(timeit.repeat(lambda: session.run(None, inputs), number=1000, repeat=7))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="*", default=[1_000_000])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        print("| Rows | DuckDB, s | Ours, s | Ratio | Our peak GB |\n|--:|--:|--:|--:|--:|")
        for rows in options.rows:
            apart(write, path, rows)
            rounds = [[apart(read, path, ours) for ours in (False, True)] for _ in range(options.rounds)]
            (bare, _), (ours, peak) = np.median(rounds, axis=0)
            print(f"| {rows:,} | {bare:.2f} | {ours:.2f} | {ours / bare:.2f} | {peak:.2f} |", flush=True)
        write(path, 4000)
        table = stitchrl.load_dataset(path)
        arrays = {"observations": table.observations, "actions": table.actions, "rewards": table.rewards}
        for name, data in (
            ("named columns", path),
            ("one vector", arrays | {"timeouts": np.arange(4000) % 200 == 199}),
        ):
            print(f"An exported 2x256 MLP acts on {name} in {microseconds_to_act(data, Path(folder, name)):.1f} µs.")


if __name__ == "__main__":
    main()
