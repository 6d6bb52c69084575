"""Running the recorded stages of a batch, with the last one writing straight into the output."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import cv2
import numpy as np

from feedline_daemon.common.hashing import derive
from feedline_daemon.imaging import kernel
from feedline_daemon.imaging.header import BadImage

from ..ops.registry import implementation_of
from ..pipeline import Pipeline
from ..samples import Samples
from . import drafts
from .recording import Floats, Recording, Stage
from .shared_pixels import Needs, shared_boxes
from .stored_images import DecodedBox, StoredImages

_BETWEEN_STAGES = kernel.pixel_format(planar=False)


class Renderer:
    """Images with known sizes and no pixels yet.

    `sizes` is each result's (height, width); it means nothing in a failed row. `failed` maps a row
    to its cause: it starts with the bad headers, and is complete after `write`. `finished` has the rows
    that a Python step has made into something else, which are not rendered.
    """

    def __init__(self, images: Recording, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self.sizes = images.sizes
        self.failed, self.finished = images.stored.failed, images.finished
        self.stored, self._stages, self._patches = images.stored, images.stages, images.patches
        self._patched_rows = [patch.rows for patch in self._patches]
        floats = images.floats or Floats()
        self._standardize = floats.standardized
        self._format = kernel.pixel_format(
            planar=pipeline.planar,
            color=pipeline.result_color,
            dtype=pipeline.dtype.name,
            scale=floats.scale,
            bias=floats.bias,
        )
        self._samples = images.samples
        # Why some rows miss the fast path.
        self.misses: dict[int, str] = {}
        _move_crops_earlier(self._stages)
        _move_flips_earlier(self._stages)
        # Both are [stage, row]. A row's pass is left out where it would only copy.
        self._moved = np.array([np.ones(len(self.sizes), bool), *map(_moves_pixels, self._stages[1:])])
        self._busy = self._moved | np.array([stage.edited for stage in self._stages])
        self._jobs = [_copied(self.stored.jobs) for _ in self._stages]
        for jobs, stage in zip(self._jobs, self._stages, strict=True):
            stage.geometry.describe(jobs)
        self._drafts = np.zeros(len(self.sizes), bool)
        if pipeline.draft:
            self._drafts, folded, prevented = drafts.plan(self.stored, self._stages, self._jobs)
            self._busy &= ~folded
            self.misses = dict.fromkeys(np.flatnonzero(prevented).tolist(), drafts.NEEDS_FULL_SIZE)

    @classmethod
    def of(
        cls,
        pipeline: Pipeline,
        data: np.ndarray,
        spans: np.ndarray,
        keys: np.ndarray,
        samples: Samples | None = None,
        prepare: Callable[[Recording], None] | None = None,
    ) -> Self:
        """Plan every image from its header or seek index, unless a Python step needs pixels.

        Each row of `spans` is the offset and length in `data` of a cell, then of its seek index
        (length 0 to have it built). `keys` seeds each image's draws. `data` must not change before `write`
        ends. `prepare` gets the recording before any op does. Raises Unfit if an op cannot apply to an image.
        """
        samples = samples or Samples(np.arange(len(keys)), {})
        stored = StoredImages(
            data, spans, samples.new_indexes, exif=pipeline.exif, max_pixels=pipeline.max_pixels
        )
        misses = stored.misses()
        images = Recording(stored, pipeline, samples)
        if prepare:
            prepare(images)
        op_keys = derive(keys, np.arange(len(pipeline.ops))[:, None])
        for images.position, op in enumerate(pipeline.ops):
            if pipeline.draft:
                drafts.end_drafts_at(op, images)
            implementation_of(type(op))(op, images, op_keys[images.position])
        renderer = cls(images, pipeline)
        renderer.misses |= {row: cause for row, cause in misses.items() if not renderer._drafts[row]}
        return renderer

    def row_shape(self, row: int) -> tuple[int, int, int]:
        return self.pipeline.row_shape(self.sizes[row].tolist())

    def write(self, out: np.ndarray, places: np.ndarray | None = None) -> None:
        """Render each row that has not failed into its place in a contiguous [n, *row_shape] array.

        By default the places are the rows' own numbers. A row whose place is -1 is left out.
        """
        write_together([self.destination(out, np.arange(len(out)) if places is None else places)])

    def destination(self, out: np.ndarray, places: np.ndarray) -> "Destination":
        waiting = places >= 0
        waiting[[*self.failed, *self.finished]] = False
        if len(rows := np.flatnonzero(waiting)):
            self._check_output(out, rows)
        return Destination(self, out, places, waiting)

    def needs(self, rows: np.ndarray) -> Needs:
        """Of the marked rows. A draft has pixels of its own, which no other view can share."""
        return Needs(self.stored, self._stages[0].geometry, rows & ~self._drafts)

    @functools.cached_property
    def _take_one_pass(self) -> np.ndarray:
        return np.asarray(self.stored.direct & ~self._busy[1:].any(axis=0))

    def write_single_passes(self, out: np.ndarray, places: np.ndarray, waiting: np.ndarray) -> None:
        """In one call, all that the kernel takes from their cells to the batch. They are unmarked."""
        if not len(rows := np.flatnonzero(waiting & self._take_one_pass)):
            return
        jobs = self._jobs[0].take(rows)
        jobs["out_offset"] = places[rows] * out[0].nbytes
        rows = rows[kernel.render_jobs(jobs, self.stored.sources, out, self._format)]
        waiting[rows] = False
        for row in rows.tolist() if self._standardize or self._patches else ():
            self._finish_floats(row, out[places[row]])

    def write_row(self, row: int, out: np.ndarray, decoded: DecodedBox | None = None) -> None:
        """`decoded` holds all that the row needs of its stored image. Raises BadImage."""
        passes, pixels = self._passes[row], None
        for number in passes:
            stage, is_last = self._stages[number], number == passes[-1]
            if pixels is not None and stage.edit and stage.edited[row]:
                pixels = stage.edit(row, pixels)
            if not is_last and not self._moved[number, row]:
                continue
            job = self._jobs[number][row : row + 1]
            result = out if is_last else np.empty((*stage.geometry.size[row].tolist(), 3), np.uint8)
            pixel_format = self._format if is_last else _BETWEEN_STAGES
            if pixels is not None:
                _render_pixels(job, DecodedBox(pixels), result, pixel_format)
            elif decoded or not self._render_stored(row, job, result, pixel_format):
                decoded = decoded or self.stored.decode(row, *_box_of(job))
                _render_pixels(job, decoded, result, pixel_format)
            pixels = result
        self._finish_floats(row, out)

    def _render_stored(
        self, row: int, job: np.ndarray, out: np.ndarray, pixel_format: kernel.PixelFormat
    ) -> bool:
        """False where the row's pixels must be decoded first."""
        if self.stored.direct[row]:
            return bool(kernel.render_jobs(job, self.stored.sources, out, pixel_format)[0])
        return self._drafts[row] and drafts.render_transposed(job, self.stored.sources, out, pixel_format)

    @functools.cached_property
    def _passes(self) -> list[list[int]]:
        numbers = range(len(self._stages))
        return [list(itertools.compress(numbers, busy)) for busy in self._busy.T.tolist()]

    def each_image(self) -> list[Any]:
        """In any sizes: each row's pixels, what Python has made of it, or None where it has failed."""
        images = [self.finished.get(row) for row in range(len(self.sizes))]
        rows_of_shape: dict[tuple[int, ...], list[int]] = {}
        for row in sorted(set(range(len(images))) - self.failed.keys() - self.finished.keys()):
            rows_of_shape.setdefault(self.row_shape(row), []).append(row)
        dtype = self.pipeline.dtype
        self._samples.hold(
            sum(len(rows) * math.prod(shape) for shape, rows in rows_of_shape.items()) * dtype.itemsize
        )
        destinations = []
        for shape, rows in rows_of_shape.items():
            places = np.full(len(images), -1)
            places[rows] = range(len(rows))
            destinations.append(self.destination(out := np.empty((len(rows), *shape), dtype), places))
            for row, pixels in zip(rows, out, strict=True):
                images[row] = pixels
        write_together(destinations)
        return [None if row in self.failed else image for row, image in enumerate(images)]

    def _finish_floats(self, row: int, out: np.ndarray) -> None:
        if self._standardize:
            _standardize(out.reshape(-1))
        for patch, rows in zip(self._patches, self._patched_rows, strict=True):
            if rows[row]:
                pixels = out.transpose(1, 2, 0) if self.pipeline.planar else out
                patch.paint(row, pixels[..., ::-1] if self.pipeline.result_color == "bgr" else pixels)

    def _check_output(self, out: np.ndarray, rows: np.ndarray) -> None:
        if (self.sizes[rows] != self.sizes[rows[0]]).any():
            raise ValueError("the images differ in size, so one array cannot hold them")
        self._check_array(out, (len(out), *self.row_shape(rows[0])))

    def check_row(self, row: int, out: np.ndarray) -> None:
        self._check_array(out, self.row_shape(row))

    def _check_array(self, out: np.ndarray, shape: tuple[int, ...]) -> None:
        if out.shape != shape or out.dtype != self.pipeline.dtype or not out.flags.c_contiguous:
            raise ValueError(
                f"out must be contiguous {self.pipeline.dtype} {shape}, not {out.dtype} {out.shape}"
            )


