"""manifest.json: what a dataset holds, and in which files."""

import os
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np

from feedline import DatasetError

from .schema import Field, Schema
from .sources.options import SourceOptions

FORMAT = 1
# Only a dataset with roles has it, so that a release which would take masks for pictures refuses it.
FORMAT_WITH_ROLES = 2
MANIFEST_NAME = "manifest.json"

# A manifest is somebody's file, so it may name files in its own directory alone.
FileName = Annotated[str, msgspec.Meta(pattern=r"^\w[\w.-]*$")]
Count = Annotated[int, msgspec.Meta(ge=0)]
# The default that suits how the records lie: large chunks, small chunks, or none.
Shuffle = Literal["coarse", "fine", "full"]


class Shard(msgspec.Struct, frozen=True):
    file: FileName
    first: Count
    records: Count
    bytes: Count


class ColumnInfo(msgspec.Struct, frozen=True):
    bytes: Count
    checksum: str


class SourceFiles(msgspec.Struct, frozen=True):
    """Where a source that is served in place lies now, and the name of its format."""

    format: str
    path: bytes
    # The folder to which the names of its files are relative.
    root: bytes
    count: Count
    shuffle: Shuffle


class Origin(msgspec.Struct, frozen=True, omit_defaults=True):
    """The source that an index belongs to."""

    size: Count
    options: SourceOptions = msgspec.field(name="reading")
    # Why each record that cannot be read is so.
    unreadable: dict[int, str]
    # Where the last of its records ends. 0 in an index of the first release.
    extent: Count = 0
    # Likewise for the databases of its masks and targets.
    partner_extents: list[Count] = []
    version: int = 1
    notes: list[str] = []
    # Filled in when the index is opened, and not stored.
    source: SourceFiles | None = None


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
    # Schema explains these.
    wide_masks: list[str] = []
    keypoint_pairs: list[tuple[Count, Count]] | None = None
    annotated_upright: bool = False

    @property
    def schema(self) -> Schema:
        return Schema(
            self.fields,
            self.longest,
            (self.vocabulary or [])[:3],
            len(self.classes or ()),
            self.wide_masks,
            self.keypoint_pairs,
            self.annotated_upright,
        )

    @property
    def mean_record_bytes(self) -> int:
        return max(1, sum(self.field_bytes.values()) // self.records)

    @property
    def _source(self) -> SourceFiles | None:
        return self.origin.source if self.origin else None

    @property
    def layout_name(self) -> str:
        if not (self.origin and self._source):
            return "packed"
        return self.origin.options.layout or self._source.format

    @property
    def layout(self) -> str:
        """In words, with the options that apply."""
        options = msgspec.to_builtins(self.origin.options) if self.origin else {}
        details = ", ".join(f"{name} {value}" for name, value in options.items() if name != "layout")
        return f"{self.layout_name} ({details})" if details else self.layout_name

    @property
    def unreadable_records(self) -> int:
        return len(self.origin.unreadable) if self.origin else 0

    @property
    def has_all_values(self) -> bool:
        return not self.unreadable_records and not any(name.endswith(".absent") for name in self.columns)

    @property
    def shard_count(self) -> int:
        """For a source that is served in place, its own files."""
        return self._source.count if self._source else len(self.shards)

    @property
    def shuffle(self) -> Shuffle:
        return self._source.shuffle if self._source else "coarse"

    @property
    def notes(self) -> list[str]:
        """What the user should know of a source, though it is no error."""
        return self.origin.notes if self.origin else []

    def has_columns_of(self, other: "Manifest") -> bool:
        return (self.fingerprint, self.columns) == (other.fingerprint, other.columns)

    def shards_holding(self, starts: np.ndarray, stops: np.ndarray) -> list[str]:
        """The files with any of these runs of records, which are in stored order. In place, the source."""
        if self._source:
            return [os.fsdecode(os.path.basename(self._source.path))] if len(starts) else []
        following = np.searchsorted(stops, [shard.first for shard in self.shards], side="right").tolist()
        return [
            shard.file
            for shard, run in zip(self.shards, following, strict=True)
            if run < len(starts) and starts[run] < shard.first + shard.records
        ]

    def field(self, name: str) -> Field | None:
        return next((field for field in self.fields if field.name == name), None)

    def column_name(self, field: Field, role: str) -> str:
        """By its name, since a stream may have given the field a role."""
        return column_name([each.name for each in self.fields].index(field.name), role)


class _Versioned(msgspec.Struct):
    format: int


def column_name(position: int, role: str) -> str:
    return f"field-{position}.{role}"


def parse(text: bytes, location: str) -> Manifest:
    try:
        if (version := msgspec.json.decode(text, type=_Versioned).format) > FORMAT_WITH_ROLES:
            raise DatasetError(
                f"{location} has format {version}, and this feedline reads {FORMAT_WITH_ROLES}; upgrade"
            )
        return msgspec.json.decode(text, type=Manifest)
    except msgspec.DecodeError as error:
        raise DatasetError(
            f"{os.path.join(location, MANIFEST_NAME)} is damaged ({error}); copy or pack the dataset again"
        ) from None


def load(directory: Path) -> Manifest:
    path = directory / MANIFEST_NAME
    try:
        return parse(path.read_bytes(), str(directory))
    except OSError as error:
        raise DatasetError(f"cannot read {path}: {error.strerror}") from None


def dumps(manifest: Manifest) -> bytes:
    return msgspec.json.format(msgspec.json.encode(manifest), indent=1) + b"\n"
