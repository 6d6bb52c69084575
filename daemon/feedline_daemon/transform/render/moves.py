"""What a geometric op has drawn, as data: where it takes points, and where a mask's pixels come from.

Pairs are (y, x) and there is one for each row, but points are (x, y). The arithmetic on points and masks is
float32 and in torchvision's order, so that the results are its own.
"""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from feedline.ops.fills import Fill

_OPENCV_FILTERS = {
    "nearest": cv2.INTER_NEAREST_EXACT,  # Pillow's NEAREST; INTER_NEAREST is half a pixel off
    "nearest-exact": cv2.INTER_NEAREST_EXACT,
    "linear": cv2.INTER_LINEAR,
    "cubic": cv2.INTER_CUBIC,
    "lanczos4": cv2.INTER_LANCZOS4,
    "area": cv2.INTER_AREA,
}
_OPENCV_BORDERS = {
    "edge": cv2.BORDER_REPLICATE,
    "reflect": cv2.BORDER_REFLECT_101,
    "symmetric": cv2.BORDER_REFLECT,
}


@dataclass(frozen=True)
class Move:
    """It takes the marked `rows` from the sizes `before` to those `after`. Other rows keep theirs."""

    rows: np.ndarray
    before: np.ndarray
    after: np.ndarray

    @property
    def mirrored(self) -> np.ndarray:
        """The rows in which left and right change places."""
        return np.zeros_like(self.rows)

    @property
    def cuts(self) -> bool:
        """Whether boxes are then clamped to the image."""
        return False

    def for_target(self, times: np.ndarray) -> Self:
        """The same region, of images that are [n, 1] `times` as large."""
        return replace(self, before=self.before * times, after=self.after * times)

    def points(self, points: np.ndarray, rows: np.ndarray, pixel: int) -> np.ndarray:
        """Moves [m, k, 2], each in one of `rows`. `pixel` is 1 if they name pixels, and 0 if their edges."""
        raise NotImplementedError

    def line(self, row: int, axis: int, line: np.ndarray, fill: int) -> np.ndarray:
        """Moves one value for each pixel along an axis, and blends none. Only where axes stay apart."""
        raise NotImplementedError

    def pixels(self, row: int, pixels: np.ndarray) -> np.ndarray:
        """Moves an HWC image. Only where the kernel's pass cannot."""
        raise NotImplementedError


def as_points(pairs: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """From (y, x) for each row, to float32 [m, 1, 2] as (x, y)."""
    return pairs[rows, None, ::-1].astype(np.float32)


@dataclass(frozen=True)
class Flip(Move):
    flips: np.ndarray

    @property
    def mirrored(self) -> np.ndarray:
        return np.asarray(self.flips[:, 0] ^ self.flips[:, 1])

    def points(self, points: np.ndarray, rows: np.ndarray, pixel: int) -> np.ndarray:
        return np.where(self.flips[rows, None, ::-1], as_points(self.before - pixel, rows) - points, points)

    def line(self, row: int, axis: int, line: np.ndarray, fill: int) -> np.ndarray:
        return line[::-1] if self.flips[row, axis] else line


@dataclass(frozen=True)
class Crop(Move):
    """Where it leaves the image, it pads with `fill`."""

    corners: np.ndarray
    fill: Fill

    @property
    def cuts(self) -> bool:
        return True

    def for_target(self, times: np.ndarray) -> Self:
        return replace(super().for_target(times), corners=self.corners * times, fill=Fill(self.fill.target))

    def points(self, points: np.ndarray, rows: np.ndarray, pixel: int) -> np.ndarray:
        return np.asarray(points - as_points(self.corners, rows))

    def line(self, row: int, axis: int, line: np.ndarray, fill: int) -> np.ndarray:
        start, length = self.corners.item(row, axis), self.after.item(row, axis)
        shown = line[max(start, 0) : max(start + length, 0)]
        if len(shown) == length:
            return shown
        padded = np.full(length, fill)
        padded[max(-start, 0) :][: len(shown)] = shown
        return padded


@dataclass(frozen=True)
class Border(Move):
    """Padding with the image's own pixels, of which `margins` lie above and to the left."""

    margins: np.ndarray
    mode: str
    # For a target, how many times as large as its image each is.
    times: np.ndarray | None = None

    def for_target(self, times: np.ndarray) -> Self:
        return replace(super().for_target(times), margins=self.margins * times, times=times)

    def points(self, points: np.ndarray, rows: np.ndarray, pixel: int) -> np.ndarray:
        return np.asarray(points + as_points(self.margins, rows))

    def line(self, row: int, axis: int, line: np.ndarray, fill: int) -> np.ndarray:
        margin = self.margins.item(row, axis)
        widths = margin, self.after.item(row, axis) - len(line) - margin
        return np.asarray(np.pad(line, widths, self.mode))  # type: ignore[call-overload]

    def pixels(self, row: int, pixels: np.ndarray) -> np.ndarray:
        if self.mode == "reflect" and self.times is not None and (times := self.times.item(row)) > 1:
            rows, columns = (self._reflected(row, axis, times) for axis in (0, 1))
            return pixels.take(rows, axis=0).take(columns, axis=1)
        top, left = self.margins[row].tolist()
        bottom, right = (self.after[row] - self.before[row] - self.margins[row]).tolist()
        return cv2.copyMakeBorder(pixels, top, bottom, left, right, _OPENCV_BORDERS[self.mode])

    def _reflected(self, row: int, axis: int, times: int) -> np.ndarray:
        """The mirror lies in the middle of the image's outermost pixel, which is `times` of the target's."""
        length, middle = self.before.item(row, axis), (times - 1) / 2
        places = np.arange(self.after.item(row, axis)) - self.margins.item(row, axis)
        period = max(2 * (length - times), 1)
        folded = (places - middle) % period
        mirrored = np.minimum(folded, period - folded) + middle
        return np.where((places >= 0) & (places < length), places, mirrored).astype(np.intp)


@dataclass(frozen=True)
class Resize(Move):
    """`filter` is one of the kernel's or one of OpenCV's. Masks always take the nearest pixel."""

    filter: str

    def points(self, points: np.ndarray, rows: np.ndarray, pixel: int) -> np.ndarray:
        return np.asarray(points * as_points(self.after / self.before, rows))

    def line(self, row: int, axis: int, line: np.ndarray, fill: int) -> np.ndarray:
        first, length = 0.5 if self.filter == "nearest-exact" else 0, self.after.item(row, axis)
        places = np.arange(first, length, dtype=np.float32) * np.float32(len(line) / length)
        return line.take(places.astype(np.intp), mode="clip")

    def pixels(self, row: int, pixels: np.ndarray) -> np.ndarray:
        return cv2.resize(pixels, self.after[row, ::-1].tolist(), interpolation=_OPENCV_FILTERS[self.filter])


@dataclass(frozen=True)
class Transpose(Move):
    @property
    def mirrored(self) -> np.ndarray:
        return self.rows

    def points(self, points: np.ndarray, rows: np.ndarray, pixel: int) -> np.ndarray:
        return points[..., ::-1]

    def pixels(self, row: int, pixels: np.ndarray) -> np.ndarray:
        return cv2.transpose(pixels)


def transposition(rows: np.ndarray, sizes: np.ndarray) -> Transpose:
    return Transpose(rows, sizes, np.where(rows[:, None], sizes[:, ::-1], sizes))
