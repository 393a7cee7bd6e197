"""One writer for a folder, even among machines that share it."""

import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from .errors import UserError

LOCK, LEASE = ".lock", ".lease"
BEAT, EXPIRY = 10, 60  # Seconds.


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """The system's lock ends with its process, but some shared file systems keep it to one machine. So the holder also
    keeps a file with its machine's name fresh, and other machines respect that until it has gone stale.
    """
    folder.mkdir(parents=True, exist_ok=True)
    lock, lease, host = filelock.FileLock(folder / LOCK, blocking=False), folder / LEASE, socket.gethostname()
    try:
        lock.acquire()
    except filelock.Timeout:
        raise UserError(f"Another process is writing to {folder}. Wait for it, or choose another --out.") from None
    try:
        (folder / LOCK).touch()  # Only the file server's own clock can say how old the lease is.
        with suppress(FileNotFoundError):
            if lease.read_text() == host or (folder / LOCK).stat().st_mtime - lease.stat().st_mtime > EXPIRY:
                lease.unlink()
        try:
            with lease.open("x") as stream:
                stream.write(host)
        except FileExistsError:
            raise UserError(
                f"Another machine is writing to {folder}. If its job was killed, the lock expires in {EXPIRY} seconds."
            ) from None
        try:
            with repeating(lambda: os.utime(lease), BEAT):
                yield
        finally:
            lease.unlink(missing_ok=True)
    finally:
        lock.release()


@contextmanager
def repeating(action: Callable[[], None], seconds: float) -> Iterator[None]:
    """In the background, for as long as the block lasts."""

    def repeat() -> None:
        while not over.wait(seconds):
            with suppress(OSError):
                action()

    over, thread = threading.Event(), threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
