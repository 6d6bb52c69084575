"""Shared memory that can grow and never shrink, so that no holder can make another fault."""

import mmap
import os
import weakref
from typing import Self

import numpy as np

from .. import memfd


class SharedMemory:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._mapped = np.empty(0, np.uint8)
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
                os.ftruncate(self._descriptor, length)
            self._mapped = np.frombuffer(mmap.mmap(self._descriptor, length), np.uint8)
        return self._mapped[:size]


class PrivateMemory:
    """Stands in for shared memory, for one task whose views all have one size."""

    def __init__(self) -> None:
        self._bytes = np.empty(0, np.uint8)

    def view(self, size: int) -> np.ndarray:
        if size != len(self._bytes):
            self._bytes = np.empty(size, np.uint8)
        return self._bytes
