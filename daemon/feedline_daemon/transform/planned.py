"""A field of images or masks whose shapes are known, and whose pixels are made where they are wanted."""

import abc
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline_daemon.ipc.slot_layout import check_size

from .samples import RecordsError, Samples


class Planned(abc.ABC):
    dtype: np.dtype
    # Each row's height and width, and which axes of its shape those are.
    sizes: np.ndarray
    size_axes: tuple[int, int]
    # Whether rows differ in their first length too, so that they never share an array.
    is_ragged = False

    def __init__(self, records: np.ndarray, samples: Samples) -> None:
        self._records, self._samples = records, samples

    @abc.abstractmethod
    def shape_of(self, row: int) -> tuple[int, ...]: ...

    @abc.abstractmethod
    def write_each(self, outs: Sequence[np.ndarray | None]) -> None:
        """Each good row into its contiguous array, if it has one. Rows that turn out bad are noted."""

    def _good_rows(self) -> np.ndarray:
        return self._samples.good_rows(len(self._records))

    def row_shape(self) -> tuple[int, ...]:
        """That of the first good row."""
        return self.shape_of(good[0] if len(good := self._good_rows()) else 0)

    def check_shapes(self, shape: tuple[int, ...], exemplar: int) -> None:
        """That all good rows have the `shape` of the record `exemplar`."""
        if not len(good := self._good_rows()):
            return
        heights, widths = self.sizes.T.take(good, axis=1)
        differs = (heights != heights[0]) | (widths != widths[0])
        fits = self.shape_of(good[0]) == shape
        if differs.any() or not fits:
            row = good[differs.argmax() if fits else 0]
            raise unequal_sizes((exemplar, shape), (self._records[row], self.shape_of(row)))

    def write(self, out: np.ndarray, exemplar: int) -> None:
        self.check_shapes(out.shape[1:], exemplar)
        self.write_each(list(out))

    def rendered(self, max_bytes: int) -> np.ndarray:
        """In an array of its own, with zeros for bad samples."""
        shape = (len(self._records), *self.row_shape())
        check_size(np.float32().itemsize * math.prod(shape), max_bytes)
        pixels = np.zeros(shape, self.dtype)
        if len(good := self._good_rows()):
            self.write(pixels, self._records[good[0]])
        return pixels

    def each_image(self) -> list[Any]:
        """In any sizes; None for those of bad samples."""
        images: list[Any] = [None] * len(self._records)
        for row in self._good_rows().tolist():
            self._samples.hold(math.prod(shape := self.shape_of(row)) * self.dtype.itemsize)
            images[row] = np.empty(shape, self.dtype)
        self.write_each(images)
        for row in self._samples.bad_rows(len(images)):
            images[row] = None
        return images


def unequal_sizes(first: tuple[int, tuple[int, ...]], other: tuple[int, tuple[int, ...]]) -> RecordsError:
    """Of two records, each with its image's shape."""
    return RecordsError(
        "images of unequal size cannot share a batch; give them one size with a transform such as "
        "ops.Resize((224, 224)), ops.CenterCrop or ops.RandomResizedCrop, or pass "
        'collate="list" or collate="pad"',
        [(first[0], f"has the shape {first[1]}"), (other[0], f"has {other[1]}")],
    )
