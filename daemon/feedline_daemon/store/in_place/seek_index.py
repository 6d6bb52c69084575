"""Keeping the seek indexes that a decoder, or `feedline index`, has made.

A store that wants an image's missing index kept stages a note that says where, and gives that index the
length 0 and the offset -1 - the note's. So the wish passes through anything that passes spans on.
"""

import contextlib
import os
import time
from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np

from feedline_daemon.common.sizes import human_bytes

from ..store import Allocate
from .eviction import LIMIT_VARIABLE, make_room
from .seek_files import FOLDER_NAME, SeekFiles

_PREFIX_BYTES = 4
# A writer measures the cache each time that it has added this part of the limit.
_MEASURES_PER_LIMIT = 1024
_PAGE_BYTES = 4096
_SECONDS_BETWEEN_TRIES = 30.0
_FULL_NAME = "full"


class Destination(msgspec.Struct, frozen=True, array_like=True):
    folder: bytes
    # How many images the source has.
    images: int
    cache_limit: int

    @property
    def path(self) -> Path:
        return Path(os.fsdecode(self.folder))

    def stage(self, allocate: Allocate) -> int:
        """Returns the offset to give a missing index."""
        note = msgspec.msgpack.encode(self)
        start, out = allocate(_PREFIX_BYTES + len(note))
        out[start : start + _PREFIX_BYTES + len(note)] = len(note).to_bytes(_PREFIX_BYTES, "little") + note
        return -1 - start

    @property
    def full_mark(self) -> Path:
        return self.path / FOLDER_NAME / _FULL_NAME

    def why_full(self) -> str:
        return f"what is in use has reached {LIMIT_VARIABLE} ({human_bytes(self.cache_limit)})"

    def obstacle(self) -> str | None:
        """Why no more indexes can be kept, as far as one can tell without trying."""
        with contextlib.suppress(OSError):
            if not os.statvfs(self.path).f_bavail:
                return "its disk is full"
            if not os.access(folder if (folder := self.path / FOLDER_NAME).exists() else self.path, os.W_OK):
                return "it cannot be written"
            if self.full_mark.read_text() == str(self.cache_limit):
                return self.why_full()
        return None


def _staged_destination(data: memoryview, offset: int) -> Destination:
    start = -1 - offset + _PREFIX_BYTES
    length = int.from_bytes(data[start - _PREFIX_BYTES : start], "little")
    return msgspec.msgpack.decode(data[start : start + length], type=Destination)


def usable_spans(spans: np.ndarray) -> np.ndarray:
    """Without the offsets of notes."""
    return np.maximum(spans, 0)


class SeekWriter:
    """Holds no file open between calls, which would keep a decoder from forking."""

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._allowance = 0
        self._next_try = 0.0
        # Why the last indexes were not kept.
        self.failure: str | None = None

    def keep(self, images: list[bytes] | list[memoryview], indexes: list[bytes]) -> None:
        if not images or time.monotonic() < self._next_try:
            return
        try:
            self._check_room()
            # Each entry may also be the first in its page of the table.
            self._allowance -= sum(map(len, indexes)) + _PAGE_BYTES * len(indexes)
            SeekFiles(self._destination.path).add(images, indexes, self._destination.images)
            self.failure = None
        except FileNotFoundError:  # a purge, after which the next call starts afresh
            pass
        except OSError as error:
            self.failure, self._next_try = error.strerror, time.monotonic() + _SECONDS_BETWEEN_TRIES

    def _check_room(self) -> None:
        if self._allowance > 0:
            return
        destination, limit = self._destination, self._destination.cache_limit
        if not make_room(destination.path, limit):
            destination.full_mark.parent.mkdir(parents=True, exist_ok=True)
            destination.full_mark.write_text(str(limit))
            raise OSError(0, destination.why_full())
        destination.full_mark.unlink(missing_ok=True)
        self._allowance = limit // _MEASURES_PER_LIMIT


class SeekWriters:
    """For one stream, whose images may come from several sources."""

    def __init__(self) -> None:
        self._writers: dict[Destination, SeekWriter] = {}

    def keep(self, data: memoryview, spans: np.ndarray, made: Mapping[int, bytes]) -> None:
        """Of the indexes that were `made`, by their cells' offsets, those that the spans ask for."""
        wanted: dict[int, tuple[list[memoryview], list[bytes]]] = {}
        for start, length, note, _ in spans[spans[:, 2] < 0].tolist():
            if index := made.get(start):
                images, indexes = wanted.setdefault(note, ([], []))
                images.append(data[start : start + length])
                indexes.append(index)
        for note, (images, indexes) in wanted.items():
            destination = _staged_destination(data, note)
            self._writers.setdefault(destination, SeekWriter(destination)).keep(images, indexes)
