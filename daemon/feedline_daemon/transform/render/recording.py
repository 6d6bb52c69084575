"""A batch of images whose ops are recorded, and folded where they can be, but not yet run."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from feedline.ops.fills import Fill
from feedline.protocol.errors import UsageError
from feedline_daemon.imaging.kernel import FILTERS

from ..pipeline import Pipeline
from ..samples import Samples
from .geometry import BLACK, Geometry
from .moves import Border, Crop, Flip, Move, Resize, transposition
from .patches import Patch
from .stored_images import StoredImages
from .warp import Warp

if TYPE_CHECKING:
    from .annotations import Annotations

# Takes a row number and that image's HWC RGB pixels, which it may change; returns its new pixels.
Edit = Callable[[int, np.ndarray], np.ndarray]


class Unfit(UsageError):
    """An op cannot apply to the image in `row`."""

    def __init__(self, message: str, row: int) -> None:
        super().__init__(message)
        self.row = row


@dataclass(frozen=True)
class Floats:
    """Each value becomes `value * scale + bias`, with both in RGB order."""

    scale: tuple[float, ...] = (1.0, 1.0, 1.0)
    bias: tuple[float, ...] = (0.0, 0.0, 0.0)
    standardized: bool = False


@dataclass
class Stage:
    """One pass of the kernel, after an edit of the previous stage's pixels in the `edited` rows."""

    geometry: Geometry
    edited: np.ndarray
    edit: Edit | None = None
    # The rows in which the edit changes each pixel by its own colour alone.
    pointwise: np.ndarray | None = None


