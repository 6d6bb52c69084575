"""Indexing Arrow files: images and large arrays stay where they are, and the rest goes into the index."""

import itertools
import os
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...packed.shards import MAX_CELL_BYTES
from ...schema import Field
from ..file_sets import needs_packing
from ..format import Found, Scan
from ..records import ABSENT, Ranges, Records
from .files import TableFiles
from .table import Table
from .table_file import TableFile, reading
from .values import Spans, named_file, values_of

_ROWS_AT_ONCE = 50_000


class TableScan(Scan):
    def __init__(self, found: Found, files: TableFiles) -> None:
        self._source = found.path
        for path in files.data:
            with reading(path):
                file = TableFile(path)
                for batch in itertools.islice(file.batches(), 1):
                    self._refuse_compressed(file, batch)
        self._table = table = Table(files)
        self.parts, self.total = len(table.files), sum(table.counts)
        self.fields, self.classes, self.notes = table.fields, table.classes, table.notes

    def _refusal(self, file: Path, cause: str) -> Exception:
        return needs_packing(file, cause, "parquet", self._source)

    def _refuse_compressed(self, file: TableFile, batch: pa.RecordBatch) -> None:
        for column in batch.columns:
            if any(each and each.size and file.offset_of(each) is None for each in column.buffers()):
                raise self._refusal(file.path, "is compressed")

    def records(self, part: int, start: int) -> Records:
        """`start` counts batches."""
        records, columns = Records(0, {}, part), self._table.columns
        pieces: list[list[Any]] = [[] for _ in columns]
        with reading(path := self._table.files[part]):
            file = TableFile(path)
            for number, batch in itertools.islice(enumerate(file.batches()), start, None):
                if records.count >= _ROWS_AT_ONCE:
                    records.resume_at = number
                    break
                arrays = self._table.arrays(batch)
                for column, so_far in zip(columns, pieces, strict=True):
                    so_far.append(values_of(arrays[column.field.name], column))
                records.count += batch.num_rows
        for (field, _), values in zip(columns, pieces, strict=True) if records.count else ():
            if isinstance(values[0], Spans):
                records.columns[field.name] = self._ranges(part, file, field, values)
            elif isinstance(values[0], np.ndarray):
                records.columns[field.name] = np.concatenate(values)
            else:
                records.columns[field.name] = list(itertools.chain.from_iterable(values))
        return records

    def _ranges(self, part: int, file: TableFile, field: Field, pieces: list[Spans]) -> Ranges:
        offsets, causes, done = [], {}, 0
        for spans in pieces:
            offset = file.offset_of(spans.buffer) if (spans.lengths > 0).any() else 0
            if offset is None:
                raise self._refusal(file.path, f"has its column {field.name!r} compressed or encoded")
            for row, path in spans.paths.items():
                if os.path.isfile(named_file(file.path, path)):
                    raise self._refusal(
                        file.path, f"holds no images in {field.name!r}, but paths such as {path!r}"
                    )
                causes[done + row] = f"its {field.name!r} is only the path {path!r}, where there is no file"
            offsets.append(np.where(spans.lengths > 0, spans.starts + offset, 0))
            done += len(spans.lengths)
        lengths = np.concatenate([spans.lengths for spans in pieces])
        for row in np.flatnonzero(lengths > MAX_CELL_BYTES).tolist():
            lengths[row], causes[row] = ABSENT, f"its {field.name!r} is larger than the limit of 1 GiB"
        if field.many:  # an empty item is a bad image
            counts = np.concatenate([spans.counts for spans in pieces])
            return Ranges(part, np.concatenate(offsets), lengths.clip(0), counts=counts)
        holds = None if field.kind == "image" else field
        return Ranges(part, np.concatenate(offsets), lengths, holds=holds, causes=causes)
