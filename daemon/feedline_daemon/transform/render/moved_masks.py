"""One field's masks and their moves. Each pixel of a result is looked up once, in the stored mask."""

import re
from collections.abc import Sequence

import numpy as np

from feedline_daemon.imaging import masks
from feedline_daemon.imaging.header import BadImage
from feedline_daemon.imaging.masks import MaskInfo

from .moves import Crop, Move, Transpose
from .warp import Warp

# A stored cell, or ids as [height, width] or [n, height, width].
Source = memoryview | np.ndarray


class _Lookup:
    """For each axis, the source's pixel of each of the result's. -1 is the first fill, -2 the next."""

    def __init__(self, source: Source, size: Sequence[int], planes: np.ndarray | None) -> None:
        self._source, self._planes = source, planes
        self._places = [np.arange(length) for length in size]
        self._fills: list[int] = []
        self._is_transposed = False

    def move(self, move: Move, row: int) -> None:
        if isinstance(move, Transpose):
            self._places.reverse()
            self._is_transposed ^= True
            return
        if isinstance(move, Crop):
            self._fills.append(move.fill.mask)
        self._places = [
            move.line(row, axis, line, -len(self._fills)) for axis, line in enumerate(self._places)
        ]

    def write(self, out: np.ndarray, max_pixels: int) -> None:
        rows, columns = self._places
        if self._is_transposed:
            rows, columns, out = columns, rows, out.swapaxes(-1, -2)
        if isinstance(self._source, np.ndarray):
            ids = self._source if self._planes is None else self._source[self._planes]
            out[...] = ids.take(rows, axis=-2, mode="clip").take(columns, axis=-1, mode="clip")
        else:
            masks.sample(self._source, rows, columns, planes=self._planes, out=out, max_pixels=max_pixels)
        for number, fill in enumerate(self._fills, start=1):  # a later padding surrounds an earlier one
            if not any(self._fills[:number]) and not isinstance(self._source, np.ndarray):
                continue  # it has zeros already
            for span in _spans(rows == -number):
                out[..., span, :] = fill
            for span in _spans(columns == -number):
                out[..., span] = fill


def _spans(marks: np.ndarray) -> list[slice]:
    """Slices are filled many times faster than marked columns."""
    return [slice(*run.span()) for run in re.finditer(b"\1+", marks.tobytes())]


class MovedMasks:
    """`failed` maps a row to its cause. A row without a source counts as 1 x 1, with no instances."""

    def __init__(self, sources: Sequence[Source | None], max_pixels: int) -> None:
        self._sources, self._max_pixels = sources, max_pixels
        self._moves: list[Move] = []
        self.failed: dict[int, str] = {}
        self.infos: dict[int, MaskInfo] = {}
        self.sizes = np.ones((len(sources), 2), np.int64)
        for row, source in enumerate(sources):
            try:
                if source is not None:
                    self.infos[row] = info = self._describe(source)
                    self.sizes[row] = info.height, info.width
            except BadImage as error:
                self.failed[row] = str(error)

    def _describe(self, source: Source) -> MaskInfo:
        if not isinstance(source, np.ndarray):
            return masks.describe(source, self._max_pixels)
        return MaskInfo(*source.shape[-2:], len(source) if source.ndim == 3 else None, source.dtype)  # type: ignore[call-arg, arg-type, unused-ignore]

    def move(self, move: Move) -> None:
        self._moves.append(move)
        self.sizes = np.where(move.rows[:, None], move.after, self.sizes)

    def shape_of(self, row: int, planes: np.ndarray | None) -> tuple[int, ...]:
        """`planes` are the instances that are kept, unless all are."""
        count = self.infos[row].count if planes is None else len(planes)
        return (*([] if count is None else [count]), *self.sizes[row].tolist())

    def write(self, row: int, planes: np.ndarray | None, out: np.ndarray) -> None:
        """Raises BadImage."""
        source = self._sources[row]
        assert source is not None
        lookup = _Lookup(source, self.infos[row][:2], planes)
        for move in self._moves:
            if not move.rows[row]:
                continue
            if isinstance(move, Warp):
                before, after = move.before[row].tolist(), move.after[row].tolist()
                lookup.write(ids := np.empty((*out.shape[:-2], *before), out.dtype), self._max_pixels)
                ids = move.ids(row, ids.reshape(-1, *before)).reshape(*out.shape[:-2], *after)
                lookup = _Lookup(ids, after, None)
            else:
                lookup.move(move, row)
        lookup.write(out, self._max_pixels)
