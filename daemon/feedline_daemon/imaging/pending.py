"""Running the recorded stages of a batch, with the last one writing straight into the output."""

import itertools
import math
from dataclasses import dataclass

import cv2
import numpy as np

from . import kernel
from .header import BadImage
from .images import Images, Stage


@dataclass(frozen=True)
class PixelFormat:
    """How the kernel writes pixels. Floats are `value * scale + bias`, with both in RGB order."""

    planar: bool = False
    color: str = "rgb"
    dtype: str = "uint8"
    scale: tuple[float, ...] = (1.0, 1.0, 1.0)
    bias: tuple[float, ...] = (0.0, 0.0, 0.0)


_BETWEEN_STAGES = PixelFormat()


class Pending:
    """Images with known sizes and no pixels yet.

    `sizes` is each result's (height, width); it means nothing in a failed row. `failed` maps a row
    to its cause: it starts with the bad headers, and is complete after `write`.
    """

    def __init__(self, images: Images, pixel_format: PixelFormat, *, standardize: bool = False) -> None:
        self.sizes = images.sizes
        self.failed = images.sources.failed
        self._sources, self._stages, self._format = images.sources, images.stages, pixel_format
        self._standardize, self._patches = standardize, images.patches
        _move_flips_earlier(self._stages)
        # Both are [stage, row]. A row's pass is left out where it would only copy.
        self._moved = np.array([np.ones(len(self.sizes), bool), *map(_moves_pixels, self._stages[1:])])
        self._busy = self._moved | np.array([stage.edited for stage in self._stages])
        self._jobs = [_copied(self._sources.jobs) for _ in self._stages]
        for jobs, stage in zip(self._jobs, self._stages, strict=True):
            stage.geometry.describe(jobs)

    def row_shape(self, row: int) -> tuple[int, int, int]:
        height, width = self.sizes[row].tolist()
        channels = 1 if self._format.color == "gray" else 3
        return (channels, height, width) if self._format.planar else (height, width, channels)

    def write(self, out: np.ndarray) -> None:
        """Render into a contiguous [n, *row_shape] array, skipping the rows that failed."""
        waiting = np.ones(len(self.sizes), bool)
        waiting[list(self.failed)] = False
        if not waiting.any():
            return
        self._check_output(out, np.flatnonzero(waiting))
        rows = np.flatnonzero(waiting & self._sources.direct & ~self._busy[1:].any(axis=0))
        if len(rows):
            jobs = self._jobs[0].take(rows)
            jobs["out_offset"] = rows * out[0].nbytes
            waiting[rows[_render(jobs, self._sources.data, out, self._format)]] = False
        # The rest go one at a time, so that only one decoded image is ever held.
        for row in np.flatnonzero(waiting).tolist():
            try:
                self._write_row(row, out[row])
            except BadImage as error:
                self.failed[row] = str(error)
        self._finish_floats(out)

    def _finish_floats(self, out: np.ndarray) -> None:
        written = np.ones(len(self.sizes), bool)
        written[list(self.failed)] = False
        if self._standardize:
            for row in np.flatnonzero(written).tolist():
                _standardize(out[row].reshape(-1))
        pixels = out.transpose(0, 2, 3, 1) if self._format.planar else out
        rgb = pixels[..., ::-1] if self._format.color == "bgr" else pixels
        for patch in self._patches:
            for row in np.flatnonzero(written & patch.rows).tolist():
                patch.paint(row, rgb[row])

    def _check_output(self, out: np.ndarray, rows: np.ndarray) -> None:
        if (self.sizes[rows] != self.sizes[rows[0]]).any():
            raise ValueError("the images differ in size, so one array cannot hold them")
        shape = (len(self.sizes), *self.row_shape(rows[0]))
        if out.shape != shape or out.dtype != self._format.dtype or not out.flags.c_contiguous:
            raise ValueError(
                f"out must be contiguous {self._format.dtype} {shape}, not {out.dtype} {out.shape}"
            )

    def _write_row(self, row: int, out: np.ndarray) -> None:
        numbers = self._busy[:, row].nonzero()[0].tolist()
        pixels = None
        for number in numbers:
            stage, job, is_last = (
                self._stages[number],
                self._jobs[number][row : row + 1],
                number == numbers[-1],
            )
            if pixels is not None and stage.edit and stage.edited[row]:
                pixels = stage.edit(row, pixels)
            if not is_last and not self._moved[number, row]:
                continue
            geometry = stage.geometry
            result = out if is_last else np.empty((*geometry.size[row], 3), np.uint8)
            pixel_format = self._format if is_last else _BETWEEN_STAGES
            if pixels is not None:
                _render_pixels(job, pixels, result, pixel_format)
            elif not (
                self._sources.direct[row] and _render(job, self._sources.data, result, pixel_format)[0]
            ):
                box = self._sources.pixels(row, geometry.box_corner[row], geometry.box_size[row])
                job = _copied(job)
                job["box_y"] = job["box_x"] = 0
                _render_pixels(job, box, result, pixel_format)
            pixels = result


def _move_flips_earlier(stages: list[Stage]) -> None:
    """Where an image skips a stage's edit, a flip after it needs no pass of its own."""
    for later, earlier in itertools.pairwise(reversed(stages)):
        flips = later.geometry.flips & (later.geometry.only_flips() & ~later.edited)[:, None]
        later.geometry.flip(flips)
        earlier.geometry.flip(flips)


def _copied(jobs: np.ndarray) -> np.ndarray:
    """As bytes, since numpy would go field by field."""
    return jobs.view(np.uint8).copy().view(kernel.JOB)


def _moves_pixels(stage: Stage) -> np.ndarray:
    return ~stage.geometry.only_flips() | stage.geometry.flips.any(axis=1)


def _standardize(values: np.ndarray) -> None:
    mean, deviation = (float(statistic[0, 0]) for statistic in cv2.meanStdDev(values))
    values -= mean
    values *= 1 / max(deviation, 1 / math.sqrt(values.size))  # the floor is for a flat image


def _render_pixels(job: np.ndarray, pixels: np.ndarray, out: np.ndarray, pixel_format: PixelFormat) -> None:
    job = _copied(job)
    job["offset"], job["length"], job["index_offset"], job["index_length"] = 0, pixels.size, 0, 0
    job["height"], job["width"], job["channels"] = pixels.shape
    if not _render(job, np.ascontiguousarray(pixels).reshape(-1), out, pixel_format)[0]:
        raise BadImage(f"an image of {pixels.shape[0]} x {pixels.shape[1]} pixels is too large to resize")


def _render(jobs: np.ndarray, source: np.ndarray, out: np.ndarray, pixel_format: PixelFormat) -> np.ndarray:
    return kernel.render(jobs, [source], out.reshape(-1).view(np.uint8), **vars(pixel_format))
