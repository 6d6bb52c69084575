"""Decodes and transforms staged records, straight into their rows of the batch."""

import functools
import math
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL

from feedline import UsageError
from feedline.protocol import segments
from feedline.protocol.code import Code, Function
from feedline_daemon.imaging.codecs import PIXEL_VERSION
from feedline_daemon.ipc import messages, slot_layout
from feedline_daemon.ipc.slot_layout import Array, SlotLayout
from feedline_daemon.store.in_place.seek_index import SeekWriters, usable_spans
from feedline_daemon.transform import user_code
from feedline_daemon.transform.encoded_images import EncodedImages
from feedline_daemon.transform.executor import Executor, Fields
from feedline_daemon.transform.image_fields import PlannedImages, write_images
from feedline_daemon.transform.planned import Planned
from feedline_daemon.transform.program import recompile
from feedline_daemon.transform.samples import FieldValues, RecordsError, Samples, nested

from .listed_images import listed_images, place_images
from .padding import pad_batch
from .part_writer import PartWriter
from .resources import Resources

cv2.setNumThreads(0)
# Once glibc has freed a block this large, it keeps smaller ones, so each image does not fault in new pages.
np.empty(8 << 20, np.uint8)

_MIXED_DEPTHS = "its masks have 8 and 16 bits, so save them alike, or pack them as masks"
_decode_contents = messages.decoder(messages.Contents)


class Decoder:
    """The decoder's work for one stream."""

    @staticmethod
    def versions() -> dict[str, str]:
        return {"pixels": str(PIXEL_VERSION), "OpenCV": cv2.__version__, "Pillow": PIL.__version__}

    def __init__(self, definition: messages.StreamDefinition, resources: Resources) -> None:
        def load(name: str) -> Function:
            return user_code.load_registered(
                name, definition.ops[name], list(map(os.fsdecode, definition.python_path))
            )

        @functools.cache
        def load_sent(name: str, file: str) -> Code:
            return user_code.load_sent(name, Path(os.fsdecode(definition.code_folder), file))

        self._resources, self._reserved = resources, set(definition.reserved)
        self._program = recompile(definition.program, load_sent)
        self._executor = Executor(self._program, load)
        self._seek_writers = SeekWriters()
        user_code.import_for(self._program.code_ops)

    def run(self, task: messages.Decode | messages.Mix | messages.Pad) -> messages.Answer:
        began = time.perf_counter()
        answer: messages.Answer
        if isinstance(task, messages.Pad):
            answer = pad_batch(task, self._resources.memory(task.slot), self._program.collation)
        else:
            answer = self._mix(task) if isinstance(task, messages.Mix) else self._decode(task)
        if isinstance(answer, messages.Done):
            answer.costs.seconds = time.perf_counter() - began
        return answer

    def _mix(self, task: messages.Mix) -> messages.Done:
        assert self._program.batch_stage is not None
        if len(task.bad_rows) < task.samples:
            arrays = slot_layout.views(
                self._resources.memory(task.slot), task.layout, task.samples, slice(None)
            )
            self._program.batch_stage.run(arrays, task.own_rows, task.bad_rows, task.key)
        return messages.Done()

    def _decode(self, task: messages.Decode) -> messages.Answer:
        staged: messages.Contents = _decode_contents(task.contents)
        data = self._resources.memory(task.staging).view(staged.size)
        samples, fields = self._staged_fields(task, staged, data)
        fields = self._executor.run(
            fields, samples, task.keys, task.destination.max_bytes * len(task.destination.batches)
        )
        for spans in staged.images.values():
            self._seek_writers.keep(data.data, spans, samples.new_indexes.of(data))
        if taken := self._reserved.intersection(fields):
            raise UsageError(
                f"the sampler adds a field {min(taken)!r}; leave yours out with fields=, or rename it"
            )
        listed = listed_images(fields, self._program.collation)
        others = {name: field for name, field in fields.items() if name not in listed}
        lists = {name: nested(f.values, f.axes) for name, f in others.items() if isinstance(f.values, list)}
        good = samples.good_rows(len(samples))
        if not len(good) and task.layout is not None:
            writer = PartWriter(task.destination, len(samples), task.layout, self._resources)
            lists |= place_images(listed, samples, writer)
            return messages.Done(bad=samples.bad, segments=writer.finish(lists))
        if not len(good) and not task.last_chance:  # a bad sample cannot tell the batch's shapes
            return messages.Postponed() if lists or listed else messages.Done(bad=samples.bad)
        own, first = _layout_of(others), int(samples.index[good[0] if len(good) else 0].flat[0])
        layout, exemplar = (own, first) if task.layout is None else (task.layout, task.exemplar)
        names = list(fields) if task.layout is None else task.fields
        if fields.keys() != set(names) or _without_images(own, fields) != _without_images(layout, fields):
            hint = _MIXED_DEPTHS if self._differ_in_depth(own, layout) else "are its images resized?"
            raise RecordsError(
                f"all samples of a batch need the same fields, types and shapes; {hint}",
                [(exemplar, f"has {_described(names, layout)}"), (first, f"has {_described(fields, own)}")],
            )
        writer = PartWriter(task.destination, len(samples), layout, self._resources)
        _write_arrays(fields, writer, exemplar)
        lists |= place_images(listed, samples, writer)
        misses = {cause: (len(records), min(records)) for cause, records in samples.misses.items()}
        costs = messages.Costs(misses, python_seconds=dict(samples.python_seconds))
        return messages.Done(layout, list(fields), exemplar, samples.bad, writer.finish(lists), costs)

    def _differ_in_depth(self, one: SlotLayout, other: SlotLayout) -> bool:
        sources = [(self._program.collation.source(array.name), array) for array in (*one, *other)]
        masks = {(array.name, array.dtype) for source, array in sources if source and source.role == "mask"}
        return len(masks) > len(dict(masks))

    def _staged_fields(
        self, task: messages.Decode, staged: messages.Contents, data: np.ndarray
    ) -> tuple[Samples, Fields]:
        staging = self._resources.memory(task.staging)
        samples = Samples(task.index, self._program.picks, staged.bad)
        samples.bucket = task.bucket
        values: dict[str, Any] = {
            name: EncodedImages(data, usable_spans(spans)) for name, spans in staged.images.items()
        }
        values |= segments.decode(data[staged.segment_start :])
        for name, array in slot_layout.views(staging, staged.layout, len(samples), slice(None)).items():
            values[name] = array.reshape(
                len(samples.records(name)), *array.shape[1 + len(samples.axes(name)) :]
            )
        return samples, {
            name: FieldValues(
                values[name],
                samples.axes(name),
                samples.records(name),
                samples.of_field(name, task.keys).ravel(),
            )
            for name in (field.name for field in self._program.fields)
        }


