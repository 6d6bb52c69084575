"""WebDataset as a format: images and arrays stay in the archives, and text and integers go into the index."""

import contextlib
import functools
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from ...schema import Field
from ..file_sets import needs_packing
from ..format import Found, Scan, SourceFormat, UnreadableError, Values
from ..listing import Listing
from ..patterns import real_path
from ..records import ABSENT, Absent, Column, Ranges, Records, Texts
from . import npy
from .archive import archives_of, compression_of
from .members import KEY, Members
from .samples import MAX_EXTENSIONS, read_samples, too_many_extensions
from .values import Stored, bytes_to_read, empty_values, values_of

_SAMPLES_AT_ONCE = 50_000
_BYTES_AT_ONCE = 64 << 20


def _column(file: int, field: Field, values: list[Any]) -> Column:
    if field == KEY:  # in this form, a bad record keeps it
        return Texts.of([key.encode() for key in values])
    if field.kind not in ("image", "array"):
        return values
    offsets, lengths, parsed = np.array(
        [
            (each.part.offset + each.skipped, each.part.size - each.skipped, each.is_parsed)
            if isinstance(each, Stored)
            else (0, ABSENT, False)
            for each in values
        ],
        np.int64,
    ).T
    causes = {row: each.cause for row, each in enumerate(values) if isinstance(each, Absent)}
    holds = None if field.kind == "image" else field
    return Ranges(file, offsets, lengths, holds=holds, parsed=parsed.astype(bool), causes=causes)


class _ArchiveScan(Scan):
    def __init__(self, found: Found) -> None:
        self._files = list(found.files)
        for file in self._files:
            if compression := compression_of(file):
                raise needs_packing(file, f"is compressed with {compression}", "webdataset", found.path)
        self._members = Members(self._files)
        self.parts, self.fields, self.notes = len(self._files), self._members.fields, self._members.notes

    def records(self, part: int, start: int) -> Records:
        fields = {field.name: field for field in self.fields}
        rows: list[Values] = []
        records, held = Records(0, {}, part), 0
        wanted = functools.partial(bytes_to_read, self._members)
        for sample in read_samples(self._files[part], wanted, start):
            if len(rows) == _SAMPLES_AT_ONCE or held > _BYTES_AT_ONCE:
                records.resume_at = sample.start
                break
            if sample.fault:
                records.faults[len(rows)] = sample.fault
            rows.append(values_of(self._members, sample))
            held += sum(len(each.data) for each in sample.parts.values())
            if not rows[-1].keys() <= fields.keys():
                fields |= {field.name: field for _, field in self._members.of_sample(sample)}
                if len(fields) > MAX_EXTENSIONS + 1:
                    raise too_many_extensions(self._files[part], sample.key, next(iter(sample.parts)))
        records.count, empty = len(rows), empty_values(fields.values())
        for name, field in fields.items() if rows else ():
            records.columns[name] = _column(part, field, [row.get(name, empty.get(name)) for row in rows])
        return records


def _find(path: Path) -> Found | None:
    files = archives_of(path)
    return Found(real_path(path), Listing.of(files)) if files else None


def _parse(cell: memoryview) -> Values:
    """The array, under whichever field's name."""
    try:
        array = npy.load(cell)
    except ValueError as error:
        raise UnreadableError(str(error)) from None
    return defaultdict(lambda: array)


FORMAT = SourceFormat(
    find=_find,
    scan=lambda found, options, _: contextlib.nullcontext(_ArchiveScan(found)),
    parser=lambda options: _parse,
)
