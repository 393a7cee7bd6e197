"""The user's code as it was when a sweep began: a file, and the neighbours that it imports."""

import ast
import hashlib
from pathlib import Path

from ... import files
from ...errors import UserError


class Frozen:
    def __init__(self, text: str) -> None:
        """`text` is `my_file.py` or `my_file.py:name`."""
        path, _, self.object = (text, "", "") if text.endswith(".py") else text.rpartition(":")
        self.file = Path(path).expanduser().resolve()
        if not self.file.is_file():
            raise UserError(f"There is no file {path}.")
        self.sources, waiting, folder = dict[Path, bytes](), [self.file], self.file.parent
        while waiting:
            if (file := waiting.pop()).is_file() and file.relative_to(folder) not in self.sources:
                source = self.sources[file.relative_to(folder)] = file.read_bytes()
                for name in _imports(source, file) - {"stitchrl"}:
                    waiting += [folder / f"{name}.py", *(folder / name).rglob("*.py")]
        self.sha256 = hashlib.sha256(repr(sorted((str(k), x) for k, x in self.sources.items())).encode()).hexdigest()

    def copy_to(self, folder: Path) -> str:
        """What to name in its place."""
        for file, source in self.sources.items():
            files.write(folder / self.sha256[:12] / file, source)
        return str(folder / self.sha256[:12] / self.file.name) + f":{self.object}" * bool(self.object)


def _imports(source: bytes, file: Path) -> set[str]:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError as error:
        raise UserError(f"{file}, line {error.lineno}: {error.msg}.") from error
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module and not node.level]
    return {name.partition(".")[0] for name in names}
