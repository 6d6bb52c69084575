"""Both put ranges (LOCATION) into `out` at their starts (int64), and say how many of the first are sound."""

import mmap

import numpy as np

def read(
    descriptors: np.ndarray, ranges: np.ndarray, out: memoryview, starts: np.ndarray, simd: bool, /
) -> int:
    """From each range's descriptor (int32), as far as the page cache has them. It releases the GIL."""

def copy(mapping: mmap.mmap, ranges: np.ndarray, out: memoryview, starts: np.ndarray, simd: bool, /) -> int:
    """From one file. It stops at a page that cannot be read, and soon after one that was not cached."""
