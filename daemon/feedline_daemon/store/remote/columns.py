"""A column in an object store, of which only the blocks that are read come into memory."""

import contextlib
import mmap

import numpy as np

from feedline import DatasetError

from ..io.byte_source import LOCATION
from ..manifest import ColumnInfo
from ..packed.columns import BLOCK_BYTES, Column, blocks_of, file_size
from .files import RemoteFiles

_BLOCKS_AT_ONCE = 1024
# A column may be far larger than memory. Python names this flag only from 3.13.
_MAP_NORESERVE = 0x4000


class ColumnObject:
    """`files` has this one alone."""

    def __init__(self, url: str, info: ColumnInfo, files: RemoteFiles) -> None:
        self.path, self._info, self._files = url, info, files

    def check(self) -> None:
        """Each download is checked, and what was downloaded cannot change."""

    def damaged(self) -> DatasetError:
        return DatasetError(f"{self.path} fails its checksum; upload or pack the dataset again")

    def _read(self, ranges: np.ndarray) -> np.ndarray:
        stops = np.cumsum(ranges["length"], dtype=np.int64)
        data = np.empty(stops[-1], np.uint8)
        if self._files.read(ranges, data.data, stops - ranges["length"]):
            raise self.damaged()
        return data

    def _table(self) -> np.ndarray:
        try:
            checksum = int(self._info.checksum, 16) % 2**64
        except ValueError:
            raise self.damaged() from None
        return np.array([(0, file_size(self._info) - self._info.bytes, self._info.bytes, checksum)], LOCATION)

    def _blocks(self, blocks: np.ndarray, checksums: np.ndarray | int) -> np.ndarray:
        ranges = np.zeros(len(blocks), LOCATION)
        ranges["offset"], ranges["checksum"] = blocks * BLOCK_BYTES, checksums
        ranges["length"] = np.minimum(BLOCK_BYTES, self._info.bytes - blocks * BLOCK_BYTES)
        return ranges

    def read_checksums(self) -> np.ndarray:
        return self._read(self._table())

    def read_blocks(self, blocks: np.ndarray, checksums: np.ndarray) -> np.ndarray:
        return self._read(self._blocks(blocks, checksums))

    def advise(self, starts: np.ndarray, stops: np.ndarray, opened: "RemoteColumn | None") -> None:
        """They go first, since the advice for their records' cells may wait for them."""
        # Most small rows lie in the blocks of the one before, and a window has millions of them.
        first, last = starts // BLOCK_BYTES, (stops - 1) // BLOCK_BYTES
        is_new = np.ones(len(starts), bool)
        is_new[1:] = (first[1:] != first[:-1]) | (last[1:] != last[:-1]) | (starts[:-1] == stops[:-1])
        blocks = np.unique(blocks_of(starts[is_new], stops[is_new]))
        ranges = self._blocks(opened.lacking(blocks) if opened else blocks, 0)
        self._files.prefetch(ranges if opened else np.append(ranges, self._table()), goes_first=True)


class RemoteColumn(Column):
    def __init__(self, file: ColumnObject, info: ColumnInfo) -> None:
        self._object = file
        self.loaded_bytes = 0
        checksums = file.read_checksums()
        memory = mmap.mmap(-1, max(info.bytes, 1), mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE)
        with contextlib.suppress(OSError):  # a kernel that has no huge pages refuses this
            memory.madvise(mmap.MADV_NOHUGEPAGE)
        super().__init__(file, info, np.frombuffer(memory, np.uint8, info.bytes), checksums)

    def lacking(self, blocks: np.ndarray) -> np.ndarray:
        return blocks[self._unchecked[blocks]]

    def _load(self, blocks: np.ndarray) -> None:
        for first in range(0, len(blocks), _BLOCKS_AT_ONCE):
            some = blocks[first : first + _BLOCKS_AT_ONCE]
            # Not read in place, where a miss would spoil a block that another thread has just loaded.
            data = self._object.read_blocks(some, self._checksums[some])
            for place, block in enumerate(some.tolist()):
                content = data[place * BLOCK_BYTES : (place + 1) * BLOCK_BYTES]
                self._data[block * BLOCK_BYTES : (block + 1) * BLOCK_BYTES] = content
            self._unchecked[some] = False
            self.loaded_bytes += len(data)
