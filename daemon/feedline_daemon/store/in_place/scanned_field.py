"""One field of a source that is being indexed, whose values the scan has read. Its type widens to fit."""

import struct
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from feedline_daemon.common.terminal import as_utf8

from ..packed.writer import FieldWriter
from ..schema import Field, make_field
from ..sources.records import Absent, Cell, Texts
from ..values import Encoded, widened
from .pieces import Piece, without_gaps, write_absences

_SEARCHED_BYTES = 64
_NOWHERE = bytes(8)
ValueColumn = Texts | np.ndarray | list[Any]


def is_absent(value: Any) -> bool:
    return value is None or isinstance(value, Absent)


def _place(image: Any, cell: Cell) -> bytes:
    """Where an image lies unchanged within its cell, serving it needs no parsing."""
    if isinstance(image, Encoded):
        whole = bytes(cell.data)
        if (start := whole.find(image[:_SEARCHED_BYTES])) >= 0 and whole.startswith(image, start):
            return struct.pack("<II", start, len(image))
    return _NOWHERE


class ScannedField:
    """Its type is known only at the end, so its values wait in memory."""

    def __init__(self, name: str, field: Field | None = None, *, is_declared: bool = False) -> None:
        self.name, self.field, self._is_declared = name, field, is_declared
        self.pieces: list[Piece] = []

    def takes_all(self, column: ValueColumn) -> bool:
        """If the values are evidently of one type that fits, the field widens to that."""
        if isinstance(column, Texts):
            examples = [""]
        elif isinstance(column, np.ndarray):
            examples = [column[0] if column.ndim > 1 else column.max().item()]
        elif (types := set(map(type, column))) == {int}:
            examples = [min(column), max(column)]
        elif types in ({str}, {float}):
            examples = column[:1]
        else:
            return False
        field = self.field
        try:
            for example in examples:
                field = widened(self.name, field, example)
        except ValueError:
            return False
        self.field = field
        return True

    def piece(
        self, first: int, count: int, column: ValueColumn, bad: set[int], cells: list[Cell] | None
    ) -> Piece:
        """The field has been widened to all values but those in the `bad` rows."""
        piece, field = Piece(first, count, self.field), self.field
        if not isinstance(column, list):
            piece.lengths = {1}
            piece.values, piece.spans = (None, column) if isinstance(column, Texts) else (column, None)
            return piece
        values, types = column, set(map(type, column))
        if bad or types & {Absent, type(None)}:
            lacking = (row for row, value in enumerate(column) if is_absent(value) and row not in bad)
            piece.absent = {row: as_utf8(column[row].cause) if column[row] else "" for row in lacking}
            values = [None if row in bad or row in piece.absent else each for row, each in enumerate(column)]
        piece.lengths = {
            len(value) if isinstance(value, list) else 1 for value in values if value is not None
        }
        if field and field.kind == "text" and not field.many:
            piece.spans = Texts.of([(value or "").encode("utf-8", "surrogateescape") for value in values])
        elif not (cells and field and field.storage == "cells"):
            piece.values = values
        elif field.kind == "image" and not field.many:
            piece.inner = b"".join(map(_place, values, cells))
        return piece

    def final_field(self, *, has_cells: bool) -> Field:
        field = self.field or make_field(self.name, "int", many=True)
        field = field if self._is_declared else self._narrowed(field)
        if field.storage == "cells" and not has_cells:
            assert field.kind != "image", "an image is given as a range, or with its cell"
            return replace(field, storage="rows" if field.is_regular else "spans")
        return field

    def _narrowed(self, field: Field) -> Field:
        if field.shape == (1,) and not field.many and str(field.dtype)[1] == "i":
            # A label, as a loader with batches of one left it.
            return make_field(self.name, "int")
        lengths = set().union(*(piece.lengths for piece in self.pieces))
        if not field.many or field.kind not in ("int", "float") or len(lengths) != 1:
            return field
        # Lists of numbers that all have one length stack into an array.
        (length,) = lengths
        if length == 1:
            return make_field(self.name, field.kind)
        stacked = make_field(self.name, "array", dtype=field.dtype, shape=(length,))
        return stacked if length and stacked.storage == "rows" else field

    def longest(self, field: Field) -> int:
        """Of a ragged field whose values are in the index."""
        values = (value for piece in self.pieces if piece.values is not None for value in piece.values)
        return max((field.length_of(v) if np.iterable(v) else 1 for v in values if v is not None), default=0)

    def write(self, directory: Path, position: int, records: int, *, has_cells: bool) -> FieldWriter:
        """All but the locations of its cells."""
        field = self.final_field(has_cells=has_cells)
        writer = FieldWriter(directory, position, field, cached=True)
        pieces = list(without_gaps(self.pieces, records))
        for piece in pieces:
            if field.storage != "cells":
                _write_values(writer, piece)
            elif "inner" in writer.columns:
                writer.columns["inner"].write(piece.inner or _NOWHERE * piece.count)
        write_absences(writer, pieces)
        return writer


def _write_values(writer: FieldWriter, piece: Piece) -> None:
    field, values = writer.field, [None] * piece.count if piece.values is None else piece.values
    if piece.spans:
        writer.write_many(*piece.spans)
    elif field.storage == "rows" and (
        isinstance(values, np.ndarray) or set(map(type, values)) <= {int, float}
    ):
        writer.write(np.asarray(values, field.dtype).tobytes())
    else:
        blank = field.encode(field.blank())
        encoded = Texts.of([blank if value is None else field.encode(value) for value in values])
        if field.storage == "rows":
            writer.write(encoded.data)
        else:
            writer.write_many(*encoded)
