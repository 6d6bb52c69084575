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
from .samples import Samples, nested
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
        by_name = {field.name: field for field in self._store.manifest.fields}
        self._names, self._picks = definition["fields"], definition["picks"]
        self._fields = [by_name[name] for name in self._names]

    def afterwards(self, task: Message) -> None:
        """Read ahead, once the answer is on its way. A fault shows when the record is really wanted."""
        if task["ahead"] is not None:
            with contextlib.suppress(DatasetError):
                self._store.advise(self._fields, task["ahead"].ravel())

    def run(self, task: Message, known: Known) -> Message:
        store, samples = self._store, Samples(task["index"], self._picks)
        everything = samples.index.ravel()
        samples.note(everything, {0: task["poison"]} if task["poison"] else store.known_faults(everything))
        regular = [
            (f.name, f.dtype, (*samples.axes(f.name), *f.row_shape)) for f in self._fields if f.is_regular
        ]
        size = layout.place(regular, len(samples))[1]

        def allocate(more: int) -> tuple[int, memoryview]:
            """Encoded images go after the arrays."""
            nonlocal size
            start, size = size, size + more
            return start, known[task["staging"]].view(size).data

        is_direct = task["staging"] is None
        if is_direct:
            arrays = batch_rows(task, known, regular)
        else:
            arrays = layout.views(known[task["staging"]], regular, len(samples), slice(None))
        lists, images = {}, {}
        for field in self._fields:
            records = samples.records(field.name)
            faults = dict.fromkeys(samples.bad_rows(len(records)), "")
            if field.is_regular:
                store.read_array(
                    field, records, arrays[field.name].reshape(len(records), *field.row_shape), faults
                )
            elif field.kind == "image" and not field.many:
                images[field.name] = store.read_images(field, records, allocate, faults)
            else:
                values = store.read_list(field, records, faults)
                lists[field.name] = nested(values, samples.axes(field.name)) if is_direct else values
            samples.note(records, faults)
        answer = {"fields": self._names, "layout": regular, "lists": lists, "bad": samples.report()}
        return answer | {"images": images, "size": size}
