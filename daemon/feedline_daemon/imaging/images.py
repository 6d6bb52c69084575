"""A batch of images whose ops are recorded, and folded where they can be, but not yet run."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from feedline._errors import UsageError

from .geometry import BLACK, Fill, Geometry
from .patches import Patch
from .sources import Sources

# Takes a row number and that image's HWC RGB pixels, which it may change; returns its new pixels.
Edit = Callable[[int, np.ndarray], np.ndarray]


class Unfit(UsageError):
    """An op cannot apply to the image in `row`."""

    def __init__(self, message: str, row: int) -> None:
        super().__init__(message)
        self.row = row


@dataclass
class Stage:
    """One pass of the kernel, after an edit of the previous stage's pixels in the `edited` rows."""

    geometry: Geometry
    edited: np.ndarray
    edit: Edit | None = None


class Images:
    """What ops work on. Sizes and corners are (y, x), one pair for all images or one for each."""

    def __init__(self, sources: Sources, max_pixels: int) -> None:
        self.sources = sources
        self._chosen = np.ones(len(sources.sizes), bool)
        self.stages = [Stage(Geometry(sources.sizes), ~self._chosen)]
        self.normalized = False
        self.patches: list[Patch] = []  # painted over the finished floats
        self._max_pixels = max_pixels
        self.flip(sources.flips)

    @property
    def sizes(self) -> np.ndarray:
        return self._geometry.size

    @contextlib.contextmanager
    def only(self, rows: np.ndarray) -> Iterator[None]:
        """Within this block, ops leave alone the images that are not marked in `rows`."""
        outer, self._chosen = self._chosen, self._chosen & rows
        try:
            yield
        finally:
            self._chosen = outer

    def flip(self, flips: np.ndarray) -> None:
        flips = flips & self._chosen[:, None]
        self._geometry.flip(flips)
        for patch in self.patches:
            patch.flip(flips, self.sizes)

    def crop(self, corner: ArrayLike, size: ArrayLike, fill: Fill = BLACK) -> None:
        """Crop, with `fill` wherever the crop leaves the image."""
        corners, sizes = np.multiply(corner, self._chosen[:, None], order="F"), self._checked(size)
        if not self._geometry.crop(corners, sizes, fill):
            self._next_stage().crop(corners, sizes, fill)

    def resize(self, size: ArrayLike) -> None:
        sizes = self._checked(size)
        if (sizes != self.sizes).any() and not self._geometry.resize(sizes):
            self._next_stage().resize(sizes)

    def edit(self, edit: Edit, size: ArrayLike | None = None) -> None:
        """Replace each image's pixels by what `edit` returns, which has `size` if that changes."""
        if self._chosen.any():
            sizes = self.sizes if size is None else self._checked(size)
            self.stages.append(Stage(Geometry(sizes), self._chosen, edit))

    def erase(self, patch: Patch) -> None:
        patch.sizes = patch.sizes * self._chosen[:, None]
        if self.normalized:
            self.patches.append(patch)
            return
        with self.only(patch.rows):
            self.edit(patch.paint)

    def refuse(self, unfit: np.ndarray, explain: Callable[[int], str]) -> None:
        """Raise Unfit for the first of the marked rows that has not already failed."""
        for row in np.flatnonzero(unfit & self._chosen).tolist():
            if row not in self.sources.failed:
                raise Unfit(explain(row), row)

    @property
    def _geometry(self) -> Geometry:
        return self.stages[-1].geometry

    def _next_stage(self) -> Geometry:
        self.stages.append(Stage(Geometry(self.sizes), np.zeros_like(self._chosen)))
        return self._geometry

    def _checked(self, size: ArrayLike) -> np.ndarray:
        sizes = self.sizes.copy("F")
        np.copyto(sizes, size, where=self._chosen[:, None])
        self.refuse(
            sizes.prod(axis=1, dtype=np.float64) > self._max_pixels,
            lambda row: (
                f"an image of {format_size(self.sizes[row])} pixels would become {format_size(sizes[row])}, "
                f"past max_pixels={self._max_pixels}; ask for a smaller size, or give Resize a max_size"
            ),
        )
        return sizes


def format_size(size: ArrayLike) -> str:
    return " x ".join(map(str, np.asarray(size).tolist()))