def _write_arrays(fields: Fields, writer: PartWriter, exemplar: int) -> None:
    def flat(name: str, out: np.ndarray) -> np.ndarray:
        axes = 1 + len(fields[name].axes)
        return out.reshape(math.prod(out.shape[:axes]), *out.shape[axes:])

    values = {name: fields[name].values for name in writer.arrays}
    images = [name for name, each in values.items() if isinstance(each, PlannedImages)]
    pieces = writer.pieces(images)
    write_images([(values[name], [flat(name, each[name]) for each in pieces]) for name in images], exemplar)
    for name, each in values.items():
        if not isinstance(each, Planned):
            flat(name, writer.arrays[name])[...] = each
        elif name not in images:
            each.write(flat(name, writer.arrays[name]), exemplar)


def _layout_of(fields: Fields) -> SlotLayout:
    layout = []
    for name, field in fields.items():
        if isinstance(field.values, Planned):
            shape = field.values.row_shape()
            layout.append(Array(name, field.values.dtype.str, (*field.axes, *shape)))
        elif isinstance(field.values, np.ndarray):
            layout.append(Array(name, field.values.dtype.str, (*field.axes, *field.values.shape[1:])))
    return layout


def _without_images(layout: SlotLayout, fields: Fields) -> dict[str, Array]:
    """Images of unequal size get a message of their own when they are written."""
    images = {name for name, field in fields.items() if isinstance(field.values, Planned)}
    return {
        array.name: array._replace(shape=(0,) * len(array.shape)) if array.name in images else array
        for array in layout
    }


def _described(names: Iterable[str], layout: SlotLayout) -> str:
    arrays = {array.name: repr(array) for array in layout}
    return ", ".join(arrays.get(name, name) for name in names)
