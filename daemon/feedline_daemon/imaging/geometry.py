"""Crops, one resize and flips, folded into what the kernel does in a single pass."""

import numpy as np

Fill = tuple[int, ...]
BLACK: Fill = (0, 0, 0)


class Geometry:
    """For each image: cut a box from the source, resize it, take a window of that, then flip.

    Every array is [n, 2], in (y, x) order. Where the window leaves the resized box it shows `fill`.
    `crop` and `resize` return False, and change nothing, if the result would not have this form.
    """

    def __init__(self, sizes: np.ndarray) -> None:
        self._source_size = self.box_size = self.resized_size = self.size = sizes
        self.box_corner = self.window_corner = np.zeros_like(sizes)
        self.flips = np.zeros_like(sizes, bool)
        self.fill = BLACK

    def flip(self, flips: np.ndarray) -> None:
        self.flips = self.flips ^ flips

    def crop(self, corner: np.ndarray, size: np.ndarray, fill: Fill) -> bool:
        corner = np.where(self.flips, self.size - corner - size, corner)
        before, after = corner < 0, corner + size > self.size
        if before.any() or after.any():
            hidden_before = self.window_corner > 0
            hidden_after = self.window_corner + self.size < self.resized_size
            uncovers_pixels = (before & hidden_before).any() or (after & hidden_after).any()
            if uncovers_pixels or (fill != self.fill and self._shows_fill()):
                return False
            self.fill = fill
        self.window_corner, self.size = self.window_corner + corner, size
        return True

    def resize(self, size: np.ndarray) -> bool:
        if (self.resized_size != self.box_size).any() or self._shows_fill():
            return False
        # The window becomes the box, so that the filter stops at the edge of an earlier crop.
        self.box_corner, self.box_size = self.box_corner + self.window_corner, self.size
        self.window_corner = np.zeros_like(self.window_corner)
        self.resized_size = self.size = size
        return True

    def only_flips(self) -> np.ndarray:
        """Which images are neither cropped, padded nor resized."""
        whole = (self.box_size == self._source_size) & (self.resized_size == self._source_size)
        return np.asarray((whole & (self.size == self._source_size) & (self.window_corner == 0)).all(axis=1))

    def describe(self, jobs: np.ndarray) -> None:
        """Write the geometry into the kernel's jobs, one for each image."""
        jobs["box_y"], jobs["box_x"] = self.box_corner.T
        jobs["box_height"], jobs["box_width"] = self.box_size.T
        jobs["resized_height"], jobs["resized_width"] = self.resized_size.T
        jobs["window_y"], jobs["window_x"] = self.window_corner.T
        jobs["window_height"], jobs["window_width"] = self.size.T
        jobs["flip_y"], jobs["flip_x"] = self.flips.T
        jobs["fill"] = self.fill

    def _shows_fill(self) -> bool:
        return bool(((self.window_corner < 0) | (self.window_corner + self.size > self.resized_size)).any())
