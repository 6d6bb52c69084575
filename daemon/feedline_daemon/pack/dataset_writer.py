"""Writing a dataset from Python."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from feedline import UsageError
from feedline.protocol.urls import local_path
from feedline_daemon.imaging.limits import DEFAULT_MAX_PIXELS
from feedline_daemon.store.packed.shards import DEFAULT_SHARD_BYTES
from feedline_daemon.store.packed.writer import StoreWriter
from feedline_daemon.store.schema import Field
from feedline_daemon.store.values import describe

from .annotated_records import AnnotatedRecords, roles_by_name
from .checked_values import CheckedValues, names_in_order


class DatasetWriter:
    """Writes records, each a mapping of field name to value. The first record fixes the fields.

    A value is an int, a float, a str, a numpy array, an image, or a list of one of these. `bytes` are an
    image file. A uint8 array [height, width] or [height, width, 3], in RGB, is an image if its field is
    named in `images`. An array field has one shape, unless it is named in `ragged`: then its first length
    may vary.

    These give fields a role, so that they follow the image through a stream's ops. `masks` hold ids, as
    [height, width] or [n, height, width]: arrays, Pillow images, paths or files' bytes. `boxes` are [n, 4],
    as x1, y1, x2, y2 in pixels. `keypoints` are [n, k, 3], as x, y, visibility, and `keypoint_pairs` change
    places in a mirror image. `targets` are images of the image's size or a whole multiple. `objects` have
    a value for each box, as `labels`, `iscrowd` and `area` do without being named.

    The dataset appears when the `with` block ends without an error, or on `close()`. A call that is
    refused changes nothing, so writing can go on.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        classes: Sequence[str] | None = None,
        vocabulary: Sequence[str] | None = None,
        images: Collection[str] = ("image",),
        ragged: Collection[str] = (),
        masks: Collection[str] = (),
        boxes: Collection[str] = (),
        keypoints: Collection[str] = (),
        targets: Collection[str] = (),
        objects: Collection[str] = (),
        keypoint_pairs: Sequence[tuple[int, int]] | None = None,
        shard_bytes: int = DEFAULT_SHARD_BYTES,
        max_pixels: int = DEFAULT_MAX_PIXELS,
    ) -> None:
        self._names = {
            "classes": names_in_order("classes", classes),
            "vocabulary": names_in_order("vocabulary", vocabulary),
        }
        self._checked = CheckedValues(images, ragged, len(self._names["classes"] or ()), max_pixels)
        roles = roles_by_name(
            {"mask": masks, "boxes": boxes, "keypoints": keypoints, "target": targets, "objects": objects}
        )
        self._annotated = None
        if roles or keypoint_pairs is not None:
            self._annotated = AnnotatedRecords(roles, keypoint_pairs, self._checked, max_pixels)
        self._fields: dict[str, Field] = {}
        self._store: StoreWriter | None = StoreWriter(
            Path(local_path(path, "a new dataset")), shard_bytes=shard_bytes
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:
            self.close()
        elif self._store:
            self._store.close()
        self._store = None

    def close(self) -> None:
        store, self._store = self._store, None
        if store:
            with store:
                store.finish(**self._names, **(self._annotated.finish(store) if self._annotated else {}))

    def write(self, record: Mapping[str, Any] | None = None, /, **values: Any) -> None:
        """Add one record, given as a mapping or as keywords."""
        store = self._open_store(for_sequence=False)
        given = self._named(store, record, values)
        if self._annotated:
            self._write_annotated(store, self._annotated, [given])
            return
        fields, stored, seek_indexes = {}, {}, {}
        for name, value in given.items():
            fields[name], stored[name], seek_indexes[name] = self._checked.value(
                store.records, name, self._fields.get(name), value
            )
        self._declare(store, fields)
        store.append(stored, seek_indexes)

    def write_many(self, columns: Mapping[str, Any] | None = None, /, **values: Any) -> None:
        """Add records, given as a list or an array for each field. Arrays of small rows go in bulk."""
        store = self._open_store(for_sequence=False)
        self._write_columns(store, self._named(store, columns, values))

    def write_sequence(self, fields: Mapping[str, Any], name: str | None = None) -> None:
        """Add a sequence, whose rows are given as to `write_many`. Its default name is its number."""
        store = self._open_store(for_sequence=True)
        if not isinstance(name, str | None):
            raise UsageError(f"the name of a sequence is text, not {describe(name)}")
        if name is not None:
            # A name that cannot be stored must be refused before its rows are.
            name = name.encode(errors="backslashreplace").decode()
        if not self._write_columns(store, self._named(store, fields, {})):
            raise UsageError("a sequence needs at least one row")
        store.end_sequence(name)

    def _open_store(self, *, for_sequence: bool) -> StoreWriter:
        store = self._store
        if store is None or store.closed:
            raise UsageError("this DatasetWriter is closed")
        if store.records and bool(store.records_in_sequences) != for_sequence:
            raise UsageError(
                "all records lie in sequences or none does; use write_sequence alone, or not at all"
            )
        return store

    def _named(self, store: StoreWriter, mapping: Any, keywords: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(mapping, Mapping | None):
            raise UsageError(f"pass fields by name, as in write(image=..., label=3), not {describe(mapping)}")
        given, where = {**(mapping or {}), **keywords}, f"record {store.records}"
        if not given or not all(
            isinstance(name, str) and name.isprintable() and 0 < len(name) <= 100 for name in given
        ):
            raise UsageError(f"{where} needs fields, named by printable text of up to 100 characters")
        if self._fields and given.keys() != self._fields.keys():
            raise UsageError(f"{where} has the fields {list(given)}, and the first had {list(self._fields)}")
        return given

    def _declare(self, store: StoreWriter, fields: dict[str, Field]) -> None:
        if not self._fields:
            self._fields = fields
            store.declare(list(fields.values()))

    def _write_annotated(
        self, store: StoreWriter, annotated: AnnotatedRecords, rows: list[dict[str, Any]]
    ) -> None:
        records, fields = [], self._fields
        for number, row in enumerate(rows, store.records):
            records.append(annotated.check(number, fields, row))
            fields = records[-1].fields
        self._declare(store, fields)
        for record in records:
            store.append(record.stored, record.seek_indexes)
            annotated.note_written(record)

    def _write_columns(self, store: StoreWriter, given: dict[str, Any]) -> int:
        """Returns the number of records. All are checked before any is stored."""
        columns = {name: self._checked.column(store.records, name, values) for name, values in given.items()}
        lengths = {name: len(column) for name, column in columns.items()}
        if min(lengths.values()) != (count := max(lengths.values())):
            raise UsageError(
                f"the columns from record {store.records} on must be of one length, not {lengths}"
            )
        if not count:
            return 0
        if self._annotated:
            rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
            self._write_annotated(store, self._annotated, rows)
            return count
        fields: dict[str, Field] = {}
        stored: dict[str, Any] = {}
        seek_indexes: dict[str, list[bytes]] = {}
        for name, column in columns.items():
            field = self._fields.get(name)
            if bulk := self._checked.in_bulk(store.records, name, field, column):
                fields[name], stored[name] = bulk
                continue
            stored[name], seek_indexes[name] = [], []
            for record, value in enumerate(column, store.records):
                field, converted, seek_index = self._checked.value(record, name, field, value)
                fields[name] = field
                stored[name].append(converted)
                seek_indexes[name].append(seek_index)
        self._declare(store, fields)
        store.append_many(stored, seek_indexes)
        return count
