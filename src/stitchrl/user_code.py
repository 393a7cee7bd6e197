"""Loading `my_file.py:name`. Only a name that the user gives comes here, never one read from a dataset or run."""

import hashlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from .errors import UserError, unknown


def names_file(text: str) -> bool:
    return text.endswith(".py") or text.rpartition(":")[0].endswith(".py")


def load(text: str) -> Any:
    """The object that `my_file.py:name` names. The file may import its neighbours, as a script can."""
    if text.endswith(".py"):
        raise UserError(f"Say which object in the file you mean: {text}:NAME")
    file, _, name = text.rpartition(":")
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise UserError(f"There is no file {file}.")
    source = path.read_bytes()
    module_name = "stitchrl_user_" + hashlib.sha256(bytes(path) + source).hexdigest()[:12]
    if module_name not in sys.modules:
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        module = sys.modules[module_name] = ModuleType(module_name)
        module.__file__ = str(path)
        try:
            # Compiled from the bytes just hashed: cached bytecode can miss an edit made within the same second.
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[module_name]
            raise
    found = vars(sys.modules[module_name])
    if name not in found:
        raise unknown(f"name in {file}:", name, found)
    return found[name]
