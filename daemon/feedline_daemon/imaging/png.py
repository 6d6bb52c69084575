"""The chunks of a PNG. Pillow refuses sound files with large metadata, and decodes to find a late EXIF."""

import re
import struct
import zlib
from collections.abc import Iterator

import numpy as np

from . import kernel
from .description import CONVERT, BadImage, Box

_SIGNATURE_BYTES = 8
# Bits, colour type, compression, filtering and interlacing, for a plain gray and a plain palette image.
_ONE_BYTE_FORMS = (b"\x08\0\0\0\0", b"\x08\x03\0\0\0")
_ANIMATION = (b"acTL", b"fcTL", b"fdAT")
# By the five bytes above: gray, gray and alpha, RGB, and RGB and alpha.
_PLAIN_CHANNELS = {bytes([8, kind, 0, 0, 0]): channels for channels, kind in enumerate([0, 4, 2, 6], 1)}
# The order of a plain file's chunks. Its metadata is of kinds that change no pixel in OpenCV, even if flawed.
_METADATA = b"(?:cHRM|eXIf|gAMA|iCCP|iTXt|pHYs|sBIT|sRGB|tEXt|tIME|zTXt)*"
_PLAIN_CHUNKS = re.compile(b"IHDR%b(?:IDAT)+%bIEND" % (_METADATA, _METADATA))
_HEAD = struct.Struct(">8xI4xII")
_HEADER_BYTES, _END = 13, b"\0\0\0\0IEND\xaeB`\x82"
_MOST_METADATA_BYTES = 1 << 20  # OpenCV has a limit, which differs between its releases


def _chunks(png: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Each chunk's name, and the whole chunk."""
    position, name = _SIGNATURE_BYTES, b""
    while name != b"IEND" and position + 8 <= len(png):
        length, name = struct.unpack_from(">I4s", png, position)
        if position + 8 + length > len(png):  # OpenCV would allocate that much
            raise BadImage("the PNG is truncated")
        yield name, memoryview(png)[position : position + 12 + length]
        position += 12 + length


def read_frame(png: bytes) -> tuple[int, int, int, bytes]:
    """Height, width, bits of a sample, and EXIF."""
    if png[12:16] == b"CgBI":
        raise BadImage(f"the PNG is of Apple's CgBI kind, which feedline does not decode; {CONVERT}")
    width, height, bits = struct.unpack_from(">IIB", png, 16)
    exifs = [bytes(chunk[8:-4]) for name, chunk in _chunks(png) if name == b"eXIf"]
    return height, width, bits, exifs[0] if exifs else b""


def decode_plain(png: bytes, box: Box) -> np.ndarray | None:
    """By the kernel, which gives OpenCV's pixels. None unless the whole file is sound and plain."""
    if (channels := _PLAIN_CHANNELS.get(png[24:29])) is None:
        return None
    length, width, height = _HEAD.unpack_from(png)
    chunks = list(_chunks(png))
    names = b"".join(name for name, _ in chunks)
    if length != _HEADER_BYTES or not _PLAIN_CHUNKS.fullmatch(names) or chunks[-1][1] != _END:
        return None
    if any(zlib.crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:]) for _, chunk in chunks):
        return None
    stream = b"".join(chunk[8:-4] for name, chunk in chunks if name == b"IDAT")
    if any(len(chunk) > _MOST_METADATA_BYTES for name, chunk in chunks if name != b"IDAT"):
        return None
    return kernel.decode_png(stream, (height, width, channels), box)


def unfiltered_bytes(png: bytes, height: int, width: int) -> np.ndarray | None:
    """The gray levels or palette indices, if they only need inflating, as is usual with a palette."""
    if png[24:29] not in _ONE_BYTE_FORMS:
        return None
    packed = b"".join(chunk[8:-4] for name, chunk in _chunks(png) if name == b"IDAT")
    inflater, size = zlib.decompressobj(), height * (1 + width)
    # Each row begins with its filter. An encoder that uses them nearly always does so in the first rows.
    if any(zlib.decompressobj().decompress(packed, 2 * (1 + width))[:: 1 + width]):
        return None
    data = inflater.decompress(packed, size + 1)
    if len(data) != size or not inflater.eof:
        return None
    rows = np.frombuffer(data, np.uint8).reshape(height, 1 + width)
    return None if rows[:, 0].any() else rows[:, 1:].copy()


def without_animation(png: bytes) -> bytes:
    """Newer releases of OpenCV skip an animation's still picture, and garble frames of 16 bits."""
    for name, _ in _chunks(png):
        if name == b"IDAT":  # an animation is announced before the pixels
            break
        if name in _ANIMATION:
            still = (chunk for name, chunk in _chunks(png) if name not in _ANIMATION)
            return b"".join([png[:_SIGNATURE_BYTES], *still])
    return png
