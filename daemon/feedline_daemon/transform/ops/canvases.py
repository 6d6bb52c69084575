"""Placing images on a canvas. The draws are frozen."""

from typing import cast

import numpy as np

from feedline import ops
from feedline.ops.fills import Fill

from ..draws import between, fractions, scaled_in_float32
from ..render.recording import Recording
from .boxes import drop_empty_boxes
from .crops import pad_with, resize_with
from .registry import implements


@implements(ops.RandomZoomOut)
def random_zoom_out(op: ops.RandomZoomOut, images: Recording, keys: np.ndarray) -> None:
    draws = fractions(keys, 4)
    canvases = scaled_in_float32(images.sizes, between(op.side_range, draws[:, 1:2]))
    before = ((canvases - images.sizes) * draws[:, 2:]).astype(np.int64)
    with images.only(draws[:, 0] < op.p):
        images.crop(-before, canvases, cast(Fill, op.fill))


@implements(ops.FixedSizeCrop)
def fixed_size_crop(op: ops.FixedSizeCrop, images: Recording, keys: np.ndarray) -> None:
    kept = np.minimum(images.sizes, op.size)
    spare, missing = images.sizes - kept, op.size - kept
    with images.only(spare.any(axis=1)):
        images.crop((spare * fractions(keys, 1)).astype(np.int64), kept)
        drop_empty_boxes(images)
    with images.only(missing.any(axis=1)):
        pad_with(op, images, np.zeros_like(missing), missing)  # type: ignore[arg-type]


@implements(ops.PadIfSmaller)
def pad_if_smaller(op: ops.PadIfSmaller, images: Recording, keys: np.ndarray) -> None:
    with images.only(np.any(images.sizes < op.size, axis=1)):
        images.crop((0, 0), np.maximum(images.sizes, op.size), cast(Fill, op.fill))


@implements(ops.Letterbox)
def letterbox(op: ops.Letterbox, images: Recording, keys: np.ndarray) -> None:
    factors = (op.size / images.sizes).min(axis=1, keepdims=True)
    sizes = np.rint(images.sizes * (factors if op.upscale else np.minimum(factors, 1)))
    resize_with(op.interpolation, op.antialias, images, np.maximum(sizes.astype(np.int64), 1))
    before = (op.size - images.sizes) // 2 * op.center
    images.crop(-before, op.size, cast(Fill, op.fill))
