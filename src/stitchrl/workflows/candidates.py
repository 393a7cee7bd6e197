"""The policies that a command was given, each with a name of its own, and what their runs say of them."""

import filecmp
import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from .. import files, user_code
from ..catalogue import dope
from ..errors import UserError
from ..training.run import Run
from .policies import POLICY_FILE, is_published_policy, load_policy, policy_files, run_of

MOST = 1000


class Candidate(NamedTuple):
    name: str
    policy: Any  # None stands for uniformly random actions.
    file: Path | None = None

    @property
    def run(self) -> Run | None:
        return run_of(self.file) if self.file else None


def find(given: Any, algorithm: Any = None, temperature: float | None = None) -> list[Candidate]:
    """A run stands for its snapshots, a folder for its policies, and a mapping gives the names."""
    if isinstance(given, Mapping) and "out" not in given:
        found = [
            one._replace(name=str(name) if len(own) == 1 else f"{name}/{one.name}")
            for name, policy in given.items()
            for own in [find(policy, algorithm)]
            for one in own
        ]
    else:
        each = [one for policy in (given if isinstance(given, list | tuple) else [given]) for one in _expand(policy)]
        each = list({one.file.resolve() if one.file else number: one for number, one in enumerate(each)}.values())
        if not 1 <= len(each) <= MOST:
            raise UserError(f"Give from 1 to {MOST:,} policies, not {len(each):,}.")
        found = [x._replace(policy=load_policy(x.file, algorithm=algorithm)) if x.file else x for x in _named(each)]
    if temperature is None:
        return found
    if not 0 <= temperature < float("inf"):
        raise UserError(f"--temperature must be at least 0, not {temperature}.")
    trained = [hasattr(one.policy, "controller") for one in found]
    return [
        x._replace(policy=replace(x.policy, temperature=temperature)) if own else x
        for x, own in zip(found, trained, strict=True)
    ]


def in_python(given: Any) -> Candidate | None:
    """A callable, or the one that `my_file.py:policy` names. None for anything else that is given by name."""
    if not isinstance(given, str | Path | Mapping):
        name = getattr(given, "__name__", type(given).__name__)
    elif not isinstance(given, Mapping) and user_code.names_file(name := str(given)):
        given = user_code.load(name)
    else:
        return None
    if isinstance(given, type) or not callable(given):
        raise UserError(f"{name} is not a policy. Name a function, or an instance of a class that can be called.")
    return Candidate(name, given)


def _expand(given: Any) -> list[Candidate]:
    if own := in_python(given):
        return [own]
    text = str(given["out"] if isinstance(given, Mapping) else given)
    if text == "random":
        return [Candidate(text, None)]
    catalogue, _, task = text.rpartition(":")
    if catalogue.endswith(".json"):
        entries = dope.read(catalogue, task)
        if lacking := [entry.path for entry in entries if not entry.path.exists()]:
            raise UserError(f"{lacking[0]} is missing. Put DOPE's weights in the catalogue's folder, as it names them.")
        return [Candidate(entry.name, None, entry.path) for entry in entries]
    if text.endswith(".json"):
        raise UserError(f"Say which task of the catalogue to take, as in {text}:hopper-medium-v0.")
    path = Path(text).expanduser()
    if is_published_policy(path):
        return [Candidate("", None, path)]
    loose = [] if (path / POLICY_FILE).exists() or Run(path).config() else files.naturally(path.glob("*.safetensors"))
    found = [] if path.is_file() else loose
    for last in [] if found else policy_files(path):
        snapshots = [] if path.is_file() else sorted(last.parent.glob("snapshots/*.safetensors"))
        found += snapshots + [last] * (not any(filecmp.cmp(last, x, shallow=False) for x in snapshots))
    return [Candidate("", None, file) for file in found]


def _named(found: list[Candidate]) -> list[Candidate]:
    """Files go by what tells their paths apart."""
    paths = [one.file.resolve() for one in found if one.file and not one.name]
    common, seen = Path(os.path.commonpath([path.parent for path in paths] or [Path()])), Counter[str]()
    while common.name == "snapshots" or common.name.startswith("seed-"):
        common = common.parent
    lone = len({run.path for path in paths if (run := run_of(path))}) == 1 and Run(common).config()
    named = []
    for one in found:
        name = one.name or str(one.file.resolve().relative_to(common.parent if lone else common))  # type: ignore[union-attr]
        name = name.removesuffix(f"/{POLICY_FILE}").removesuffix(".safetensors").replace("/snapshots/step-", "/step-")
        seen[name] += 1
        named.append(one._replace(name=name if seen[name] == 1 else f"{name} ({seen[name]})"))
    return named


def common_discount(found: list[Candidate], given: float | None) -> float:
    """The one that was given, or else the one that they were trained with, or else 0.99."""
    if given is not None:
        if not 0 < given <= 1:
            raise UserError(f"--discount must be above 0 and at most 1, not {given}.")
        return given
    configs = {one.name: one.run.config() or {} for one in found if one.run}
    own = {config["settings"].get("discount"): name for name, config in configs.items()}
    own.pop(None, None)
    if len(own) > 1:
        mixed = " and ".join(f"{name} with {discount:g}" for discount, name in list(own.items())[:2])
        raise UserError(
            f"The policies have mixed discounts: {mixed}. Choose the one to compare them at with --discount."
        )
    return next(iter(own), 0.99) or 0.99