class Destination(NamedTuple):
    """Where a renderer's rows go, and which of them are still `waiting` for that."""

    renderer: Renderer
    out: np.ndarray
    places: np.ndarray
    waiting: np.ndarray

    def write_row(self, row: int, decode: Callable[[], DecodedBox | None]) -> None:
        self.waiting[row] = False
        _write_row(self.renderer, row, self.out[self.places[row]], decode)


def _write_row(
    renderer: Renderer, row: int, out: np.ndarray, decode: Callable[[], DecodedBox | None]
) -> None:
    try:
        renderer.write_row(row, out, decode())
    except BadImage as error:
        renderer.failed[row] = str(error)


def write_together(destinations: Sequence[Destination]) -> None:
    """Views of one stored image decode their shared pixels once. Only one decoded image is ever held."""
    needs = [each.renderer.needs(each.waiting) for each in destinations]
    for decode, views in shared_boxes(needs):
        for number, row in views:
            destinations[number].write_row(row, decode)
    for each in destinations:
        each.renderer.write_single_passes(each.out, each.places, each.waiting)
        for row in np.flatnonzero(each.waiting).tolist():
            each.write_row(row, lambda: None)


def write_apart(renderers: Sequence[tuple[Renderer, Sequence[np.ndarray | None]]]) -> None:
    """As `write_together`, where each row that is wanted has a contiguous array of its own."""
    waiting = {
        (number, row): out
        for number, (renderer, outs) in enumerate(renderers)
        for row, out in enumerate(outs)
        if out is not None and row not in renderer.failed and row not in renderer.finished
    }
    wanted = [np.zeros(len(outs), bool) for _, outs in renderers]
    for (number, row), out in waiting.items():
        renderers[number][0].check_row(row, out)
        wanted[number][row] = True
    needs = [renderer.needs(rows) for (renderer, _), rows in zip(renderers, wanted, strict=True)]
    for decode, views in shared_boxes(needs):
        for number, row in views:
            _write_row(renderers[number][0], row, waiting.pop((number, row)), decode)
    for (number, row), out in waiting.items():
        _write_row(renderers[number][0], row, out, lambda: None)


