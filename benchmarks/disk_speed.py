"""Updates a second on 10 GB of images, in memory and from disk under a 4 GB cap. It needs root on Linux.

python benchmarks/disk_speed.py --out DIR

The cap is a control group, which counts the page cache too. The data is dropped from that cache before each capped
run. The images are random, since what an update costs does not depend on them.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np

from stitchrl import files, machine

CAP, ROWS, SHAPE = 4 * 10**9, 814 * 1001, (64, 64, 3)
CASES = {"gcbc --steps 60": "GCBC", "gcivl --steps 20": "GCIVL", "gcbc --preset quick --steps 600": "GCBC, quick"}


def make(path):
    rng = np.random.default_rng(0)
    images = np.broadcast_to(rng.integers(256, size=(1001, *SHAPE), dtype=np.uint8), (ROWS // 1001, 1001, *SHAPE))
    with zipfile.ZipFile(path, "w") as archive:
        arrays = {
            "actions": rng.uniform(-1, 1, (ROWS, 5)).astype(np.float32),
            "terminals": np.arange(ROWS) % 1001 == 1000,
        }
        for key, array in arrays.items():
            with archive.open(f"{key}.npy", "w") as entry:
                np.save(entry, array)
        with archive.open("observations.npy", "w", force_zip64=True) as entry:
            np.lib.format.write_array_header_1_0(
                entry, {"descr": "|u1", "fortran_order": False, "shape": (ROWS, *SHAPE)}
            )
            for episode in images:
                entry.write(episode.data)


def capped_group():
    """Below our own group, so that it lifts no limit."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    controller, root, limit = next(group for group in reversed(machine.GROUPS) if group[0] in own)
    (group := Path(root + own[controller], f"stitchrl-{os.getpid()}")).mkdir()
    (group / limit).write_text(str(CAP))
    return group


def drop_from_cache(folder):
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as stream:
            os.fsync(stream.fileno())
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def train(words, folder, group=None):
    """Updates a second, and the process's peak memory in GB."""
    with tempfile.TemporaryDirectory() as out:
        algorithm, *flags = words.split()
        command = [sys.executable, "-m", "stitchrl", "train", algorithm, folder / "images.npz", *flags, "--json"]
        command += ["--batch.size", "256", "--out", out, "--memory-gb", "0" if group else "1000"]
        join = (lambda: (group / "cgroup.procs").write_text("0")) if group else None
        environment = os.environ | {"STITCHRL_HOME": str(folder)}
        process = subprocess.Popen(command, stdout=subprocess.PIPE, env=environment, preexec_fn=join)
        result = json.load(process.stdout)
        return result["updates_per_second"], os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", required=True, type=Path, help="a folder with 20 GB free")
    folder = parser.parse_args().out
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "images.npz").exists():
        make(folder / "images.npz")
    group = capped_group()
    print("| Algorithm | In memory, updates/s | From disk | Share | Peak GB |\n|---|--:|--:|--:|--:|")
    try:
        for words, label in CASES.items():
            drop_from_cache(folder)
            disk, peak = train(words, folder, group)  # The first of these also unpacks the file, under the cap.
            files.sha256(*(folder / "cache" / "arrays").rglob("*.npy"))  # Reading it puts all of it in memory.
            memory = train(words, folder)[0]
            print(f"| {label} | {memory:.3g} | {disk:.3g} | {disk / memory:.0%} | {peak:.1f} |", flush=True)
    finally:
        group.rmdir()


if __name__ == "__main__":
    main()
