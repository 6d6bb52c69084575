"""The stored images of a batch: their sizes, and how each one reaches the kernel."""

import numpy as np

from .. import rawimage
from . import kernel
from .decode import raw_pixels
from .header import BadImage, Header, read_header
from .opencv import decode_stored
from .orientation import FLIPS, TRANSPOSES, UPRIGHT

_RAW_HEADER = np.dtype([("magic", "S4"), ("size", "<u4", 2), ("channels", "<u4")])
_RAW_BYTES = np.dtype((np.void, rawimage.HEADER_BYTES))


class Sources:
    """Image cells in one buffer. Only their headers are read until pixels are asked for.

    A source is the stored picture, transposed if its orientation says so. The rest of the
    orientation is `flips`, which the geometry folds like any other flip.
    """

    def __init__(self, data: np.ndarray, spans: np.ndarray, *, exif: bool, max_pixels: int) -> None:
        count = len(spans)
        self.data = data
        self.failed: dict[int, str] = {}
        self._spans = spans
        self._max_pixels = max_pixels
        self._headers: dict[int, Header] = {}
        self._orientations = np.full(count, UPRIGHT, np.uint8)
        # By column, or each of numpy's inner loops would be over two numbers. A failed row stays 1 x 1.
        self._stored_sizes = np.ones((count, 2), np.int64, order="F")
        self.jobs = np.zeros(count, kernel.JOB)
        self.jobs["offset"], self.jobs["length"], self.jobs["channels"] = spans[:, 0], spans[:, 1], 3

        known = np.zeros(count, bool)
        known[self._find_indexed(spans)] = True
        if not known.all():
            known[self._find_raw(spans, ~known)] = True
            for row in np.flatnonzero(~known).tolist():
                self._read_header(row)

        self.jobs["height"], self.jobs["width"] = self._stored_sizes.T
        orientations = self._orientations if exif else np.full(count, UPRIGHT)
        self._transposed = TRANSPOSES[orientations]
        self.flips = FLIPS.T.take(orientations, axis=1).T
        self.sizes = np.where(self._transposed[:, None], self._stored_sizes[:, ::-1], self._stored_sizes)
        self.direct = known & ~self._transposed  # rows whose job the kernel can take as it is

    def pixels(self, row: int, corner: np.ndarray, size: np.ndarray) -> np.ndarray:
        """One box of a source, as an HWC array. Raises BadImage."""
        axes = slice(None, None, -1 if self._transposed[row] else 1)
        (y, x), (height, width) = corner[axes].tolist(), size[axes].tolist()
        start, length = int(self.jobs["index_offset"][row]), int(self.jobs["index_length"][row])
        cell, box = self._cell(row), None
        if length:
            box = kernel.decode(cell, self.data[start : start + length], (x, y, width, height))
        if box is None:
            box = self._decode_whole(row, cell.tobytes())[y : y + height, x : x + width]
        return box.swapaxes(0, 1) if self._transposed[row] else box

    def _find_indexed(self, spans: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero((spans[:, 1] > 0) & (spans[:, 3] > 1))
        if not len(rows):
            return rows
        orientations = self.data[spans[rows, 2]]
        offsets, lengths = spans[rows, 2] + 1, spans[rows, 3] - 1
        sizes = kernel.indexed_sizes(self.data, offsets, lengths)
        usable = self._within_limit(sizes) & (orientations >= 1) & (orientations <= 8)
        rows = rows[usable]
        self.jobs["index_offset"][rows], self.jobs["index_length"][rows] = offsets[usable], lengths[usable]
        self._stored_sizes[rows], self._orientations[rows] = sizes[usable], orientations[usable]
        return rows

    def _find_raw(self, spans: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(candidates & (spans[:, 1] > rawimage.HEADER_BYTES))
        if not len(rows):
            return rows
        at_each_byte = np.ndarray(len(self.data) - rawimage.HEADER_BYTES, _RAW_BYTES, self.data, strides=(1,))
        headers = at_each_byte[spans[rows, 0]].view(_RAW_HEADER)
        sizes, channels = headers["size"].astype(np.int64, order="F"), headers["channels"]
        usable = (headers["magic"] == rawimage.MAGIC) & ((channels == 1) | (channels == 3))
        usable &= self._within_limit(sizes)
        usable &= sizes.prod(axis=1) * channels == spans[rows, 1] - rawimage.HEADER_BYTES
        rows = rows[usable]
        self.jobs["offset"][rows] += rawimage.HEADER_BYTES
        self.jobs["length"][rows] -= rawimage.HEADER_BYTES
        self.jobs["channels"][rows], self._stored_sizes[rows] = channels[usable], sizes[usable]
        return rows

    def _within_limit(self, sizes: np.ndarray) -> np.ndarray:
        areas = sizes.prod(axis=1, dtype=np.float64)
        return (areas > 0) & (areas <= self._max_pixels)

    def _read_header(self, row: int) -> None:
        cell = self._cell(row).tobytes()
        try:
            if cell.startswith(rawimage.MAGIC):
                raw_pixels(cell, self._max_pixels)  # a usable raw cell is known by now: this gives the cause
            header = self._headers[row] = read_header(cell, self._max_pixels)
        except BadImage as error:
            self.failed[row] = str(error)
        else:
            self._stored_sizes[row], self._orientations[row] = (
                (header.height, header.width),
                header.orientation,
            )

    def _decode_whole(self, row: int, cell: bytes) -> np.ndarray:
        if cell.startswith(rawimage.MAGIC):
            return raw_pixels(cell, self._max_pixels)
        header = self._headers.get(row) or read_header(cell, self._max_pixels)
        if [header.height, header.width] != self._stored_sizes[row].tolist():
            raise BadImage("the seek index belongs to another image")
        return decode_stored(cell, header)

    def _cell(self, row: int) -> np.ndarray:
        start, length = self._spans[row, :2].tolist()
        return self.data[start : start + length]
