"""manifest.json: what a dataset holds, and in which files."""

from pathlib import Path
from typing import Annotated

import msgspec

from feedline import DatasetError

from .fields import Field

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

    @property
    def mean_record_bytes(self) -> int:
        return max(1, sum(self.field_bytes.values()) // self.records)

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
