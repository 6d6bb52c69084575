"""A dataset, open for reading."""

import contextlib
import itertools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from feedline import DatasetError

from . import columns, manifest
from .cells import CellReader
from .columns import Column
from .fields import Field
from .files import Stamp, WatchedFile
from .manifest import Manifest
from .shards import LOCATION

_NAMING_FIELDS = ("key", "path")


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
        self.cells = CellReader([self._files[shard.file] for shard in described.shards])

    @classmethod
    def open(cls, path: Path) -> Self:
        """Shards may be absent, as on a node that holds only its own; all that is there must be whole."""
        if not path.exists():
            raise DatasetError(f"{path} does not exist")
        if not (path / manifest.MANIFEST_NAME).exists():
            raise DatasetError(f"{path} is not a feedline dataset; make one with `feedline pack`")
        store = cls(path, manifest.load(path))
        for name, file in store._files.items():
            if name in store.manifest.columns or os.path.lexists(file.path):
                file.check()
        return store

    def close(self) -> None:
        self._columns.clear()
        for file in self._files.values():
            file.close()

    def stamps(self) -> dict[str, Stamp]:
        return {name: file.stamp for name, file in self._files.items() if file.stamp}

    def _open_column(self, field: Field, role: str, *, mapped: bool) -> Column:
        name = self.manifest.column_name(field, role)
        if name not in self.manifest.columns:
            raise DatasetError(f"the manifest of {self.directory} lacks {name}; pack the dataset again")
        return Column(self._files[name], self.manifest.columns[name], mapped=mapped)

    def _column(self, field: Field, role: str) -> Column:
        if (field.name, role) not in self._columns:
            self._columns[field.name, role] = self._open_column(field, role, mapped=True)
        return self._columns[field.name, role]

    def locations(self, field: Field, indices: np.ndarray, role: str = "cells") -> np.ndarray:
        """Where the field's cells lie or, with the role "seek", their seek indexes."""
        return self._column(field, role).rows(indices, LOCATION.itemsize).view(LOCATION)[:, 0]

    def rows(self, field: Field, indices: np.ndarray, out: np.ndarray) -> None:
        """Values of a field stored as rows, into a contiguous array."""
        self._column(field, "values").rows(
            indices, field.row_bytes, out.view(np.uint8).reshape(len(indices), -1)
        )

    def spans(self, field: Field, indices: np.ndarray) -> list[Any]:
        """Values of a field stored as spans."""
        edges = (
            self._column(field, "edges").rows(np.append(indices, indices + 1), 8).view("<i8").reshape(2, -1)
        )
        return [field.decode(data) for data in self._column(field, "values").spans(*edges)]

    def load_column(self, field: Field) -> np.ndarray | list[Any]:
        """Every value of a field that is stored outside the shards, read and not mapped."""
        data = self._open_column(field, "values", mapped=False).whole()
        if field.storage == "rows":
            return data.view(np.dtype(field.dtype)).reshape(-1, *field.row_shape)
        edges = self._open_column(field, "edges", mapped=False).whole().view("<i8").tolist()
        return [field.decode(data.data[start:stop]) for start, stop in itertools.pairwise(edges)]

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
