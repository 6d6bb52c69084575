"""The files of an index, which may go at any time, and those of a source, which others may open."""

import errno
import os

import xxhash

from feedline import DatasetError

from ..io.byte_source import Stamp
from ..io.descriptors import Descriptor
from ..io.files import WatchedFile


class IndexFault(DatasetError):
    """A file of an index is missing or damaged, which building it again mends."""


class IndexFile(WatchedFile):
    """Held open from its first use, so that reading goes on after a purge."""

    __slots__ = ("_held",)

    def __init__(self, path: str, size: int) -> None:
        super().__init__(path, size)
        self._held: Descriptor | None = None

    def _number(self) -> int:
        self._held = self._held or Descriptor(super().open())
        return self._held.number

    def check(self) -> Stamp:
        try:
            status = os.fstat(self._number())
        except OSError as error:
            raise self.unreadable(error) from None
        stamp = status.st_ino, status.st_size, status.st_mtime_ns
        if status.st_size != self.size or stamp != (self.stamp or stamp):
            raise self.damaged()
        self.stamp = stamp
        return stamp

    def open(self) -> int:
        try:
            # Unlike a duplicate, this has a position of its own.
            return os.open(f"/proc/self/fd/{self._number()}", os.O_RDONLY)
        except OSError as error:
            raise self.unreadable(error) from None

    def unreadable(self, error: OSError) -> DatasetError:
        fault = super().unreadable(error)
        is_ours = error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM)  # no new index would help
        return fault if is_ours else IndexFault(str(fault))

    def damaged(self) -> DatasetError:
        return IndexFault(f"{self.path} is damaged")


def header_checksum(path: str | bytes, header_bytes: int) -> int:
    """The same after a short file has been lengthened with zeros."""
    try:
        with open(path, "rb") as opened:
            return xxhash.xxh3_64_intdigest(opened.read(header_bytes).rstrip(b"\0"))
    except OSError as error:
        raise DatasetError(f"cannot read {os.fsdecode(path)}: {error.strerror}") from None


class HeadedFile(WatchedFile):
    """A source's file whose header shows every write, so that its time and its unused end may change."""

    __slots__ = ("_extent", "_header", "_header_bytes")

    def __init__(self, path: str, stamp: Stamp, header_bytes: int, header: int, extent: int) -> None:
        super().__init__(path, stamp[1], stamp)
        self._header_bytes, self._header, self._extent = header_bytes, header, extent

    def _check_header(self) -> None:
        if header_checksum(self.path, self._header_bytes) != self._header:
            raise DatasetError(
                f"{self.path} was changed while in use, as by adding records; when its writer is done, "
                "reload or restart the daemon"
            )

    def check(self) -> Stamp:
        assert self.stamp
        if (stamp := self.look()) != self.stamp:
            if stamp[0] != self.stamp[0]:
                raise self.changed()
            if stamp[1] < self._extent:
                raise DatasetError(f"{self.path} was truncated to {stamp[1]:,} bytes; copy it again")
            self._check_header()  # each time, since a write through a mapping need not move the time again
        return self.stamp

    def check_strictly(self) -> None:
        self._check_header()
        if self.check() != self.look():
            raise self.changed()
