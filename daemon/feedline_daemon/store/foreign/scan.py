"""One pass over a database, which writes its index: keys, labels, and where each value lies."""

import contextlib
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import xxhash

from feedline import DatasetError

from ..fields import Field, make_field
from ..manifest import Manifest, Origin
from ..shards import MAX_CELL_BYTES, pack_location
from ..values import Encoded, conform, field_for
from ..writer import FieldWriter, describe
from .database import Database
from .layout import Layout, UnreadableError, Values, spread

_MAX_UNREADABLE = 1000
_RECORDS_TO_JUDGE_BY = 64
_SEARCHED_BYTES = 64


class _Survey:
    """One field over all samples. Its type is known only at the end, so small values wait in memory."""

    def __init__(self, name: str, records_before: int) -> None:
        self.name = name
        self.field: Field | None = None
        self.values: list[Any] = [None] * records_before
        self._lengths: set[int] = set()
        self._inner = bytearray()

    def widened(self, value: Any) -> Field | None:
        """The field that takes this value as well. Raises ValueError where none does."""
        known = self.field
        if type(value) is int and known and known.kind == "int" and -(2**63) <= value < 2**63:
            return known
        if isinstance(value, list) and not value and (known is None or known.many):
            return known
        found = field_for(self.name, value)
        if known is None or found == known:
            conform(found, value)
            return found
        if {known.kind, found.kind} <= {"int", "float"}:
            kind = "float" if "float" in (known.kind, found.kind) else "int"
            return make_field(self.name, kind, many=known.many or found.many)  # type: ignore[arg-type]
        if known.kind == found.kind == "array" and (known.dtype, known.many) == (found.dtype, found.many):
            if known.shape[1:] == found.shape[1:]:
                return make_field(
                    self.name, "array", dtype=known.dtype, shape=(None, *known.shape[1:]), many=known.many
                )
            raise DatasetError(
                f"its field {self.name!r} has arrays of {list(known.shape)} and of {list(found.shape)}, "
                "and only the first length may vary; write the records with feedline_daemon.DatasetWriter"
            )
        raise ValueError(f"its {self.name!r} is {found.describe()}, where others have {known.describe()}")

    def add(self, field: Field | None, value: Any) -> None:
        self.field = field
        self.values.append(value if field is None or field.storage != "cells" else None)
        self._lengths.add(len(value) if isinstance(value, list) else 1)

    def note_place(self, index: int, image: bytes, whole: bytes) -> None:
        """Where an image lies unchanged within its value, serving it needs no parsing."""
        if (start := whole.find(image[:_SEARCHED_BYTES])) >= 0 and whole.startswith(image, start):
            self._inner += bytes(8 * index - len(self._inner)) + struct.pack("<II", start, len(image))

    def inner(self, records: int) -> bytes:
        return bytes(self._inner.ljust(8 * records, b"\0"))

    def final_field(self) -> Field:
        field = self.field or make_field(self.name, "int", many=True)
        if field.shape == (1,) and not field.many and str(field.dtype)[1] == "i":
            # A label, as a loader with batches of one left it.
            return make_field(self.name, "int")
        if not field.many or field.kind not in ("int", "float") or len(self._lengths) > 1:
            return field
        # Lists of numbers that all have one length stack into an array.
        (length,) = self._lengths
        if length == 1:
            return make_field(self.name, field.kind)
        stacked = make_field(self.name, "array", dtype=field.dtype, shape=(length,))
        return stacked if length and stacked.storage == "rows" else field


