"""Decoding by the codec that a header names, with the damage that it only prints turned into an error."""

import os
import re
import threading

import numpy as np

from feedline_daemon.common import memfd

from . import jpeg, notes, opencv, pillow, png, tiff
from .description import CONVERT, STORE_AS_ARRAY, BadImage, Box, Header

# Raise it when any input gives other pixels than before: a pool then refuses to mix the two.
PIXEL_VERSION = 3

_STDERR = 2
_stderr_lock = threading.Lock()

_SKIPPED_BYTES = re.compile(r"(\d+) extraneous bytes before marker 0x(\w\w)")
_JPEG_DAMAGE = re.compile(r"premature end|bad \w+ code|found marker|inconsistent progression", re.IGNORECASE)
_MOST_VALUES_IN_PADDING = 16


def decode_stored(data: bytes, header: Header, box: Box | None = None) -> np.ndarray:
    """The pixels as they are stored, with no orientation applied: HWC RGB. Damage outside `box` counts."""
    x, y, width, height = box = box or (0, 0, header.width, header.height)
    if header.format == "PNG" and (pixels := png.decode_plain(data, box)) is not None:
        return pixels
    return _decode_whole(data, header)[y : y + height, x : x + width]


def _decode_whole(data: bytes, header: Header) -> np.ndarray:
    pixels, messages = _decode_quietly(_for_codec(data, header), header)
    if header.format == "JPEG" and jpeg.lacks_end(data):
        _check_for_truncation(data, header)
    if pixels is None:
        raise BadImage(_cause_of_refusal(data, header))
    if header.format == "JPEG" and messages:
        _check_scans(data, header, messages)
    if header.format == "TIFF" and "TIFF_Error" in messages:
        raise BadImage("the TIFF is damaged")
    if pixels.shape != (header.height, header.width, 3) or pixels.dtype != np.uint8:
        raise BadImage(f"the {header.format} does not decode to the picture that its header describes")
    if header.signed and pixels.max() > 127:  # the codecs read the sign as the top bit
        raise BadImage(f"the {header.format} has negative samples, so black is not defined; {STORE_AS_ARRAY}")
    notes.report_losses(header, pixels)
    return ~pixels if header.inverted else pixels


def _for_codec(data: bytes, header: Header) -> bytes:
    """The same picture, without what the codecs are known to get wrong."""
    if header.format == "TIFF":
        return tiff.as_stored(data, for_pillow=header.for_pillow)
    if header.format == "PNG":
        return png.without_animation(data)
    if header.format == "JPEG" and jpeg.lacks_end(data):  # OpenCV 4.8 would stop there, and say nothing
        return data + jpeg.END
    if data.startswith((b"P2", b"P3")):  # OpenCV reads past the last number
        return data + b"\n"
    return data


def _decode_quietly(data: bytes, header: Header) -> tuple[np.ndarray | None, str]:
    """Decode, and return what the codec libraries printed instead of showing it."""
    with _stderr_lock, open(memfd.create("codec-messages"), "rb", buffering=0) as captured:
        terminal = os.dup(_STDERR)
        try:
            os.dup2(captured.fileno(), _STDERR)
            pixels = pillow.decode(data, header) if header.for_pillow else opencv.decode(data, header)
        finally:
            os.dup2(terminal, _STDERR)
            os.close(terminal)
        return pixels, os.pread(captured.fileno(), 65536, 0).decode(errors="replace")


def _cause_of_refusal(data: bytes, header: Header) -> str:
    if header.format == "JPEG" and data.rfind(b"\xff\xd9") < data.rfind(b"\xff\xda"):
        return "the JPEG is truncated"
    if header.format == "JPEG" and (coding := jpeg.rare_coding(data)):
        return f"the JPEG has {coding} coding, which feedline does not decode; {CONVERT}"
    if header.format == "PNG" and b"IEND" not in data:
        return "the PNG is truncated"
    if header.format == "TIFF":
        return tiff.cause_of_refusal(data)
    return f"the {header.format} is damaged, or of a kind that feedline does not decode"


def _check_for_truncation(data: bytes, header: Header) -> None:
    """A JPEG without its end marker is whole only if its one scan is."""
    closed = jpeg.with_plain_header(data) + jpeg.END
    if not jpeg.has_one_scan(data) or _JPEG_DAMAGE.search(_decode_quietly(closed, header)[1]):
        raise BadImage("the JPEG is truncated")


def _check_scans(data: bytes, header: Header, messages: str) -> None:
    if not _JPEG_DAMAGE.search(messages):
        # libjpeg prints only its first warning, so a harmless one about the header could hide a bad one.
        data = jpeg.with_plain_header(data)
        messages = _decode_quietly(data, header)[1]
    if _JPEG_DAMAGE.search(messages) or _left_picture_data_unread(data, messages):
        raise BadImage(f"the JPEG is damaged ({messages.strip().removeprefix('Corrupt JPEG data: ')})")


def _left_picture_data_unread(data: bytes, messages: str) -> bool:
    """Damage often makes a scan end early. Its rest looks random, which an encoder's padding does not."""
    skipped = _SKIPPED_BYTES.search(messages)
    if skipped is None:
        return False
    count, marker = int(skipped[1]), bytes([0xFF, int(skipped[2], 16)])
    first_scan = data.find(b"\xff\xda")
    ends = (found.start() for found in re.finditer(re.escape(marker), data))
    runs = (data[end - count : end] for end in ends if end - count > first_scan)
    return all(len(set(run)) > _MOST_VALUES_IN_PADDING for run in runs)
