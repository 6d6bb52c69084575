"""Masks, whose pixels are ids and never colours. A cell is an image file, raw pixels, or our own runs."""

import io
import warnings
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, PngImagePlugin

from feedline_daemon.common import raw_image

from . import mask_runs, pillow, png, tiff
from .decode import raw_pixels
from .description import BadImage as BadImage
from .description import Header
from .header import check_pixel_count, read_header
from .kernel import Buffer, look_up_ids
from .limits import DEFAULT_MAX_PIXELS
from .mask_runs import MaskInfo as MaskInfo
from .mask_runs import Patch

_SAVE_IDS = "save its ids as a palette, gray or 16-bit PNG"
_PNG_GRAY = 0
# Runs of this size are a small part of a record, whose JPEG has a byte for about 4 pixels.
_PIXELS_FOR_A_BYTE = 16
NO_LIMIT = 2**62


def is_runs(cell: Buffer) -> bool:
    return bytes(cell[:4]) == mask_runs.MAGIC


def describe(cell: Buffer, max_pixels: int = DEFAULT_MAX_PIXELS) -> MaskInfo:
    """From the header alone. Raises BadImage, as everything here does."""
    if is_runs(cell):
        info = mask_runs.describe(cell)
        check_pixel_count(info.height, info.width, max_pixels)
        return info
    header = header_of(bytes(cell), max_pixels)
    return MaskInfo(header.height, header.width, None, np.dtype(np.uint16 if header.bits > 8 else np.uint8))


def header_of(cell: bytes, max_pixels: int = NO_LIMIT) -> Header:
    """Of an image file, or of raw pixels."""
    if cell.startswith(raw_image.MAGIC):
        return Header("raw", *raw_pixels(cell, max_pixels).shape[:2])
    return read_header(cell, max_pixels)


def decode(cell: Buffer, max_pixels: int = DEFAULT_MAX_PIXELS) -> np.ndarray:
    """The ids, as uint8 or uint16 [height, width] or [n, height, width]. A file's own EXIF is ignored."""
    if not is_runs(cell):
        return _decode_file(bytes(cell), max_pixels)
    height, width, count, dtype = describe(cell, max_pixels)
    planes = np.zeros((1 if count is None else count, height, width), dtype)
    for plane, (top, left, ids) in zip(planes, mask_runs.patches(cell), strict=True):
        plane[top : top + ids.shape[0], left : left + ids.shape[1]] = ids
    return planes[0] if count is None else planes


def sample(
    cell: Buffer,
    rows: np.ndarray,
    cols: np.ndarray,
    *,
    planes: Sequence[int] | np.ndarray | None = None,
    out: np.ndarray | None = None,
    max_pixels: int = DEFAULT_MAX_PIXELS,
) -> np.ndarray:
    """`decode(cell)[planes][..., rows[:, None], cols]`, where a negative row or column gives 0."""
    if is_runs(cell):
        _, _, count, dtype = describe(cell, max_pixels)
        patches = mask_runs.patches(cell, planes)
    else:
        whole = _decode_file(bytes(cell), max_pixels)
        count, dtype, patches = None, whole.dtype, iter([Patch(0, 0, whole)])
    if out is None:
        leading = [] if count is None else [count if planes is None else len(planes)]
        out = np.empty((*leading, len(rows), len(cols)), dtype)
    rows, cols = np.ascontiguousarray(rows, np.int64), np.ascontiguousarray(cols, np.int64)
    for plane, (top, left, ids) in zip(out[None] if count is None else out, patches, strict=True):
        if plane.flags.c_contiguous:
            look_up_ids(ids, top, left, rows, cols, plane)
        else:  # a transposed view
            look_up_ids(ids.T, left, top, cols, rows, plane.T)
    return out


def encode(ids: np.ndarray) -> bytes:
    """From [height, width] or [n, height, width]. Types other than uint16 get the fewest bits that do."""
    ids = checked_ids(ids)
    info = MaskInfo(ids.shape[-2], ids.shape[-1], len(ids) if ids.ndim == 3 else None, ids.dtype)
    return mask_runs.encode(info, (Patch(0, 0, plane) for plane in ids.reshape(-1, *ids.shape[-2:])))