class Scan:
    def __init__(self, database: Database, layout: Layout) -> None:
        self._database = database
        self._layout = layout
        self._surveys: dict[str, _Survey] = {}
        self._locations = bytearray()
        self._unreadable: dict[int, str] = {}
        self._value_bytes = 0
        self._has_jpegs = False
        self._content = xxhash.xxh3_128(msgspec.json.encode(layout.reading.pixel_order))

    def run(self, keys: list[bytes], directory: Path, advance: Callable[[], None]) -> Manifest:
        self._start_surveys(keys)
        for index, key in enumerate(keys):
            value, offset = self._database.locate(key)
            if len(value) > MAX_CELL_BYTES:
                raise DatasetError(f"the key {key!r} holds {len(value):,} bytes; the limit is 1 GiB")
            checksum = xxhash.xxh3_64_intdigest(value)
            self._locations += pack_location(0, len(value), offset, checksum)
            self._content.update(checksum.to_bytes(8, "little"))
            self._value_bytes += len(value)
            try:
                self._add(index, value, self._layout.parse(value) | self._layout.beside(self._database, key))
            except ValueError as error:
                self._unreadable[index] = str(error)
                for survey in self._surveys.values():
                    survey.values.append(None)
                if len(self._unreadable) > min(_MAX_UNREADABLE, len(keys) - 1):
                    first, cause = next(iter(self._unreadable.items()))
                    raise DatasetError(
                        f"{len(self._unreadable):,} of its first {index + 1:,} records cannot be read as "
                        f"{self._layout.reading.layout}, such as {keys[first]!r}: {cause}"
                    ) from None
            advance()
        return self._write(keys, directory)

    def _start_surveys(self, keys: list[bytes]) -> None:
        """With the fields that most records have."""
        alike: dict[tuple, list[dict[str, Field | None]]] = {}
        for key in spread(keys, _RECORDS_TO_JUDGE_BY):
            with contextlib.suppress(ValueError):
                values = self._layout.parse(self._database.get(key)) | self._layout.beside(
                    self._database, key
                )
                fields = {name: _Survey(name, 0).widened(value) for name, value in values.items()}
                kinds = tuple((name, field.kind if field else "int") for name, field in fields.items())
                alike.setdefault(kinds, []).append(fields)
        for name, field in max(alike.values(), key=len, default=[{}])[0].items():
            self._surveys[name] = _Survey(name, 0)
            self._surveys[name].field = field

    def _add(self, index: int, whole: memoryview, values: Values) -> None:
        surveys = self._surveys or {name: _Survey(name, index) for name in values}
        if values.keys() != surveys.keys():
            raise UnreadableError(f"it has the fields {list(values)}, where others have {list(surveys)}")
        fields = {name: survey.widened(values[name]) for name, survey in surveys.items()}
        self._surveys = surveys
        for name, survey in surveys.items():
            survey.add(fields[name], value := values[name])
            if isinstance(value, Encoded):
                survey.note_place(index, value, bytes(whole))
                self._has_jpegs |= value.startswith(b"\xff\xd8")

    def _write(self, keys: list[bytes], directory: Path) -> Manifest:
        fields = [survey.final_field() for survey in self._surveys.values()]
        writers = [FieldWriter(directory, *numbered, image_role="inner") for numbered in enumerate(fields)]
        in_values = [writer for writer in writers if writer.field.storage == "cells"]
        for writer in in_values:
            writer.columns["cells"].write(bytes(self._locations))
            if "inner" in writer.columns:
                writer.columns["inner"].write(self._surveys[writer.field.name].inner(len(keys)))
            writer.bytes = self._value_bytes // len(in_values)
            writer.content.update(self._content.digest())
        for writer, survey in zip(writers, self._surveys.values(), strict=True):
            if (field := writer.field).storage != "cells":
                for value in survey.values:
                    writer.write(field.encode(field.blank() if value is None else value))
        writers.append(FieldWriter(directory, len(writers), make_field("key", "text")))
        for key in keys:
            writers[-1].write(key if key.isascii() else key.decode(errors="backslashreplace").encode())
        origin = Origin(
            self._database.file.stat().st_size, self._layout.reading, self._unreadable, self._has_jpegs
        )
        return describe(writers, len(keys), shards=[], origin=origin)
