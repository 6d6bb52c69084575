"""A column file: flat bytes, then a checksum for each block of them."""

import mmap
import os
from pathlib import Path

import numpy as np
import xxhash

from feedline import DatasetError

from .files import WatchedFile
from .manifest import ColumnInfo

BLOCK_BYTES = 32 << 10


def _block_count(size: int) -> int:
    return -(-size // BLOCK_BYTES)


def file_size(info: ColumnInfo) -> int:
    return info.bytes + 8 * _block_count(info.bytes)


class ColumnWriter:
    def __init__(self, path: Path) -> None:
        self.path = path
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
            os.fsync(file.fileno())
        return ColumnInfo(self.size, xxhash.xxh3_128_hexdigest(self._checksums))


class Column:
    """Each block is checked when it is first read, so a column of any size opens at once."""

    def __init__(self, file: WatchedFile, info: ColumnInfo, *, mapped: bool = True) -> None:
        self._file = file
        try:
            if mapped and info.bytes:
                content = np.frombuffer(mmap.mmap(file.descriptor(), 0, prot=mmap.PROT_READ), np.uint8)
            else:
                file.check()
                content = np.fromfile(file.path, np.uint8)
        except OSError as error:
            raise file.unreadable(error) from None
        self._data = content[: info.bytes]
        self._checksums = content[info.bytes :].copy().view("<u8")
        if xxhash.xxh3_128_hexdigest(self._checksums.data) != info.checksum:
            raise self._damaged()
        self._unchecked = np.ones(len(self._checksums), bool)
        self._all_checked = False

    def _damaged(self) -> DatasetError:
        return DatasetError(f"{self._file.path} fails its checksum; copy or pack the dataset again")

    def _check_blocks(self, blocks: np.ndarray) -> None:
        blocks = blocks[self._unchecked[blocks]]
        if not len(blocks):
            return
        for block in np.unique(blocks).tolist():
            data = self._data[block * BLOCK_BYTES : (block + 1) * BLOCK_BYTES]
            if xxhash.xxh3_64_intdigest(data.data) != self._checksums[block]:
                raise self._damaged()
        self._unchecked[blocks] = False
        self._all_checked = not self._unchecked.any()

    def _check_ranges(self, starts: np.ndarray, stops: np.ndarray) -> None:
        filled = stops > starts
        first, last = starts[filled] // BLOCK_BYTES, (stops[filled] - 1) // BLOCK_BYTES
        for distance in range(int((last - first).max(initial=0)) + 1):
            self._check_blocks(np.minimum(first + distance, last))

    def whole(self) -> np.ndarray:
        self._file.check()
        self._check_blocks(np.arange(len(self._checksums)))
        return self._data

    def rows(self, indices: np.ndarray, row_bytes: int, out: np.ndarray | None = None) -> np.ndarray:
        """uint8 [len(indices), row_bytes]."""
        self._file.check()
        if not self._all_checked:
            self._check_ranges(indices * row_bytes, (indices + 1) * row_bytes)
        # "clip" spares the buffer that numpy's checked mode would copy through.
        return self._data.reshape(-1, row_bytes).take(indices, axis=0, out=out, mode="clip")

    def spans(self, starts: np.ndarray, stops: np.ndarray) -> list[memoryview]:
        self._file.check()
        if not self._all_checked:
            self._check_ranges(starts, stops)
        data = self._data.data
        return [data[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]
