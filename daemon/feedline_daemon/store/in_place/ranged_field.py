"""One field of a source that is being indexed, whose values stay unread in the source's files."""

import contextlib
import math
import os
import re
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from feedline import DatasetError
from feedline_daemon.common.terminal import as_utf8

from ..io.byte_source import LOCATION
from ..packed.shards import MAX_CELL_BYTES
from ..packed.writer import FieldWriter
from ..schema import Field, make_field
from ..sources.format import spread
from ..sources.listing import Listing
from ..sources.records import ABSENT, Ranges, Texts
from .pieces import Piece, without_gaps, write_absences, write_spans

# Part of the fingerprint's definition.
_SAMPLED_VALUES = 64
_SAMPLED_BYTES = 256 << 10
_WIDE_PNG = re.compile(rb"\x89PNG.{20}\x10", re.DOTALL)
_TOO_LARGE = "its {!r} has {:,} bytes; the limit is 1 GiB"


def _of_lists(
    counts: np.ndarray, files: np.ndarray, offsets: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, Texts]:
    """Each record's file, offset and length, which cover all its items; and where those lie within that."""
    edges, is_filled = np.append(0, np.cumsum(counts)), counts > 0
    covering, firsts = np.zeros((3, len(counts)), np.int64), edges[:-1][is_filled]
    starts = np.minimum.reduceat(offsets, firsts)
    covering[:, is_filled] = files[firsts], starts, np.maximum.reduceat(offsets + lengths, firsts) - starts
    items = np.stack([offsets - np.repeat(covering[1], counts), lengths], axis=1)
    return covering, Texts(items.astype("<u4").tobytes(), edges * 8)


class RangedField:
    def __init__(self, name: str, field: Field | None = None) -> None:
        self.name, self.field = name, field
        self.pieces: list[Piece] = []
        self._longest_bytes = 0
        # These two are known once it is written: where its last value ends, and whether it has 16-bit ids.
        self.extent, self.is_wide_mask = 0, False

    def piece(self, first: int, count: int, ranges: Ranges) -> Piece:
        item = ranges.holds or make_field("", "image")
        field = replace(item, name=self.name, storage="cells", many=item.many or ranges.counts is not None)
        piece = Piece(first, count, field)
        counts = np.broadcast_to(np.asarray(1 if ranges.counts is None else ranges.counts, np.int64), count)
        files, offsets, lengths = (
            np.broadcast_to(np.asarray(given, np.int64), np.maximum(counts, 0).sum())
            for given in (ranges.files, ranges.offsets, ranges.lengths)
        )
        is_absent = lengths == ABSENT
        if ranges.counts is not None:
            holes = np.repeat(np.arange(count), np.maximum(counts, 0))[is_absent]
            is_absent = (counts == ABSENT) | np.isin(np.arange(count), holes)
            (files, offsets, lengths), piece.spans = _of_lists(np.maximum(counts, 0), files, offsets, lengths)
        piece.absent = {
            row: as_utf8(ranges.causes.get(row, "")) for row in np.flatnonzero(is_absent).tolist()
        }
        for row in np.flatnonzero((lengths > MAX_CELL_BYTES) & ~is_absent).tolist():
            piece.absent[row] = _TOO_LARGE.format(self.name, lengths[row])
        cells = np.zeros(count, LOCATION)
        cells["shard"], cells["offset"], cells["length"] = files, offsets, lengths
        cells["checksum"] = ranges.checksums
        cells[list(piece.absent)] = 0
        piece.cells = cells.tobytes()
        inner = np.zeros((count, 2), "<u4")
        inner[:, 1] = np.where(ranges.parsed, 0, cells["length"])
        piece.inner = b"" if piece.spans else inner.tobytes()
        return piece

    def longest(self, field: Field) -> int:
        return self._longest_bytes // max(1, np.dtype(field.dtype).itemsize * math.prod(field.row_shape[1:]))

    def write(self, directory: Path, position: int, records: int, files: Listing) -> FieldWriter:
        assert self.field
        writer = FieldWriter(directory, position, self.field, cached=True)
        pieces, has_items = list(without_gaps(self.pieces, records)), any(each.spans for each in self.pieces)
        for piece in pieces:
            if has_items:
                items = Texts(*piece.spans) if piece.spans else Texts.of([b""] * piece.count)
                write_spans(writer, "items", items)
                writer.content.update(np.diff(items.edges).astype("<i8").tobytes())
            else:
                writer.column("inner").write(piece.inner or bytes(8 * piece.count))
        located = b"".join(piece.cells or bytes(LOCATION.itemsize * piece.count) for piece in pieces)
        writer.columns["cells"].write(located)
        cells = np.frombuffer(located, LOCATION)
        writer.bytes, self._longest_bytes = (
            int(cells["length"].sum(dtype=np.int64)),
            int(cells["length"].max()),
        )
        writer.content.update(cells["length"].tobytes())
        if cells["checksum"].any():
            writer.content.update(cells["checksum"].tobytes())
        self.extent = int((cells["offset"] + cells["length"]).max())
        for row in spread(np.flatnonzero(cells["length"]), _SAMPLED_VALUES):  # type: ignore[arg-type, var-annotated]
            file, length, offset, _ = cells[row].tolist()
            writer.content.update(sample := _sample(files[file], offset, length))
            self.is_wide_mask |= self.field.role == "mask" and bool(_WIDE_PNG.match(sample))
        write_absences(writer, pieces)
        return writer


def _sample(file: Path, offset: int, length: int) -> bytes:
    try:
        # One that may not be read is a bad record, and no reason to refuse the others.
        with contextlib.suppress(PermissionError), file.open("rb", buffering=0) as opened:
            return os.pread(opened.fileno(), min(length, _SAMPLED_BYTES), offset)
    except OSError as error:
        raise DatasetError(f"cannot read {file}: {error.strerror}") from None
    return b""
