"""Image cells in one buffer, as the kernel takes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from feedline_daemon.common import raw_image


@dataclass(frozen=True)
class EncodedImages:
    data: np.ndarray
    # For each image, the offset and length of its cell and of its seek index.
    spans: np.ndarray

    def cells(self) -> list[memoryview]:
        return [self.data.data[start : start + length] for start, length in self.spans[:, :2].tolist()]

    def take(self, rows: np.ndarray) -> "EncodedImages":
        return EncodedImages(self.data, self.spans[rows])

    @classmethod
    def of_cells(cls, cells: Sequence[bytes]) -> Self:
        spans = np.zeros((len(cells), 4), np.int64)
        spans[:, 1] = list(map(len, cells))
        spans[:, 0] = np.cumsum(spans[:, 1]) - spans[:, 1]
        return cls(np.frombuffer(b"".join([*cells, b"\0"]), np.uint8), spans)

    @classmethod
    def of_pixels(cls, images: Sequence[np.ndarray | None]) -> Self:
        return cls.of_cells([b"" if image is None else raw_image.encode(image) for image in images])
