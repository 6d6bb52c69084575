"""Building an index once for all who want it, in a cache that may be purged at any moment."""

import contextlib
import errno
import fcntl
import os
import secrets
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from feedline import DatasetError
from feedline_daemon.common.terminal import printable

from ..manifest import Manifest
from .soundness import read_through, seal

# With no progress for this long, an indexing counts as hung.
SILENCE_SECONDS = 1800
_NOTICE_SECONDS = 30
_NOTE_BYTES = 80
_ATTEMPTS = 20
_SIGNS_OF_A_PURGE = (errno.ENOENT, errno.EEXIST, errno.ENOTEMPTY, errno.ESTALE)


class Site(NamedTuple):
    """Where one attempt works."""

    # To be created, with the index in it.
    directory: Path
    # What outlasts a kill goes into this folder.
    journals: Path
    # Tells those who wait how far it has come.
    note: Callable[[str], None]


def _wait_for(lock: int, subject: str) -> None:
    note, heard_at, notice_at = b"", time.monotonic(), time.monotonic() + 1
    while True:
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        now = time.monotonic()
        if (latest := os.pread(lock, _NOTE_BYTES, 0)) != note:
            note, heard_at = latest, now
        state = note.decode(errors="replace").strip() or "starting"
        if now - heard_at > SILENCE_SECONDS:
            raise DatasetError(
                f"another process is indexing {subject}, and has made no progress for "
                f"{SILENCE_SECONDS / 60:g} minutes ({state}); end it, and try again"
            )
        if now > notice_at:
            notice_at = now + _NOTICE_SECONDS
            print(printable(f"waiting for another process's index of {subject} ({state})"), file=sys.stderr)
        time.sleep(0.05)


@contextlib.contextmanager
def alone(target: Path, subject: str) -> Iterator[Callable[[str], None]]:
    target.parent.mkdir(parents=True, exist_ok=True)
    path = target.with_name(f"{target.name}.lock")
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "r+b", buffering=0) as lock:
        _wait_for(lock.fileno(), subject)
        if not os.path.samestat(os.fstat(lock.fileno()), path.stat()):
            raise FileNotFoundError(errno.ENOENT, "its lock was removed")

        def note(text: str) -> None:
            os.pwrite(lock.fileno(), f"pid {os.getpid()}: {text}".encode().ljust(_NOTE_BYTES), 0)

        try:
            yield note
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # a child that was forked meanwhile shares the lock


def _attempt(target: Path, subject: str, write: Callable[[Site], None]) -> Manifest | None:
    with alone(target, subject) as note:
        if described := read_through(target):
            return described
        journals = target.with_name(f"{target.name}.unfinished")
        journals.mkdir(exist_ok=True)
        for leftover in filter(Path.is_dir, list(journals.iterdir())):
            shutil.rmtree(leftover, ignore_errors=True)
        # Its name is its own, since a purge takes the lock away too.
        own = journals / secrets.token_hex(8)
        own.mkdir()
        try:
            write(Site(own / "new", journals, note))
            seal(own / "new")
            if not (described := read_through(own / "new")):
                return None
            with contextlib.suppress(FileNotFoundError):
                target.rename(own / "old")
            (own / "new").rename(target)
        except DatasetError:
            if own.exists():
                raise
            return None
        finally:
            shutil.rmtree(own, ignore_errors=True)
        shutil.rmtree(journals, ignore_errors=True)
        return described


def build_once(target: Path, subject: str, write: Callable[[Site], None]) -> Manifest:
    """Unless `target` is sound, or another process makes it so. `subject` is the source's path."""
    if described := read_through(target):
        return described
    cause = "it is removed or damaged as fast as it is written"
    for _ in range(_ATTEMPTS):
        try:
            if described := _attempt(target, subject, write):
                return described
        except OSError as error:
            cause = error.strerror or str(error)
            if error.errno not in _SIGNS_OF_A_PURGE:
                break
    raise DatasetError(
        f"cannot keep the index of {subject} in {target.parent}: {cause}; "
        "set FEEDLINE_CACHE to a directory that you can write to and that has room"
    )
