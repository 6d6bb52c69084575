"""An image's format, size and EXIF orientation, read without decoding any pixels."""

import io
import warnings
from typing import NamedTuple

from PIL import (
    BmpImagePlugin,
    ExifTags,
    GifImagePlugin,
    Image,
    ImageFile,
    Jpeg2KImagePlugin,
    JpegImagePlugin,
    PngImagePlugin,
    PpmImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)

from .orientation import UPRIGHT

# Not Image.open: it would try every format that Pillow knows, and apply a process-wide pixel limit.
_READERS: dict[tuple[bytes, ...], type[ImageFile.ImageFile]] = {
    (b"\xff\xd8\xff",): JpegImagePlugin.JpegImageFile,
    (b"\x89PNG",): PngImagePlugin.PngImageFile,
    (b"RIFF",): WebPImagePlugin.WebPImageFile,
    (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"): TiffImagePlugin.TiffImageFile,
    (b"BM",): BmpImagePlugin.BmpImageFile,
    (b"GIF8",): GifImagePlugin.GifImageFile,
    (b"P1", b"P2", b"P3", b"P4", b"P5", b"P6"): PpmImagePlugin.PpmImageFile,
    (b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51"): Jpeg2KImagePlugin.Jpeg2KImageFile,
}


class BadImage(Exception):
    """An image does not decode. The message is a short cause, such as "the JPEG is truncated"."""


class Header(NamedTuple):
    format: str
    height: int  # as stored, before the orientation is applied
    width: int
    orientation: int


def read_header(data: bytes, max_pixels: int) -> Header:
    reader = next((reader for magic, reader in _READERS.items() if data.startswith(magic)), None)
    if reader is None:
        known = ", ".join(str(reader.format) for reader in _READERS.values())
        raise BadImage(f"the bytes are not an image in a known format ({known})" if data else "it is empty")
    name = str(reader.format)
    with warnings.catch_warnings(action="ignore"):
        try:
            image = reader(io.BytesIO(data))
            width, height = _stored_size(image)
        except Exception as error:  # Pillow's parsers raise many types on damaged input
            raise BadImage(f"the {name} header is truncated or damaged") from error
        check_pixel_count(height, width, max_pixels)
        return Header(name, height, width, _orientation(image, data))


def check_pixel_count(height: int, width: int, max_pixels: int) -> None:
    if height * width > max_pixels:
        raise BadImage(f"the image is {height} x {width} pixels, past max_pixels={max_pixels}")


def _stored_size(image: Image.Image) -> tuple[int, int]:
    if isinstance(image, TiffImagePlugin.TiffImageFile):  # its `size` is already turned upright
        return int(image.tag_v2[ExifTags.Base.ImageWidth]), int(image.tag_v2[ExifTags.Base.ImageLength])
    return image.size


def _orientation(image: Image.Image, data: bytes) -> int:
    try:
        if isinstance(image, TiffImagePlugin.TiffImageFile):
            value = image.tag_v2.get(ExifTags.Base.Orientation)
        else:
            if image.format == "PNG" and "exif" not in image.info and b"eXIf" in data:
                image.load()  # some writers put the EXIF chunk after the pixels
            exif = Image.Exif()
            exif.load(image.info.get("exif", b""))
            value = exif.get(ExifTags.Base.Orientation)
    except Exception:  # damaged metadata does not spoil the picture
        return UPRIGHT
    return value if isinstance(value, int) and 1 <= value <= 8 else UPRIGHT
