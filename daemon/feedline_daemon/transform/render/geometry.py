"""Crops, one resize and flips, folded into what the kernel does in a single pass."""

import numpy as np

from feedline_daemon.imaging.kernel import FILTERS

Fill = tuple[int, ...]
BLACK: Fill = (0, 0, 0)


class Geometry:
    """For each image: cut a box from the source, resize it, take a window of that, then flip.

    Sizes, corners and flips are [n, 2], in (y, x) order.
    Where the window leaves the resized box it shows `fill`.
    `crop` and `resize` return False, and change nothing, if the result would not have this form.
    """

    def __init__(self, sizes: np.ndarray) -> None:
        self._source_size = self.box_size = self.resized_size = self.size = sizes
        self.box_corner = self.window_corner = np.zeros_like(sizes)
        self.flips = np.zeros_like(sizes, bool)
        self.filters = np.zeros(len(sizes), np.uint8)  # positions in FILTERS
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
            if uncovers_pixels or (fill != self.fill and self._shows_fill().any()):
                return False
            self.fill = fill
        self.window_corner, self.size = self.window_corner + corner, size
        return True

    def resize(self, size: np.ndarray, filter_name: str = "bilinear") -> bool:
        """An image that has its `size` already stays as it is, and keeps its filter."""
        changes = (size != self.size).any(axis=1)
        free = ~((self.resized_size != self.box_size) | self._shows_fill()).any(axis=1)
        if filter_name == "box":  # a pixel on the edge of two boxes goes to the first, so a flip cannot wait
            free &= ~self.flips.any(axis=1)
        if (changes & ~free).any():
            return False
        # The window becomes the box, so that the filter stops at the edge of an earlier crop.
        rows = free[:, None]
        self.box_corner = self.box_corner + self.window_corner * rows
        self.window_corner = self.window_corner * ~rows
        self.box_size = np.where(rows, self.size, self.box_size)
        self.resized_size = np.where(rows, size, self.resized_size)
        self.filters = np.where(changes, FILTERS.index(filter_name), self.filters)
        self.size = size
        return True

    def trim_source(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In the marked rows, the source becomes only its part that is read. Gives that corner and size."""
        is_resized = (self.resized_size != self.box_size).any(axis=1, keepdims=True)
        start = np.where(is_resized, 0, np.maximum(self.window_corner, 0))
        end = np.where(is_resized, self.box_size, np.minimum(self.window_corner + self.size, self.box_size))
        trimmed = rows[:, None] & (start < end).all(axis=1, keepdims=True)
        corner = (self.box_corner + start) * trimmed
        self._source_size = np.where(trimmed, end - start, self._source_size)
        self.box_corner, self.window_corner = self.box_corner * ~trimmed, self.window_corner - start * trimmed
        self.box_size = np.where(trimmed, end - start, self.box_size)
        self.resized_size = np.where(is_resized, self.resized_size, self.box_size)
        return corner, self._source_size

    @property
    def boxes(self) -> np.ndarray:
        """[n, 4]: top, left, bottom and right in the source."""
        return np.hstack([self.box_corner, self.box_corner + self.box_size])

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
        jobs["filter"], jobs["fill"] = self.filters, self.fill

    def _shows_fill(self) -> np.ndarray:
        return (self.window_corner < 0) | (self.window_corner + self.size > self.resized_size)
