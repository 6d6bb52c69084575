"""Reading records from somebody else's LMDB, at the offsets that its index holds."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..cells import CellReader
from ..dataset import DAMAGED, Allocate, Faults, Store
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
        spans = np.zeros((len(indices), 4), np.int64)
        inner = self._column(field, "inner").rows(indices, 8).view("<u4")
        if inner[:, 1].all():
            cells = self._sound_locations(field, indices, faults)
            starts, out = _room_for(cells["length"], allocate)
            faults |= dict.fromkeys(self._readers["cells"].read(cells, out, starts), DAMAGED)
            spans[:, 0], spans[:, 1] = starts + inner[:, 0], inner[:, 1]
        else:
            images = self.read_list(field, indices, faults)
            spans[:, 1] = list(map(len, images))
            spans[:, 0], out = _room_for(spans[:, 1], allocate)
            for start, image in zip(spans[:, 0].tolist(), images, strict=True):
                out[start : start + len(image)] = image
        if self.has_seek_index(field):
            seek = self.locations(field, indices, "seek")
            (spans[:, 2], out), spans[:, 3] = _room_for(seek["length"], allocate), seek["length"]
            # The picture is the same without its index, so a damaged one only costs time.
            spans[self._readers["seek"].read(seek, out, spans[:, 2]), 3] = 0
        return spans


def _room_for(lengths: np.ndarray, allocate: Allocate) -> tuple[np.ndarray, memoryview]:
    stops = np.cumsum(lengths, dtype=np.int64)
    start, out = allocate(int(stops[-1]))
    return start + stops - lengths, out
