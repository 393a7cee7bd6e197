"""Where files live, and writing them so that a crash never leaves half of one."""

import errno
import glob
import hashlib
import itertools
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .errors import UserError

PARTIAL = ".partial-"  # Prefix of a file that is still being written. A killed process may leave one behind.
# A path that cannot be used, and a disk with no room.
PATH_ERRORS = (errno.EACCES, errno.EPERM, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ENAMETOOLONG, errno.EROFS)
DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def home() -> Path:
    """The folder for datasets and caches."""
    return Path(os.environ.get("STITCHRL_HOME") or "~/.stitchrl").expanduser()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path to fill with a file or folder, which becomes `path` only once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL}{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield partial
        for file in files_in(partial):
            with file.open("rb+") as stream:
                os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        remove(partial)


def remove(*paths: Path) -> None:
    for path in paths:
        if path.is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)


def write(path: Path, content: str | bytes) -> None:
    with atomic(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def write_json(path: Path, content: Any) -> None:
    write(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def refuse_existing(*paths: Path) -> None:
    for path in paths:
        if path.exists():
            raise UserError(f"{path} exists already. Choose another name, or delete it first.")


def unused(path: Path) -> Path:
    """`path`, or if that is taken, the first of `name-2`, `name-3` and so on that is free."""
    names = (path.with_stem(f"{path.stem}-{number}") if number > 1 else path for number in itertools.count(1))
    return next(name for name in names if not name.exists())


def matching(text: str) -> list[Path]:
    """The file at this path, or else those that it stands for as a pattern, with numbers in their natural order."""
    path = Path(text).expanduser()
    found = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    return naturally(file for file in found if file.is_file())


def naturally(paths: Iterable[Path]) -> list[Path]:
    return sorted(
        paths, key=lambda path: [int(x) if k % 2 else x for k, x in enumerate(re.split(r"([0-9]+)", str(path)))]
    )


def files_in(path: Path) -> list[Path]:
    return sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]


def sha256(*paths: Path) -> str:
    """The hash of the files' bytes, one file after another."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    return digest.hexdigest()
