"""Reading records from somebody else's LMDB, at the offsets that its index holds."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..cells import CellReader
from ..dataset import Allocate, Faults, Store
from ..fields import Field
from ..files import Stamp, WatchedFile
from ..manifest import Manifest
from .recognition import layout_for


class ForeignStore(Store):
    """A cell is a whole LMDB value, from which the layout takes the field. Its shards hold seek indexes."""

    def __init__(
        self, directory: Path, described: Manifest, stamps: Mapping[str, Stamp] | None = None
    ) -> None:
        super().__init__(directory, described, stamps)
        assert described.origin is not None
        self._origin = described.origin
        self._layout = layout_for(self._origin.reading)
        # No file of the index can have this name.
        file = WatchedFile(Path(os.fsdecode(self._origin.file)), self._origin.size, (stamps or {}).get("/"))
        self._files["/"] = file
        self._readers["cells"] = CellReader([file])
        self._unreadable = np.array(list(self._origin.unreadable), np.int64)

    def known_faults(self, indices: np.ndarray) -> Faults:
        if not len(self._unreadable):
            return {}
        rows = np.flatnonzero(np.isin(indices, self._unreadable)).tolist()
        return {row: self._origin.unreadable[int(indices[row])] for row in rows}

    def read_list(self, field: Field, indices: np.ndarray, faults: Faults) -> list[Any]:
        if field.storage != "cells":
            return super().read_list(field, indices, faults)
        values = []
        for row, cell in enumerate(self._read_cells(field, indices, faults)):
            value = field.blank() if row in faults else self._layout.parse(cell)[field.name]
            values.append(value if field.kind == "image" else field.decode(field.encode(value)))
        return values

    def read_array(self, field: Field, indices: np.ndarray, out: np.ndarray, faults: Faults) -> None:
        if field.storage != "cells":
            super().read_array(field, indices, out, faults)
        else:
            out[...] = self.read_list(field, indices, faults)

    def read_images(
        self, field: Field, indices: np.ndarray, allocate: Allocate, faults: Faults
    ) -> np.ndarray:
        images = self.read_list(field, indices, faults)
        spans = np.zeros((len(indices), 4), np.int64)
        spans[:, 1] = list(map(len, images))
        seek = self.locations(field, indices, "seek") if self.has_seek_index(field) else None
        spans[:, 3] = 0 if seek is None else seek["length"]
        lengths = spans[:, 1::2]
        start, out = allocate(int(lengths.sum()))
        spans[:, 0::2] = start + np.cumsum(lengths).reshape(-1, 2) - lengths
        for offset, image in zip(spans[:, 0].tolist(), images, strict=True):
            out[offset : offset + len(image)] = image
        if seek is not None:
            # The picture is the same without its index, so a damaged one only costs time.
            spans[self._readers["seek"].read(seek, out, spans[:, 2]), 3] = 0
        return spans
