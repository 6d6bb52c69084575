"""Ranges of a dataset's objects on the local disk.

Each extent of an object is a sparse file: a mark for each page that it has, and then the pages. The marks
only say what is not worth downloading. A reader goes by a range's own checksum, so it takes no lock, and
a file may be torn or removed at any time.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

import xxhash

from ..in_place.cache_entries import folder_name
from ..io.descriptors import Descriptor
from .messages import Range

VERSION = 1
PAGE_BYTES = 1 << 10
EXTENT_PAGES = 4096
EXTENT_BYTES = EXTENT_PAGES * PAGE_BYTES
KIND = "ranges"

# A mark is a digit, so that all of an extent's are one binary number.
_DIGITS = bytes(b"01"[byte == ord("1")] for byte in range(256))


def folder_for(cache: Path, url: str, manifest: bytes) -> Path:
    """Named as the cache names an index, with the manifest for the state of the source."""
    version = xxhash.xxh3_64_hexdigest(b"%d" % VERSION)
    return cache / folder_name(os.fsencode(url)) / f"{xxhash.xxh3_64_hexdigest(manifest)}-{KIND}-{version}"


def in_extents(start: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """Each extent that has some of these bytes, and where they start and stop in it."""
    for extent in range(start // EXTENT_BYTES, -(-stop // EXTENT_BYTES)):
        first = extent * EXTENT_BYTES
        yield extent, max(start - first, 0), min(stop - first, EXTENT_BYTES)


def pages_of(start: int, stop: int) -> int:
    """A bit for each page with some of these bytes, counted from the start of an extent."""
    return (1 << -(-stop // PAGE_BYTES)) - (1 << start // PAGE_BYTES)


def first_run(pages: int) -> tuple[int, int]:
    """Where the first neighbouring pages start and stop, in bytes."""
    lowest = pages & -pages
    after = (pages + lowest) & ~pages
    return (lowest.bit_length() - 1) * PAGE_BYTES, (after.bit_length() - 1) * PAGE_BYTES


class Extent:
    def __init__(self, file: Descriptor) -> None:
        self._file = file

    def lock(self) -> None:
        """Until it is dropped. Raises BlockingIOError while somebody else has it."""
        fcntl.flock(self._file.number, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def cached_pages(self) -> int:
        return int(b"0" + os.pread(self._file.number, EXTENT_PAGES, 0).translate(_DIGITS)[::-1], 2)

    def renew(self, pages: int) -> None:
        """Eviction goes by its time. Those of the pages that it has are brought into the page cache."""
        os.utime(self._file.number)
        pages &= self.cached_pages()
        while pages:
            start, stop = first_run(pages)
            os.posix_fadvise(self._file.number, EXTENT_PAGES + start, stop - start, os.POSIX_FADV_WILLNEED)
            pages &= ~pages_of(start, stop)


def cached_pages(neighbours: list[Extent]) -> int:
    return sum(extent.cached_pages() << place * EXTENT_PAGES for place, extent in enumerate(neighbours))


class RangeCache:
    def __init__(self, folder: bytes) -> None:
        self._folder = os.fsdecode(folder)

    def _path(self, name: str, extent: int) -> str:
        return f"{self._folder}/{name}.{extent}"

    def _writable(self, name: str, extent: int) -> Descriptor:
        with contextlib.suppress(FileNotFoundError):
            return Descriptor(os.open(self._path(name, extent), os.O_RDWR | os.O_CREAT, 0o666))
        os.makedirs(self._folder, exist_ok=True)
        return Descriptor(os.open(self._path(name, extent), os.O_RDWR | os.O_CREAT, 0o666))

    def read(self, wanted: Range, out: memoryview) -> bool:
        """Whether `out` now has the sound bytes."""
        done = 0
        try:
            for extent, start, stop in in_extents(wanted.start, wanted.stop):
                file = Descriptor(os.open(self._path(wanted.file.name, extent), os.O_RDONLY))
                piece = out[done : (done := done + stop - start)]
                if os.preadv(file.number, (piece,), EXTENT_PAGES + start) != len(piece):
                    return False
        except OSError:
            return False
        return wanted.is_sound(out)

    def lock(self, name: str, first: int, pages: int) -> list[Extent]:
        """The extents of pages that are needed soon, counted from the extent `first`.

        That one is locked, so that no other daemon reads the same pages ahead at the same time.
        """
        numbers = range(first, first - (-pages.bit_length() // EXTENT_PAGES))
        extents = [Extent(self._writable(name, number)) for number in numbers]
        extents[0].lock()
        for place, extent in enumerate(extents):
            extent.renew(pages >> place * EXTENT_PAGES)
        return extents

    def write(self, name: str, offset: int, data: memoryview) -> None:
        """Whole pages, or all that is left of the object. Raises OSError."""
        for extent, start, stop in in_extents(offset, offset + len(data)):
            file, place = self._writable(name, extent), EXTENT_PAGES + start
            piece, data = data[: stop - start], data[stop - start :]
            while piece:  # a disk that fills up takes a part, and only then fails
                written = os.pwrite(file.number, piece, place)
                piece, place = piece[written:], place + written
            os.pwrite(file.number, b"1" * -((start - stop) // PAGE_BYTES), start // PAGE_BYTES)
