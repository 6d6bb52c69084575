"""A dataset, open for reading."""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from feedline import DatasetError

from . import columns, sequences
from .cells import CellReader
from .columns import Column
from .fields import Field
from .files import Stamp, WatchedFile
from .manifest import Manifest
from .shards import LOCATION

_NAMING_FIELDS = ("key", "path")
DAMAGED = "it fails its checksum"

# Why each bad row is bad. Reading skips the rows that are in it, and adds those that it finds.
Faults = dict[int, str]
# Given a size, returns the offset of that much room, and the whole buffer that has it.
Allocate = Callable[[int], tuple[int, memoryview]]


class Store:
    """`stamps` ties it to the files as another process saw them."""

    def __init__(
        self, directory: Path, described: Manifest, stamps: Mapping[str, Stamp] | None = None
    ) -> None:
        self.directory = directory
        self.manifest = described
        sizes = {shard.file: shard.bytes for shard in described.shards}
        sizes |= {name: columns.file_size(info) for name, info in described.columns.items()}
        known = stamps or {}
        self._files = {
            name: WatchedFile(directory / name, size, known.get(name)) for name, size in sizes.items()
        }
        self._columns: dict[tuple[str, str], Column] = {}
        shards = CellReader([self._files[shard.file] for shard in described.shards])
        self._readers = {"cells": shards, "seek": shards}

    def check_files(self) -> None:
        """Shards may be absent, as on a node that holds only its own; all that is there must be whole."""
        for name, file in self._files.items():
            if name in self.manifest.columns or file.stamp or os.path.lexists(file.path):
                file.check()

    def stamps(self) -> dict[str, Stamp]:
        return {name: file.stamp for name, file in self._files.items() if file.stamp}

    def _open_column(self, field: Field, role: str, *, mapped: bool) -> Column:
        return self._open_file(self.manifest.column_name(field, role), mapped=mapped)

    def _open_file(self, name: str, *, mapped: bool) -> Column:
        if name not in self.manifest.columns:
            raise DatasetError(f"the manifest of {self.directory} lacks {name}; pack the dataset again")
        return Column(self._files[name], self.manifest.columns[name], mapped=mapped)

    def _column(self, field: Field, role: str) -> Column:
        if (field.name, role) not in self._columns:
            self._columns[field.name, role] = self._open_column(field, role, mapped=True)
        return self._columns[field.name, role]

    def has_seek_index(self, field: Field) -> bool:
        return self.manifest.column_name(field, "seek") in self.manifest.columns

    def locations(self, field: Field, indices: np.ndarray, role: str = "cells") -> np.ndarray:
        """Where the field's cells lie or, with the role "seek", their seek indexes."""
        return self._column(field, role).rows(indices, LOCATION.itemsize).view(LOCATION)[:, 0]

    def advise(self, fields: Iterable[Field], indices: np.ndarray) -> None:
        """Start loading these records into the page cache."""
        wanted: dict[CellReader, list[np.ndarray]] = {}
        for field in fields:
            if field.storage == "cells":
                for role in ("cells", "seek") if self.has_seek_index(field) else ("cells",):
                    wanted.setdefault(self._readers[role], []).append(self.locations(field, indices, role))
        for reader, locations in wanted.items():
            reader.advise(np.concatenate(locations))

    def known_faults(self, indices: np.ndarray) -> Faults:
        """The rows that are bad whichever fields are read."""
        return {}

    def _sound_locations(
        self, field: Field, indices: np.ndarray, faults: Faults, role: str = "cells"
    ) -> np.ndarray:
        locations = self.locations(field, indices, role)
        if faults:
            locations["length"][list(faults)] = 0
        return locations

    def _read_cells(self, field: Field, indices: np.ndarray, faults: Faults) -> list[memoryview]:
        cells = self._sound_locations(field, indices, faults)
        stops = np.cumsum(cells["length"], dtype=np.int64)
        starts, data = stops - cells["length"], np.empty(stops[-1], np.uint8).data
        faults |= dict.fromkeys(self._readers["cells"].read(cells, data, starts), DAMAGED)
        return [data[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]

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
        faults |= dict.fromkeys(self._readers["cells"].read(cells, flat.data, starts), DAMAGED)

    def read_list(self, field: Field, indices: np.ndarray, faults: Faults) -> list[Any]:
        """The values of a field that is not regular. An image is its stored bytes."""
        if field.storage == "cells":
            cells = enumerate(self._read_cells(field, indices, faults))
            return [field.blank() if row in faults else field.decode(cell) for row, cell in cells]
        edges = (
            self._column(field, "edges").rows(np.append(indices, indices + 1), 8).view("<i8").reshape(2, -1)
        )
        return [field.decode(data) for data in self._column(field, "values").spans(*edges)]

    def read_images(
        self, field: Field, indices: np.ndarray, allocate: Allocate, faults: Faults
    ) -> np.ndarray:
        """Returns, for each image, the offset and length of its cell and of its seek index."""
        cells = np.stack(
            [self._sound_locations(field, indices, faults, role) for role in ("cells", "seek")], 1
        )
        lengths = cells["length"].astype(np.int64)
        start, out = allocate(int(lengths.sum()))
        starts = start + np.cumsum(lengths).reshape(-1, 2) - lengths
        for cell in self._readers["cells"].read(cells.ravel(), out, starts.ravel()):
            faults[cell // 2] = DAMAGED
        return np.stack([starts, lengths], axis=2).reshape(-1, 4)

    def damaged_seek_indexes(self, field: Field, indices: np.ndarray) -> list[int]:
        locations = self.locations(field, indices, "seek")
        scratch = np.empty(locations["length"].max(), np.uint8).data
        return self._readers["seek"].read(locations, scratch, np.zeros(len(indices), np.int64))

    def read(self, fields: Iterable[Field], indices: np.ndarray) -> tuple[dict[str, Any], Faults]:
        """Whole records, as an array or a list for each field."""
        faults = self.known_faults(indices)
        values: dict[str, Any] = {}
        for field in fields:
            if field.is_regular:
                values[field.name] = np.zeros((len(indices), *field.row_shape), field.dtype)
                self.read_array(field, indices, values[field.name], faults)
            else:
                values[field.name] = self.read_list(field, indices, faults)
        return values, faults

    def load_column(self, field: Field) -> np.ndarray | list[Any]:
        """Every value of a field that is stored outside the shards, read and not mapped."""
        data = self._open_column(field, "values", mapped=False).whole()
        if field.storage == "rows":
            return data.view(np.dtype(field.dtype)).reshape(-1, *field.row_shape)
        edges = self._open_column(field, "edges", mapped=False).whole().view("<i8").tolist()
        return [field.decode(data.data[start:stop]) for start, stop in itertools.pairwise(edges)]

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
            raise DatasetError(f"the sequences of {self.directory} do not match its manifest; pack it again")
        return edges

    def sequence_names(self) -> list[str]:
        if not self.manifest.sequences:
            return []
        data = self._open_file(sequences.NAMES, mapped=False).whole().data
        edges = self._open_file(sequences.NAME_EDGES, mapped=False).whole().view("<i8").tolist()
        return [sequences.NAME_FIELD.decode(data[start:stop]) for start, stop in itertools.pairwise(edges)]

    def name_record(self, index: int) -> str:
        """For messages, so it maps nothing and does without what it cannot read."""
        details = []
        for field in map(self.manifest.field, _NAMING_FIELDS):
            if field and field.kind == "text" and not field.many:
                with contextlib.suppress(OSError, ValueError):
                    details.append(f"{field.name} {self._peek_text(field, index)!r}")
        return f"record {index} ({', '.join(details)})" if details else f"record {index}"

    def _peek_text(self, field: Field, index: int) -> str:
        edges, values = (
            self.directory / self.manifest.column_name(field, role) for role in ("edges", "values")
        )
        start, stop = np.fromfile(edges, "<i8", 2, offset=8 * index).tolist()
        return field.decode(np.fromfile(values, np.uint8, min(max(stop - start, 0), 4096), offset=start).data)
