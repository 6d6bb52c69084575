"""Writing a dataset from Python."""

import contextlib
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from feedline import BadRecordError, UsageError

from ..imaging.decode import BadImage, check_image
from ..imaging.limits import DEFAULT_MAX_PIXELS
from ..store.fields import Field
from ..store.shards import DEFAULT_SHARD_BYTES
from ..store.values import describe
from ..store.writer import StoreWriter
from .conversion import Converter, as_column


@contextlib.contextmanager
def _blaming(record: int, name: str, value: Any = None) -> Iterator[None]:
    try:
        yield
    except BadImage as error:
        raise BadRecordError(f"record {record}, field {name!r}: {error}") from None
    except ValueError as error:
        hint = f"; if its length varies, pass ragged=[{name!r}]" if isinstance(value, np.ndarray) else ""
        raise UsageError(f"record {record}, field {name!r}: {error}{hint}") from None


class DatasetWriter:
    """Writes records, each a mapping of field name to value. The first record fixes the fields.

    A value is an int, a float, a str, a numpy array, an image, or a list of one of these. `bytes` are an
    image file. A uint8 array [height, width] or [height, width, 3], in RGB, is an image if its field is
    named in `images`. An array field has one shape, unless it is named in `ragged`: then its first length
    may vary.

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
        shard_bytes: int = DEFAULT_SHARD_BYTES,
        max_pixels: int = DEFAULT_MAX_PIXELS,
    ) -> None:
        self._names = {
            "classes": None if classes is None else list(map(str, classes)),
            "vocabulary": None if vocabulary is None else list(map(str, vocabulary)),
        }
        self._converter = Converter(images, ragged)
        self._max_pixels = max_pixels
        self._fields: dict[str, Field] = {}
        self._store: StoreWriter | None = StoreWriter(Path(path), shard_bytes=shard_bytes)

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
                store.finish(**self._names)

    def write(self, record: Mapping[str, Any] | None = None, /, **values: Any) -> None:
        """Add one record, given as a mapping or as keywords."""
        store = self._open_store(for_sequence=False)
        fields, stored, seek_indexes = {}, {}, {}
        for name, value in self._named(store, record, values).items():
            fields[name], stored[name], seek_indexes[name] = self._convert(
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

    def _convert(self, record: int, name: str, field: Field | None, value: Any) -> tuple[Field, Any, bytes]:
        """The field, the value to store, and its seek index."""
        seek_index = b""
        with _blaming(record, name, value):
            field, stored = self._converter.value(name, field, value)
            if field.kind == "image":
                for image in stored if field.many else [stored]:
                    seek_index = check_image(image, max_pixels=self._max_pixels)
        return field, stored, seek_index

    def _write_columns(self, store: StoreWriter, given: dict[str, Any]) -> int:
        """Returns the number of records. All are checked before any is stored."""
        columns = {}
        for name, values in given.items():
            with _blaming(store.records, name):
                columns[name] = as_column(values)
        lengths = {name: len(column) for name, column in columns.items()}
        if min(lengths.values()) != (count := max(lengths.values())):
            raise UsageError(
                f"the columns from record {store.records} on must be of one length, not {lengths}"
            )
        if not count:
            return 0
        fields: dict[str, Field] = {}
        stored: dict[str, Any] = {}
        seek_indexes: dict[str, list[bytes]] = {}
        for name, column in columns.items():
            field = self._fields.get(name)
            with _blaming(store.records, name):
                bulk = self._converter.in_bulk(name, field, column)
            if bulk:
                fields[name], stored[name] = bulk
                continue
            stored[name], seek_indexes[name] = [], []
            for record, value in enumerate(column, store.records):
                field, converted, seek_index = self._convert(record, name, field, value)
                fields[name] = field
                stored[name].append(converted)
                seek_indexes[name].append(seek_index)
        self._declare(store, fields)
        store.append_many(stored, seek_indexes)
        return count
