"""Fetching a published file. It takes its place only when it is whole and has passed its checks."""

import json
import os
import re
import shutil
import sys
import time
import urllib.request
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError

import filelock
import h5py

from .. import files
from ..errors import UserError

TRIES = 3  # For each host, in a row, without getting further.
PAUSE, TIMEOUT, LOG_SECONDS = 0.5, 20, 15
CHUNK = 1 << 20
SUMS = "SHA256SUMS"
PASSING = (408, 416, 429, 500, 502, 503, 504)  # Answers after which another try may succeed.


class _Spoiled(Exception):
    """What has arrived is not the file."""


def hosts(default: str, mirror: str | None = None) -> list[str]:
    """The folders to ask, in order. Mirrors replace the publisher: nothing is sent to a host that they leave out."""
    chosen = (mirror or os.environ.get("STITCHRL_MIRROR") or default).replace(",", " ").split()
    if bad := [host for host in chosen if not re.match(r"https?://[^/]", host)]:
        raise UserError(f"A mirror is an address that begins with http:// or https://, not {bad[0]!r}.")
    return [host.rstrip("/") for host in chosen]


def fetch(folders: Sequence[str], path: Path, cure: str, sha256: str | None = None) -> None:
    """Download `path.name` from the first folder that has it, unless `path` exists. An interrupted download resumes.

    `cure` tells the user what to do if no folder has it.
    """
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    part, reasons = path.with_name(f".{path.name}.part"), {}
    with filelock.FileLock(part.with_suffix(".lock")):  # Runs that start together wait for one of them to fetch it.
        for folder in folders:
            tries, furthest = 0, _size(part)
            while not path.exists() and tries < TRIES:
                time.sleep(PAUSE * tries)
                try:
                    expected = sha256 or _published_sum(folder, path.name)
                    _receive(f"{folder}/{path.name}", part)
                    _verify(part, expected, path.suffix)
                    part.replace(path)
                    _discard(part)
                except (_Spoiled, OSError, HTTPException) as error:
                    if isinstance(error, OSError) and error.errno in files.DISK_ERRORS:
                        raise
                    reasons[folder] = str(getattr(error, "reason", error))
                    status = getattr(error, "code", None)
                    if isinstance(error, _Spoiled) or status == 416:
                        _discard(part)
                    tries = TRIES if status not in (None, *PASSING) else 0 if _size(part) > furthest else tries + 1
                    furthest = max(furthest, _size(part))
    if not path.exists():
        answers = "; ".join(f"{folder}: {reason}" for folder, reason in reasons.items())
        raise UserError(f"Could not download {path.name} ({answers}). {cure}.")


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _discard(part: Path) -> None:
    files.remove(part, part.with_suffix(".json"))


def _published_sum(folder: str, name: str) -> str | None:
    """From the folder's SHA256SUMS, as `sha256sum` writes it, if it has one."""
    try:
        with urllib.request.urlopen(f"{folder}/{SUMS}", timeout=TIMEOUT) as response:
            found = re.search(
                rf"(?m)^(\w{{64}}) [ *](\./)?{re.escape(name)}\s*$", response.read(CHUNK).decode("latin-1")
            )
    except HTTPError as error:
        if error.code in PASSING:
            raise
        return None
    return found[1].lower() if found else None


def _receive(url: str, part: Path) -> None:
    note, begun = part.with_suffix(".json"), {}
    with suppress(OSError, ValueError):
        begun = json.loads(note.read_text())
    headers = {"Range": f"bytes={_size(part)}-"} if _size(part) and begun else {}
    if headers and begun["version"]:  # If the file has changed since, the server sends all of it.
        headers["If-Range"] = begun["version"]
    with urllib.request.urlopen(urllib.request.Request(url, headers=headers), timeout=TIMEOUT) as response:
        have = _size(part) if response.status == 206 else 0
        total = None if response.length is None else have + response.length
        if have and (
            total != begun["total"] or not response.headers.get("Content-Range", "").startswith(f"bytes {have}-")
        ):
            raise _Spoiled("it sent the rest of a different file")
        if total and total - have > shutil.disk_usage(part.parent).free:
            raise UserError(f"{url} needs {total / 1e6:,.0f} MB, and the disk of {part.parent} has less free.")
        with part.open("ab" if have else "wb") as stream:
            version = response.headers.get("ETag") or response.headers.get("Last-Modified")
            files.write_json(note, {"total": total, "version": version})
            _copy(response, stream, url, have, total)
            stream.flush()
            os.fsync(stream.fileno())
    if total and _size(part) < total:
        raise ConnectionError(f"it stopped after {_size(part):,} of {total:,} bytes")


def _copy(response: Any, stream: Any, url: str, done: int, total: int | None) -> None:
    from rich import console, progress

    terminal, said = console.Console(stderr=True), time.monotonic()
    print(f"Downloading {url}" + f", from {done / 1e6:,.1f} MB on" * bool(done), file=sys.stderr, flush=True)
    columns = (
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=terminal, disable=not terminal.is_terminal, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total, completed=done)
        while chunk := response.read1(CHUNK):
            done += stream.write(chunk)
            bar.update(task, completed=done)
            if bar.disable and time.monotonic() - said > LOG_SECONDS:
                print(
                    f"{done / 1e6:,.0f} MB" + (f" of {total / 1e6:,.0f}" if total else ""), file=sys.stderr, flush=True
                )
                said = time.monotonic()


def _verify(part: Path, sha256: str | None, suffix: str) -> None:
    if sha256 and (found := files.sha256(part)) != sha256:
        raise _Spoiled(f"the file's SHA-256 is {found}, and its published checksum is {sha256}")
    if suffix in (".hdf5", ".json"):
        try:
            json.loads(part.read_bytes()) if suffix == ".json" else h5py.File(part).close()
        except (OSError, ValueError):
            raise _Spoiled("the file is cut off or damaged") from None
    if suffix == ".npz":  # Each array in an npz carries a CRC.
        try:
            with zipfile.ZipFile(part) as archive:
                whole = archive.testzip() is None
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OSError):
            whole = False
        if not whole:
            raise _Spoiled("the file is cut off or damaged")
