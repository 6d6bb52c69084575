"""The segments of a JPEG before its first scan."""

import re
import struct
from collections.abc import Iterator

from .description import CONVERT, STORE_AS_ARRAY, BadImage

END = b"\xff\xd9"
_START_OF_SCAN = 0xDA
_PROGRESSIVE = {0xC2, 0xCA}
_EXIF = 0xE1
_METADATA = range(0xE0, 0xF0)
_FRAMES = {0xC0, 0xC1, 0xC2, 0xC9, 0xCA}
_OTHER_FRAMES = {0xC3: "lossless", 0xCB: "lossless", 0xDE: "hierarchical", 0xF7: "JPEG-LS"}
_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)


def _segments(jpeg: bytes) -> Iterator[tuple[int, bytes]]:
    """Each marker and its whole segment, without stray bytes. The first scan runs to the end of the file."""
    position = 2
    while segment := _SEGMENT.search(jpeg, position):
        marker = segment[1][0]
        if marker == _START_OF_SCAN:
            yield marker, jpeg[segment.start() :]
            return
        position = segment.start(2) + max(int.from_bytes(segment[2]), 2)
        yield marker, jpeg[segment.start() : position]


def read_frame(jpeg: bytes) -> tuple[int, int, bytes]:
    """Height, width and EXIF. Pillow would refuse a sound picture for a flaw in other metadata."""
    frame = exif = b""
    for marker, segment in _segments(jpeg):
        if marker == _EXIF and segment.startswith(b"Exif\0\0", 4):
            exif = exif or segment[4:]
        elif marker in _FRAMES or marker in _OTHER_FRAMES:
            frame = frame or segment
        elif marker == _START_OF_SCAN:
            break
    else:
        raise ValueError("there is no scan")
    bits, height, width, bands = struct.unpack_from(">BHHB", frame, 4)
    if len(frame) != 10 + 3 * bands:
        raise ValueError("the frame has the wrong length")
    if bits != 8:
        raise BadImage(f"the JPEG has {bits}-bit samples, and only 8 bits are decoded; {STORE_AS_ARRAY}")
    if bands not in (1, 3, 4):
        raise BadImage(f"the JPEG has {bands} bands, which are not gray, RGB or CMYK; {STORE_AS_ARRAY}")
    if not height and b"\xff\xdc\0\x04" in jpeg:
        raise BadImage(f"the JPEG states its height after its pixels, which is not decoded; {CONVERT}")
    return height, width, exif


def lacks_end(jpeg: bytes) -> bool:
    return not jpeg.endswith(END) and END not in dict(_segments(jpeg))[_START_OF_SCAN]


def has_one_scan(jpeg: bytes) -> bool:
    """Whether the first scan holds the whole picture."""
    segments = dict(_segments(jpeg))
    sequential = [segments[marker] for marker in _FRAMES - _PROGRESSIVE if marker in segments]
    return bool(sequential) and sequential[0][9:10] == segments[_START_OF_SCAN][4:5]  # the counts of bands


def rare_coding(jpeg: bytes) -> str | None:
    """The name of its coding, if that is one which few builds of libjpeg read."""
    return next((_OTHER_FRAMES[marker] for marker, _ in _segments(jpeg) if marker in _OTHER_FRAMES), None)


def with_plain_header(jpeg: bytes) -> bytes:
    """The same JPEG without metadata or stray bytes before its first scan."""
    return jpeg[:2] + b"".join(segment for marker, segment in _segments(jpeg) if marker not in _METADATA)
