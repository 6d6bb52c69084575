"""From uint8 pixels to floats, which the last pass of the kernel writes."""

import numpy as np

from feedline import ops

from ..render.recording import Floats, Recording
from .registry import implements


@implements(ops.Normalize)
def normalize(op: ops.Normalize, images: Recording, keys: np.ndarray) -> None:
    mean, std = np.asarray(op.mean), np.asarray(op.std)
    images.floats = Floats(tuple((1 / (255 * std)).tolist()), tuple((-mean / std).tolist()))


@implements(ops.Standardize)
def standardize(op: ops.Standardize, images: Recording, keys: np.ndarray) -> None:
    images.floats = Floats(standardized=True)
