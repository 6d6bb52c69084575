"""The stored images of a batch: their sizes, and how each one reaches the kernel."""

import functools
from typing import NamedTuple

import numpy as np

from feedline_daemon.common import raw_image
from feedline_daemon.imaging import kernel
from feedline_daemon.imaging.codecs import decode_stored
from feedline_daemon.imaging.decode import raw_pixels
from feedline_daemon.imaging.description import Box
from feedline_daemon.imaging.header import BadImage, Header, read_header
from feedline_daemon.imaging.orientation import FLIPS, TRANSPOSES, UPRIGHT
from feedline_daemon.imaging.seek_index import NO_INDEX

from ..new_indexes import NewIndexes

_RAW_HEADER = np.dtype([("magic", "S4"), ("size", "<u4", 2), ("channels", "<u4")])
_RAW_BYTES = np.dtype((np.void, raw_image.HEADER_BYTES))


class DecodedBox(NamedTuple):
    """HWC pixels, and the (y, x) of the first of them in their image."""

    pixels: np.ndarray
    corner: tuple[int, int] = (0, 0)


class StoredImages:
    """Image cells in one buffer. A JPEG without a seek index gets one; no pixels are made until asked for.

    A source is the stored picture, transposed if its orientation says so. The rest of the
    orientation is `flips`, which the geometry folds like any other flip.
    """

    def __init__(
        self, data: np.ndarray, spans: np.ndarray, new_indexes: NewIndexes, *, exif: bool, max_pixels: int
    ) -> None:
        count = len(spans)
        self.data = data
        self.sources = [data]  # what the jobs refer to
        self.failed: dict[int, str] = {}
        self._spans = spans
        self._max_pixels = max_pixels
        self._headers: dict[int, Header] = {}
        self.orientations = np.full(count, UPRIGHT, np.uint8)
        # By column, or each of numpy's inner loops would be over two numbers. A failed row stays 1 x 1.
        self._stored_sizes = np.ones((count, 2), np.int64, order="F")
        self.jobs = np.zeros(count, kernel.JOB)
        self.jobs["offset"], self.jobs["length"], self.jobs["channels"] = spans[:, 0], spans[:, 1], 3

        self.is_indexed, self.is_encoded = np.zeros(count, bool), np.ones(count, bool)
        self._take_indexes(np.flatnonzero(spans[:, 1] > 0), spans[:, 2], spans[:, 3])
        if not self.is_indexed.all():
            self.is_encoded[self._find_raw(spans, ~self.is_indexed)] = False
        if (self.is_encoded & ~self.is_indexed).any():
            self._build_indexes(new_indexes)
            for row in np.flatnonzero(self.is_encoded & ~self.is_indexed).tolist():
                self._read_header(row)
        known = self.is_indexed | ~self.is_encoded

        self.jobs["height"], self.jobs["width"] = self._stored_sizes.T
        orientations = self.orientations if exif else np.full(count, UPRIGHT)
        self._transposed = TRANSPOSES[orientations]
        self.flips = FLIPS.T.take(orientations, axis=1).T
        self.sizes = np.where(self._transposed[:, None], self._stored_sizes[:, ::-1], self._stored_sizes)
        self.direct = known & ~self._transposed  # rows whose job the kernel can take as it is

    def misses(self) -> dict[int, str]:
        """Why each of the sound images that the kernel cannot take as it is goes a slower way."""
        causes = {}
        for row in set(np.flatnonzero(~self.direct).tolist()) - self.failed.keys():
            header = self._headers.get(row)
            if header is None:
                causes[row] = "its EXIF orientation turns it, which takes a pass of its own"
            elif header.format == "JPEG":
                causes[row] = (
                    "a JPEG that is CMYK, unusually sampled, incomplete or irregular gets no seek index, "
                    "and is decoded whole; packing it with --quality makes it a plain one"
                )
            else:
                causes[row] = f"a {header.format} is decoded whole; only a JPEG can be decoded in part"
        return causes

    @functools.cached_property
    def has_views(self) -> bool:
        """Whether neighbouring rows have the same cell."""
        return bool((self._spans[1:, 0] == self._spans[:-1, 0]).any())

    def decode(self, row: int, top: int, left: int, bottom: int, right: int) -> DecodedBox:
        """One box of a source. Raises BadImage."""
        y, x, height, width = top, left, bottom - top, right - left
        if self._transposed[row]:
            y, x, height, width = x, y, width, height
        box = None
        if self.is_indexed[row]:
            box = kernel.decode_box(self.jobs[row : row + 1], self.sources, (x, y, width, height))
        if box is None:
            box = self._decode_cell(row, (x, y, width, height))
        return DecodedBox(
            np.ascontiguousarray(box.swapaxes(0, 1) if self._transposed[row] else box), (top, left)
        )

    def _take_indexes(self, rows: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> None:
        """The usable ones of `rows`, from the last source. `starts` and `lengths` cover all rows."""
        if not len(rows := rows[lengths[rows] > 1]):
            return
        orientations = self.sources[-1][starts[rows]]
        offsets, lengths = starts[rows] + 1, lengths[rows] - 1
        sizes = kernel.indexed_sizes(self.sources[-1], offsets, lengths)
        usable = self._within_limit(sizes) & (orientations >= 1) & (orientations <= 8)
        rows = rows[usable]
        self.is_indexed[rows], self.jobs["index_source"][rows] = True, len(self.sources) - 1
        self.jobs["index_offset"][rows], self.jobs["index_length"][rows] = offsets[usable], lengths[usable]
        self._stored_sizes[rows], self.orientations[rows] = sizes[usable], orientations[usable]

    def _build_indexes(self, new_indexes: NewIndexes) -> None:
        spans = self._spans
        wanted = self.is_encoded & ~self.is_indexed & (spans[:, 1] > 0)
        marked = np.flatnonzero(spans[:, 3] == len(NO_INDEX))
        wanted[marked] &= self.data[spans[marked, 2]] != NO_INDEX[0]
        if not len(rows := np.flatnonzero(wanted)):
            return
        indexes = new_indexes.build(self.data, spans[rows, :2].tolist(), self._max_pixels)
        lengths = np.zeros(len(spans), np.int64)
        lengths[rows] = list(map(len, indexes))
        self.sources.append(np.frombuffer(b"".join(indexes), np.uint8))
        self._take_indexes(rows, lengths.cumsum() - lengths, lengths)

    def _find_raw(self, spans: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(candidates & (spans[:, 1] > raw_image.HEADER_BYTES))
        if not len(rows):
            return rows
        at_each_byte = np.ndarray(
            len(self.data) - raw_image.HEADER_BYTES, _RAW_BYTES, self.data, strides=(1,)
        )
        headers = at_each_byte[spans[rows, 0]].view(_RAW_HEADER)
        sizes, channels = headers["size"].astype(np.int64, order="F"), headers["channels"]
        usable = (headers["magic"] == raw_image.MAGIC) & ((channels == 1) | (channels == 3))
        usable &= self._within_limit(sizes)
        usable &= sizes.prod(axis=1) * channels == spans[rows, 1] - raw_image.HEADER_BYTES
        rows = rows[usable]
        self.jobs["offset"][rows] += raw_image.HEADER_BYTES
        self.jobs["length"][rows] -= raw_image.HEADER_BYTES
        self.jobs["channels"][rows], self._stored_sizes[rows] = channels[usable], sizes[usable]
        return rows

    def _within_limit(self, sizes: np.ndarray) -> np.ndarray:
        areas = sizes.prod(axis=1, dtype=np.float64)
        return (areas > 0) & (areas <= self._max_pixels)

    def _read_header(self, row: int) -> None:
        cell = self._cell(row).tobytes()
        try:
            if cell.startswith(raw_image.MAGIC):
                raw_pixels(cell, self._max_pixels)  # a usable raw cell is known by now: this gives the cause
            header = self._headers[row] = read_header(cell, self._max_pixels)
        except BadImage as error:
            self.failed[row] = str(error)
        else:
            self._stored_sizes[row], self.orientations[row] = (
                (header.height, header.width),
                header.orientation,
            )

    def _decode_cell(self, row: int, box: Box) -> np.ndarray:
        cell = self._cell(row).tobytes()
        if cell.startswith(raw_image.MAGIC):
            x, y, width, height = box
            return raw_pixels(cell, self._max_pixels)[y : y + height, x : x + width]
        header = self._headers.get(row) or read_header(cell, self._max_pixels)
        if [header.height, header.width] != self._stored_sizes[row].tolist():
            raise BadImage("the seek index belongs to another image")
        return decode_stored(cell, header, box)

    def _cell(self, row: int) -> np.ndarray:
        start, length = self._spans[row, :2].tolist()
        return self.data[start : start + length]
