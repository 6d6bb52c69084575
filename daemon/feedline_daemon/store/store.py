"""A dataset, open for reading."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from feedline import DatasetError
from feedline.protocol.segments import Ragged

from .io.byte_source import DAMAGED, LOCATION, ByteSource, Faults, Stamp, Stamps
from .io.file_set import FileSet
from .io.files import WatchedFile
from .manifest import MANIFEST_NAME, Manifest
from .packed import columns, sequences
from .packed.columns import Column
from .schema import Field

__all__ = ["DAMAGED", "NAMING_FIELDS", "Allocate", "Faults", "Store", "StoreStamps", "room_for"]

_TEXTS_AT_ONCE = 1 << 14
NAMING_FIELDS = ("key", "path")

# Given a size, returns the offset of that much room, and the whole buffer that has it.
Allocate = Callable[[int], tuple[int, memoryview]]


class StoreStamps(msgspec.Struct, frozen=True):
    columns: dict[str, Stamp]
    shards: Stamps


class Store:
    """Values from columns and cells. The cells lie in the shards, unless a subclass has a source for them.

    It is tied to its files as they are now or, with `stamps`, as another process saw them.
    """

    def __init__(
        self,
        directory: Path,
        described: Manifest,
        stamps: StoreStamps | None = None,
    ) -> None:
        self.directory = directory
        # Its path or URL.
        self.location = str(directory)
        self.manifest = described
        self._column_files = {
            name: WatchedFile(
                str(directory / name), columns.file_size(info), stamps.columns[name] if stamps else None
            )
            for name, info in described.columns.items()
        }
        self._columns: dict[tuple[str, str], Column] = {}
        self._shards = FileSet(
            ((str(directory / shard.file), shard.bytes) for shard in described.shards),
            stamps.shards if stamps else None,
        )
        self._cells: ByteSource = self._shards
        self._stamps = stamps or self._stamp()

    @property
    def cache_folder(self) -> Path | None:
        """Where its indexes are kept, if not with the data."""
        return None

    def _stamp(self) -> StoreStamps:
        of_columns = {name: file.check() for name, file in self._column_files.items()}
        return StoreStamps(of_columns, self._shards.stamp())

    def check_files(self) -> None:
        """The columns, and the next few of the other files. Any file is also checked whenever it is read."""
        for file in self._column_files.values():
            file.check()
        self._shards.check_some()

    def check_columns(self) -> None:
        """Every byte of them."""
        for name in self.manifest.columns:
            self._open_file(name, mapped=False).whole()

    def reference(self) -> bytes:
        """From which `references.reopen` gives another process this store, tied to the same files."""
        return msgspec.msgpack.encode((bytes(self.directory), self.manifest, self._stamps))

    def _open_column(self, field: Field, role: str, *, mapped: bool) -> Column:
        return self._open_file(self.manifest.column_name(field, role), mapped=mapped)

    def _check_has_column(self, name: str) -> None:
        if name not in self.manifest.columns:
            raise DatasetError(f"the manifest of {self.location} lacks {name}; pack the dataset again")

    def _open_file(self, name: str, *, mapped: bool) -> Column:
        self._check_has_column(name)
        return columns.open_column(self._column_files[name], self.manifest.columns[name], mapped=mapped)

    def _column(self, field: Field, role: str) -> Column:
        opened = self._columns  # another thread may replace it
        if (field.name, role) not in opened:
            opened[field.name, role] = self._open_column(field, role, mapped=True)
        return opened[field.name, role]

    def _holds_seek_index(self, field: Field) -> bool:
        return self.manifest.column_name(field, "seek") in self.manifest.columns

    def has_seek_index(self, field: Field) -> bool:
        return self._holds_seek_index(field)

    @property
    def shard_files(self) -> FileSet:
        return self._shards

    def locations(self, field: Field, indices: np.ndarray, role: str = "cells") -> np.ndarray:
        """Where the field's cells lie or, with the role "seek", their seek indexes."""
        return self._column(field, role).rows(indices, LOCATION.itemsize).view(LOCATION)[:, 0]

    def cell_bytes(self, indices: np.ndarray) -> np.ndarray:
        """What each record takes outside the columns, without seek indexes."""
        sizes = np.zeros(len(indices), np.int64)
        for field in self.manifest.fields:
            if field.storage == "cells":
                sizes += self.locations(field, indices)["length"]
        return sizes

    def advise(self, fields: Iterable[Field], indices: np.ndarray) -> None:
        """Start loading these records, without waiting for them."""
        cells = [field for field in fields if field.storage == "cells"]
        wanted = [self.locations(field, indices) for field in cells]
        wanted += [self.locations(field, indices, "seek") for field in cells if self._holds_seek_index(field)]
        if wanted:
            self._cells.prefetch(np.concatenate(wanted))

    def known_faults(self, indices: np.ndarray) -> Faults:
        """The rows that are bad whichever fields are read."""
        return {}

    def absent(self, field: Field, indices: np.ndarray) -> Faults:
        """The rows that lack this field, and so are bad where it is read."""
        return {}

    def shards_holding(self, starts: np.ndarray, stops: np.ndarray) -> list[str]:
        """The files that a machine needs for these runs of records, which are in stored order."""
        return self.manifest.shards_holding(starts, stops)

    def files_for_every_node(self) -> list[str]:
        """What a copy needs besides its shards."""
        return [MANIFEST_NAME, *self.manifest.columns]

    def _sound_locations(
        self, field: Field, indices: np.ndarray, faults: Faults, role: str = "cells"
    ) -> np.ndarray:
        locations = self.locations(field, indices, role)
        if faults:
            locations["length"][list(faults)] = 0
        return locations

    def _read_cells(self, field: Field, indices: np.ndarray, faults: Faults) -> Ragged:
        cells = self._sound_locations(field, indices, faults)
        edges = np.append(0, np.cumsum(cells["length"], dtype=np.int64))
        data = np.empty(edges[-1], np.uint8)
        faults |= self._cells.read(cells, data.data, edges[:-1])
        return Ragged(data, edges)

    def read_array(self, field: Field, indices: np.ndarray, out: np.ndarray, faults: Faults) -> None:
        """A regular field's values, into a contiguous array."""
        flat = out.reshape(-1).view(np.uint8)
        if field.storage == "rows":
            self._column(field, "values").rows(indices, field.row_bytes, flat.reshape(len(indices), -1))
            return
        cells, starts = (
            self._sound_locations(field, indices, faults),
            np.arange(len(indices)) * field.row_bytes,
        )
        faults |= self._cells.read(cells, flat.data, starts)

    def read_list(self, field: Field, indices: np.ndarray, faults: Faults) -> Sequence[Any]:
        """The values of a field that is not regular. An image is its stored bytes."""
        if field.storage == "cells":
            cells = self._read_cells(field, indices, faults)
            if field.kind == "array" and not field.many and not faults:  # all at once is several times faster
                flat = field.decode(cells.flat.data)
                return Ragged(flat, cells.edges // max(flat[:1].nbytes, 1))
            return [
                field.blank() if row in faults else field.decode(cell.data) for row, cell in enumerate(cells)
            ]
        return [field.decode(data) for data in self._spans(field, indices, "values", "edges")]

    def _edges(self, field: Field, indices: np.ndarray, role: str) -> np.ndarray:
        """Where the values start, and where they stop."""
        return self._column(field, role).rows(np.append(indices, indices + 1), 8).view("<i8").reshape(2, -1)

    def _spans(self, field: Field, indices: np.ndarray, role: str, edges_role: str) -> list[memoryview]:
        edges = self._edges(field, indices, edges_role)
        return self._column(field, role).spans(*edges)

    def read_images(
        self, field: Field, indices: np.ndarray, allocate: Allocate, faults: Faults
    ) -> np.ndarray:
        """Returns, for each image, the offset and length of its cell and of its seek index."""
        cells = np.empty((len(indices), 2), LOCATION)  # np.stack is slow with structured arrays
        cells[:, 0] = self._sound_locations(field, indices, faults)
        cells[:, 1] = self._sound_locations(field, indices, faults, "seek")
        spans = np.empty((cells.size, 2), np.int64)
        spans[:, 1] = cells.ravel()["length"]
        spans[:, 0], out = room_for(spans[:, 1], allocate)
        for cell in self._cells.read(cells.ravel(), out, spans[:, 0]):
            faults[cell // 2] = DAMAGED
        return spans.reshape(-1, 4)

    def damaged_seek_indexes(self, field: Field, indices: np.ndarray) -> list[int]:
        locations = self.locations(field, indices, "seek")
        scratch = np.empty(locations["length"].max(), np.uint8).data
        return list(self._cells.read(locations, scratch, np.zeros(len(indices), np.int64)))

    def read(self, fields: Iterable[Field], indices: np.ndarray) -> tuple[dict[str, Any], Faults]:
        """Whole records, as an array or a list for each field."""
        faults = self.known_faults(indices)
        values: dict[str, Any] = {}
        for field in fields:
            if field.is_regular:
                values[field.name] = np.zeros((len(indices), *field.row_shape), field.dtype)
                self.read_array(field, indices, values[field.name], faults)
            else:
                values[field.name] = list(self.read_list(field, indices, faults))
        return values, faults

    def load_column(self, field: Field) -> np.ndarray | list[Any]:
        """Every value of a field that is stored outside the shards, read and not mapped."""
        data = self._open_column(field, "values", mapped=False).whole()
        if field.storage == "rows":
            return data.view(np.dtype(field.dtype)).reshape(-1, *field.row_shape)
        edges = self._open_column(field, "edges", mapped=False).whole().view("<i8").tolist()
        return [field.decode(data.data[start:stop]) for start, stop in itertools.pairwise(edges)]

    def text_blocks(self, field: Field) -> Iterator[list[str]]:
        """Every value of a text field, some thousands at a time."""
        data = self._open_column(field, "values", mapped=False).whole()
        edges = self._open_column(field, "edges", mapped=False).whole().view("<i8")
        for first in range(0, len(edges) - 1, _TEXTS_AT_ONCE):
            block = edges[first : first + _TEXTS_AT_ONCE + 1]
            spans = itertools.pairwise((block - block[0]).tolist())
            joined = data[block[0] : block[-1]].tobytes()
            yield [joined[start:stop].decode(errors="surrogateescape") for start, stop in spans]

    def sequence_edges(self) -> np.ndarray | None:
        """Sequence n is the records from edges[n] up to edges[n + 1]. Read and not mapped."""
        if not self.manifest.sequences:
            return None
        edges = self._open_file(sequences.EDGES, mapped=False).whole().view("<i8")
        covers = len(edges) == self.manifest.sequences + 1 and (edges[0], edges[-1]) == (
            0,
            self.manifest.records,
        )
        if not covers or (np.diff(edges) <= 0).any():
            raise DatasetError(f"the sequences of {self.location} do not match its manifest; pack it again")
        return edges

    def sequence_names(self) -> list[str]:
        if not self.manifest.sequences:
            return []
        data = self._open_file(sequences.NAMES, mapped=False).whole().data
        edges = self._open_file(sequences.NAME_EDGES, mapped=False).whole().view("<i8").tolist()
        return [sequences.NAME_FIELD.decode(data[start:stop]) for start, stop in itertools.pairwise(edges)]

    def name_record(self, index: int) -> str:
        """For messages, so it maps nothing and does without what it cannot read."""
        details = self._details_of(index)
        return f"record {index} ({', '.join(details)})" if details else f"record {index}"

    def _details_of(self, index: int) -> list[str]:
        details = []
        for field in map(self.manifest.field, NAMING_FIELDS):
            if field and field.kind == "text" and not field.many:
                with contextlib.suppress(OSError, ValueError, DatasetError):
                    details.append(f"{field.name} {self._peek_text(field, index)!r}")
        return details

    def _peek_text(self, field: Field, index: int) -> str:
        edges, values = (
            self.directory / self.manifest.column_name(field, role) for role in ("edges", "values")
        )
        start, stop = np.fromfile(edges, "<i8", 2, offset=8 * index).tolist()
        return field.decode(np.fromfile(values, np.uint8, min(max(stop - start, 0), 4096), offset=start).data)


def room_for(lengths: np.ndarray, allocate: Allocate) -> tuple[np.ndarray, memoryview]:
    stops = np.cumsum(lengths, dtype=np.int64)
    start, out = allocate(int(stops[-1]) if len(stops) else 0)
    return start + stops - lengths, out
