"""manifest.json: what a dataset holds, and in which files."""

import os
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from feedline import DatasetError

from .fields import Field
from .foreign.options import Reading

FORMAT = 1
MANIFEST_NAME = "manifest.json"

# A manifest is somebody's file, so it may name files in its own directory alone.
FileName = Annotated[str, msgspec.Meta(pattern=r"^\w[\w.-]*$")]
Count = Annotated[int, msgspec.Meta(ge=0)]


class Shard(msgspec.Struct, frozen=True):
    file: FileName
    first: Count
    records: Count
    bytes: Count


class ColumnInfo(msgspec.Struct, frozen=True):
    bytes: Count
    checksum: str


class Origin(msgspec.Struct, frozen=True, omit_defaults=True):
    """The database that an index belongs to."""

    size: Count
    reading: Reading
    # Why each record that cannot be read is so.
    unreadable: dict[int, str]
    has_jpegs: bool
    # Filled in when the index is opened, and not stored.
    file: bytes = b""


class Manifest(msgspec.Struct, frozen=True, omit_defaults=True):
    format: int
    fingerprint: str
    records: Annotated[int, msgspec.Meta(ge=1)]
    fields: list[Field]
    # The stored bytes of each field, without seek indexes, which must not affect the order.
    field_bytes: dict[str, Count]
    shards: list[Shard]
    columns: dict[FileName, ColumnInfo]
    classes: list[str] | None = None
    vocabulary: list[str] | None = None
    indexed_images: Count = 0
    seek_bytes: Count = 0
    origin: Origin | None = None
    sequences: Count = 0
    # For each field whose first length varies, the greatest. For a list of arrays, that of its items.
    longest: dict[str, Count] = {}

    @property
    def mean_record_bytes(self) -> int:
        return max(1, sum(self.field_bytes.values()) // self.records)

    @property
    def layout(self) -> str:
        """In words, with the options that apply."""
        if self.origin is None:
            return "packed"
        reading = self.origin.reading
        details = [
            f"{name} {value}" for name in ("pixel_order", "resolution") if (value := getattr(reading, name))
        ]
        return f"{reading.layout} ({', '.join(details)})" if details else str(reading.layout)

    @property
    def lacks_seek_index(self) -> bool:
        """Whether `feedline index` would make it faster."""
        return self.origin is not None and self.origin.has_jpegs and not self.shards

    def shards_holding(self, starts: np.ndarray, stops: np.ndarray) -> list[str]:
        """The files with any of these runs of records, which are in stored order."""
        if self.origin:
            return [os.path.basename(os.fsdecode(self.origin.file))] if len(starts) else []
        following = np.searchsorted(stops, [shard.first for shard in self.shards], side="right").tolist()
        return [
            shard.file
            for shard, run in zip(self.shards, following, strict=True)
            if run < len(starts) and starts[run] < shard.first + shard.records
        ]

    def field(self, name: str) -> Field | None:
        return next((field for field in self.fields if field.name == name), None)

    def column_name(self, field: Field, role: str) -> str:
        return column_name(self.fields.index(field), role)


class _Versioned(msgspec.Struct):
    format: int


def column_name(position: int, role: str) -> str:
    return f"field-{position}.{role}"


def load(directory: Path) -> Manifest:
    path = directory / MANIFEST_NAME
    try:
        text = path.read_bytes()
        if (version := msgspec.json.decode(text, type=_Versioned).format) > FORMAT:
            raise DatasetError(f"{directory} has format {version}, and this feedline reads {FORMAT}; upgrade")
        return msgspec.json.decode(text, type=Manifest)
    except OSError as error:
        raise DatasetError(f"cannot read {path}: {error.strerror}") from None
    except msgspec.DecodeError as error:
        raise DatasetError(f"{path} is damaged ({error}); copy or pack the dataset again") from None


def dumps(manifest: Manifest) -> bytes:
    return msgspec.json.format(msgspec.json.encode(manifest), indent=1) + b"\n"
