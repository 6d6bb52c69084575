"""The last stage of a batch with collate="pad". Only then is the size of its largest image known."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from feedline import UsageError
from feedline.protocol import segments
from feedline_daemon.ipc import messages, slot_layout
from feedline_daemon.ipc.shared_memory import SharedMemory
from feedline_daemon.ipc.slot_layout import Array
from feedline_daemon.store.schema import Field
from feedline_daemon.transform.collation import SIZE, Collation
from feedline_daemon.transform.samples import nested


@dataclass
class _Padded:
    """One field's values, flat. Those of bad samples are None."""

    values: list[np.ndarray | None]
    # Between the batch's axis and a value's own.
    axes: tuple[int, ...]
    dtype: np.dtype
    largest: tuple[int, ...]
    source: Field
    fill: np.ndarray

    @classmethod
    def of(cls, name: str, rows: list[Any], bad_rows: set[int], collation: Collation) -> Self:
        source = collation.source(name)
        assert source is not None
        good = [row for number, row in enumerate(rows) if number not in bad_rows]
        good = good or [row for row in rows if row is not None]
        axes, inner = [], good[0]
        while isinstance(inner, list):
            axes.append(len(inner))
            inner = inner[0]
        arrays = _flat(good)
        if len({each.ndim for each in arrays}) > 1 and len(bad_rows) < len(rows):
            raise UsageError(f"to be padded, all values of {name!r} need one number of axes")
        fill = collation.mask_fill if source.role == "mask" else 0
        dtype = np.result_type(*{each.dtype for each in arrays})
        if dtype == np.uint8 and fill > np.iinfo(np.uint8).max:
            dtype = np.dtype(np.uint16)
        largest = tuple(map(max, zip(*(each.shape for each in arrays), strict=False)))
        absent = [None] * math.prod(axes)
        values = _flat([absent if number in bad_rows else row for number, row in enumerate(rows)])
        return cls(values, tuple(axes), dtype, largest, source, np.array(fill).astype(dtype))

    def shape_of(self, value: np.ndarray | None) -> tuple[int, ...]:
        """Once it is padded. Instance masks keep their number."""
        if not self.source.is_instances:
            return self.largest
        return (0 if value is None else len(value), *self.largest[1:])

    def sizes(self, axes: slice) -> np.ndarray:
        sizes = [(0, 0) if value is None else value.shape[axes] for value in self.values]
        return np.array(sizes, np.int64).reshape(-1, *self.axes, 2)

    def write(self, value: np.ndarray | None, out: np.ndarray) -> None:
        """Each element once, since the slot's pages hold an earlier batch."""
        if value is None:
            out[...] = self.fill
            return
        inside = tuple(slice(length) for length in value.shape)
        out[inside] = value
        for axis, length in enumerate(value.shape):
            out[(*inside[:axis], slice(length, None))] = self.fill


def _flat(values: list[Any]) -> list[Any]:
    return [leaf for value in values for leaf in (_flat(value) if isinstance(value, list) else [value])]


def _size_fields(padded: dict[str, _Padded], collation: Collation) -> dict[str, np.ndarray]:
    """The main image's, and "NAME.size" for any other, whose size may have nothing to do with that."""
    shaped = [
        name for name, field in padded.items() if len(field.largest[collation.size_axes(field.source)]) == 2
    ]
    names = [name for name in shaped if padded[name].source.role is None] or shaped[:1]
    names.sort(key=lambda name: padded[name].source != collation.annotated)
    return {
        f"{name}.{SIZE}" if number else SIZE: padded[name].sizes(collation.size_axes(padded[name].source))
        for number, name in enumerate(names)
    }


def pad_batch(task: messages.Pad, slot: SharedMemory, collation: Collation) -> messages.Padded:
    lists = segments.joined(slot.view(task.size), task.segments, task.samples)
    padded = {
        name: _Padded.of(name, lists.pop(name), set(task.bad_rows), collation)
        for name in task.fields
        if name in lists and collation.source(name)
    }
    sizes = _size_fields(padded, collation)
    if taken := sizes.keys() & task.fields:
        raise UsageError(f'collate="pad" adds a field {min(taken)!r}; give yours another name')
    copied = slot_layout.views(slot, task.layout, task.samples, slice(None)) | sizes
    layout = [Array(name, array.dtype.str, array.shape[1:]) for name, array in copied.items()]
    layout += [
        Array(name, field.dtype.str, (*field.axes, *field.largest))
        for name, field in padded.items()
        if not field.source.is_instances
    ]
    arrays, end = slot_layout.place(layout, task.samples)
    places = {name: segments.Placed(dtype, shape, offset) for name, dtype, shape, offset in arrays}
    lists = {name: values for name, values in lists.items() if name in task.fields}
    instances: dict[str, list[segments.Placed]] = {}
    for name, field in padded.items():
        if field.source.is_instances:
            instances[name] = []
            for shape in map(field.shape_of, field.values):
                instances[name].append(segments.Placed(field.dtype.str, shape, end))
                end += slot_layout.aligned(math.prod(shape) * field.dtype.itemsize)
            lists[name] = list(nested(instances[name], field.axes))
    segment, start = segments.encode(lists), slot_layout.aligned(task.size)
    slot_layout.check_size(start + end + len(segment), task.max_bytes)
    payload = slot.view(start + end + len(segment))[start:]
    payload[end:] = np.frombuffer(segment, np.uint8)
    for name, array in copied.items():
        places[name].view(payload)[...] = array
    for name, field in padded.items():
        if name in instances:
            outs = [placed.view(payload) for placed in instances[name]]
        else:
            whole = places[name].view(payload).reshape(len(field.values), *field.largest)
            outs = [whole[row, ...] for row in range(len(whole))]
        for value, out in zip(field.values, outs, strict=True):
            field.write(value, out)
    return messages.Padded(layout, [*task.fields, *sizes], segments=[(end, len(segment))], start=start)
