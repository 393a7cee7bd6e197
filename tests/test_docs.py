"""The commands and Python examples in the docs run, on small data and for a few steps."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path
from types import ModuleType

import pytest
from toys import ROOT, save_hdf5, table

import stitchrl
from stitchrl import settings
from stitchrl.catalogue import datasets
from stitchrl.workflows import configure

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
SHORT = ["--steps", "4", "--eval-episodes", "1", "--hidden", "16", "--planner.states", "20"]
SHORT_OPE = ["--steps", "4", "--hidden", "8", "--members", "1", "--estimator", "mb_ff"]


def blocks(page):
    return re.findall(r"^```(sh|python|yaml)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_examples_run(page, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("STITCHRL_HOME", str(tmp_path / "home"))
    monkeypatch.setitem(sys.modules, "example", module := ModuleType("example"))
    for name in set(re.findall(r"pointmaze-\w+-(?:navigate|stitch)-v0", "".join(code for _, code in blocks(page)))):
        stitchrl.generate_dataset(name, episodes=3, out=datasets.generated_path(name))
    shutil.copytree(ROOT / "examples", "examples")
    save_hdf5("logs.hdf5", table())
    for language, code in blocks(page):
        if language == "python":
            exec(code, vars(module))
        elif named := language == "yaml" and re.match(r"# (\S+\.yaml)\n", code):
            Path(named[1]).write_text(code)
        elif language == "yaml":
            Path("example.yaml").write_text(code)
            assert settings.match(settings.read_file(Path("example.yaml")), configure.choose("gcivl").defaults)
        else:
            for script in re.findall(r"^python (examples/\w+_log.py)$", code, re.MULTILINE):
                runpy.run_path(script, run_name="__main__")
            for words in (
                shlex.split(line, comments=True) for line in code.splitlines() if line.startswith("stitchrl")
            ):
                done = cli(*words[1:], *{"train": SHORT, "ope": SHORT_OPE}.get(words[1], ()))
                assert done.status == 0, done.err


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text())):
        assert (page.parent / file).exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / file).read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
