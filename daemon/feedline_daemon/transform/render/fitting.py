"""Whether a row's annotations fit its image, and how they are turned if they fit its other orientation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline_daemon.imaging import masks
from feedline_daemon.imaging.header import BadImage
from feedline_daemon.store.schema import Field, Schema

from ..encoded_images import EncodedImages
from . import turns
from .moved_masks import MovedMasks, Source
from .moves import Move
from .recording import Recording


class Fit:
    """Boxes come first, since they count the objects. Values that are not `as_stored` are never turned."""

    def __init__(self, images: Recording, sizes: np.ndarray, *, as_stored: bool) -> None:
        self.misfits: dict[int, str] = {}
        self._images, self._sizes = images, sizes
        # Each row's number of objects, and the field that gave it.
        self._counts: dict[int, tuple[int, str]] = {}
        self._may_turn = turns.swaps_sides(images.stored.orientations, sizes) & as_stored
        # Where a mask shows the orientation that the record was annotated in, and where that is the other.
        self._shown, self._turned = np.zeros_like(self._may_turn), np.zeros_like(self._may_turn)
        # What Python has finished has no size to compare with.
        self._has_size = np.ones_like(self._may_turn)
        self._has_size[[*images.stored.failed, *images.finished]] = False

    def _fail(self, row: int, cause: str) -> None:
        if row not in self._images.stored.failed:
            self.misfits.setdefault(row, cause)

    def _check_count(self, name: str, row: int, count: int) -> None:
        wanted, first = self._counts.setdefault(row, (count, name))
        if count != wanted:
            self._fail(row, f"{name!r} has {count} objects and {first!r} has {wanted}")

    def points(self, field: Field, given: Sequence[Any]) -> list[np.ndarray]:
        """A row that does not fit gets none."""
        shape, values = field.row_shape[1:], []
        for row, value in enumerate(given):
            array = np.asarray(() if value is None else value)
            if array.dtype.kind not in "iuf" or (array.size and array.shape[1:] != shape):
                self._fail(row, f"{field.name!r} is {array.dtype}{list(array.shape)}, not {field.describe()}")
                array = np.zeros(0)
            values.append(array.reshape(-1, *shape))
        fault_of = _fault_of_boxes if field.role == "boxes" else _fault_of_keypoints
        any_fault = fault_of(np.concatenate(values))
        for row, array in enumerate(values):
            cause = any_fault and fault_of(array)
            if cause and row not in self._images.finished:  # a last step may give boxes another format
                self._fail(row, f"{field.name!r} {cause}")
                values[row] = array[:0]
            self._check_count(field.name, row, len(values[row]))
        return values

    def objects(self, field: Field, given: Sequence[Any]) -> list[Any]:
        values = [field.blank() if value is None else value for value in given]
        for row, value in enumerate(values):
            self._check_count(field.name, row, len(value))
        return values

    def mask_sources(self, name: str, given: EncodedImages | Sequence[Any]) -> list[Source | None]:
        if isinstance(given, EncodedImages):
            return list(given.cells())
        sources: list[Source | None] = [None] * len(given)
        for row, value in enumerate(given):
            try:
                sources[row] = None if value is None else masks.checked_ids(np.asarray(value))
            except BadImage as error:
                self._fail(row, f"{name!r}: {error}")
        return sources

    def check_masks(self, field: Field, moved: MovedMasks) -> None:
        for row in range(len(self._sizes)):
            if (info := moved.infos.get(row)) is None:
                self._fail(row, f"{field.name!r}: {moved.failed.get(row, 'there is no mask')}")
            elif (info.count is not None) != field.is_instances:
                wanted = "[n, height, width]" if field.is_instances else "[height, width]"
                self._fail(row, f"{field.name!r} is {list(moved.shape_of(row, None))}, not {wanted}")
            elif info.count is not None:
                self._check_count(field.name, row, info.count)
        fits, turned, _ = self._match(field.name, "mask", moved.sizes)
        self._turned |= turned & ~self._shown
        self._shown |= fits | turned
        for turn in self._turns(turned):
            moved.move(turn)

    def times_of(self, name: str, target: Recording) -> np.ndarray:
        """How many times as large as its image each target is, as [n, 1]."""
        for row, cause in target.stored.failed.items():
            self._fail(row, f"{name!r}: {cause}")
        fits, turned, times = self._match(name, "target", target.sizes)
        for turn in self._turns(turned):
            target.follow(turn.for_target(times))
        target.leave_out(~(fits | turned) | ~self._has_size)
        return times

    def turns_of_points(self, schema: Schema) -> list[Move]:
        """Points have no size: they go with the record's mask, or else by what the dataset knows."""
        mask = next((field.name for field in schema.fields if field.role == "mask"), None)
        if mask and not schema.annotated_upright:
            for row in np.flatnonzero(self._may_turn & ~self._shown).tolist():
                self._fail(
                    row,
                    f"EXIF turns its image, and only {mask!r} shows whether boxes and keypoints turn with "
                    f"it; add {mask!r} to fields=",
                )
        known = self._may_turn & (schema.annotated_upright and not self._images.pipeline.exif)
        return self._turns(np.where(self._shown, self._turned, known))

    def _turns(self, rows: np.ndarray) -> list[Move]:
        return turns.moves(
            rows, self._images.stored.orientations, self._sizes, exif=self._images.pipeline.exif
        )

    def _match(self, name: str, role: str, sizes: np.ndarray) -> turns.Match:
        match = turns.match(role, sizes, self._sizes, self._may_turn)
        for row in np.flatnonzero(~match.fits & ~match.turned & self._has_size).tolist():
            self._fail(row, turns.misfit(repr(name), role, sizes[row], self._sizes[row]))
        return match


def _fault_of_boxes(boxes: np.ndarray) -> str | None:
    sound = np.isfinite(boxes).all(axis=1) & (boxes[:, :2] <= boxes[:, 2:]).all(axis=1)
    return None if sound.all() else f"has {boxes[~sound][0].tolist()}, which is no box of x1, y1, x2, y2"


def _fault_of_keypoints(keypoints: np.ndarray) -> str | None:
    sound = np.isfinite(keypoints[keypoints[..., 2] != 0]).all()
    return None if sound else "has a labelled point that is not finite; give it the visibility 0"
