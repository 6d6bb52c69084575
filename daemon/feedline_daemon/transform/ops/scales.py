"""Resizing by a drawn scale, rounding down as torchvision does. The draws are frozen."""

import numpy as np

from feedline import ops
from feedline.ops.scales import Resampling

from ..draws import between, fractions, scaled_in_float32
from ..render.recording import Recording
from .crops import resize_with
from .registry import implements


@implements(ops.ScaleJitter)
def scale_jitter(op: ops.ScaleJitter, images: Recording, keys: np.ndarray) -> None:
    fit = (np.flip(op.target_size) / images.sizes).min(axis=1, keepdims=True)
    factors = np.multiply(fit, between(op.scale_range, fractions(keys, 1)), dtype=np.float32)
    _resize(op, images, scaled_in_float32(images.sizes, factors))


@implements(ops.RandomShortestSize)
def random_shortest_size(op: ops.RandomShortestSize, images: Recording, keys: np.ndarray) -> None:
    sides = np.asarray(op.min_size)
    drawn = sides[(fractions(keys, 1) * len(sides)).astype(np.int64)]
    factors = drawn / images.sizes.min(axis=1, keepdims=True)
    if op.max_size is not None:
        factors = np.minimum(factors, op.max_size / images.sizes.max(axis=1, keepdims=True))
    _resize(op, images, images.sizes * factors)


@implements(ops.RandomResize)
def random_resize(op: ops.RandomResize, images: Recording, keys: np.ndarray) -> None:
    shorter = op.min_size + (fractions(keys, 1) * (op.max_size - op.min_size)).astype(np.int64)
    _resize(op, images, images.sizes * shorter // images.sizes.min(axis=1, keepdims=True))


def _resize(op: Resampling, images: Recording, sizes: np.ndarray) -> None:
    resize_with(op.interpolation, op.antialias, images, np.maximum(sizes.astype(np.int64), 1))
