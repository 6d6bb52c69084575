"""Where a batch lies in its slot: the arrays, and after them a segment for each part that has lists."""

import math
from typing import NamedTuple

import numpy as np

from feedline import UsageError

from .shared_memory import PrivateMemory, SharedMemory

_ALIGNMENT = 64


class Array(NamedTuple):
    name: str
    dtype: str
    # Of one sample.
    shape: tuple[int, ...]

    def __repr__(self) -> str:
        return f"{self.name}: {np.dtype(self.dtype)}{list(self.shape)}"


SlotLayout = list[Array]


def aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def place(layout: SlotLayout, samples: int) -> tuple[list[tuple[str, str, list[int], int]], int]:
    """Each array's name, dtype, whole shape and offset, and the bytes of them all."""
    placed, size = [], 0
    for name, dtype, shape in layout:
        placed.append((name, dtype, [samples, *shape], size))
        size += aligned(samples * math.prod(shape) * np.dtype(dtype).itemsize)
    return placed, max(size, _ALIGNMENT)


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise UsageError(
            f"one batch would take {size:,} bytes, and this daemon has room for {limit:,}; lower batch_size, "
            "resize the images, or raise the daemon's memory limits"
        )


def views(
    memory: SharedMemory | PrivateMemory, layout: SlotLayout, samples: int, rows: slice
) -> dict[str, np.ndarray]:
    """These rows of each array."""
    placed, size = place(layout, samples)
    data = memory.view(size)
    return {name: np.ndarray(shape, dtype, data, offset)[rows] for name, dtype, shape, offset in placed}


def reserve(slot: SharedMemory, arrays_size: int, size: int, limit: int) -> int:
    """The aligned offset of that much room after the arrays."""
    offset = aligned(arrays_size + slot.reserve(size + _ALIGNMENT))
    check_size(offset + size, limit)
    return offset


def append_segment(slot: SharedMemory, arrays_size: int, segment: bytes, limit: int) -> tuple[int, int]:
    """Returns its offset and size."""
    offset = arrays_size + slot.reserve(len(segment))
    check_size(offset + len(segment), limit)
    slot.view(offset + len(segment))[offset:] = np.frombuffer(segment, np.uint8)
    return offset, len(segment)
