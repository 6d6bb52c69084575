"""Whole images: decoding one, and checking one for packing."""

import numpy as np

from feedline_daemon.common import raw_image

from .codecs import decode_stored
from .header import BadImage as BadImage
from .header import check_pixel_count, read_header
from .kernel import Buffer
from .limits import DEFAULT_MAX_PIXELS
from .orientation import upright
from .seek_index import NO_INDEX, stored_indexes


def decode_image(data: Buffer, *, exif: bool = True, max_pixels: int = DEFAULT_MAX_PIXELS) -> np.ndarray:
    """Decode an image of any known format to contiguous HWC RGB uint8, or raise BadImage."""
    data = bytes(data)
    if data.startswith(raw_image.MAGIC):
        pixels = raw_pixels(data, max_pixels)
        return pixels.repeat(3 // pixels.shape[2], axis=2)
    header = read_header(data, max_pixels)
    pixels = decode_stored(data, header)
    return np.ascontiguousarray(upright(pixels, header.orientation) if exif else pixels)


def check_image(data: Buffer, *, max_pixels: int = DEFAULT_MAX_PIXELS) -> bytes:
    """Raise BadImage unless the image decodes. Return its stored seek index, or b"" if it can have none."""
    data = bytes(data)
    if data.startswith(raw_image.MAGIC):
        raw_pixels(data, max_pixels)
        return b""
    (index,) = stored_indexes([data], max_pixels)
    if index not in (b"", NO_INDEX):
        return index
    decode_stored(data, read_header(data, max_pixels))
    return b""


def raw_pixels(cell: bytes, max_pixels: int) -> np.ndarray:
    """A view of a raw cell as HWC, with 1 or 3 channels."""
    try:
        pixels = raw_image.decode(cell)
    except ValueError as error:
        raise BadImage("the raw pixels do not match their header") from error
    height, width, channels = pixels.shape
    if channels not in (1, 3) or not pixels.size:
        raise BadImage(f"raw pixels of shape {pixels.shape} are not a gray or RGB picture")
    check_pixel_count(height, width, max_pixels)
    return pixels
