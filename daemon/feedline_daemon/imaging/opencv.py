"""Decoding by OpenCV."""

import cv2
import numpy as np

from .description import Header

_IMREAD_COLOR_RGB = getattr(cv2, "IMREAD_COLOR_RGB", None)  # from OpenCV 4.11; it saves a pass


def decode(data: bytes, header: Header) -> np.ndarray | None:
    """HWC RGB, or None if OpenCV refuses."""
    # Not every codec of OpenCV honours the flag for RGB.
    as_rgb = _IMREAD_COLOR_RGB if header.format in ("JPEG", "PNG") else None
    flags = (as_rgb or cv2.IMREAD_COLOR) | cv2.IMREAD_IGNORE_ORIENTATION
    if header.white:
        flags |= cv2.IMREAD_ANYDEPTH
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:
        return None
    if pixels is None:
        return None
    if header.white:
        pixels = cv2.convertScaleAbs(pixels, alpha=255 / header.white)
    return pixels if as_rgb else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
