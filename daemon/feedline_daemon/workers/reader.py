"""Reads records into shared memory: for a decoder, or straight into the batch where none is needed."""

import contextlib

import msgspec
import numpy as np

from feedline import DatasetError
from feedline.protocol import segments
from feedline_daemon.ipc import messages, slot_layout
from feedline_daemon.ipc.shared_memory import SharedMemory
from feedline_daemon.store.io import mappings
from feedline_daemon.store.io.byte_source import Pending
from feedline_daemon.store.references import reopen
from feedline_daemon.store.schema import Field
from feedline_daemon.transform.samples import Samples, nested

from .part_writer import PartWriter
from .resources import Resources


class _Staging:
    """It holds the arrays, then the encoded images, then one segment."""

    def __init__(self, memory: SharedMemory, size: int, samples: Samples) -> None:
        self._memory, self.size, self._samples = memory, size, samples

    def allocate(self, more: int) -> tuple[int, memoryview]:
        self._samples.hold(more)
        start, self.size = self.size, self.size + more
        return start, self._memory.view(self.size).data


class Reader:
    """The reader's work for one stream."""

    @staticmethod
    def versions() -> dict[str, str]:
        return {}

    def __init__(self, definition: messages.StreamDefinition, resources: Resources) -> None:
        mappings.allow()
        self._resources = resources
        self._store = resources.built(definition.dataset, lambda each: reopen(each.reference, waits=False))
        self._fields, self._picks = msgspec.msgpack.decode(
            definition.reads, type=tuple[tuple[Field, ...], dict[str, int]]
        )

    def run(self, task: messages.Read) -> messages.Answer:
        try:
            answer = self._read_part(task)
        except Pending as pending:
            answer = messages.Deferred(pending.ticket)
        # Before the answer, so that a crash or a stall here is laid to this task and not to the next.
        if task.ahead is not None:
            with contextlib.suppress(DatasetError):  # it shows when the record is really wanted
                self._store.advise(self._fields, task.ahead.ravel())
        return answer

    def _read_part(self, task: messages.Read) -> messages.Answer:
        samples, fields = Samples(task.index, self._picks), self._fields
        records = samples.index.ravel()
        samples.note(
            records, {0: task.fatal_fault} if task.fatal_fault else self._store.known_faults(records)
        )
        layout = [
            slot_layout.Array(field.name, str(field.dtype), (*samples.axes(field.name), *field.row_shape))
            for field in fields
            if field.is_regular
        ]
        if task.staging is not None:
            return self._stage(samples, layout, self._resources.memory(task.staging))
        writer = PartWriter(task.destination, len(samples), layout, self._resources)
        lists = self._read(samples, writer.arrays, None)[0]
        placed = writer.finish({name: nested(values, samples.axes(name)) for name, values in lists.items()})
        return messages.Done(layout, [field.name for field in fields], bad=samples.bad, segments=placed)

    def _stage(
        self, samples: Samples, layout: slot_layout.SlotLayout, memory: SharedMemory
    ) -> messages.Staged:
        staging = _Staging(memory, slot_layout.place(layout, len(samples))[1], samples)
        lists, images = self._read(
            samples, slot_layout.views(memory, layout, len(samples), slice(None)), staging
        )
        segment = segments.encode(lists)
        start, data = staging.allocate(len(segment))
        data[start:] = segment
        contents = messages.Contents(layout, images, start, staging.size, samples.bad)
        return messages.Staged(messages.encode(contents), staging.size)

    def _read(
        self, samples: Samples, arrays: dict[str, np.ndarray], staging: _Staging | None
    ) -> tuple[segments.Lists, dict[str, np.ndarray]]:
        """Fills `arrays`, and returns the lists and the spans of the images."""
        lists, images = {}, {}
        for field in self._fields:
            records = samples.records(field.name)
            faults = dict.fromkeys(samples.bad_rows(len(records)), "")
            if field.is_regular:
                out = arrays[field.name].reshape(len(records), *field.row_shape)
                if staging or field.storage != "cells":
                    self._store.read_array(field, records, out, faults)
                else:  # a read that is stuck in the kernel outlives its process, and must not land in a slot
                    self._store.read_array(field, records, own := np.empty_like(out), faults)
                    out[...] = own
            elif staging and field.kind == "image" and not field.many:
                images[field.name] = self._store.read_images(field, records, staging.allocate, faults)
            else:
                lists[field.name] = self._store.read_list(field, records, faults)
            samples.note(records, faults)
        return lists, images
