"""Decoding by Pillow, for the kinds of image that OpenCV refuses or gets wrong."""

import importlib
import io
import logging
import warnings

import numpy as np
from PIL import Image, features

from .description import CONVERT, BadImage, Header

# Without a handler, Python prints what Pillow logs about a damaged header.
logging.getLogger("PIL").addHandler(logging.NullHandler())

_PLUGINS = {"AVIF": "Avif", "BMP": "Bmp", "GIF": "Gif", "JPEG 2000": "Jpeg2K", "TIFF": "Tiff", "WebP": "WebP"}


def open_image(name: str, data: bytes) -> Image.Image:
    """Not Image.open: it would try every format that Pillow knows, and apply a process-wide pixel limit."""
    if name == "AVIF" and not ("avif" in features.modules and features.check_module("avif")):
        raise BadImage("the image is an AVIF, which takes Pillow 11.3 or later; upgrade Pillow")
    plugin = importlib.import_module(f"PIL.{_PLUGINS[name]}ImagePlugin")
    try:
        return getattr(plugin, f"{_PLUGINS[name]}ImageFile")(io.BytesIO(data))
    except OSError as error:
        if str(error).startswith("Unsupported BMP"):
            raise BadImage(
                f"{str(error).replace('Unsupported', 'feedline does not decode this')}; {CONVERT}"
            ) from None
        raise


def decode(data: bytes, header: Header) -> np.ndarray | None:
    """HWC RGB, or None if Pillow refuses."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return _as_rgb(open_image(header.format, data), header)
    except MemoryError:
        raise
    except Exception:  # Pillow's decoders raise many types on damaged input
        return None


def _as_rgb(image: Image.Image, header: Header) -> np.ndarray:
    is_tiff = header.format == "TIFF"
    if image.mode.startswith("I"):  # `convert` would clip at 255. Only a TIFF's samples are not widened.
        gray = (np.asarray(image) >> ((header.bits if is_tiff else 16) - 8)).astype(np.uint8)
        return np.dstack([gray] * 3)
    pixels = np.array(image.convert("RGB"))
    if header.format == "JPEG 2000" and header.bits < 8:  # Pillow only shifts them, so white would be gray
        return np.rint((pixels >> (8 - header.bits)) * (255 / (2**header.bits - 1))).astype(np.uint8)
    return pixels


def pixels_of(image: Image.Image) -> np.ndarray:
    """A caller's image as 8-bit gray or RGB. Raises BadImage where `convert` would clip or round it."""
    if image.mode == "L":
        return np.asarray(image)
    if image.mode.startswith(("I", "F")) and not np.isin(np.asarray(image), np.arange(256)).all():
        cause = f"the Pillow image of mode {image.mode} has values other than the levels 0 to 255"
        raise BadImage(f"{cause}; scale it to 8 bits, or pass np.asarray(image) to store it as an array")
    return np.asarray(image.convert("RGB"))
