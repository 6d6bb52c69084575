"""Writing a dataset, record by record or in bulk."""

import contextlib
import struct
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import lmdb
import msgspec
import numpy as np
import xxhash

from feedline import DatasetError

from .. import manifest
from ..io.files import sync
from ..io.partial_directory import PartialDirectory
from ..manifest import Manifest
from ..schema import Field
from .columns import ColumnWriter
from .sequences import SequenceWriter
from .shards import DEFAULT_SHARD_BYTES, MAX_CELL_BYTES, ShardWriter

_BULK_BYTES = 8 << 20

_pack_offset = struct.Struct("<q").pack
_pack_cell_identity = struct.Struct("<QQ").pack


class FieldWriter:
    """One field's columns, and a hash of its values that ignores their place. An index is `cached`."""

    def __init__(self, directory: Path, position: int, field: Field, *, cached: bool = False) -> None:
        roles = {"rows": ["values"], "spans": ["values", "edges"], "cells": ["cells"]}[field.storage]
        if field.kind == "image" and not field.many:
            roles.append("inner" if cached else "seek")
        self.field = field
        self._directory, self._position, self._cached = directory, position, cached
        self.columns: dict[str, ColumnWriter] = {}
        for role in roles:
            self.column(role)
        self.bytes = 0
        self.content = xxhash.xxh3_128()
        if field.storage == "spans":
            self.columns["edges"].write(_pack_offset(0))

    def column(self, role: str) -> ColumnWriter:
        if role not in self.columns:
            path = self._directory / manifest.column_name(self._position, role)
            self.columns[role] = ColumnWriter(path, cached=self._cached)
        return self.columns[role]

    def write(self, data: bytes) -> None:
        """The value of one record or, for equal rows, of several."""
        self.columns["values"].write(data)
        self.bytes += len(data)
        self.content.update(data)
        if self.field.storage == "spans":
            self.columns["edges"].write(_pack_offset(self.bytes))
            self.content.update(_pack_offset(self.bytes))

    def write_many(self, data: bytes, edges: np.ndarray) -> None:
        """Unequal values, as `write` would take them one by one."""
        stops = (edges[1:] + self.bytes).astype("<i8")
        self.columns["values"].write(data)
        self.columns["edges"].write(stops.tobytes())
        self.bytes += len(data)
        # The hash takes each value, and then its stop.
        lengths = np.stack([np.diff(edges), np.full(len(stops), 8)], axis=1).ravel()
        is_stop = np.repeat(np.tile([False, True], len(stops)), lengths)
        hashed = np.empty(len(is_stop), np.uint8)
        hashed[is_stop], hashed[~is_stop] = stops.view(np.uint8), np.frombuffer(data, np.uint8)
        self.content.update(hashed.data)

    def note_cell(self, length: int, checksum: int) -> None:
        self.bytes += length
        self.content.update(_pack_cell_identity(length, checksum))


def describe(
    writers: Sequence[FieldWriter], records: int, sequences: SequenceWriter | None = None, **details: Any
) -> Manifest:
    """Finish the columns, and return the manifest that goes with them."""
    fields = [writer.field for writer in writers]
    identity = [
        records,
        [(field.name, field.describe()) for field in fields],
        [writer.content.hexdigest() for writer in writers],
        details.get("classes"),
        details.get("vocabulary"),
    ]
    has_roles = any(field.role for field in fields)
    if has_roles:
        identity += [details.get("keypoint_pairs"), details.get("annotated_upright", False)]
    columns = {column.path.name: column.finish() for writer in writers for column in writer.columns.values()}
    if sequences:
        sequence_columns = sequences.finish()
        identity.append([column.checksum for column in sequence_columns.values()])
        columns |= sequence_columns
    return Manifest(
        format=manifest.FORMAT_WITH_ROLES if has_roles else manifest.FORMAT,
        fingerprint=xxhash.xxh3_128_hexdigest(msgspec.json.encode(identity)),
        records=records,
        fields=fields,
        field_bytes={writer.field.name: writer.bytes for writer in writers},
        columns=columns,
        sequences=sequences.count if sequences else 0,
        **details,
    )


def publish(partial: PartialDirectory, described: Manifest) -> None:
    path = partial.path / manifest.MANIFEST_NAME
    path.write_bytes(manifest.dumps(described))
    sync(path)
    partial.publish()