def for_packing(file: bytes, max_pixels: int) -> bytes:
    """As runs, which are read many times faster than a file, unless they would take much more room."""
    ids = decode(file, max_pixels)
    runs = encode(ids)
    return runs if len(runs) <= max(len(file), ids.size // _PIXELS_FOR_A_BYTE) else file


def checked_ids(values: np.ndarray) -> np.ndarray:
    if values.ndim not in (2, 3) or 0 in values.shape[-2:]:
        raise BadImage(f"a mask is [height, width] or [n, height, width], not {list(values.shape)}")
    return _as_ids(values)


def _as_ids(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "u" and values.itemsize <= 2:
        return values.astype(f"u{values.itemsize}", copy=False)
    if values.dtype.kind not in "biuf":
        raise BadImage(f"a mask holds whole numbers, not {values.dtype.name}")
    if values.dtype.kind == "b":
        return values.astype(np.uint8)
    if values.dtype.kind == "f" and not np.array_equal(values, np.rint(values)):
        raise BadImage("a mask holds whole numbers, and this one has fractions or NaN; threshold or round it")
    low, high = values.min(initial=0), values.max(initial=0)
    if low < 0 or high >= 2**16:
        raise BadImage(
            f"a mask's ids go from 0 to 65,535, and this one has {low if low < 0 else high}; "
            "renumber them, with 255 or 65,535 for pixels to ignore"
        )
    return values.astype(np.uint8 if high < 2**8 else np.uint16)


def ids_of(image: Image.Image) -> np.ndarray:
    """A palette's indices, or gray levels."""
    if image.format in ("JPEG", "MPO"):
        raise BadImage(_lossy("JPEG"))
    if image.mode not in ("1", "L", "P", "LA", "PA", "RGB", "RGBA", "F") and image.mode[0] != "I":
        raise BadImage(f"the mask is in {image.mode}, which holds no ids; {_SAVE_IDS}")
    return _as_ids(_one_band(np.asarray(image)))


def _lossy(name: str) -> str:
    return f"the mask is a lossy {name}, which blurs its ids; {_SAVE_IDS}"


def _one_band(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim == 2:
        return pixels
    bands = pixels.shape[2]
    if bands in (2, 4) and (pixels[..., -1] != pixels[0, 0, -1]).any():
        raise BadImage(f"the mask has transparency, so its ids could lie in either band; {_SAVE_IDS}")
    if bands > 2 and (pixels[..., 1:3] != pixels[..., :1]).any():
        raise BadImage(
            f"the mask has colours, which do not say their ids; map them to numbers, and {_SAVE_IDS}"
        )
    return np.ascontiguousarray(pixels[..., 0])


def _decode_file(data: bytes, max_pixels: int) -> np.ndarray:
    header = header_of(data, max_pixels)
    if header.format == "raw":
        return _one_band(raw_pixels(data, max_pixels))
    if header.format in ("JPEG", "AVIF") or (header.format == "WebP" and b"VP8L" not in data):
        raise BadImage(_lossy(header.format))
    try:
        with warnings.catch_warnings(action="ignore"):
            ids = _file_ids(data, header)
    except (BadImage, MemoryError):
        raise
    except Exception:  # decoders raise many types on damaged input
        raise BadImage(f"the mask's {header.format} is truncated or damaged") from None
    if ids.shape != (header.height, header.width):
        raise BadImage(f"the {header.format} does not decode to the mask that its header describes")
    return ids.astype(np.uint16 if header.bits > 8 else np.uint8, copy=False)


def _file_ids(data: bytes, header: Header) -> np.ndarray:
    is_png = header.format == "PNG"
    # Pillow would keep only the high byte of 16-bit bands.
    if header.format == "PNM" or (is_png and header.bits > 8 and data[25] != _PNG_GRAY):
        pixels = np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED))
        return _as_ids(_one_band(pixels > 0 if data[:2] in (b"P1", b"P4") else pixels))
    if is_png and (ids := png.unfiltered_bytes(data, header.height, header.width)) is not None:
        return ids
    if is_png:
        return ids_of(PngImagePlugin.PngImageFile(io.BytesIO(data)))
    stored = tiff.as_stored(data, for_pillow=True) if header.format == "TIFF" else data
    image = pillow.open_image(header.format, stored)
    if header.bits > 8 and len(image.getbands()) > 1:
        raise BadImage(f"the mask has several bands of {header.bits} bits; {_SAVE_IDS}")
    return ids_of(image)
