import gc
import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import jax
import pytest
from toys import ROOT

import stitchrl
from stitchrl.cli.main import main

QUICK = "jax_disable_most_optimizations"
SLOW = ("battery", "docs", "learning", "known_answers", "resume", "online", "images", "sweep", "planner")
SLOW += ("estimators", "verdicts", "dehrl", "catalogue")
gc.set_threshold(50_000, 20, 20)  # Tracing makes millions of objects, and JAX keeps most of them.


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that no worker is left with one at the end."""
    items.sort(key=lambda item: item.path.stem.removeprefix("test_") not in SLOW)


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    """No test reads or writes the user's own data, or asks any host but its own for a file."""
    folder = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))  # It is ours, and refuses every connection.
        patch.setenv("STITCHRL_MIRROR", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        patch.setenv("no_proxy", "127.0.0.1")
        patch.setenv("HOME", str(folder))
        patch.setenv("STITCHRL_HOME", str(folder / "stitchrl"))
        patch.setenv("MPLCONFIGDIR", str(folder / "matplotlib"))
        patch.delenv("MINARI_DATASETS_PATH", raising=False)
        yield folder


@pytest.fixture(scope="session", autouse=True)
def quick_compiler():
    """Most programs here take longer to optimise than to run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(QUICK.upper(), "1")
        jax.config.update(QUICK, True)
        yield


@pytest.fixture
def optimised(monkeypatch):
    """The compiler as users have it."""
    monkeypatch.delenv(QUICK.upper())
    jax.config.update(QUICK, False)
    yield
    jax.config.update(QUICK, True)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def maze(home):
    """The path of a small regenerated PointMaze dataset."""
    return stitchrl.generate_dataset("pointmaze-medium-navigate-v0", episodes=20).provenance.path


@pytest.fixture(scope="session")
def real():
    """Real files from other projects, which are not ours to ship."""
    folder = Path(os.environ.get("STITCHRL_TEST_DATA") or ROOT.parent / "shared" / "data" / "real")
    if not folder.is_dir():
        pytest.skip("the real sample files are absent")
    return folder


@pytest.fixture(scope="session")
def opengl():
    from stitchrl.envs.rendering.backend import context_class

    try:
        context_class()
    except stitchrl.UserError as error:
        pytest.skip(str(error))


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def refused(self, *words):
        """One message with all these words, exit status 2, and nothing on standard output."""
        message = self.err.strip().splitlines()[-1]
        assert (self.status, self.out) == (2, ""), self
        assert all(word in message for word in words), message


@pytest.fixture
def cli(capsys):
    def run(*words):
        capsys.readouterr()
        status = main([str(word) for word in words])
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def python():
    def run(*words):
        done = subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
