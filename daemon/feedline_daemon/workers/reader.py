"""Reads records into shared memory: for a decoder, or straight into the batch where none is needed."""

import contextlib
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from feedline import DatasetError
from feedline._wire import Message

from ..store.dataset import Store
from ..store.fields import Field
from ..store.manifest import Manifest
from . import layout
from .tasks import Known, batch_rows

_DAMAGED = "fails its checksum"


def versions() -> dict[str, str]:
    return {}


def define_dataset(definition: Message, _: Known) -> Store:
    stamps = {name: tuple(stamp) for name, stamp in definition["stamps"].items()}
    return Store(
        Path(definition["directory"]), msgspec.json.decode(definition["manifest"], type=Manifest), stamps
    )


class Stream:
    def __init__(self, definition: Message, known: Known) -> None:
        self._store: Store = known[definition["dataset"]]
        self._fields = [field for field in self._store.manifest.fields if field.name in definition["fields"]]
        self._regular = [field for field in self._fields if field.is_regular]
        self._layout = [(field.name, field.dtype, field.row_shape) for field in self._regular]

    def _locate(self, index: np.ndarray) -> dict[str, np.ndarray]:
        """For each field in the shards, [records, 1] locations; an image has its seek index's as well."""
        located = {}
        for field in self._fields:
            if field.storage == "cells":
                roles = ("cells", "seek") if field.kind == "image" and not field.many else ("cells",)
                located[field.name] = np.stack(
                    [self._store.locations(field, index, role) for role in roles], 1
                )
        return located

    def _advise(self, located: dict[str, np.ndarray]) -> None:
        if located:
            self._store.cells.advise(np.concatenate([cells.ravel() for cells in located.values()]))

    def afterwards(self, task: Message) -> None:
        """Read ahead, once the answer is on its way. A fault shows when the record is really wanted."""
        if task["ahead"] is not None:
            with contextlib.suppress(DatasetError):
                self._advise(self._locate(task["ahead"]))

    def run(self, task: Message, known: Known) -> Message:
        index = task["index"]
        located = self._locate(index)
        bad: dict[int, str] = {}
        if task["poison"]:
            bad[0] = task["poison"]
            for cells in located.values():
                cells["length"] = 0
        self._advise(located)
        images: dict[str, np.ndarray] = {}
        if task["staging"] is None:
            size, arrays = 0, batch_rows(task, known, self._layout)
        else:
            size = self._stage_images(known[task["staging"]], located, len(index), images, bad)
            arrays = layout.views(known[task["staging"]], self._layout, len(index), slice(None))
        lists = {}
        for field in self._fields:
            if field.storage == "rows":
                self._store.rows(field, index, arrays[field.name])
            elif field.storage == "spans":
                lists[field.name] = self._store.spans(field, index)
            elif field.is_regular:
                out, starts = arrays[field.name].view(np.uint8), np.arange(len(index)) * field.row_bytes
                damaged = self._store.cells.read(located[field.name][:, 0], out.reshape(-1).data, starts)
                bad |= dict.fromkeys(damaged, _DAMAGED)
            elif field.name not in images:
                lists[field.name] = self._read_ragged(field, located[field.name][:, 0], bad)
        return {
            "layout": self._layout,
            "lists": lists,
            "images": images,
            "size": size,
            "bad": list(bad.items()),
        }

    def _stage_images(
        self,
        staging: Any,
        located: dict[str, np.ndarray],
        count: int,
        images: dict[str, np.ndarray],
        bad: dict,
    ) -> int:
        """Encoded images go after the arrays. Fills `images` with their spans; returns the bytes in use."""
        size = layout.place(self._layout, count)[1]
        for name, cells in located.items():
            if cells.shape[1] == 2:
                lengths = cells["length"].astype(np.int64)
                starts = size + np.cumsum(lengths).reshape(count, 2) - lengths
                size += int(lengths.sum())
                for cell in self._store.cells.read(cells.ravel(), staging.view(size).data, starts.ravel()):
                    bad[cell // 2] = _DAMAGED
                images[name] = np.stack([starts, lengths], axis=2).reshape(count, 4)
        return size

    def _read_ragged(self, field: Field, cells: np.ndarray, bad: dict[int, str]) -> list[Any]:
        stops = np.cumsum(cells["length"], dtype=np.int64)
        starts, data = stops - cells["length"], np.empty(stops[-1], np.uint8).data
        bad |= dict.fromkeys(self._store.cells.read(cells, data, starts), _DAMAGED)
        spans = enumerate(zip(starts.tolist(), stops.tolist(), strict=True))
        return [
            field.blank() if row in bad else field.decode(data[start:stop]) for row, (start, stop) in spans
        ]
