"""An image's format, size, depth and EXIF orientation, read without decoding any pixels."""

import re
import struct
import warnings
from collections.abc import Callable
from functools import partial

from PIL import ExifTags, Image

from feedline_daemon.common.image_signatures import DECODED, format_of

from . import jpeg, pillow, png, tiff
from .description import CONVERT, STORE_AS_ARRAY
from .description import BadImage as BadImage
from .description import Header as Header
from .orientation import UPRIGHT

_PLAIN_BMPS = {struct.pack("<HI", bits, 0) for bits in (8, 24)}  # the depth, and no compression
# For each byte order that EXIF starts with: the tag, the type of a 16-bit number, a count and a value.
_UPRIGHT_ENTRIES = {
    b"Exif\0\0" + mark: struct.pack(f"{order}HHIH", ExifTags.Base.Orientation, 3, 1, UPRIGHT)
    for mark, order in [(b"II", "<"), (b"MM", ">")]
}
_PNM_NUMBER = re.compile(rb"(?:\s|#[^\r\n]*+)++(\d{1,10})")


def read_header(data: bytes, max_pixels: int) -> Header:
    name = format_of(data)
    if name is None:
        known = ", ".join(DECODED)
        raise BadImage(f"the bytes are not an image in a known format ({known})" if data else "it is empty")
    if name not in DECODED:
        raise BadImage(f"the image is in the {name} format, which feedline does not decode; {CONVERT}")
    try:
        with warnings.catch_warnings(action="ignore"):
            header = _READERS[name](data)
    except BadImage:
        raise
    except Exception as error:  # parsers raise many types on damaged input
        raise BadImage(f"the {name} header is truncated or damaged") from error
    if min(header.height, header.width) < 1:
        raise BadImage(f"the {name} has no pixels")
    check_pixel_count(header.height, header.width, max_pixels)
    return header._replace(orientation=_valid_orientation(header.orientation))


def check_pixel_count(height: int, width: int, max_pixels: int) -> None:
    if height * width > max_pixels:
        raise BadImage(f"the image is {height} x {width} pixels, past max_pixels={max_pixels}")


def _read_with_pillow(name: str, data: bytes) -> Header:
    image = pillow.open_image(name, data)
    orientation = orientation_in(image.info.get("exif", b""))
    # OpenCV is faster, but reads the other kinds only in some releases, or with other colours.
    # Pillow takes a BMP's depth from its palette where that is gray.
    is_plain_bmp = name == "BMP" and (data[28:34] in _PLAIN_BMPS or image.mode in ("1", "L"))
    is_still_webp = name == "WebP" and not getattr(image, "is_animated", False)
    for_pillow = not (is_plain_bmp or is_still_webp)
    return Header(name, image.height, image.width, orientation, for_pillow=for_pillow)


def _read_jpeg(data: bytes) -> Header:
    height, width, exif = jpeg.read_frame(data)
    return Header("JPEG", height, width, orientation_in(exif))


def _read_png(data: bytes) -> Header:
    height, width, bits, exif = png.read_frame(data)
    return Header("PNG", height, width, orientation_in(exif), bits)


def _read_pnm(data: bytes) -> Header:
    numbers, position = [], 2
    for _ in range(2 if data[1] in b"14" else 3):  # a bitmap states no maximum
        if (found := _PNM_NUMBER.match(data, position)) is None:
            raise ValueError("a number is missing")
        numbers.append(int(found[1]))
        position = found.end()
    width, height, maximum = [*numbers, 255][:3]
    if not 0 < maximum < 2**16:
        raise ValueError("the maximum is out of range")
    is_scaled_by_opencv = maximum in (255, 65535) or (data[1] in b"23" and maximum < 255)
    white = None if is_scaled_by_opencv else maximum
    return Header("PNM", height, width, bits=maximum.bit_length(), white=white)


def _read_jpeg_2000(data: bytes) -> Header:
    start = data.index(b"\xffO\xffQ")
    right, bottom, left, top, bands = struct.unpack_from(">IIII16xH", data, start + 8)
    depths, steps_x, steps_y = (set(data[start + 42 + n : start + 42 + 3 * bands : 3]) for n in range(3))
    bits = (max(depths) & 0x7F) + 1
    if bands > 4:
        raise BadImage(f"the JPEG 2000 has {bands} bands, and a picture has at most 4; {STORE_AS_ARRAY}")
    if bits > 16 or max(depths) & 0x80:
        kind = f"{'signed ' if max(depths) & 0x80 else ''}{bits}-bit samples"
        raise BadImage(f"the JPEG 2000 has {kind}, which have no agreed black and white; {STORE_AS_ARRAY}")
    is_cmyk = b"colr\x01\0\0\0\0\0\x0c" in data[:start]
    if is_cmyk and pillow.open_image("JPEG 2000", data).mode != "CMYK":
        raise BadImage("the JPEG 2000 is in CMYK, which this Pillow takes for RGB; upgrade Pillow")
    has_palette = b"pclr" in data[:start]
    is_bare = start == 0  # with no colour space stated, OpenCV refuses gray
    for_pillow = bits <= 8 and not has_palette and (bits < 8 or is_cmyk or is_bare or bands == 2)
    for_pillow |= bool(left or top) or steps_x | steps_y != {1} or (is_bare and bands < 3)
    return Header("JPEG 2000", bottom - top, right - left, bits=bits, for_pillow=for_pillow)


def orientation_in(metadata: bytes) -> int:
    """From EXIF. Parsing it is slow, and needless if all that could be an orientation says upright."""
    entry = _UPRIGHT_ENTRIES.get(metadata[:8])
    if not metadata or (entry and metadata.count(entry[:2]) == metadata.count(entry)):
        return UPRIGHT
    try:
        with warnings.catch_warnings(action="ignore"):
            exif = Image.Exif()
            exif.load(metadata)
            return _valid_orientation(exif.get(ExifTags.Base.Orientation))
    except Exception:  # damaged metadata does not spoil the picture
        return UPRIGHT


def _valid_orientation(value: object) -> int:
    return value if isinstance(value, int) and 1 <= value <= 8 else UPRIGHT


_READERS: dict[str, Callable[[bytes], Header]] = {
    "JPEG": _read_jpeg,
    "PNG": _read_png,
    "TIFF": tiff.read_header,
    "PNM": _read_pnm,
    "JPEG 2000": _read_jpeg_2000,
} | {name: partial(_read_with_pillow, name) for name in ("WebP", "BMP", "GIF", "AVIF")}
