"""Changing an image as it is packed, which happens only on request."""

from dataclasses import dataclass

import cv2
import numpy as np

from feedline import ops
from feedline_daemon.common import raw_image
from feedline_daemon.imaging.decode import BadImage, decode_image
from feedline_daemon.transform.pipeline import Pipeline
from feedline_daemon.transform.render.recording import Unfit
from feedline_daemon.transform.render.renderer import Renderer

_DEFAULT_QUALITY = 95


@dataclass(frozen=True)
class Changes:
    resize: int | None = None
    pad: bool = False
    quality: int | None = None
    raw: bool = False


def _reshaped(pixels: np.ndarray, changes: Changes, max_pixels: int) -> np.ndarray:
    """By the ops that a stream would use."""
    steps: list = []
    if changes.pad:
        side = changes.resize or max(pixels.shape[:2])
        steps = [ops.Resize(None, max_size=side), ops.CenterCrop(side)]
    elif changes.resize:
        steps = [ops.Resize(changes.resize)]
    cell = np.frombuffer(raw_image.encode(pixels), np.uint8)
    pipeline = Pipeline(steps, exif=False, max_pixels=max_pixels)
    try:
        renderer = Renderer.of(pipeline, cell, np.array([[0, len(cell), 0, 0]]), np.zeros(1, np.uint64))
    except Unfit as error:
        raise BadImage(str(error)) from None
    out = np.empty((1, *renderer.row_shape(0)), np.uint8)
    renderer.write(out)
    if renderer.failed:
        raise BadImage(renderer.failed[0])
    return out[0]


def apply(cell: bytes, changes: Changes, max_pixels: int) -> bytes:
    """A changed image is upright and has no EXIF, so that it is never turned twice."""
    if changes == Changes():
        return cell
    original = decode_image(cell, max_pixels=max_pixels)
    pixels = _reshaped(original, changes, max_pixels)
    if pixels.shape == original.shape and not changes.raw and changes.quality is None:
        return cell
    if (pixels == pixels[:, :, :1]).all():
        pixels = pixels[:, :, :1]
    if changes.raw or (changes.quality is None and cell.startswith(raw_image.MAGIC)):
        return raw_image.encode(pixels)
    is_lossy = changes.quality is not None or cell.startswith(b"\xff\xd8")
    settings = [cv2.IMWRITE_JPEG_QUALITY, changes.quality or _DEFAULT_QUALITY] if is_lossy else []
    succeeded, encoded = cv2.imencode(".jpg" if is_lossy else ".png", pixels[:, :, ::-1], settings)
    if not succeeded:
        raise BadImage(f"an image of {pixels.shape[1]}x{pixels.shape[0]} pixels cannot be encoded")
    return encoded.tobytes()
