"""Parquet and Arrow files as a source to pack."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from feedline import DatasetError
from feedline_daemon.store.schema import Field
from feedline_daemon.store.sources.arrow.files import TableFiles, table_files
from feedline_daemon.store.sources.arrow.table import Table
from feedline_daemon.store.sources.arrow.table_file import TableFile, reading
from feedline_daemon.store.sources.arrow.values import Spans, named_file, values_of

from .source import Entry, Source
from .source_files import files_of


def _each_value(file: Path, field: Field, spans: Spans) -> Iterator[Any]:
    """An image is its bytes, the file that holds them, or None."""
    for row, (start, length) in enumerate(zip(spans.starts.tolist(), spans.lengths.tolist(), strict=True)):
        if length < 0:
            yield str(named_file(file, spans.paths[row])) if row in spans.paths else None
        else:
            data = spans.buffer.slice(start, length).to_pybytes() if length and spans.buffer else b""
            yield data if field.kind == "image" else field.decode(data)


def _each_row(file: Path, field: Field, values: Any) -> Iterator[Any]:
    if not isinstance(values, Spans):
        return iter(values)
    items = _each_value(file, field, values)
    if values.counts is None:
        return items
    return (list(itertools.islice(items, count)) for count in values.counts.tolist())


def _entries(table: Table, file: Path) -> Iterator[Entry]:
    images, rows = [field.name for field in table.fields if field.kind == "image"], itertools.count()
    with reading(file):
        for batch in TableFile(file).batches():
            arrays = table.arrays(batch)
            columns = [
                _each_row(file, column.field, values_of(arrays[column.field.name], column))
                for column in table.columns
            ]
            for row in zip(*columns, strict=True):
                values = dict(zip(arrays, row, strict=True))
                held = {name: values.pop(name) for name in images}
                paths = "".join(f" ({image})" for image in held.values() if isinstance(image, str))
                yield Entry(f"{file}, row {next(rows)}{paths}", held, values)


def read_tables(paths: Sequence[Path]) -> Source:
    beside: list[Path] = []

    def find(path: Path) -> list[Path]:
        beside.extend((found := table_files(path)).beside)
        return found.data

    table = Table(TableFiles(files_of(paths, find, ".parquet"), beside))

    def entries(order: list[int]) -> Iterator[Entry]:
        for file, count in zip(table.files, table.counts, strict=True):
            of_file = _entries(table, file)
            for last, entry in itertools.zip_longest(range(count), of_file):
                if last is None or entry is None:
                    raise DatasetError(f"{file} is damaged, or was changed: its columns differ in length")
                yield entry

    return Source(
        table.fields, sum(table.counts), entries, table.classes, notes=table.notes, is_sequential=True
    )
