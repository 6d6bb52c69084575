"""The records of a .rec file. Each has a header, perhaps several labels, and an image."""

import os
import struct
from collections.abc import Iterator
from typing import NamedTuple

from ...packed.shards import MAX_CELL_BYTES
from ..format import UnreadableError

MAGIC = b"\x0a\x23\xd7\xce"
FRAME_BYTES = 8

_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
_HEADER = struct.Struct("<IfQQ")
_MAX_LABELS = 1 << 20


class CutOff(Exception):
    pass


class Record(NamedTuple):
    number: int
    labels: tuple[float, ...]
    # Where the image lies or, if the record is split, all of its pieces.
    offset: int
    length: int
    is_split: bool
    has_image: bool


def _frame(head: bytes | memoryview) -> tuple[int, int]:
    """Which piece of a record follows, and its length."""
    if head[:4] != MAGIC:
        raise UnreadableError("it does not begin with RecordIO's magic number")
    return divmod(int.from_bytes(head[4:FRAME_BYTES], "little"), 1 << 29)


def _joined(cell: bytes | memoryview) -> bytes:
    """The writer splits a record where it holds the magic number, and drops that."""
    pieces, start = [], 0
    while start < len(cell):
        _, length = _frame(cell[start : start + FRAME_BYTES])
        pieces.append(cell[start + FRAME_BYTES : start + FRAME_BYTES + length])
        start += FRAME_BYTES + length + -length % 4
    return MAGIC.join(pieces)


def _header(head: bytes, length: int) -> tuple[int, float, int, int]:
    """How many labels follow it, the label if none does, the record's id, and where its image starts."""
    if length < _HEADER.size:
        raise UnreadableError(f"it has {length} bytes, too few for an image's header")
    count, label, number, _ = _HEADER.unpack_from(head)
    if count > _MAX_LABELS or _HEADER.size + 4 * count > length:
        raise UnreadableError(f"its header, which is not an image's, promises {count:,} labels")
    return count, label, number, _HEADER.size + 4 * count


def image_of_split(cell: bytes | memoryview) -> bytes:
    data = _joined(cell)
    return data[_header(data, len(data))[3] :]


class RecordFile:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self.size = os.fstat(descriptor).st_size

    def _read(self, offset: int, count: int) -> bytes:
        if offset + count > self.size or len(data := os.pread(self._descriptor, count, offset)) < count:
            raise CutOff
        return data

    def end_of(self, start: int) -> int:
        """Where the record that begins here ends, with its padding."""
        offset, expected = start, (_WHOLE, _FIRST)
        while True:
            piece, length = _frame(self._read(offset, FRAME_BYTES))
            if piece not in expected:
                raise UnreadableError("its pieces are out of order")
            if offset + FRAME_BYTES + length > self.size:
                raise CutOff
            offset += FRAME_BYTES + length + -length % 4
            if offset - start > MAX_CELL_BYTES:
                raise UnreadableError("it is larger than the limit of 1 GiB")
            if piece in (_WHOLE, _LAST):
                return min(offset, self.size)
            expected = (_MIDDLE, _LAST)

    def starts(self) -> Iterator[int]:
        start = 0
        while start < self.size:
            yield start
            start = self.end_of(start)

    def record(self, start: int) -> Record:
        """Only a split record's image is read. Raises UnreadableError and CutOff."""
        if start + FRAME_BYTES > self.size:
            raise CutOff
        head = self._read(start, min(FRAME_BYTES + _HEADER.size + 16, self.size - start))
        piece, length = _frame(head)
        if piece == _WHOLE:
            if start + FRAME_BYTES + length > self.size:
                raise CutOff
            data = head[FRAME_BYTES:]
            count, label, number, skipped = _header(data, length)
            data = data if skipped <= len(data) else self._read(start + FRAME_BYTES, skipped)
            place = start + FRAME_BYTES + skipped, length - skipped
        else:
            place = start, self.end_of(start) - start
            length = len(data := _joined(self._read(*place)))
            count, label, number, skipped = _header(data, length)
        labels = struct.unpack_from(f"<{count}f", data, _HEADER.size) if count else (label,)
        return Record(number, labels, *place, piece != _WHOLE, length > skipped)
