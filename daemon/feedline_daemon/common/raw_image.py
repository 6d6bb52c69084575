"""The cell of an image that is stored as pixels, not as a file."""

import struct

import numpy as np

MAGIC = b"FLPX"
_HEADER = struct.Struct("<4sIII")
HEADER_BYTES = _HEADER.size


def is_pixels(value: object) -> bool:
    if not isinstance(value, np.ndarray) or value.dtype != np.uint8:
        return False
    return value.ndim == 2 or (value.ndim == 3 and value.shape[2] in (1, 3))


def encode(pixels: np.ndarray) -> bytes:
    """From uint8 pixels, [height, width] or [height, width, 1 or 3] in RGB order."""
    height, width, channels = np.atleast_3d(pixels).shape
    return _HEADER.pack(MAGIC, height, width, channels) + pixels.tobytes()


def decode(cell: bytes | memoryview | np.ndarray) -> np.ndarray:
    """A [height, width, channels] view. Raises ValueError where the header and the length disagree."""
    data = np.frombuffer(cell, np.uint8)
    height, width, channels = data[len(MAGIC) : HEADER_BYTES].view("<u4")
    return data[HEADER_BYTES:].reshape(height, width, channels)
