"""The C kernel: seek indexes for JPEGs, and crops decoded and resized straight into a batch.

Every call releases the GIL, and is safe for any bytes, index and job values. docs/kernel.md describes the
stages and the index format.
"""

from collections.abc import Sequence
from mmap import mmap
from typing import TypeAlias

import numpy as np

from feedline_daemon.imaging import _kernel

Buffer: TypeAlias = bytes | bytearray | memoryview | mmap | np.ndarray

# One image to render. The layout is that of `Job` in native/render.h.
JOB = np.dtype(
    [
        ("source", "i4"),  # position in `sources`
        ("offset", "i8"),  # the JPEG, or packed HWC uint8 pixels, in that buffer
        ("length", "i8"),
        ("index_offset", "i8"),  # the seek index, in the same buffer
        ("index_length", "i8"),  # 0 means raw pixels
        ("height", "i4"),  # of the source
        ("width", "i4"),
        ("channels", "i4"),  # 1 or 3 for raw pixels; a JPEG knows its own
        ("box_x", "i4"),  # inside the source; the filter stops at its edge
        ("box_y", "i4"),
        ("box_width", "i4"),
        ("box_height", "i4"),
        ("resized_width", "i4"),  # the size that the box is resized to
        ("resized_height", "i4"),
        ("window_x", "i4"),  # the part of the resized box that is output; outside it is `fill`
        ("window_y", "i4"),
        ("window_width", "i4"),
        ("window_height", "i4"),
        ("fill", "u1", (3,)),  # RGB
        ("flip_x", "u1"),  # mirror the window's result
        ("flip_y", "u1"),
        ("out_offset", "i8"),  # bytes into `out`
    ],
    align=True,
)

BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)  # as in native/jitter.h

# In the order of the enums in native/output.h.
_COLORS = ("rgb", "bgr", "gray")
_DTYPES = ("uint8", "float32", "float16")
_FLOAT32_MAX = float(np.finfo(np.float32).max)


def build_index(jpeg: Buffer) -> bytes | None:
    """The seek index of a JPEG, or None if the file is damaged or of a kind the kernel does not decode."""
    return _kernel.build_index(jpeg)


def indexed_sizes(data: Buffer, index_offsets: np.ndarray, index_lengths: np.ndarray) -> np.ndarray:
    """The (height, width) that each seek index in `data` records, as int32 [n, 2], before EXIF orientation.

    An index that is absent, unusable or of an unknown version gives (0, 0).
    """
    offsets = np.ascontiguousarray(index_offsets, np.int64)
    lengths = np.ascontiguousarray(index_lengths, np.int64)
    sizes = np.zeros((offsets.size, 2), np.int32)
    _kernel.indexed_sizes(data, offsets, lengths, sizes)
    return sizes


def render(
    jobs: np.ndarray,
    sources: Sequence[Buffer],
    out: Buffer,
    *,
    planar: bool,
    color: str = "rgb",
    dtype: str = "uint8",
    scale: Sequence[float] = (1, 1, 1),
    bias: Sequence[float] = (0, 0, 0),
) -> np.ndarray:
    """Crop, resize and flip each `JOB` into `out`, as CHW if `planar`, else HWC. Says which succeeded.

    "gray" is one channel, rounded like Pillow's convert("L"), after the resize. A float `dtype` holds
    value * scale[c] + bias[c], computed in float32, with c in RGB order; gray uses c = 0.

    A job that fails writes nothing. Damage inside a JPEG's entropy data may give wrong pixels and no failure.
    """
    if jobs.dtype != JOB:
        raise TypeError(f"jobs must have the dtype kernel.JOB, not {jobs.dtype}")
    if color not in _COLORS:
        raise ValueError(f"color must be one of {_COLORS}, not {color!r}")
    if dtype not in _DTYPES:
        raise ValueError(f"dtype must be one of {_DTYPES}, not {dtype!r}")
    succeeded = np.zeros(jobs.size, np.bool_)
    _kernel.render(
        np.ascontiguousarray(jobs),
        tuple(sources),
        out,
        succeeded,
        planar,
        _COLORS.index(color),
        _DTYPES.index(dtype),
        _for_each_channel("scale", scale),
        _for_each_channel("bias", bias),
    )
    return succeeded


def decode(jpeg: Buffer, index: Buffer, box: tuple[int, int, int, int] | None = None) -> np.ndarray | None:
    """The HWC RGB pixels of `box` (x, y, width, height; by default the whole image).

    Gives None if the index does not fit the file, or the box is not inside the image.
    """
    jpeg_view, index_view = memoryview(jpeg), memoryview(index)  # type: ignore[arg-type, unused-ignore]
    data = b"".join((jpeg_view, index_view))
    height, width = indexed_sizes(data, np.array([jpeg_view.nbytes]), np.array([index_view.nbytes]))[
        0
    ].tolist()
    x, y, box_width, box_height = (0, 0, width, height) if box is None else box
    if not (0 <= x < x + box_width <= width and 0 <= y < y + box_height <= height):
        return None

    job = np.zeros(1, JOB)
    job["length"] = job["index_offset"] = jpeg_view.nbytes
    job["index_length"] = index_view.nbytes
    job["height"], job["width"], job["channels"] = height, width, 3
    job["box_x"], job["box_y"] = x, y
    job["box_width"] = job["resized_width"] = job["window_width"] = box_width
    job["box_height"] = job["resized_height"] = job["window_height"] = box_height
    pixels = np.empty((box_height, box_width, 3), np.uint8)
    return pixels if render(job, [data], pixels, planar=False)[0] else None


def jitter(pixels: np.ndarray, changes: list[tuple[int, float]]) -> np.ndarray:
    """Make up to four changes in turn to HWC RGB uint8 pixels, which it may overwrite.

    Each is BRIGHTNESS, CONTRAST or SATURATION with a factor, or HUE with -0.5 to 0.5 of the colour circle.
    """
    pixels = np.ascontiguousarray(pixels)
    _kernel.jitter(pixels, changes)
    return pixels


def vector_path() -> str:
    """Which code runs: "avx2", or "portable" on other processors and under FEEDLINE_PORTABLE=1."""
    return "avx2" if _kernel.uses_avx2() else "portable"


def _for_each_channel(name: str, values: Sequence[float]) -> tuple[float, ...]:
    if len(values) not in (1, 3) or not all(abs(value) <= _FLOAT32_MAX for value in values):
        raise ValueError(f"{name} must be one or three finite numbers, not {values!r}")
    return tuple(values) * (3 // len(values))
