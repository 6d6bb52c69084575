"""Giving an image the size of its batch's bucket."""

import numpy as np

from feedline import ops

from ..draws import fractions, random_corner
from ..render.recording import Recording
from .crops import resize_with
from .registry import implements


@implements(ops.FitBucket)
def _fit_bucket(op: ops.FitBucket, images: Recording, keys: np.ndarray) -> None:
    bucket = np.array(images.samples.bucket)
    scales = (bucket / images.sizes).max(axis=1, keepdims=True)
    covering = np.maximum(np.rint(images.sizes * scales).astype(np.int64), bucket)
    resize_with(op.interpolation, op.antialias, images, covering)
    spare = covering - bucket
    corners = random_corner(fractions(keys, 2), spare) if op.crop == "random" else np.rint(spare / 2)
    images.crop(corners.astype(np.int64), bucket)
