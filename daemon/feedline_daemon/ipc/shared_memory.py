"""Shared memory that can grow and never shrink, so that no holder can make another fault."""

import contextlib
import mmap
import os
import weakref
from typing import Self

import numpy as np

from feedline_daemon.common import memfd

# Since Linux 5.14. Pages of a memfd come writable even so, and sooner than with MADV_POPULATE_WRITE.
_MADV_POPULATE_READ = 22


class SharedMemory:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._mapping: mmap.mmap | None = None
        self._mapped = np.empty(0, np.uint8)
        self._populated = 0
        weakref.finalize(self, os.close, descriptor)

    @classmethod
    def create(cls, purpose: str) -> Self:
        return cls(memfd.create(purpose))

    def fileno(self) -> int:
        return self._descriptor

    def view(self, size: int) -> np.ndarray:
        """Its first bytes, after growing if need be. The mapping is kept, since a new one is slow to fill."""
        if size > len(self._mapped):
            # Untouched pages cost nothing, and rounding up spares most later remappings.
            length = 1 << max(size - 1, mmap.PAGESIZE).bit_length()
            if os.fstat(self._descriptor).st_size < length:
                with contextlib.suppress(PermissionError):  # another worker has just grown it further
                    os.ftruncate(self._descriptor, length)
            self._mapping, self._populated = mmap.mmap(self._descriptor, length), 0
            self._mapped = np.frombuffer(self._mapping, np.uint8)
        return self._mapped[:size]

    def populated(self, size: int) -> np.ndarray:
        """As `view`, with the pages mapped in one call. A fault for each takes up to five times as long."""
        data = self.view(size)
        if self._mapping and size > self._populated:
            start = self._populated - self._populated % mmap.PAGESIZE
            with contextlib.suppress(OSError):  # then they are mapped as they are touched
                self._mapping.madvise(_MADV_POPULATE_READ, start, size - start)
            self._populated = size
        return data

    def reserve(self, size: int) -> int:
        """The bytes reserved so far, by any process. All share one file position, which moves atomically."""
        return os.lseek(self._descriptor, size, os.SEEK_CUR) - size

    def reset_reservations(self) -> None:
        os.lseek(self._descriptor, 0, os.SEEK_SET)


class PrivateMemory:
    """Stands in for shared memory that is viewed once."""

    def view(self, size: int) -> np.ndarray:
        return np.empty(size, np.uint8)
