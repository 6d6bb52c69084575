"""The C kernel: seek indexes for JPEGs, and crops decoded and resized straight into a batch.

Every call releases the GIL, and is safe for any bytes, index and job values. docs/kernel.md describes the
stages and the index format.
"""

import math
import platform
import struct
from collections.abc import Sequence
from mmap import mmap
from typing import Any, TypeAlias

import numpy as np

from . import _kernel

# Goes up, here and in native/module.c, with any change to what crosses between Python and C or what it means.
# A stale build would otherwise ignore a new field that fits in the padding of `JOB`.
ABI = 7

if (_built_abi := getattr(_kernel, "ABI", "none")) != ABI:
    raise ImportError(
        f"the compiled kernel {_kernel.__file__} is stale: its ABI number is {_built_abi}, and this code "
        f"needs {ABI}. In a checkout, run `python setup.py build_ext --inplace --force`; "
        "otherwise install feedline again"
    )

Buffer: TypeAlias = bytes | bytearray | memoryview | mmap | np.ndarray
PixelFormat: TypeAlias = tuple[bool, int, int, Sequence[float], Sequence[float]]

# One image to render. The layout is that of `Job` in native/render.h.
JOB = np.dtype(
    [
        ("source", "i4"),  # position in `sources`
        ("index_source", "i4"),
        ("offset", "i8"),  # the JPEG, or packed HWC uint8 pixels, in its buffer
        ("length", "i8"),
        ("index_offset", "i8"),  # the seek index, in its buffer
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
        ("filter", "u1"),  # of the resize: a position in FILTERS
        ("draft", "u1"),  # a JPEG may be decoded at a reduced size
        ("out_offset", "i8"),  # bytes into `out`
    ],
    align=True,
)
_SOURCE_AND_CORNER = struct.Struct("2i4q5i")  # the fields of `JOB` up to "box_y"

# As in native/filters.h. All are Pillow's, but the last, which is Hamming's without antialiasing.
FILTERS = ("bilinear", "bicubic", "lanczos", "box", "hamming", "plain_hamming")

BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)  # as in native/jitter.h

# In the order of the enums in native/output.h.
_COLORS = ("rgb", "bgr", "gray")
_DTYPES = ("uint8", "float32", "float16")
_WARP_FILTERS = ("nearest", "bilinear", "bicubic")  # as in native/warp.h
_MOST_PIXELS = 1 << 32  # more than a JPEG can have
_FLOAT32_MAX = float(np.finfo(np.float32).max)


def build_indexes(files: Sequence[Buffer], max_pixels: int) -> list[tuple[bytes, bytes] | None]:
    """The seek index and the EXIF segment of each JPEG.

    A file gets None if it is damaged, too large, outside the bound, or of a kind the kernel does not decode.
    The index of a file of several scans holds a baseline copy, which the kernel decodes in its place.
    """
    return _kernel.build_indexes(tuple(files), min(max_pixels, _MOST_PIXELS))


def build_index(jpeg: Buffer) -> bytes | None:
    """The seek index alone, for one file of any size."""
    (built,) = build_indexes([jpeg], _MOST_PIXELS)
    return built[0] if built else None


def indexed_sizes(data: Buffer, index_offsets: np.ndarray, index_lengths: np.ndarray) -> np.ndarray:
    """The (height, width) that each seek index in `data` records, as int32 [n, 2], before EXIF orientation.

    An index that is absent, unusable or of an unknown version gives (0, 0).
    """
    offsets = np.ascontiguousarray(index_offsets, np.int64)
    lengths = np.ascontiguousarray(index_lengths, np.int64)
    sizes = np.zeros((offsets.size, 2), np.int32)
    _kernel.indexed_sizes(data, offsets, lengths, sizes)
    return sizes


def pixel_format(
    *,
    planar: bool,
    color: str = "rgb",
    dtype: str = "uint8",
    scale: Sequence[float] = (1, 1, 1),
    bias: Sequence[float] = (0, 0, 0),
) -> PixelFormat:
    """Results are CHW if `planar`, else HWC.

    "gray" is one channel, rounded like Pillow's convert("L"), after the resize. A float `dtype` holds
    value * scale[c] + bias[c], computed in float32, with c in RGB order; gray uses c = 0.
    """
    if color not in _COLORS:
        raise ValueError(f"color must be one of {_COLORS}, not {color!r}")
    if dtype not in _DTYPES:
        raise ValueError(f"dtype must be one of {_DTYPES}, not {dtype!r}")
    scale, bias = _for_each_channel("scale", scale), _for_each_channel("bias", bias)
    return planar, _COLORS.index(color), _DTYPES.index(dtype), scale, bias


def render(jobs: np.ndarray, sources: Sequence[Buffer], out: Buffer, **format_options: Any) -> np.ndarray:
    """`render_jobs`, with the arguments of `pixel_format`."""
    return render_jobs(jobs, sources, out, pixel_format(**format_options))


def render_jobs(jobs: np.ndarray, sources: Sequence[Buffer], out: Buffer, format: PixelFormat) -> np.ndarray:
    """Crop, resize and flip each `JOB` into `out`. Says which succeeded.

    A job that fails writes nothing. Damage inside a JPEG's entropy data may give wrong pixels and no failure.
    """
    if jobs.dtype != JOB:
        raise TypeError(f"jobs must have the dtype kernel.JOB, not {jobs.dtype}")
    succeeded = np.zeros(jobs.size, np.bool_)
    _kernel.render(np.ascontiguousarray(jobs), tuple(sources), out, succeeded, *format)
    return succeeded


