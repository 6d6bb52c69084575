"""An image's format, size and EXIF orientation, read without decoding any pixels."""

import io
import logging
import struct
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from PIL import (
    BmpImagePlugin,
    ExifTags,
    GifImagePlugin,
    Image,
    Jpeg2KImagePlugin,
    JpegImagePlugin,
    PpmImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)

from .orientation import UPRIGHT

# Without a handler, Python prints what Pillow logs about a damaged header.
logging.getLogger("PIL").addHandler(logging.NullHandler())


class BadImage(Exception):
    """An image does not decode. The message is a short cause, such as "the JPEG is truncated"."""


class Header(NamedTuple):
    format: str
    height: int  # as stored, before the orientation is applied
    width: int
    orientation: int


def read_header(data: bytes, max_pixels: int) -> Header:
    name = next((name for name, (magics, _) in _FORMATS.items() if data.startswith(magics)), None)
    if name is None:
        known = ", ".join(_FORMATS)
        raise BadImage(f"the bytes are not an image in a known format ({known})" if data else "it is empty")
    try:
        with warnings.catch_warnings(action="ignore"):
            height, width, orientation = _FORMATS[name][1](data)
    except Exception as error:  # Pillow's parsers raise many types on damaged input
        raise BadImage(f"the {name} header is truncated or damaged") from error
    if min(height, width) < 1:
        raise BadImage(f"the {name} has no pixels")
    check_pixel_count(height, width, max_pixels)
    is_valid = isinstance(orientation, int) and 1 <= orientation <= 8
    return Header(name, height, width, orientation if is_valid else UPRIGHT)


def check_pixel_count(height: int, width: int, max_pixels: int) -> None:
    if height * width > max_pixels:
        raise BadImage(f"the image is {height} x {width} pixels, past max_pixels={max_pixels}")


def _read_with(reader: Callable[[io.BytesIO], Image.Image], data: bytes) -> tuple[int, int, Any]:
    image = reader(io.BytesIO(data))
    return image.height, image.width, _orientation_in(image.info.get("exif", b""))


def _read_tiff(data: bytes) -> tuple[int, int, Any]:
    tags = TiffImagePlugin.TiffImageFile(io.BytesIO(data)).tag_v2  # its `size` is already turned upright
    names = ExifTags.Base
    return int(tags[names.ImageLength]), int(tags[names.ImageWidth]), tags.get(names.Orientation)


def _read_png(data: bytes) -> tuple[int, int, Any]:
    """Pillow refuses sound files with large metadata, and decodes the pixels to find a late EXIF chunk."""
    width, height = struct.unpack_from(">II", data, 16)
    position = 8
    while position + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, position)
        if kind == b"eXIf":
            return height, width, _orientation_in(data[position + 8 : position + 8 + length])
        position += 12 + length
    return height, width, UPRIGHT


def _orientation_in(metadata: bytes) -> Any:
    try:
        exif = Image.Exif()
        exif.load(metadata)
        return exif.get(ExifTags.Base.Orientation)
    except Exception:  # damaged metadata does not spoil the picture
        return UPRIGHT


# Not Image.open: it would try every format that Pillow knows, and apply a process-wide pixel limit.
_FORMATS: dict[str, tuple[tuple[bytes, ...], Callable[[bytes], tuple[int, int, Any]]]] = {
    "JPEG": ((b"\xff\xd8\xff",), partial(_read_with, JpegImagePlugin.JpegImageFile)),
    "PNG": ((b"\x89PNG",), _read_png),
    "WebP": ((b"RIFF",), partial(_read_with, WebPImagePlugin.WebPImageFile)),
    "TIFF": ((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), _read_tiff),
    "BMP": ((b"BM",), partial(_read_with, BmpImagePlugin.BmpImageFile)),
    "GIF": ((b"GIF8",), partial(_read_with, GifImagePlugin.GifImageFile)),
    "PNM": ((b"P1", b"P2", b"P3", b"P4", b"P5", b"P6"), partial(_read_with, PpmImagePlugin.PpmImageFile)),
    "JPEG 2000": ((b"\0\0\0\x0cjP", b"\xffO\xffQ"), partial(_read_with, Jpeg2KImagePlugin.Jpeg2KImageFile)),
}
