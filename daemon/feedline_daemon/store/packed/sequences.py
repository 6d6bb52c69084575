"""The columns that cut a dataset's records into named sequences."""

import struct
from pathlib import Path

from ..manifest import ColumnInfo
from ..schema import make_field
from .columns import ColumnWriter

EDGES, NAMES, NAME_EDGES = "sequences.edges", "sequence-names.values", "sequence-names.edges"
NAME_FIELD = make_field("name", "text")

_pack_offset = struct.Struct("<q").pack


class SequenceWriter:
    def __init__(self, directory: Path) -> None:
        self.count = self.records = 0
        self._columns = {name: ColumnWriter(directory / name) for name in (EDGES, NAMES, NAME_EDGES)}
        self._write_edges()

    def _write_edges(self) -> None:
        self._columns[EDGES].write(_pack_offset(self.records))
        self._columns[NAME_EDGES].write(_pack_offset(self._columns[NAMES].size))

    def add(self, stop: int, name: str | None) -> None:
        """A sequence from the end of the last one up to the record `stop`."""
        self._columns[NAMES].write(NAME_FIELD.encode(str(self.count) if name is None else name))
        self.count, self.records = self.count + 1, stop
        self._write_edges()

    def finish(self) -> dict[str, ColumnInfo]:
        return {name: column.finish() for name, column in self._columns.items()}