def render_pixels(
    job: np.ndarray, pixels: np.ndarray, corner: tuple[int, int], out: Buffer, format: PixelFormat
) -> bool:
    """One job, whose source gives way to HWC `pixels` that begin at its (y, x) `corner`.

    It runs for every pass of every edited image, so it goes round numpy's slow fields.
    """
    changed, succeeded = bytearray(job.tobytes()), bytearray(1)
    *_, box_x, box_y = _SOURCE_AND_CORNER.unpack_from(changed)
    source = 0, 0, 0, pixels.size, 0, 0, *pixels.shape
    _SOURCE_AND_CORNER.pack_into(changed, 0, *source, box_x - corner[1], box_y - corner[0])
    _kernel.render(changed, (np.ascontiguousarray(pixels),), out, succeeded, *format)
    return bool(succeeded[0])


def decode_box(
    job: np.ndarray, sources: Sequence[Buffer], box: tuple[int, int, int, int]
) -> np.ndarray | None:
    """The HWC RGB pixels of `box` (x, y, width, height) in the source of a job that has no geometry yet."""
    job = np.frombuffer(bytearray(job.tobytes()), JOB)
    job["box_x"], job["box_y"], width, height = box
    job["box_width"] = job["resized_width"] = job["window_width"] = width
    job["box_height"] = job["resized_height"] = job["window_height"] = height
    pixels = np.empty((height, width, 3), np.uint8)
    return pixels if render(job, sources, pixels, planar=False)[0] else None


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
    return decode_box(job, [data], (x, y, box_width, box_height))


def decode_png(
    stream: Buffer, shape: tuple[int, int, int], box: tuple[int, int, int, int]
) -> np.ndarray | None:
    """The HWC RGB pixels of `box` (x, y, width, height), from the joined IDAT chunks of a plain 8-bit PNG.

    `shape` is its height, width and channels. Gives None if any part of the stream is damaged or irregular.
    """
    height, width, channels = shape
    x, y, box_width, box_height = box
    pixels = np.empty((box_height, box_width, 3), np.uint8)
    return pixels if _kernel.decode_png(stream, width, height, channels, x, y, pixels) else None


def jitter(pixels: np.ndarray, changes: list[tuple[int, float]]) -> np.ndarray:
    """Make up to four changes in turn to HWC RGB uint8 pixels, which it may overwrite.

    Each is BRIGHTNESS, CONTRAST or SATURATION with a factor, or HUE with -0.5 to 0.5 of the colour circle.
    """
    pixels = np.ascontiguousarray(pixels)
    _kernel.jitter(pixels, changes)
    return pixels


def warp(
    pixels: np.ndarray, coefficients: Sequence[float], size: Sequence[int], filter: str, fill: Sequence[int]
) -> np.ndarray:
    """Pillow's affine `Image.transform` of HWC RGB uint8 pixels. `size` is the result's (height, width)."""
    out = np.empty((*size, 3), np.uint8)
    _kernel.warp(np.ascontiguousarray(pixels), out, coefficients, _WARP_FILTERS.index(filter), fill)
    return out


def blur(pixels: np.ndarray, radius: float) -> np.ndarray:
    """Pillow's `GaussianBlur` of HWC RGB uint8 pixels, which it may overwrite."""
    # Three boxes with fractional ends, whose variances add up to the square of the radius.
    variance = radius * radius / 3
    reach = (math.sqrt(12 * variance + 1) - 1) // 2
    fraction = (2 * reach + 1) * (reach * (reach + 1) - 3 * variance) / (6 * (variance - (reach + 1) ** 2))
    pixels = np.ascontiguousarray(pixels)
    _kernel.blur(pixels, max(reach + fraction, 0))
    return pixels


def expand_runs(ids: np.ndarray, lengths: np.ndarray, size: tuple[int, int]) -> np.ndarray | None:
    """`ids.repeat(lengths).reshape(size)` for uint8 lengths, or None if they add up to another size."""
    out = np.empty(size, ids.dtype)
    return out if _kernel.expand_runs(ids, lengths, ids.itemsize, out) else None


def look_up_ids(
    ids: np.ndarray, top: int, left: int, rows: np.ndarray, cols: np.ndarray, out: np.ndarray
) -> None:
    """Writes `plane[rows[:, None], cols]`, for an endless plane of zeros with `ids` at (top, left).

    `rows` and `cols` are int64, and `out` is uint8 or uint16. All three are contiguous.
    """
    ids = np.ascontiguousarray(ids, out.dtype)
    height, width = ids.shape
    _kernel.look_up_ids(ids, out.itemsize, top, left, height, width, rows, cols, out)


def vector_path() -> str:
    """Which code runs: the widest that the processor has, unless the environment says otherwise."""
    basic = "neon" if platform.machine() in ("aarch64", "arm64") else "avx2"
    return ("portable", basic, "avx512")[_kernel.simd_level()]  # as `Simd` in native/base.h


def _for_each_channel(name: str, values: Sequence[float]) -> tuple[float, ...]:
    if len(values) not in (1, 3) or not all(abs(value) <= _FLOAT32_MAX for value in values):
        raise ValueError(f"{name} must be one or three finite numbers, not {values!r}")
    return tuple(values) * (3 // len(values))
