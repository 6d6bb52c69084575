"""The compressed file behind a Pillow image, which is a fraction of the size of its pixels."""

import contextlib
import os
from pathlib import Path
from typing import Any

import numpy as np

from feedline_daemon.imaging.decode import BadImage, decode_image

_LOSSY_FORMATS = ("JPEG", "MPO", "WEBP")


def is_pillow(value: Any) -> bool:
    return hasattr(value, "getbands")


def was_compressed(image: Any) -> bool:
    """An image that was converted or resized has no format, but keeps what the file's header said."""
    return image.format in _LOSSY_FORMATS or not {"jfif", "adobe", "exif"}.isdisjoint(image.info)


def _file_bytes(image: Any) -> bytes:
    if (file := getattr(image, "fp", None)) is not None:
        position = file.tell()
        file.seek(0)
        data: bytes = file.read()
        file.seek(position)
        return data
    return Path(os.fsdecode(image.filename)).read_bytes() if os.path.isfile(image.filename) else b""


def unchanged_file(image: Any, max_pixels: int) -> bytes | None:
    """Only where it decodes to the image's very pixels: either may have changed since it was opened."""
    if image.format in _LOSSY_FORMATS:
        with contextlib.suppress(OSError, ValueError, AttributeError, BadImage):
            data = _file_bytes(image)
            if np.array_equal(decode_image(data, max_pixels=max_pixels), image.convert("RGB")):
                return data
    return None
