"""LMDB as a format: a cell is a whole value, from which the database's layout takes the fields."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from feedline import DatasetError

from ...packed.shards import MAX_CELL_BYTES
from ...schema import Field
from ...values import field_for, widened
from ..format import MAX_UNREADABLE, Found, KeyLister, Scan, SourceFormat, UnreadableError, Values, spread
from ..listing import Listing, PartnerFiles
from ..options import SourceOptions
from ..pairing import paired_images
from ..records import Cell, Column, Records, Texts
from .database import Database, data_file, open_database
from .partners import PartnerDatabase, key_texts
from .recognition import layout_for, recognise

# LMDB's two meta pages, which every commit rewrites, at any page size.
_META_BYTES = 128 << 10
_RECORDS_TO_JUDGE_BY = 64
_RECORDS_AT_ONCE = 1024
_BYTES_AT_ONCE = 4 << 20


class _DatabaseScan(Scan):
    def __init__(self, file: Path, database: Database, options: SourceOptions) -> None:
        self._file, self._database = file, database
        self._layout, self._keys = recognise(database, options)
        self.options, self.total = self._layout.options, len(self._keys)
        self.likely_fields = self._usual_fields(spread(self._keys, _RECORDS_TO_JUDGE_BY))
        self.likely_fields = self.likely_fields or self._usual_fields(self._keys[: MAX_UNREADABLE + 1])
        self._partners: list[PartnerDatabase] = []

    def pair(self, partners: list[tuple[PartnerFiles, Path, Database]]) -> None:
        if "image" not in self.likely_fields:
            raise DatasetError("it has no field 'image', to which masks or targets could belong")
        if taken := [part.role for part, _, _ in partners if part.role in self.likely_fields]:
            raise DatasetError(
                f"it has a field {taken[0]!r} already; give that its role in a stream, with "
                f"roles={{{taken[0]!r}: {taken[0]!r}}}"
            )
        images = key_texts(self._keys)
        self._partners = [PartnerDatabase(*each, images, self.options) for each in partners]
        self._kept, self.notes = paired_images(
            [each.pairing for each in self._partners], images, self.options
        )
        self._keys, self.total = [self._keys[position] for position in self._kept.tolist()], len(self._kept)

    def _values(self, key: bytes, cell: memoryview) -> Values:
        return self._layout.parse(cell) | self._layout.beside(self._database, key)

    def _usual_fields(self, keys: Sequence[bytes]) -> dict[str, Field | None]:
        alike: dict[tuple, list[dict[str, Field | None]]] = {}
        for key in keys:
            with contextlib.suppress(ValueError):
                values = self._values(key, self._database.locate(key)[0])
                fields = {name: widened(name, None, value) for name, value in values.items()}
                kinds = tuple((name, field.kind if field else "int") for name, field in fields.items())
                alike.setdefault(kinds, []).append(fields)
        return max(alike.values(), key=len, default=[{}])[0]

    def _usual_values(self, key: bytes, cell: memoryview) -> Values:
        values = self._values(key, cell)
        for name, value in values.items():
            if value is None or not self.likely_fields:
                field_for(name, value)  # which says what is wrong with it
        if values.keys() != self.likely_fields.keys():
            raise UnreadableError(
                f"it has the fields {list(values)}, where others have {list(self.likely_fields)}"
            )
        return values

    def records(self, part: int, start: int) -> Records:
        rows: list[Values] = []
        cells, faults, size = [], {}, 0
        for key in self._keys[start : start + _RECORDS_AT_ONCE]:
            cell, offset = self._database.locate(key)
            if len(cell) > MAX_CELL_BYTES:
                raise DatasetError(
                    f"{self._file}: the key {key!r} holds {len(cell):,} bytes; the limit is 1 GiB"
                )
            cells.append(Cell(0, offset, cell))
            try:
                rows.append(self._usual_values(key, cell))
            except ValueError as error:
                faults[len(rows)] = str(error)
                rows.append({})
            if (size := size + len(cell)) > _BYTES_AT_ONCE:
                break
        stop = start + len(rows)
        columns: dict[str, Column] = {name: [row.get(name) for row in rows] for name in self.likely_fields}
        columns |= {each.field.name: each.ranges(self._kept[start:stop]) for each in self._partners}
        columns["key"] = Texts.of(list(map(str.encode, key_texts(self._keys[start:stop]))))
        resume_at = stop if stop < len(self._keys) else None
        return Records(len(rows), columns, faults=faults, cells=cells, resume_at=resume_at)


def _find(path: Path) -> Found | None:
    return Found(file, Listing.of([file])) if (file := data_file(path)) else None


@contextlib.contextmanager
def _scan(found: Found, options: SourceOptions, list_keys: KeyLister) -> Iterator[_DatabaseScan]:
    with contextlib.ExitStack() as stack:
        # The library opens a file only once in a process.
        opened = {found.path: stack.enter_context(open_database(found.path, list_keys))}
        partners = []
        for part in found.files.partners:
            if (file := found.files[part.first]) not in opened:
                opened[file] = stack.enter_context(open_database(file, lambda after: list(after(None))))
            partners.append((part, file, opened[file]))
        try:
            scan = _DatabaseScan(found.path, opened[found.path], options)
            if partners:
                scan.pair(partners)
        except DatasetError as error:
            raise DatasetError(f"{found.path}: {error}") from None
        yield scan


FORMAT = SourceFormat(
    find=_find,
    scan=_scan,
    parser=lambda options: layout_for(options).parse,
    shuffle="coarse",
    takes_options=True,
    partners="an LMDB database",
    header_bytes=_META_BYTES,
)
