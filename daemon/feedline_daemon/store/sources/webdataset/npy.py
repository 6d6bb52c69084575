"""Members that numpy saved. Only arrays of numbers are read, so nothing is unpickled."""

import functools
import io
import math
import warnings
from typing import NamedTuple

import numpy as np

HEAD_BYTES = 1024
_READERS = {(1, 0): np.lib.format.read_array_header_1_0, (2, 0): np.lib.format.read_array_header_2_0}


class NpyHeader(NamedTuple):
    length: int
    dtype: np.dtype
    shape: tuple[int, ...]
    is_fortran: bool

    @property
    def is_as_stored(self) -> bool:
        """Whether the bytes after it are those that a field holds."""
        return not self.is_fortran and self.dtype == self.dtype.newbyteorder("<")


@functools.lru_cache(256)
def _parse(head: bytes) -> NpyHeader | None:
    stream = io.BytesIO(head)
    try:
        with warnings.catch_warnings(action="ignore"):
            shape, is_fortran, dtype = _READERS[np.lib.format.read_magic(stream)](stream)
    except Exception:  # numpy raises many types on damaged input
        return None
    if dtype.kind not in "biufc" or len(shape) > 16 or min(shape, default=0) < 0 or 0 in shape[1:]:
        return None
    return NpyHeader(stream.tell(), dtype, tuple(map(int, shape)), is_fortran)


def header_of(head: bytes, size: int) -> NpyHeader | None:
    """None unless the file, of this size, is a whole array of numbers."""
    header = _parse(head[: head.find(b"\n", 10, HEAD_BYTES) + 1])
    if header is None or math.prod(header.shape[1:]) >= 2**31:
        return None
    return header if header.length + math.prod(header.shape) * header.dtype.itemsize == size else None


def load(file: bytes | memoryview) -> np.ndarray:
    if not (header := header_of(bytes(file[:HEAD_BYTES]), len(file))):
        raise ValueError("it is not a whole .npy file of numbers")
    values = np.frombuffer(file, header.dtype, offset=header.length)
    return values.reshape(header.shape, order="F" if header.is_fortran else "C")
