"""Reads records into shared memory: for a decoder, or straight into the batch where none is needed."""

import contextlib
from pathlib import Path

import msgspec

from feedline import DatasetError
from feedline._wire import Message

from ..store.dataset import Store
from ..store.manifest import Manifest
from ..store.opening import store_for
from . import layout
from .tasks import Known, batch_rows


def versions() -> dict[str, str]:
    return {}


def define_dataset(definition: Message, _: Known) -> Store:
    stamps = {name: tuple(stamp) for name, stamp in definition["stamps"].items()}
    described = msgspec.json.decode(definition["manifest"], type=Manifest)
    return store_for(Path(definition["directory"]), described, stamps)


class Stream:
    def __init__(self, definition: Message, known: Known) -> None:
        self._store: Store = known[definition["dataset"]]
        self._fields = [field for field in self._store.manifest.fields if field.name in definition["fields"]]
        self._layout = [
            (field.name, field.dtype, field.row_shape) for field in self._fields if field.is_regular
        ]

    def afterwards(self, task: Message) -> None:
        """Read ahead, once the answer is on its way. A fault shows when the record is really wanted."""
        if task["ahead"] is not None:
            with contextlib.suppress(DatasetError):
                self._store.advise(self._fields, task["ahead"])

    def run(self, task: Message, known: Known) -> Message:
        index, store = task["index"], self._store
        faults = {0: task["poison"]} if task["poison"] else store.known_faults(index)
        store.advise(self._fields, index)
        size = layout.place(self._layout, len(index))[1]

        def allocate(more: int) -> tuple[int, memoryview]:
            """Encoded images go after the arrays."""
            nonlocal size
            start, size = size, size + more
            return start, known[task["staging"]].view(size).data

        if task["staging"] is None:
            arrays = batch_rows(task, known, self._layout)
        else:
            arrays = layout.views(known[task["staging"]], self._layout, len(index), slice(None))
        lists, images = {}, {}
        for field in self._fields:
            if field.is_regular:
                store.read_array(field, index, arrays[field.name], faults)
            elif field.kind == "image" and not field.many:
                images[field.name] = store.read_images(field, index, allocate, faults)
            else:
                lists[field.name] = store.read_list(field, index, faults)
        return {
            "layout": self._layout,
            "lists": lists,
            "images": images,
            "size": size,
            "bad": list(faults.items()),
        }
