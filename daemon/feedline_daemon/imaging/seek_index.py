"""Seek indexes as they are stored: one byte of EXIF orientation (1 to 8), then the kernel's index."""

from collections.abc import Sequence

from . import kernel
from .header import BadImage, orientation_in, read_header
from .kernel import Buffer

# In place of an index, it says that the JPEG can have none. It goes up when more kinds of file get one.
NO_INDEX = b"\1"
_VERSION_WITH_COPY = b"\2"  # as in native/index.c
_START_OF_JPEG = b"\xff\xd8"


def stored_indexes(images: Sequence[Buffer], max_pixels: int) -> list[bytes]:
    """For each: its index, NO_INDEX, or b"" unless it has the header of a JPEG within `max_pixels`.

    An image that gets an index is sound, and the kernel gives it the pixels that `decode_image` does.
    """
    return [
        bytes([orientation_in(built[1])]) + built[0] if built else _refusal(image, max_pixels)
        for image, built in zip(images, kernel.build_indexes(images, max_pixels), strict=True)
    ]


def holds_copy(index: bytes) -> bool:
    """Whether it comes with a baseline copy of its JPEG, as that of a progressive one does."""
    return index[1:2] == _VERSION_WITH_COPY


def _refusal(image: Buffer, max_pixels: int) -> bytes:
    if bytes(image[:2]) != _START_OF_JPEG:
        return b""
    try:
        read_header(bytes(image), max_pixels)
    except BadImage:
        return b""
    return NO_INDEX
