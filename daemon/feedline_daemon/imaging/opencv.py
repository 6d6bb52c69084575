"""Decoding by OpenCV, with the damage that it mentions only on stderr turned into an error."""

import os
import re
import threading

import cv2
import numpy as np

from .. import memfd
from .header import BadImage, Header
from .orientation import as_stored

_STDERR = 2
_stderr_lock = threading.Lock()

_START_OF_SCAN = 0xDA
_METADATA_MARKERS = range(0xE0, 0xF0)
_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_SKIPPED_BYTES = re.compile(r"(\d+) extraneous bytes before marker 0x(\w\w)")
_JPEG_DAMAGE = re.compile(r"premature end|bad \w+ code|found marker|inconsistent progression", re.IGNORECASE)
_MOST_VALUES_IN_PADDING = 16


def decode_stored(data: bytes, header: Header) -> np.ndarray:
    """The pixels as they are stored, with no orientation applied: HWC RGB, not always contiguous."""
    pixels, messages = _decode_quietly(data)
    if pixels is None:
        raise BadImage(_cause_of_refusal(data, header))
    if header.format == "JPEG" and messages:
        _check_scans(data, messages)
    if header.format == "TIFF":
        if "TIFF_Error" in messages:
            raise BadImage("the TIFF is damaged")
        pixels = as_stored(pixels, header.orientation)  # OpenCV turns a TIFF upright whatever the flags say
    if pixels.shape != (header.height, header.width, 3) or pixels.dtype != np.uint8:
        raise BadImage(f"the {header.format} does not decode to the picture that its header describes")
    return pixels


def _decode_quietly(data: bytes) -> tuple[np.ndarray | None, str]:
    """Decode, and return what the codec libraries printed instead of showing it."""
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
    with _stderr_lock, open(memfd.create("codec-messages"), "rb", buffering=0) as captured:
        terminal = os.dup(_STDERR)
        try:
            os.dup2(captured.fileno(), _STDERR)
            pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
        except cv2.error:
            pixels = None
        finally:
            os.dup2(terminal, _STDERR)
            os.close(terminal)
        return pixels, os.pread(captured.fileno(), 65536, 0).decode(errors="replace")


def _cause_of_refusal(data: bytes, header: Header) -> str:
    if header.format == "JPEG" and data.rfind(b"\xff\xd9") < data.rfind(b"\xff\xda"):
        return "the JPEG is truncated"
    if header.format == "PNG" and b"IEND" not in data:
        return "the PNG is truncated"
    return f"the {header.format} is damaged, or of a kind that OpenCV does not read"


def _check_scans(jpeg: bytes, messages: str) -> None:
    if not _JPEG_DAMAGE.search(messages):
        # libjpeg prints only its first warning, so a harmless one about the header could hide a bad one.
        jpeg = _with_plain_header(jpeg)
        messages = _decode_quietly(jpeg)[1]
    if _JPEG_DAMAGE.search(messages) or _left_picture_data_unread(jpeg, messages):
        raise BadImage(f"the JPEG is damaged ({messages.strip().removeprefix('Corrupt JPEG data: ')})")


def _with_plain_header(jpeg: bytes) -> bytes:
    """The same JPEG without metadata or stray bytes before its first scan."""
    kept, position = [jpeg[:2]], 2
    while segment := _SEGMENT.search(jpeg, position):
        marker = segment[1][0]
        if marker == _START_OF_SCAN:
            return b"".join([*kept, jpeg[segment.start() :]])
        position = segment.start(2) + max(int.from_bytes(segment[2]), 2)
        if marker not in _METADATA_MARKERS:
            kept.append(jpeg[segment.start() : position])
    return jpeg


def _left_picture_data_unread(jpeg: bytes, messages: str) -> bool:
    """Damage often makes a scan end early. Its rest looks random, which an encoder's padding does not."""
    skipped = _SKIPPED_BYTES.search(messages)
    if skipped is None:
        return False
    count, marker = int(skipped[1]), bytes([0xFF, int(skipped[2], 16)])
    first_scan = jpeg.find(bytes([0xFF, _START_OF_SCAN]))
    ends = (found.start() for found in re.finditer(re.escape(marker), jpeg))
    runs = (jpeg[end - count : end] for end in ends if end - count > first_scan)
    return all(len(set(run)) > _MOST_VALUES_IN_PADDING for run in runs)
