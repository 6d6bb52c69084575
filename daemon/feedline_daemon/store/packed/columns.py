"""A column file: flat bytes, then a checksum for each block of them."""

import mmap
import os
from pathlib import Path
from typing import Protocol

import numpy as np
import xxhash

from feedline import DatasetError

from ..io.files import WatchedFile
from ..manifest import ColumnInfo

BLOCK_BYTES = 32 << 10


def _block_count(size: int) -> int:
    return -(-size // BLOCK_BYTES)


def file_size(info: ColumnInfo) -> int:
    return info.bytes + 8 * _block_count(info.bytes)


class ColumnWriter:
    """One that is `cached` is checked and built again after a crash, so it does not wait for the disk."""

    def __init__(self, path: Path, *, cached: bool = False) -> None:
        self.path, self._cached = path, cached
        self.size = 0
        self._pending = bytearray()
        self._checksums = bytearray()
        path.touch(exist_ok=False)

    def write(self, data: bytes) -> None:
        self._pending += data
        self.size += len(data)
        if len(self._pending) >= 8 * BLOCK_BYTES:
            self._flush(len(self._pending) // BLOCK_BYTES * BLOCK_BYTES)

    def _flush(self, count: int) -> None:
        data = self._pending[:count]
        del self._pending[:count]
        for start in range(0, count, BLOCK_BYTES):
            self._checksums += xxhash.xxh3_64_intdigest(data[start : start + BLOCK_BYTES]).to_bytes(
                8, "little"
            )
        with self.path.open("ab") as file:
            file.write(data)

    def finish(self) -> ColumnInfo:
        self._flush(len(self._pending))
        with self.path.open("ab") as file:
            file.write(self._checksums)
            file.flush()
            if not self._cached:
                os.fsync(file.fileno())
        return ColumnInfo(self.size, xxhash.xxh3_128_hexdigest(self._checksums))


def blocks_of(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Those with any of these bytes, some of them more than once."""
    filled = stops > starts
    first, last = starts[filled] // BLOCK_BYTES, (stops[filled] - 1) // BLOCK_BYTES
    counts = last - first + 1
    return (last + 1 - counts.cumsum()).repeat(counts) + np.arange(counts.sum())


class ColumnFile(Protocol):
    path: str

    def check(self) -> object: ...

    def damaged(self) -> DatasetError: ...


class Column:
    """Each block is checked when it is first read, so a column of any size opens at once."""

    def __init__(self, file: ColumnFile, info: ColumnInfo, data: np.ndarray, checksums: np.ndarray) -> None:
        self._file, self._data, self._checksums = file, data, checksums.view("<u8")
        if xxhash.xxh3_128_hexdigest(self._checksums.data) != info.checksum:
            raise file.damaged()
        self._unchecked = np.ones(len(self._checksums), bool)
        self._all_checked = False

    def _load(self, blocks: np.ndarray) -> None:
        """Afterwards `_data` has them, and they are sound."""
        for block in blocks.tolist():
            data = self._data[block * BLOCK_BYTES : (block + 1) * BLOCK_BYTES]
            if xxhash.xxh3_64_intdigest(data.data) != self._checksums[block]:
                raise self._file.damaged()

    def _check_blocks(self, blocks: np.ndarray) -> None:
        blocks = blocks[self._unchecked[blocks]]
        if not len(blocks):
            return
        self._load(np.unique(blocks))
        self._unchecked[blocks] = False
        self._all_checked = not self._unchecked.any()

    def _check_below(self, positions: np.ndarray, limit: int, unit: str) -> None:
        # As unsigned, a negative one is the greatest. argmax costs a third of what max does.
        if len(positions) and not 0 <= (worst := positions[positions.astype(np.uint64).argmax()]) < limit:
            raise DatasetError(f"{self._file.path} has no {unit} {worst:,}; it does not match its manifest")

    def whole(self) -> np.ndarray:
        self._file.check()
        self._check_blocks(np.arange(len(self._checksums)))
        return self._data

    def rows(self, indices: np.ndarray, row_bytes: int, out: np.ndarray | None = None) -> np.ndarray:
        """uint8 [len(indices), row_bytes]."""
        self._file.check()
        table = self._data.reshape(-1, row_bytes)
        self._check_below(indices, len(table), "row")
        if not self._all_checked:
            self._check_blocks(blocks_of(indices * row_bytes, (indices + 1) * row_bytes))
        # Nothing is left to clip, but numpy's checked mode would copy through a buffer.
        return table.take(indices, axis=0, out=out, mode="clip")

    def spans(self, starts: np.ndarray, stops: np.ndarray) -> list[memoryview]:
        self._file.check()
        self._check_below(stops, len(self._data) + 1, "offset")
        if not self._all_checked:
            self._check_blocks(blocks_of(starts, stops))
        data = self._data.data
        return [data[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]


def open_column(file: WatchedFile, info: ColumnInfo, *, mapped: bool = True) -> Column:
    file.check()
    try:
        with open(file.open(), "rb", buffering=0) as opened:
            if mapped and info.bytes:
                content = np.frombuffer(mmap.mmap(opened.fileno(), 0, prot=mmap.PROT_READ), np.uint8)
            else:
                content = np.fromfile(opened, np.uint8)
    except ValueError:  # it was emptied just now
        raise file.damaged() from None
    except OSError as error:
        raise file.unreadable(error) from None
    if len(content) != file.size:
        raise file.damaged()
    return Column(file, info, content[: info.bytes], content[info.bytes :].copy())