class StoreWriter:
    """Takes values as they are to be stored. Unless `finish` succeeds, leaving its block leaves nothing."""

    def __init__(self, path: Path, *, shard_bytes: int = DEFAULT_SHARD_BYTES) -> None:
        self.records = 0
        self.closed = False
        self._partial = PartialDirectory(path)
        self._shards = ShardWriter(self._partial.path, shard_bytes)
        self._writers: list[FieldWriter] = []
        self._sequences: SequenceWriter | None = None
        self._longest: dict[str, int] = {}
        self._indexed_images = self._seek_bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.closed = True
        self._shards.close()
        self._partial.discard()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, lmdb.Error) as error:
            self.close()
            cause = error.strerror if isinstance(error, OSError) else error
            raise DatasetError(
                f"cannot write {self._partial.target}: {cause}; check that its disk has room, and try again"
            ) from None

    def declare(self, fields: Sequence[Field]) -> None:
        with self._writing():
            self._writers = [FieldWriter(self._partial.path, *numbered) for numbered in enumerate(fields)]
        self._longest = {field.name: 0 for field in fields if field.is_ragged}

    def amend(self, field: Field) -> None:
        """Describe a declared field anew, in a way that all its values so far agree with."""
        next(writer for writer in self._writers if writer.field.name == field.name).field = field

    def append(self, values: Mapping[str, Any], seek_indexes: Mapping[str, bytes] | None = None) -> None:
        self._append_to(self._writers, values, seek_indexes or {})

    def append_many(
        self, columns: Mapping[str, Any], seek_indexes: Mapping[str, Sequence[bytes]] | None = None
    ) -> None:
        """Columns of equal length. It stores what `append` would, with no call for each small row."""
        count = len(columns[self._writers[0].field.name])
        others = [writer for writer in self._writers if writer.field.storage != "rows"]
        try:
            for writer in self._writers:
                if writer not in others:
                    self._write_rows(writer, columns[writer.field.name])
            if not others:
                self.records += count
                return
            for row in range(count):
                values = {writer.field.name: columns[writer.field.name][row] for writer in others}
                self._append_to(
                    others, values, {name: each[row] for name, each in (seek_indexes or {}).items()}
                )
        except BaseException:
            self.close()  # the columns no longer line up
            raise

    def _write_rows(self, writer: FieldWriter, rows: Any) -> None:
        step = _BULK_BYTES // max(1, writer.field.row_bytes)
        with self._writing():
            for start in range(0, len(rows), step):
                writer.write(np.asarray(rows[start : start + step], writer.field.dtype).tobytes())

    def _append_to(
        self, writers: Sequence[FieldWriter], values: Mapping[str, Any], seek_indexes: Mapping[str, bytes]
    ) -> None:
        encoded = [writer.field.encode(values[writer.field.name]) for writer in writers]
        if (largest := max(map(len, encoded))) > MAX_CELL_BYTES:
            raise DatasetError(f"record {self.records} has a value of {largest:,} bytes; the limit is 1 GiB")
        with self._writing():
            for writer, data in zip(writers, encoded, strict=True):
                name = writer.field.name
                if name in self._longest:
                    self._longest[name] = max(self._longest[name], writer.field.length_of(values[name]))
                if writer.field.storage != "cells":
                    writer.write(data)
                    continue
                writer.note_cell(len(data), self._shards.add(name, writer.columns["cells"], data))
                if "seek" in writer.columns:
                    seek_index = seek_indexes.get(name, b"")
                    self._shards.add(name, writer.columns["seek"], seek_index)
                    self._indexed_images += bool(seek_index)
                    self._seek_bytes += len(seek_index)
            self._shards.end_record()
        self.records += 1

    @property
    def records_in_sequences(self) -> int:
        return self._sequences.records if self._sequences else 0

    def end_sequence(self, name: str | None = None) -> None:
        """Make a sequence of any records since the last one. Its default name is its number."""
        if self.records > self.records_in_sequences:
            with self._writing():
                self._sequences = self._sequences or SequenceWriter(self._partial.path)
                self._sequences.add(self.records, name)

    def finish(self, **details: Any) -> Manifest:
        """`details` are for the manifest, such as its `classes`."""
        if not self.records:
            raise DatasetError(f"there are no records to write to {self._partial.target}")
        if self._sequences:
            self.end_sequence()
        with self._writing():
            self._shards.end_shard()
            described = describe(
                self._writers,
                self.records,
                self._sequences,
                shards=self._shards.shards,
                longest=self._longest,
                indexed_images=self._indexed_images,
                seek_bytes=self._seek_bytes,
                **details,
            )
            publish(self._partial, described)
        return described
