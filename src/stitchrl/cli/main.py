"""The `stitchrl` command. Exit status: 0 done, 1 failed, 2 a mistake in the request, 130 interrupted."""

import contextlib
import gc
import json
import os
import sys
from pathlib import Path
from typing import Any

import stitchrl

from ..errors import DivergedError, RenderError, UserError
from ..files import DISK_ERRORS, PATH_ERRORS, unused
from . import printing
from .parser import HELP, parse

VERBS = {  # Where a command's Python verb has another name.
    "ope": "evaluate_offline",
    "truth": "true_values",
    "policy-set": "make_policy_set",
    "skills": "show_skills",
    "report": "make_report",
    "inspect": "inspect_dataset",
    "download": "download_dataset",
    "convert": "convert_dataset",
}


def main(argv: list[str] | None = None) -> int:
    if argv is None:  # The process is ours. JAX makes millions of objects that last, so searching them finds little.
        gc.set_threshold(50_000, 20, 20)
    try:
        return _run(sys.argv[1:] if argv is None else argv)
    except UserError as error:
        return _fail(str(error), 2)
    except (DivergedError, RenderError) as error:
        return _fail(str(error), 1)
    except BrokenPipeError:  # The reader, such as `head`, has seen enough. Python must not flush to it again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        if error.errno in PATH_ERRORS:
            return _fail(f"{error.filename}: {error.strerror}. Choose another path.", 2)
        if error.errno not in DISK_ERRORS:
            raise
        return _fail(
            f"The disk is full ({error.strerror}). What was saved is intact: make room, and repeat the command.", 1
        )
    except KeyboardInterrupt:
        return _fail("Interrupted. A run, sweep, download or dataset resumes when you repeat its command.", 130)


def _fail(message: str, status: int) -> int:
    print(f"stitchrl: {message}", file=sys.stderr)
    return status


def _run(argv: list[str]) -> int:
    match argv:
        case ["train", algorithm, *rest] if HELP & set(rest) and algorithm != "auto" and not algorithm.startswith("-"):
            from ..workflows.configure import choose

            print(printing.settings(choose(algorithm).defaults))
            return 0
    command, arguments = parse(argv or ["--help"])
    as_json = arguments.pop("json")
    if command == "act" and not arguments["out"]:
        table = Path(arguments["table"].removesuffix(".gz"))
        arguments["out"] = unused(Path(f"{table.stem}-actions{table.suffix}"))
    if command == "ope" and not arguments["out"]:
        arguments["out"] = unused(Path("ope"))
    with contextlib.redirect_stdout(sys.stderr):  # Whatever a user's own file prints must not mix with the result.
        result = _call(command, arguments)
    print(json.dumps(result, indent=2) if as_json else printing.text(command, result), flush=True)
    return int(command == "sweep" and not arguments["dry_run"] and result["failed"] > 0)


def _call(command: str, arguments: dict[str, Any]) -> Any:
    if command == "list":
        from ..workflows import listing

        return getattr(listing, arguments["kind"])()
    if command == "generate":
        from ..workflows.generate import generate_file

        return generate_file(**arguments)
    if command == "collect":
        stitchrl.collect_dataset(**arguments)
        return stitchrl.inspect_dataset(arguments["out"])
    return getattr(stitchrl, VERBS.get(command, command))(**arguments)
