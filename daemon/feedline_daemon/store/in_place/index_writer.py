"""Turning a scan's records into an index: small fields, and where the others lie."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import xxhash

from feedline import DatasetError
from feedline_daemon.common.terminal import as_utf8

from ..io.byte_source import LOCATION, pack_location
from ..manifest import Manifest, Origin
from ..packed.writer import FieldWriter, describe
from ..sources.format import MAX_UNREADABLE, Found, Scan
from ..sources.records import Ranges, Records, Texts
from ..sources.registry import format_named
from ..store import NAMING_FIELDS
from ..values import widened
from . import file_table
from .pieces import Piece
from .ranged_field import RangedField
from .scanned_field import ScannedField, is_absent


class Stretch(msgspec.Struct):
    """What one call of the scan has added to the index."""

    count: int
    # The part and start of the next call.
    position: tuple[int, int]
    file: int | None
    cells: bytes
    # Each bad record's name and cause.
    unreadable: dict[int, tuple[str, str]]
    pieces: dict[str, Piece]


def _as_list(column: Any) -> list[Any]:
    if isinstance(column, Texts):
        return list(map(column.text, range(len(column.edges) - 1)))
    return column.tolist() if isinstance(column, np.ndarray) and column.ndim == 1 else list(column)


class IndexWriter:
    def __init__(self, format_name: str, found: Found, scan: Scan) -> None:
        self._format_name, self._found, self._scan = format_name, found, scan
        self._fields: dict[str, ScannedField | RangedField] = {
            **{
                field.name: RangedField(field.name, field)
                if field.kind == "image"
                else ScannedField(field.name, field, is_declared=True)
                for field in scan.fields
            },
            **{name: ScannedField(name, field) for name, field in scan.likely_fields.items()},
        }
        self._cells = bytearray()
        self._unreadable: dict[int, tuple[str, str]] = {}
        self._runs: list[tuple[int, int | None]] = []
        self.done = 0
        self.position = 0, 0

    def _field(self, name: str, *, is_ranged: bool) -> Any:
        known, kind = self._fields.get(name), RangedField if is_ranged else ScannedField
        if not isinstance(known, kind):
            if known and any(len(piece.absent) < piece.count for piece in known.pieces):
                raise DatasetError(f"{self._found.path}: its {name!r} is not of one type in all its files")
            known = self._fields[name] = kind(name)
        return known

    def add(self, part: int, records: Records) -> Stretch:
        """Returns what `restore` takes after a kill."""
        count, faults = records.count, dict(records.faults)
        columns = dict(records.columns) if count else {}
        for name, column in records.columns.items():
            if (
                isinstance(self._fields.get(name), RangedField)
                and isinstance(column, list)
                and all(map(is_absent, column))
            ):
                columns.pop(name, None)
        self._widen(columns, faults)
        pieces = {
            name: self._field(name, is_ranged=True).piece(self.done, count, column)
            if isinstance(column, Ranges)
            else self._field(name, is_ranged=False).piece(
                self.done, count, column, set(faults), records.cells
            )
            for name, column in columns.items()
        }
        stretch = Stretch(
            count,
            (part + 1, 0) if records.resume_at is None else (part, records.resume_at),
            records.file,
            b"".join(
                pack_location(file, len(data), offset, xxhash.xxh3_64_intdigest(data))
                for file, offset, data in records.cells or ()
            ),
            {self.done + row: (self._name(records, row), as_utf8(faults[row])) for row in sorted(faults)},
            pieces,
        )
        self.restore(stretch)
        return stretch

    def _widen(self, columns: dict[str, Any], faults: dict[int, str]) -> None:
        """A record with a value that fits no type becomes a fault, and widens no other field."""
        uneven: dict[str, ScannedField] = {}
        for name, column in columns.items():
            scanned = self._field(name, is_ranged=isinstance(column, Ranges))
            if not isinstance(column, Ranges) and not scanned.takes_all(column):
                uneven[name], columns[name] = scanned, _as_list(column)
        for row, values in enumerate(zip(*(columns[name] for name in uneven), strict=True)):
            if row in faults:
                continue
            try:
                fields = [
                    (scanned, widened(scanned.name, scanned.field, value))
                    for scanned, value in zip(uneven.values(), values, strict=True)
                    if not is_absent(value)
                ]
            except ValueError as error:
                faults[row] = str(error)
            except DatasetError as error:
                raise DatasetError(f"{self._found.path}: {error}") from None
            else:
                for scanned, field in fields:
                    scanned.field = field

    def _name(self, records: Records, row: int) -> str:
        column = next((records.columns[name] for name in NAMING_FIELDS if name in records.columns), None)
        key = (
            column.text(row)
            if isinstance(column, Texts)
            else column[row]
            if isinstance(column, list)
            else None
        )
        place = "" if records.file is None else f" in {self._found.files.name(records.file)}"
        return as_utf8((f"record {self.done + row}" if key is None else repr(key)) + place)

    def restore(self, stretch: Stretch) -> None:
        for name, piece in stretch.pieces.items():
            scanned = self._field(name, is_ranged=bool(piece.cells))
            scanned.field = piece.field
            scanned.pieces.append(piece)
        self._cells += stretch.cells
        self._unreadable |= stretch.unreadable
        self._runs.append((self.done, stretch.file))
        self.done, self.position = self.done + stretch.count, stretch.position
        self._refuse_unreadable(MAX_UNREADABLE)

    def _refuse_unreadable(self, most: int) -> None:
        if len(self._unreadable) > most:
            (name, cause), last = next(iter(self._unreadable.values())), list(self._unreadable)[most]
            raise DatasetError(
                f"{self._found.path}: {most + 1:,} of its first {last + 1:,} records cannot be read as "
                f"{self._scan.options.layout or self._format_name}, such as {name}: {cause}"
            )

    def _write_cells(self, writers: list[FieldWriter]) -> None:
        """These fields share each record's cell."""
        cells = np.frombuffer(self._cells, LOCATION)
        content = xxhash.xxh3_128(msgspec.json.encode(self._scan.options.pixel_order))
        content.update(cells["checksum"].tobytes())
        for writer in writers:
            writer.columns["cells"].write(bytes(self._cells))
            writer.bytes = int(cells["length"].sum(dtype=np.int64)) // len(writers)
            writer.content.update(content.digest())

    def finish(self, directory: Path) -> Manifest:
        if not self.done:
            raise DatasetError(f"{self._found.path} holds no records")
        self._refuse_unreadable(self.done - 1)
        files, scan, writers, in_cells, longest = self._found.files, self._scan, [], [], {}
        for position, scanned in enumerate(self._fields.values()):
            if isinstance(scanned, RangedField):
                writer = scanned.write(directory, position, self.done, files)
            else:
                writer = scanned.write(directory, position, self.done, has_cells=bool(self._cells))
                in_cells += [writer] * (writer.field.storage == "cells")
            writers.append(writer)
            if writer.field.is_ragged and not self._cells:
                longest[scanned.name] = scanned.longest(writer.field)
        self._write_cells(in_cells)
        cells, has_table = (
            np.frombuffer(self._cells, LOCATION),
            not format_named(self._format_name).header_bytes,
        )
        ranged = {name: each for name, each in self._fields.items() if isinstance(each, RangedField)}
        origin = Origin(
            int(files.stamps["size"].sum()),
            scan.options,
            {index: cause for index, (_, cause) in self._unreadable.items()},
            int((cells["offset"] + cells["length"]).max(initial=0)),
            [] if has_table else [ranged[part.role].extent for part in files.partners],
            version=file_table.VERSION if has_table else 1,
            notes=list(map(as_utf8, scan.notes)),
        )
        described = describe(
            writers,
            self.done,
            shards=[],
            origin=origin,
            classes=scan.classes,
            longest=longest,
            wide_masks=[name for name, each in ranged.items() if each.is_wide_mask],
        )
        table = file_table.write(directory, files, self._runs) if has_table else {}
        return msgspec.structs.replace(described, columns=described.columns | table)
