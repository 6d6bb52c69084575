"""Where each array of a batch lies in its memory."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline import UsageError

from .memory import PrivateMemory, SharedMemory

_ALIGNMENT = 64

# For each array: its name, its dtype, and the shape of one sample.
Layout = Sequence[Sequence[Any]]


def place(layout: Layout, samples: int) -> tuple[list[tuple[str, str, list[int], int]], int]:
    """Each array's name, dtype, whole shape and offset, and the bytes of them all."""
    placed, size = [], 0
    for name, dtype, shape in layout:
        placed.append((name, dtype, [samples, *shape], size))
        size += -(-samples * math.prod(shape) * np.dtype(dtype).itemsize // _ALIGNMENT) * _ALIGNMENT
    return placed, max(size, _ALIGNMENT)


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise UsageError(
            f"one batch would take {size:,} bytes, and this daemon has room for {limit:,}; lower batch_size "
            "or prefetch, resize the images, or raise the daemon's memory limits"
        )


def views(
    memory: SharedMemory | PrivateMemory, layout: Layout, samples: int, rows: slice
) -> dict[str, np.ndarray]:
    """These rows of each array."""
    placed, size = place(layout, samples)
    data = memory.view(size)
    return {name: np.ndarray(shape, dtype, data, offset)[rows] for name, dtype, shape, offset in placed}
