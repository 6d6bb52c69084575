"""A directory that appears under its name only when it is whole."""

import errno
import fcntl
import os
import shutil
from pathlib import Path

from feedline import DatasetError

from .files import sync


def refuse_existing(target: Path) -> None:
    if os.path.lexists(target):
        raise DatasetError(f"{target} already exists; remove it, or name a new directory")


class PartialDirectory:
    """Built beside its target under a lock. What a killed run left there is cleared by the next."""

    def __init__(self, target: Path) -> None:
        self.target = target
        refuse_existing(target)
        self.path = target.with_name(f".{target.name}.partial")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock: int | None = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except OSError as error:
            raise DatasetError(f"cannot create {target}: {error.strerror}") from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            # Some network file systems cannot lock a directory; that must not stop a pack.
            if error.errno == errno.EWOULDBLOCK:
                self._unlock()
                raise DatasetError(f"another process is writing {target}; wait for it") from None
        for leftover in self.path.iterdir():
            leftover.unlink()

    def _unlock(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
        self._lock = None

    def publish(self) -> None:
        refuse_existing(self.target)
        sync(self.path)
        self.path.rename(self.target)
        sync(self.target.parent)
        self._unlock()

    def discard(self) -> None:
        if self._lock is not None:
            shutil.rmtree(self.path, ignore_errors=True)
        self._unlock()
