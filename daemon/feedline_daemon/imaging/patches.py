"""Boxes to overwrite, in uint8 pixels or in finished floats."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .draws import normal_quantiles, words


@dataclass
class Patch:
    """One box in each image, as (y, x). `value` is an RGB colour, or "random" for noise from `keys`."""

    corners: np.ndarray
    sizes: np.ndarray
    value: float | Sequence[float] | str
    keys: np.ndarray

    @property
    def rows(self) -> np.ndarray:
        """Which images have a box that is not empty."""
        return np.asarray((self.sizes > 0).all(axis=1))

    def flip(self, flips: np.ndarray, image_sizes: np.ndarray) -> None:
        self.corners = np.where(flips, image_sizes - self.corners - self.sizes, self.corners)

    def paint(self, row: int, pixels: np.ndarray) -> np.ndarray:
        """Overwrite the box in HWC pixels, which are RGB or gray."""
        (y, x), (height, width) = self.corners[row].tolist(), self.sizes[row].tolist()
        box = pixels[y : y + height, x : x + width]
        if not isinstance(self.value, str):
            # A whole line at a time is many times faster than a pixel at a time.
            box[:] = np.tile(np.asarray(self.value, box.dtype)[: box.shape[2]], (width, 1))
        elif box.dtype == np.uint8:
            box[:] = words(self.keys[row], box.shape) >> 8
        else:
            box[:] = normal_quantiles().take(words(self.keys[row], box.shape))
        return pixels
