"""Reading records from somebody else's files, at the offsets that their index holds."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from ..schema import Field
from ..store import Allocate, Faults, room_for
from .indexed_store import Opened
from .pieces import ABSENT_MARK
from .watched_store import WatchedStore


class SourceStore(WatchedStore):
    """A value lies in its cell as it is, or the format's parser takes it from there."""

    def __init__(self, opened: Opened, *, waits: bool = True) -> None:
        super().__init__(opened, waits=waits)
        self._parse = self._format.parser(self.origin.options) if self._format.parser else None
        self._unreadable = np.array(list(self.origin.unreadable), np.int64)

    def locations(self, field: Field, indices: np.ndarray, role: str = "cells") -> np.ndarray:
        return self._from_columns(field, [role], functools.partial(super().locations, field, indices, role))

    @property
    def cache_folder(self) -> Path:
        return self.directory.parent

    def cell_bytes(self, indices: np.ndarray) -> np.ndarray:
        sizes = super().cell_bytes(indices)
        sharing = [field for field in self.manifest.fields if field.storage == "cells" and not field.role]
        if len(sharing) > 1 and self._has_whole_records:  # then all its fields but partners share one cell
            sizes -= self.locations(sharing[0], indices)["length"].astype(np.int64) * (len(sharing) - 1)
        return sizes

    @property
    def _has_whole_records(self) -> bool:
        return self.origin.version == 1 or self.origin.extent > 0

    def known_faults(self, indices: np.ndarray) -> Faults:
        if not len(self._unreadable):
            return {}
        rows = np.flatnonzero(np.isin(indices, self._unreadable)).tolist()
        return {row: self.origin.unreadable[int(indices[row])] for row in rows}

    def _has(self, field: Field, role: str) -> bool:
        return self.manifest.column_name(field, role) in self._column_files

    def _spans_of(self, field: Field, indices: np.ndarray, role: str) -> list[bytes]:
        roles = role, f"{role}-edges"
        return self._from_columns(field, roles, lambda: list(map(bytes, self._spans(field, indices, *roles))))

    def absent(self, field: Field, indices: np.ndarray) -> Faults:
        if not self._has(field, "absent"):
            return {}
        return {
            row: cause.decode().removeprefix(ABSENT_MARK) or f"it has no {field.name!r}"
            for row, cause in enumerate(self._spans_of(field, indices, "absent"))
            if cause
        }

    def _note_absent(self, field: Field, indices: np.ndarray, faults: Faults) -> None:
        for row, cause in self.absent(field, indices).items():
            faults.setdefault(row, cause)

    def _inner(self, field: Field, indices: np.ndarray) -> np.ndarray:
        """The start and length of each value within its cell. Zeros where it must be parsed."""
        if not self._has(field, "inner"):
            return np.zeros((len(indices), 2), "<u4")
        return self._from_columns(
            field, ["inner"], lambda: self._column(field, "inner").rows(indices, 8).view("<u4")
        )

    def _value_in(self, field: Field, cell: memoryview, start: int, length: int) -> Any:
        if length or not cell:
            return field.decode(cell[start : start + length])
        assert self._parse
        return field.decode(field.encode(self._parse(cell)[field.name]))

    @staticmethod
    def _items_in(field: Field, cell: memoryview, items: bytes) -> list[Any]:
        places, item = np.frombuffer(items, "<u4").reshape(-1, 2).tolist(), replace(field, many=False)
        return [item.decode(cell[start : start + length]) for start, length in places]

    def read_list(self, field: Field, indices: np.ndarray, faults: Faults) -> Sequence[Any]:
        self._note_absent(field, indices, faults)
        if field.storage != "cells":
            read = functools.partial(super().read_list, field, indices, faults)
            return self._from_columns(field, ["values", "edges"], read)
        items = self._spans_of(field, indices, "items") if self._has(field, "items") else None
        inner, values = self._inner(field, indices).tolist(), []
        for row, cell in enumerate(self._read_cells(field, indices, faults)):
            try:
                if row in faults:
                    values.append(field.blank())
                elif items:
                    values.append(self._items_in(field, cell.data, items[row]))
                else:
                    values.append(self._value_in(field, cell.data, *inner[row]))
            except ValueError as error:  # bytes that were not read before
                faults[row] = f"its {field.name!r} cannot be read: {error}"
                values.append(field.blank())
        return values

    def read_array(self, field: Field, indices: np.ndarray, out: np.ndarray, faults: Faults) -> None:
        if field.storage != "cells":
            self._note_absent(field, indices, faults)
            read = functools.partial(super().read_array, field, indices, out, faults)
            self._from_columns(field, ["values"], read)
        elif len(indices):
            out[...] = self.read_list(field, indices, faults)

    def read_images(
        self, field: Field, indices: np.ndarray, allocate: Allocate, faults: Faults
    ) -> np.ndarray:
        self._note_absent(field, indices, faults)
        spans = np.zeros((len(indices), 4), np.int64)
        inner, cells = self._inner(field, indices), self._sound_locations(field, indices, faults)
        if ((inner[:, 1] > 0) | (cells["length"] == 0)).all():
            starts, out = room_for(cells["length"], allocate)
            faults |= self._cells.read(cells, out, starts)
            spans[:, 0], spans[:, 1] = starts + inner[:, 0], inner[:, 1]
            spans[list(faults)] = 0
        else:
            images = self.read_list(field, indices, faults)
            spans[:, 1] = list(map(len, images))
            spans[:, 0], out = room_for(spans[:, 1], allocate)
            for start, image in zip(spans[:, 0].tolist(), images, strict=True):
                out[start : start + len(image)] = image
        return spans
