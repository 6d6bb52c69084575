"""Writing a dataset, record by record."""

import contextlib
import struct
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import lmdb
import msgspec
import xxhash

from feedline import DatasetError

from . import manifest
from .columns import ColumnWriter
from .fields import Field
from .files import sync
from .manifest import Manifest
from .shards import DEFAULT_SHARD_BYTES, MAX_CELL_BYTES, ShardWriter
from .staging import StagedDirectory

_pack_offset = struct.Struct("<q").pack
_pack_cell_identity = struct.Struct("<QQ").pack


class FieldWriter:
    """One field's columns, and a hash of its values that ignores where they are stored."""

    def __init__(self, directory: Path, position: int, field: Field, *, image_role: str = "seek") -> None:
        roles = {"rows": ["values"], "spans": ["values", "edges"], "cells": ["cells"]}[field.storage]
        if field.kind == "image" and not field.many:
            roles.append(image_role)
        self.field = field
        self.columns = {
            role: ColumnWriter(directory / manifest.column_name(position, role)) for role in roles
        }
        self.bytes = 0
        self.content = xxhash.xxh3_128()
        if field.storage == "spans":
            self.columns["edges"].write(_pack_offset(0))

    def write(self, data: bytes) -> None:
        """The value of one record or, for equal rows, of several."""
        self.columns["values"].write(data)
        self.bytes += len(data)
        self.content.update(data)
        if self.field.storage == "spans":
            self.columns["edges"].write(_pack_offset(self.bytes))
            self.content.update(_pack_offset(self.bytes))

    def note_cell(self, length: int, checksum: int) -> None:
        self.bytes += length
        self.content.update(_pack_cell_identity(length, checksum))


def describe(writers: Sequence[FieldWriter], records: int, **details: Any) -> Manifest:
    """Finish the columns, and return the manifest that goes with them."""
    fields = [writer.field for writer in writers]
    identity = [
        records,
        [(field.name, field.describe()) for field in fields],
        [writer.content.hexdigest() for writer in writers],
        details.get("classes"),
        details.get("vocabulary"),
    ]
    return Manifest(
        format=manifest.FORMAT,
        fingerprint=xxhash.xxh3_128_hexdigest(msgspec.json.encode(identity)),
        records=records,
        fields=fields,
        field_bytes={writer.field.name: writer.bytes for writer in writers},
        columns={
            column.path.name: column.finish() for writer in writers for column in writer.columns.values()
        },
        **details,
    )


def publish(staged: StagedDirectory, described: Manifest) -> None:
    path = staged.path / manifest.MANIFEST_NAME
    path.write_bytes(manifest.dumps(described))
    sync(path)
    staged.publish()


class StoreWriter:
    """Takes values as they are to be stored. Unless `finish` succeeds, leaving its block leaves nothing."""

    def __init__(self, path: Path, *, shard_bytes: int = DEFAULT_SHARD_BYTES) -> None:
        self.records = 0
        self.closed = False
        self._staged = StagedDirectory(path)
        self._shards = ShardWriter(self._staged.path, shard_bytes)
        self._writers: list[FieldWriter] = []
        self._indexed_images = self._seek_bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.closed = True
        self._shards.close()
        self._staged.discard()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, lmdb.Error) as error:
            self.close()
            cause = error.strerror if isinstance(error, OSError) else error
            raise DatasetError(
                f"cannot write {self._staged.target}: {cause}; check that its disk has room, and run it again"
            ) from None

    def declare(self, fields: Sequence[Field]) -> None:
        with self._writing():
            self._writers = [FieldWriter(self._staged.path, *numbered) for numbered in enumerate(fields)]

    def append(self, values: Mapping[str, Any], seek_indexes: Mapping[str, bytes] | None = None) -> None:
        encoded = [writer.field.encode(values[writer.field.name]) for writer in self._writers]
        if (largest := max(map(len, encoded))) > MAX_CELL_BYTES:
            raise DatasetError(f"record {self.records} has a value of {largest:,} bytes; the limit is 1 GiB")
        with self._writing():
            for writer, data in zip(self._writers, encoded, strict=True):
                name = writer.field.name
                if writer.field.storage != "cells":
                    writer.write(data)
                    continue
                writer.note_cell(len(data), self._shards.add(name, writer.columns["cells"], data))
                if "seek" in writer.columns:
                    seek_index = seek_indexes.get(name, b"") if seek_indexes else b""
                    self._shards.add(name, writer.columns["seek"], seek_index)
                    self._indexed_images += bool(seek_index)
                    self._seek_bytes += len(seek_index)
            self._shards.end_record()
        self.records += 1

    def finish(self, *, classes: list[str] | None = None, vocabulary: list[str] | None = None) -> Manifest:
        if not self.records:
            raise DatasetError(f"there are no records to write to {self._staged.target}")
        with self._writing():
            self._shards.end_shard()
            described = describe(
                self._writers,
                self.records,
                shards=self._shards.shards,
                classes=classes,
                vocabulary=vocabulary,
                indexed_images=self._indexed_images,
                seek_bytes=self._seek_bytes,
            )
            publish(self._staged, described)
        return described