class Recording:
    """What ops work on. Sizes and corners are (y, x), one pair for all images or one for each."""

    def __init__(self, stored: StoredImages, pipeline: Pipeline, samples: Samples) -> None:
        self.pipeline, self.samples = pipeline, samples
        # How many of the pipeline's ops are recorded whole.
        self.position = 0
        # What Python steps have made of these rows in the end. No later op touches them.
        self.finished: dict[int, Any] = {}
        self._chosen = np.ones(len(stored.sizes), bool)
        # The fields that follow these images, which get every move.
        self.annotations: Annotations | None = None
        self.start_from(stored)

    def start_from(self, stored: StoredImages) -> None:
        """Forget what is recorded, and go on from these images."""
        self.stored = stored
        self.stages = [Stage(Geometry(stored.sizes), np.zeros_like(self._chosen))]
        self._geometry.flip(stored.flips)
        self.floats: Floats | None = None
        self.patches: list[Patch] = []  # painted over the finished floats

    @property
    def chosen_rows(self) -> list[int]:
        return np.flatnonzero(self._chosen).tolist()

    def finish(self, row: int, value: Any) -> None:
        self.finished[row], self._chosen[row] = value, False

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
            if self.finished:
                outer[list(self.finished)] = False

    def leave_out(self, rows: np.ndarray) -> None:
        """No later op touches the marked rows."""
        self._chosen = self._chosen & ~rows

    def flip(self, flips: np.ndarray) -> None:
        flips = flips & self._chosen[:, None]
        self._record(Flip(flips.any(axis=1), self.sizes, self.sizes, flips))

    def transpose(self) -> None:
        self._record(transposition(self._chosen.copy(), self.sizes))

    def crop(self, corner: ArrayLike, size: ArrayLike, fill: Sequence[int] = BLACK) -> None:
        """Crop, with `fill` wherever the crop leaves the image."""
        corners = np.multiply(corner, self._chosen[:, None], order="F")
        self._record(Crop(self._chosen.copy(), self.sizes, self._checked(size), corners, as_fill(fill)))

    def border(self, margins: ArrayLike, size: ArrayLike, mode: str) -> None:
        """Pad to `size` with the image's own pixels. `margins` are those above and to the left."""
        margins = np.broadcast_to(margins, self.sizes.shape)
        self._record(Border(self._chosen.copy(), self.sizes, self._checked(size), margins, mode))

    def resize(self, size: ArrayLike, filter_name: str = "bilinear") -> None:
        sizes = self._checked(size)
        self._record(Resize((sizes != self.sizes).any(axis=1), self.sizes, sizes, filter_name))

    def warp(
        self, maps: np.ndarray, filter_name: str, fill: Sequence[int], expanded: ArrayLike | None = None
    ) -> None:
        """Through the maps of a Warp. The images keep their sizes, unless they get `expanded` ones."""
        expands = expanded is not None
        sizes = self.sizes if expanded is None else self._checked(expanded)
        self._record(Warp(self._chosen.copy(), self.sizes, sizes, maps, filter_name, as_fill(fill), expands))

    def follow(self, move: Move) -> None:
        """Make a move that was drawn for other images."""
        with self.only(move.rows):
            move = replace(move, rows=self._chosen, before=self.sizes, after=self._checked(move.after))
            if isinstance(move, Flip):
                move = replace(move, flips=move.flips & move.rows[:, None])
            elif isinstance(move, Crop):
                move = replace(move, corners=move.corners * move.rows[:, None])
            self._record(move)

    def edit(self, edit: Edit, warps: Iterable[Warp] = (), pointwise: np.ndarray | None = None) -> None:
        """Replace each image's pixels by what `edit` returns, in the same size.

        It must move no pixel, except by `warps`, which are only looked at if other fields follow.
        In the rows marked `pointwise`, it may get only the part of the image that a later crop keeps.
        """
        self._add_edit(edit, self._chosen, self.sizes, pointwise)
        if self.annotations:
            for warp in warps:
                self.annotations.move(replace(warp, rows=warp.rows & self._chosen))

    def _record(self, move: Move) -> None:
        if isinstance(move, Flip):
            self._geometry.flip(move.flips)
            for patch in self.patches:
                patch.flip(move.flips, self.sizes)
        elif isinstance(move, Crop):
            if not self._geometry.crop(move.corners, move.after, tuple(move.fill)):
                self._next_stage().crop(move.corners, move.after, tuple(move.fill))
        elif isinstance(move, Resize) and move.filter in FILTERS:
            if move.rows.any() and not self._geometry.resize(move.after, move.filter):
                self._next_stage().resize(move.after, move.filter)
        else:
            self._add_edit(move.pixels, move.rows, move.after)
        if self.annotations:
            self.annotations.move(move)

    def _add_edit(
        self, edit: Edit, rows: np.ndarray, sizes: np.ndarray, pointwise: np.ndarray | None = None
    ) -> None:
        assert self.floats is None, "an edit gets uint8 pixels, so its op's domain must be uint8"
        if rows.any():
            self.stages.append(Stage(Geometry(sizes), rows, edit, pointwise))

    def erase(self, patch: Patch) -> None:
        patch.sizes = patch.sizes * self._chosen[:, None]
        if self.floats:
            self.patches.append(patch)
            return
        with self.only(patch.rows):
            self.edit(patch.paint)

    def refuse(self, unfit: np.ndarray, explain: Callable[[int], str]) -> None:
        """Raise Unfit for the first of the marked rows that has not already failed."""
        for row in np.flatnonzero(unfit & self._chosen).tolist():
            if row not in self.stored.failed:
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
            sizes.prod(axis=1, dtype=np.float64) > self.pipeline.max_pixels,
            lambda row: (
                f"an image of {format_size(self.sizes[row])} pixels would become {format_size(sizes[row])}, "
                f"past max_pixels={self.pipeline.max_pixels}; "
                "ask for a smaller size, or give Resize a max_size"
            ),
        )
        return sizes


def format_size(size: ArrayLike) -> str:
    return " x ".join(map(str, np.asarray(size).tolist()))


def as_fill(fill: Sequence[int]) -> Fill:
    return fill if isinstance(fill, Fill) else Fill(fill)
