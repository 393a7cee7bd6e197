"""The errors that the command line prints as one message, with no traceback."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class UserError(ValueError):
    """A mistake in what was asked for. The message names the cause and the cure."""


class DivergedError(RuntimeError):
    """Training, a policy or a simulation produced a non-finite value."""


class RenderError(RuntimeError):
    """OpenGL started, and then could not draw."""


def unknown(kind: str, name: str, known: Iterable[str], hint: str = "") -> UserError:
    """The error for a name that does not exist, with the nearest ones that do."""
    names = {option.lower(): option for option in known}
    near = [names[match] for match in difflib.get_close_matches(name.lower(), names, n=3, cutoff=0.6)]
    suggestion = f" Did you mean {' or '.join(near)}?" if near else ""
    return UserError(f"Unknown {kind} {name!r}.{suggestion} {hint}".strip())


def missing_extra(extra: str, purpose: str) -> UserError:
    return UserError(f"{purpose} needs the '{extra}' extra. In a clone of stitchrl, run: pip install '.[{extra}]'")


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a module that an extra provides."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise missing_extra(extra, purpose) from error
