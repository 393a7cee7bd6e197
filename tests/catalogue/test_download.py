import io
import os
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
from hosting import hosting
from toys import save_hdf5, table

import stitchrl
from stitchrl.catalogue import d4rl, download

NAME = "antmaze-large-navigate-v0"
MAIN, HELD_OUT = f"{NAME}.npz", f"{NAME}-val.npz"


def npz(seed):
    rng, stream = np.random.default_rng(seed), io.BytesIO()
    np.savez(stream, observations=rng.random((40, 29)), actions=rng.random((40, 8)), terminals=np.arange(40) % 20 == 19)
    return stream.getvalue()


@pytest.fixture
def host(monkeypatch, tmp_path):
    monkeypatch.setattr(download, "PAUSE", 0)
    monkeypatch.setenv("STITCHRL_HOME", str(tmp_path))
    with hosting({MAIN: npz(0), HELD_OUT: npz(1)}) as server:
        server.deaf = os.environ["STITCHRL_MIRROR"]
        monkeypatch.setenv("STITCHRL_MIRROR", server.url)
        yield server


def saved():
    path = Path("datasets/official", MAIN)
    return path.read_bytes() if path.exists() else None


def test_only_asking_downloads_and_only_once(cli, host):
    cli("data", "inspect", NAME).refused("stitchrl data download", "--source official")
    assert not host.requests
    done = cli("data", "inspect", NAME, "--source", "official", "--json")
    assert (done.json["source"], done.json["validation_episodes"]) == ("official", 2) and "Downloading" in done.err
    assert len(cli("data", "download", NAME, NAME.replace("-v0", "-singletask-v0"), "--json").json["files"]) == 4
    assert host.requests == [(HELD_OUT, 0), (MAIN, 0)] and saved() == npz(0)


def test_it_retries_and_resumes_as_long_as_it_gets_further(host):
    host.faults = [503, "cut", "cut", 503, "cut", "cut", "cut"]
    stitchrl.download_dataset(NAME)
    assert [first for name, first in host.requests if name == MAIN] == [0, 1000, 2000, 3000, 4000, 5000]
    assert saved() == npz(0) and not list(Path("datasets/official").glob("*.part"))


@pytest.mark.parametrize("change", ["none", "new file", "no ranges"])
def test_a_later_command_resumes_only_the_same_file(cli, host, change):
    host.faults = ["cut", 500, 500, 500]
    cli("data", "download", NAME).refused("Could not download", "Internal Server Error")
    assert saved() is None
    cli("data", "inspect", NAME).refused("not on this machine")
    host.files[MAIN], host.ranges = npz(2 if change == "new file" else 0), change != "no ranges"
    stitchrl.download_dataset(NAME)
    assert saved() == host.files[MAIN] and host.requests[-1] == (MAIN, 1000 if change == "none" else 0)


def test_an_altered_or_cut_file_is_never_used(cli, host):
    host.faults = ["flip"] * 3
    cli("data", "download", NAME).refused("damaged")
    for body in (npz(0)[:-50], b"<html>Sign in to this network</html>", b""):
        host.files[MAIN] = body
        cli("data", "download", NAME).refused("cut off or damaged")
    host.files |= {MAIN: npz(5), "SHA256SUMS": f"{sha256(npz(0)).hexdigest()} *{MAIN}\r\n".encode()}
    cli("data", "download", NAME).refused("checksum")
    assert saved() is None
    host.files[MAIN], host.faults = npz(0), ["flip"]
    stitchrl.download_dataset(NAME)
    assert saved() == npz(0)


def test_mirrors_are_tried_in_order(cli, host):
    assert (
        cli("data", "download", NAME, "--mirror", f"{host.deaf},{host.url}/elsewhere {host.url}/", "--out", "x").status
        == 0
    )
    assert Path("x", MAIN).read_bytes() == npz(0)
    cli("data", "download", NAME, "--mirror", "ftp.example").refused("http://")
    cli("data", "download", NAME, "antmaze-larg-navigate-v0").refused("Did you mean antmaze-large-navigate-v0")


def test_with_no_host_the_message_says_where_to_put_it_and_how_to_regenerate_it(cli, host):
    name = "pointmaze-large-stitch-v0"
    words = "refused", f"Put {name}.npz", str(Path("datasets/official").absolute()), f"stitchrl data generate {name}"
    cli("data", "download", name, "--mirror", host.deaf).refused(*words)


def test_parallel_runs_fetch_each_file_once(host):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(stitchrl.download_dataset, [NAME] * 4))
    assert sorted(host.requests) == [(HELD_OUT, 0), (MAIN, 0)] and saved() == npz(0)


def test_d4rls_file_must_match_its_checksum(host, cli, monkeypatch):
    save_hdf5("table.hdf5", table())
    body, entry = Path("table.hdf5").read_bytes(), d4rl.table()["hopper-medium-v2"]
    host.files |= {"hopper_medium-v2.hdf5": body, "maze2d-open-sparse.hdf5": b"<html>Sign in</html>"}
    cli("data", "download", entry.name).refused(entry.sha256, sha256(body).hexdigest(), "--source generate")
    cli("data", "download", "maze2d-open-v0").refused("cut off or damaged")
    assert not list(Path("datasets/official").glob("*.hdf5"))
    monkeypatch.setitem(d4rl.table(), entry.name, entry._replace(sha256=sha256(body).hexdigest()))
    assert stitchrl.load_dataset(entry.name, "official").provenance.source == "official"


def test_a_minari_id_is_downloaded_whole_or_not_at_all(host, cli):
    save_hdf5("table.hdf5", table())
    stitchrl.convert_dataset("table.hdf5", "copy-v0")
    name, (data, metadata) = "mujoco/hopper/medium-v0", sorted(Path("copy-v0/data").iterdir())
    cli("data", "inspect", name).refused(f"stitchrl data download {name}")
    host.files[f"{name}/data/{data.name}"] = data.read_bytes()
    cli("data", "download", name).refused("Could not download")
    cli("data", "inspect", name).refused("not on this machine")
    host.files[f"{name}/data/{metadata.name}"] = metadata.read_bytes()
    cli("data", "download", name)
    assert cli("data", "inspect", name, "--json").json["source"] == "official"
    cli("data", "download", "../../outside-v0").refused("Unknown dataset")
