"""The columns in which an index keeps its source's files, so that no process needs a list of them."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..io.byte_source import STAMP, Stamp
from ..manifest import ColumnInfo
from ..packed.columns import Column, ColumnWriter
from ..sources.listing import Listing

# Of an index that has these columns.
VERSION = 2
NAMES, EDGES, STAMPS = LOOKED_UP = "files.names", "files.edges", "files.stamps"
# The first record of each run, and the file that messages name for it, or -1.
_RUNS = "files.runs"
_LONGEST_NAME = 4096
# Copies of this size reuse their memory.
_BYTES_AT_ONCE = 1 << 20


def write(directory: Path, files: Listing, runs: list[tuple[int, int | None]]) -> dict[str, ColumnInfo]:
    contents = {
        NAMES: files.names,
        EDGES: files.edges.astype("<i8").tobytes(),
        STAMPS: files.packed_stamps,
        _RUNS: np.array([(first, -1 if file is None else file) for first, file in runs], "<i8").tobytes(),
    }
    written = {}
    for name, data in contents.items():
        column = ColumnWriter(directory / name, cached=True)
        for start in range(0, len(data), _BYTES_AT_ONCE):
            column.write(data[start : start + _BYTES_AT_ONCE])
        written[name] = column.finish()
    return written


def look_up(column: Callable[[str], Column], numbers: np.ndarray) -> tuple[list[bytes], list[Stamp]]:
    starts, stops = column(EDGES).rows(np.append(numbers, numbers + 1), 8).view("<i8").reshape(2, -1)
    stamps = column(STAMPS).rows(numbers, STAMP.itemsize).view(STAMP)[:, 0]
    return list(map(bytes, column(NAMES).spans(starts, stops - 1))), stamps.tolist()


def peek_file_of(directory: Path, columns: dict[str, ColumnInfo], record: int) -> str | None:
    """For messages, so it maps and checks nothing. Raises OSError, LookupError or ValueError."""
    firsts, files = np.fromfile(directory / _RUNS, "<i8", columns[_RUNS].bytes // 8).reshape(-1, 2).T
    if (file := int(files[np.searchsorted(firsts, record, side="right") - 1])) < 0:
        return None
    (start,) = np.fromfile(directory / EDGES, "<i8", 1, offset=8 * file).tolist()
    name = np.fromfile(directory / NAMES, np.uint8, _LONGEST_NAME, offset=start).tobytes()
    return os.fsdecode(name.partition(b"\0")[0])
