"""The image ops between a stored image and its row of a batch, and what is known of that row."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from feedline.ops.base import Op, Size, size_after


@dataclass(frozen=True)
class Pipeline:
    """An op's draws are keyed by its position in `ops`."""

    ops: Sequence[Op]
    exif: bool
    max_pixels: int
    planar: bool = False
    color: str = "rgb"
    draft: bool = False

    @functools.cached_property
    def size(self) -> Size:
        return size_after(self.ops)

    @functools.cached_property
    def dtype(self) -> np.dtype:
        return np.dtype(next((op.float_type for op in self.ops if op.float_type), "uint8"))

    @functools.cached_property
    def result_color(self) -> str:
        return "gray" if any(op.leaves_one_channel for op in self.ops) else self.color

    def row_shape(self, size: Sequence[int]) -> tuple[int, int, int]:
        (height, width), channels = size, 1 if self.result_color == "gray" else 3
        return (channels, height, width) if self.planar else (height, width, channels)
