"""Opening a dataset's files, and noticing when one changes under us."""

import os
import weakref
from pathlib import Path

from feedline import DatasetError

# Inode, size and modification time.
Stamp = tuple[int, int, int]


def stamp_of(file: Path | str | int) -> Stamp:
    status = os.stat(file)
    return status.st_ino, status.st_size, status.st_mtime_ns


class WatchedFile:
    """Opened on first use, so that a node needs only the files that it reads."""

    def __init__(self, path: Path, size: int, stamp: Stamp | None = None) -> None:
        self.path = str(path)
        self.size = size
        self.stamp = stamp
        self._descriptor: int | None = None

    def check(self) -> None:
        try:
            stamp = stamp_of(self.path)
        except FileNotFoundError:
            raise DatasetError(f"{self.path} is missing; copy it to this machine") from None
        except OSError as error:
            raise self.unreadable(error) from None
        if stamp[1] != self.size:
            raise DatasetError(
                f"{self.path} has {stamp[1]:,} bytes where {self.size:,} belong: it is truncated or was "
                "replaced; copy it again"
            )
        if self.stamp is not None and stamp != self.stamp:
            raise DatasetError(
                f"{self.path} was changed or replaced while in use; reload or restart the daemon"
            )
        self.stamp = stamp

    def descriptor(self) -> int:
        """For the file as it was when first seen. Call this once for each batch of reads."""
        self.check()
        if self._descriptor is None:
            try:
                self._descriptor = os.open(self.path, os.O_RDONLY)
            except OSError as error:
                raise self.unreadable(error) from None
            weakref.finalize(self, os.close, self._descriptor)
        return self._descriptor

    def unreadable(self, error: OSError) -> DatasetError:
        return DatasetError(f"cannot read {self.path}: {error.strerror}")


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
