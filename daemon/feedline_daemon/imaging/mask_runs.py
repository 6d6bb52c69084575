"""The cell of a mask that is stored as runs: for each plane, the box of its nonzero ids, row after row.

A header, a table with a row for each plane, every run's id, and then every run's length as one byte.
"""

import itertools
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .description import BadImage
from .kernel import Buffer, expand_runs

MAGIC = b"FLMK"
# Height, width, planes (or _SINGLE), and the bytes of an id.
_HEADER = struct.Struct("<4sIIiI")
_SINGLE = -1
# A plane's top, left, height, width and number of runs.
_TABLE_COLUMNS = 5
_LONGEST_RUN = 255
_DAMAGED = "the mask's runs do not match their header"


class MaskInfo(NamedTuple):
    height: int
    width: int
    # How many instances it has. None for a mask of [height, width].
    count: int | None  # type: ignore[assignment]
    dtype: np.dtype


class Patch(NamedTuple):
    """A plane that is zero outside `ids`."""

    top: int
    left: int
    ids: np.ndarray


def trimmed(patch: Patch) -> Patch:
    rows = np.flatnonzero(patch.ids.any(axis=1))
    if not len(rows):
        return Patch(0, 0, patch.ids[:0, :0])
    band = patch.ids[rows[0] : rows[-1] + 1]
    columns = np.flatnonzero(band.any(axis=0))
    return Patch(
        patch.top + int(rows[0]), patch.left + int(columns[0]), band[:, columns[0] : columns[-1] + 1]
    )


def _runs(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    flat = ids.ravel()
    begins = np.ones(len(flat) + 1, bool)
    np.not_equal(flat[1:], flat[:-1], out=begins[1:-1])
    edges = np.flatnonzero(begins)
    whole = edges[1:] - edges[:-1] - 1
    pieces = whole // _LONGEST_RUN + 1
    lengths = np.full(pieces.sum(), _LONGEST_RUN, np.uint8)
    lengths[pieces.cumsum() - 1] = whole % _LONGEST_RUN + 1
    return flat[edges[:-1]].repeat(pieces), lengths


def encode(info: MaskInfo, planes: Iterable[Patch]) -> bytes:
    table, values, lengths = [], [], []
    for top, left, ids in map(trimmed, planes):
        run_ids, run_lengths = _runs(ids)
        table.append((top, left, *ids.shape, len(run_ids)))
        values.append(run_ids.astype(info.dtype.newbyteorder("<")).tobytes())
        lengths.append(run_lengths.tobytes())
    count = _SINGLE if info.count is None else info.count
    header = _HEADER.pack(MAGIC, info.height, info.width, count, info.dtype.itemsize)
    return b"".join([header, np.array(table, "<u4").tobytes(), *values, *lengths])


def describe(cell: Buffer) -> MaskInfo:
    if len(cell) < _HEADER.size:
        raise BadImage(_DAMAGED)
    _, height, width, count, id_bytes = _HEADER.unpack_from(memoryview(cell))  # type: ignore[arg-type]
    has_table = _HEADER.size + 4 * _TABLE_COLUMNS * abs(count) <= len(cell)
    if id_bytes not in (1, 2) or count < _SINGLE or not (height and width and has_table):
        raise BadImage(_DAMAGED)
    return MaskInfo(height, width, None if count == _SINGLE else count, np.dtype(f"<u{id_bytes}"))


def patches(cell: Buffer, planes: Sequence[int] | np.ndarray | None = None) -> Iterator[Patch]:
    """Those of all planes, or of the ones given."""
    info, data = describe(cell), np.frombuffer(cell, np.uint8)
    ids_start = _HEADER.size + 4 * _TABLE_COLUMNS * (1 if info.count is None else info.count)
    table = data[_HEADER.size : ids_start].view("<u4").reshape(-1, _TABLE_COLUMNS).tolist()
    edges = [0, *itertools.accumulate(row[-1] for row in table)]
    lengths_start = ids_start + edges[-1] * info.dtype.itemsize
    if lengths_start + edges[-1] != len(data):
        raise BadImage(_DAMAGED)
    values, lengths = data[ids_start:lengths_start].view(info.dtype), data[lengths_start:]
    for plane in range(len(table)) if planes is None else planes:
        top, left, height, width, _ = table[plane]
        runs = slice(edges[plane], edges[plane + 1])
        fits = top + height <= info.height and left + width <= info.width
        fits = fits and height * width <= _LONGEST_RUN * len(lengths[runs])
        if not fits or (ids := expand_runs(values[runs], lengths[runs], (height, width))) is None:
            raise BadImage(_DAMAGED)
        yield Patch(top, left, ids)
