"""The move whose axes do not stay apart: an affine map."""

import functools
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from feedline.ops.fills import Fill
from feedline_daemon.imaging import kernel

from .moves import Move

_FILTERS = {"nearest": cv2.INTER_NEAREST, "bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC}
_TIE_BREAK = 1e-3  # a point on the line between two pixels takes the later one, as in Pillow


@dataclass(frozen=True)
class Warp(Move):
    """`maps` are [n, 2, 3], from a result's (x, y) to its source, counted from the first pixel's middle."""

    maps: np.ndarray
    filter: str
    fill: Fill
    # Whether the result is just large enough for the whole image. Points then count from their own extent.
    expands: bool = False
    # Whether pixels are filtered as by Pillow, and not as by OpenCV.
    as_pillow: bool = False

    @property
    def cuts(self) -> bool:
        return True

    @property
    def mirrored(self) -> np.ndarray:
        return np.asarray(self.rows & (np.linalg.det(self.maps[..., :2]) < 0))

    def for_target(self, times: np.ndarray) -> Self:
        maps = from_corner(self.maps)
        maps[..., 2] *= times
        return replace(super().for_target(times), maps=from_middle(maps), fill=Fill(self.fill.target))

    def points(self, points: np.ndarray, rows: np.ndarray, pixel: int) -> np.ndarray:
        maps = from_corner(self.maps)
        linear = np.linalg.inv(maps[..., :2])
        if self.expands:
            offsets = -np.minimum(linear * self.before[:, None, ::-1], 0).sum(axis=2)
        else:
            offsets = -(linear * maps[:, None, :, 2]).sum(axis=2)
        return np.asarray(points @ linear[rows].swapaxes(1, 2) + offsets[rows, None], np.float32)

    def pixels(self, row: int, pixels: np.ndarray) -> np.ndarray:
        size, matrix = self.after[row].tolist(), self._matrices[row]
        if self.as_pillow:
            return kernel.warp(pixels, matrix.ravel().tolist(), size, self.filter, self.fill)
        if shift := self._whole_shifts[row]:
            return _moved(pixels, *shift, self.fill)
        flags = _FILTERS[self.filter] | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(pixels, matrix, size[::-1], flags=flags, borderValue=list(self.fill))

    @functools.cached_property
    def _matrices(self) -> np.ndarray:
        """The maps as whoever warps the pixels takes them."""
        if self.as_pillow:
            return from_corner(self.maps)
        return self.maps + np.array([0, 0, _TIE_BREAK]) if self.filter == "nearest" else self.maps

    @functools.cached_property
    def _whole_shifts(self) -> list[tuple[int, int] | None]:
        """The (x, y) of each map that only moves by whole pixels and keeps some. A copy is faster there."""
        shifts = self.maps[..., 2]
        is_whole = (shifts == shifts.round()) & (np.abs(shifts) < self.before[:, ::-1])
        is_shift = (self.maps[..., :2] == np.eye(2)).all(2) & is_whole & (self.before == self.after)
        return [
            (int(x), int(y)) if is_one else None
            for (x, y), is_one in zip(shifts.tolist(), is_shift.all(1).tolist(), strict=True)
        ]

    def ids(self, row: int, planes: np.ndarray) -> np.ndarray:
        """Moves [n, height, width] of a mask."""
        places = self._nearest(row)
        moved = np.empty((len(planes), *places.shape[:2]), planes.dtype)
        for plane, out in zip(planes, moved, strict=True):
            out[...] = cv2.remap(plane, places, None, cv2.INTER_NEAREST, borderValue=[self.fill.mask])  # type: ignore[call-overload, unused-ignore]
        return moved

    def _nearest(self, row: int) -> np.ndarray:
        """Each pixel's source, rounded at each step as on torchvision's grid from -1 to 1."""
        old, new, matrix = self.before[row, ::-1], self.after[row, ::-1], self.maps[row]
        offset = matrix[:, :2] @ ((new - 1) / 2) + matrix[:, 2] - (old - 1) / 2
        centered = np.column_stack([matrix[:, :2], offset]).round(12).astype(np.float32)
        halves = (old / 2).astype(np.float32)
        xs, ys = (np.arange(length) - (length - 1) / 2 for length in new.tolist())
        places = np.empty((len(ys), len(xs), 2), np.float32)
        for axis, (across, down, constant) in enumerate(centered / halves[:, None]):
            # Each float64 sum stands for a fused multiply and add.
            grid = ((xs * across).astype(np.float32) + (ys * down)[:, None]).astype(np.float32) + constant
            grid = ((grid + np.float32(1)) * np.float64(halves[axis]) - 0.5).astype(np.float32)
            places[..., axis] = np.rint(grid).clip(-1, old[axis])
        return places


def _moved(pixels: np.ndarray, x: int, y: int, fill: Fill) -> np.ndarray:
    """Pixel (x, y) comes to the corner."""
    kept = pixels[max(y, 0) : len(pixels) + y, max(x, 0) : pixels.shape[1] + x]
    borders = max(-y, 0), max(y, 0), max(-x, 0), max(x, 0)
    return cv2.copyMakeBorder(kept, *borders, cv2.BORDER_CONSTANT, value=list(fill))


def from_corner(maps: np.ndarray) -> np.ndarray:
    """The same maps, for points that count from the image's corner."""
    return _shifted(maps, 0.5)


def from_middle(maps: np.ndarray) -> np.ndarray:
    return _shifted(maps, -0.5)


def _shifted(maps: np.ndarray, shift: float) -> np.ndarray:
    maps = maps.copy()
    maps[..., 2] += shift * (1 - maps[..., 0] - maps[..., 1])
    return maps
