"""Putting a part's values into its batch, or into each of the batches that it was coalesced from."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from feedline.protocol import segments
from feedline_daemon.ipc import slot_layout
from feedline_daemon.ipc.messages import Destination
from feedline_daemon.ipc.shared_memory import PrivateMemory
from feedline_daemon.ipc.slot_layout import SlotLayout

from .resources import Resources

# A call of the renderer for each coalesced batch costs about as much as copying this.
_LEAST_PIECE_BYTES = 256 << 10


class PartWriter:
    """Fill `arrays`, which are the part's own rows, and then call `finish`."""

    def __init__(
        self, destination: Destination, samples: int, layout: SlotLayout, resources: Resources
    ) -> None:
        self._batches = [(resources.memory(slot), count) for slot, count in destination.batches]
        self._layout, self._max_bytes = layout, destination.max_bytes
        slot, batch_samples = self._batches[0]
        for _, count in self._batches:
            slot_layout.check_size(slot_layout.place(layout, count)[1], self._max_bytes)
        self.arrays: dict[str, np.ndarray]
        if len(self._batches) > 1:
            self.arrays = slot_layout.views(PrivateMemory(), layout, samples, slice(None))
        else:
            rows = slice(destination.first_row, destination.first_row + samples)
            self.arrays = slot_layout.views(slot, layout, batch_samples, rows)
        self._to_copy = list(self.arrays) if len(self._batches) > 1 else []

    @functools.cached_property
    def _in_slots(self) -> list[dict[str, np.ndarray]]:
        return [slot_layout.views(slot, self._layout, count, slice(None)) for slot, count in self._batches]

    def pieces(self, names: Sequence[str]) -> list[dict[str, np.ndarray]]:
        """To be filled in place of these `arrays`: their rows, in runs. Large batches are spared a copy."""
        size = sum(self.arrays[name].nbytes for name in names)
        if not self._to_copy or size < len(self._batches) * _LEAST_PIECE_BYTES:
            return [self.arrays]
        self._to_copy = [name for name in self._to_copy if name not in names]
        return self._in_slots

    def place(self, dtype: np.dtype, shape: tuple[int, ...]) -> tuple[segments.Placed, np.ndarray]:
        """Room in the slot for one value of a list. Batches that have such values are never coalesced."""
        ((slot, count),) = self._batches
        size, arrays_size = math.prod(shape) * dtype.itemsize, slot_layout.place(self._layout, count)[1]
        offset = slot_layout.reserve(slot, arrays_size, size, self._max_bytes)
        placed = segments.Placed(dtype.str, shape, offset)
        # Such batches differ in size, so for hundreds of steps a slot keeps reaching new pages.
        return placed, placed.view(slot.populated(offset + size))

    def finish(self, lists: segments.Lists) -> list[tuple[int, int]]:
        """Returns the offset and size of each batch's segment, if there are lists."""
        placed, stop = [], 0
        for number, (slot, count) in enumerate(self._batches):
            start, stop = stop, stop + count
            for name in self._to_copy:
                self._in_slots[number][name][...] = self.arrays[name][start:stop]
            if lists:
                segment = segments.encode({name: values[start:stop] for name, values in lists.items()})
                arrays_size = slot_layout.place(self._layout, count)[1]
                placed.append(slot_layout.append_segment(slot, arrays_size, segment, self._max_bytes))
        return placed