def _move_crops_earlier(stages: list[Stage]) -> None:
    """Pixels that a crop drops after a pointwise edit are neither decoded nor edited."""
    for later, earlier in itertools.pairwise(reversed(stages)):
        if later.pointwise is not None:
            corner, size = later.geometry.trim_source(later.pointwise & later.edited)
            earlier.geometry.crop(corner, size, earlier.geometry.fill)


def _move_flips_earlier(stages: list[Stage]) -> None:
    """Where an image skips a stage's edit, a flip after it needs no pass of its own."""
    for later, earlier in itertools.pairwise(reversed(stages)):
        flips = later.geometry.flips & (later.geometry.only_flips() & ~later.edited)[:, None]
        later.geometry.flip(flips)
        earlier.geometry.flip(flips)


def _copied(jobs: np.ndarray) -> np.ndarray:
    """As bytes, since numpy would go field by field."""
    return jobs.view(np.uint8).copy().view(kernel.JOB)


def _box_of(job: np.ndarray) -> tuple[int, int, int, int]:
    """Its top, left, bottom and right."""
    top, left, height, width = (job[name].item() for name in ("box_y", "box_x", "box_height", "box_width"))
    return top, left, top + height, left + width


def _moves_pixels(stage: Stage) -> np.ndarray:
    return ~stage.geometry.only_flips() | stage.geometry.flips.any(axis=1)


def _standardize(values: np.ndarray) -> None:
    mean, deviation = (float(statistic[0, 0]) for statistic in cv2.meanStdDev(values))
    values -= mean
    values *= 1 / max(deviation, 1 / math.sqrt(values.size))  # the floor is for a flat image


def _render_pixels(
    job: np.ndarray, source: DecodedBox, out: np.ndarray, pixel_format: kernel.PixelFormat
) -> None:
    if not kernel.render_pixels(job, source.pixels, source.corner, out, pixel_format):
        height, width, _ = source.pixels.shape
        raise BadImage(f"an image of {height} x {width} pixels is too large to resize")
