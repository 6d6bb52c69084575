"""Boxes to overwrite, in uint8 pixels or in finished floats."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..draws import normal_quantiles, words


@dataclass
class Patch:
    """One box in each image, as (y, x). `value` is an RGB colour, or names what to draw from `keys`.

    That is "random" for noise, or on floats "color" for one standard normal colour.
    """

    corners: np.ndarray
    sizes: np.ndarray
    value: float | Sequence[float] | str
    keys: np.ndarray
    # Whether uint8 noise is the same in all channels.
    is_gray: bool = False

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
            _fill(box, self.value)
        elif self.value == "color":
            _fill(box, normal_quantiles().take(words(self.keys[row], (3,))))
        elif box.dtype == np.uint8:
            box[:] = words(self.keys[row], (height, width, 1) if self.is_gray else box.shape) >> 8
        else:
            box[:] = normal_quantiles().take(words(self.keys[row], box.shape))
        return pixels


def _fill(box: np.ndarray, color: ArrayLike) -> None:
    """A whole line at a time is many times faster than a pixel at a time."""
    box[:] = np.tile(np.asarray(color, box.dtype)[: box.shape[2]], (box.shape[1], 1))
