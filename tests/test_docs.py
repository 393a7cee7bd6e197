"""The commands and Python examples in the docs run, on small data and for a few steps."""

import re
import runpy
import shlex
import shutil
import sys
import tomllib
from pathlib import Path
from types import ModuleType

import pytest
from toys import ROOT, save_hdf5, table

import stitchrl
from stitchrl import settings
from stitchrl.catalogue import datasets
from stitchrl.cli import parser
from stitchrl.workflows import configure
from stitchrl.workflows.sweeps import plan

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
SHORT = ["--steps", "4", "--eval-episodes", "1", "--hidden", "16", "--planner.states", "20"]
SHORT_OPE = ["--steps", "4", "--hidden", "8", "--members", "1", "--estimator", "mb_ff"]


def blocks(page, languages="sh|python|yaml"):
    return re.findall(rf"^```({languages})\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(code):
    return [shlex.split(line, comments=True)[1:] for line in code.splitlines() if line.startswith("stitchrl ")]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh|python")], ids=lambda page: page.name)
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
            for words in commands(code):
                done = cli(*words, *{"train": SHORT, "ope": SHORT_OPE}.get(words[0], ()))
                assert done.status == 0, done.err


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "text")], ids=lambda page: page.name)
def test_examples_that_are_too_long_to_run_have_real_flags_and_settings(page):
    for _, code in blocks(page, "yaml"):
        if named := re.match(r"# (\S+\.yaml)\n", code):
            Path(named[1]).write_text(code)
        if "suite:" in code:
            assert plan.read(settings.read_file(Path(named[1])), "")[0]
    for words in (words for _, code in blocks(page, "text") for words in commands(code)):
        if re.search(r"\b[A-Z]{4,}\b", " ".join(words)):  # A synopsis.
            continue
        command, given = parser.parse(words)
        if command == "train" and given["algorithm"] != "auto":
            flags = {
                name: x for name, x in given.items() if name not in {"algorithm", "dataset", "json", *configure.OPTIONS}
            }
            choice, written = configure.choose(given["algorithm"]), configure.written_in(given["config"])
            wanted, _ = configure.requested(choice, given["config"], written, flags)
            assert len(wanted) >= len(flags)


def test_the_manual_names_every_command_verb_and_extra():
    reference, start = ((ROOT / "docs" / name).read_text() for name in ("reference.md", "start.md"))
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert [name for name in parser.build().commands if f"\n| `{name} " not in reference] == []
    assert [name for name in stitchrl.__all__ if f"`{name}`" not in reference] == []
    assert [name for name in extras if f"`{name}`" not in start] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text())):
        assert (page.parent / file).exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / file).read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
