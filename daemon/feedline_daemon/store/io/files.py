"""Opening a dataset's files, and noticing when one changes under us."""

import os
from pathlib import Path

from feedline import DatasetError

from .byte_source import Stamp


def stamp_of(file: str) -> Stamp:
    status = os.stat(file)
    return status.st_ino, status.st_size, status.st_mtime_ns


class WatchedFile:
    """A file that must stay as it was when first seen."""

    __slots__ = ("path", "size", "stamp")

    def __init__(self, path: str, size: int, stamp: Stamp | None = None) -> None:
        self.path = path
        self.size = size
        self.stamp = stamp

    def look(self) -> Stamp:
        try:
            return stamp_of(self.path)
        except FileNotFoundError:
            raise DatasetError(f"{self.path} is missing; copy it to this machine") from None
        except OSError as error:
            raise self.unreadable(error) from None

    def check(self) -> Stamp:
        stamp = self.look()
        if self.stamp and stamp[1] > self.size:
            raise self.changed()
        if stamp[1] != self.size:
            raise DatasetError(
                f"{self.path} has {stamp[1]:,} bytes where {self.size:,} belong: it is truncated or was "
                "replaced; copy it again"
            )
        if self.stamp is not None and stamp != self.stamp:
            raise self.changed()
        self.stamp = stamp
        return stamp

    def check_strictly(self) -> None:
        """After a failed checksum, when any sign of a change is the likely cause."""
        self.check()

    def check_if_present(self) -> None:
        if self.stamp or os.path.lexists(self.path):
            self.check()

    def open(self) -> int:
        """A descriptor, which the caller closes."""
        try:
            return os.open(self.path, os.O_RDONLY)
        except OSError as error:
            raise self.unreadable(error) from None

    def changed(self) -> DatasetError:
        return DatasetError(f"{self.path} was changed or replaced while in use; reload or restart the daemon")

    def damaged(self) -> DatasetError:
        return DatasetError(f"{self.path} fails its checksum; copy or pack the dataset again")

    def unreadable(self, error: OSError) -> DatasetError:
        return DatasetError(f"cannot read {self.path}: {error.strerror}")


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
