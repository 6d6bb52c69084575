"""What a run of records adds to one field of an index, in the form in which a journal keeps it."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from ..packed.writer import FieldWriter
from ..schema import Field
from ..sources.records import Texts

# Before each cause in the column "absent", so that a value that is absent with no cause has some bytes.
ABSENT_MARK = "!"


class Piece(msgspec.Struct, omit_defaults=True):
    first: int
    count: int
    # The field's type, as far as it is known after these records.
    field: Field | None = None
    # The rows without a value, each with its cause or "".
    absent: dict[int, str] = {}
    # A list or an array.
    values: Any = None
    # For values of unequal size: their bytes and edges.
    spans: tuple[bytes, Any] | None = None
    # How many items its lists have. Any other value counts as one.
    lengths: set[int] = set()
    cells: bytes = b""
    # The start and length of each value within its cell. Zeros where it takes the format's parser.
    inner: bytes = b""


def without_gaps(pieces: list[Piece], records: int) -> Iterator[Piece]:
    """Records that came with no column for the field lack its value."""
    done = 0
    for piece in [*pieces, Piece(records, 0)]:
        if gap := piece.first - done:
            yield Piece(done, gap, absent=dict.fromkeys(range(gap), ""))
        if piece.count:
            yield piece
        done = piece.first + piece.count


def write_spans(writer: FieldWriter, role: str, texts: Texts) -> None:
    """More of a column of unequal values, whose edges are in a second one."""
    values, edges = writer.column(role), writer.column(f"{role}-edges")
    edges.write((texts.edges[bool(edges.size) :] + values.size).astype("<i8").tobytes())
    values.write(texts.data)


def write_absences(writer: FieldWriter, pieces: list[Piece]) -> None:
    if not any(piece.absent for piece in pieces):
        return
    for piece in pieces:
        rows = sorted(piece.absent)
        causes = Texts.of([(ABSENT_MARK + piece.absent[row]).encode() for row in rows])
        write_spans(
            writer, "absent", Texts(causes.data, causes.edges[np.searchsorted(rows, range(piece.count + 1))])
        )
        writer.content.update((np.array(rows, "<i8") + piece.first).tobytes())
