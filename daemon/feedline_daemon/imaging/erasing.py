"""The ops that overwrite boxes."""

import numpy as np

from feedline import ops

from ..hashing import derive
from .draws import between, fractions, random_corner
from .images import Images
from .patches import Patch

_TRIES = 10


def erased_boxes(op: ops.RandomErasing, sizes: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Corners and sizes, with a size of zero where nothing is erased.

    Draw 0 decides, 1 and 2 place the box; each try then takes one for area and one for shape.
    """
    draws = fractions(keys, 3 + 2 * _TRIES)
    areas = sizes.prod(axis=1, keepdims=True) * between(op.scale, draws[:, 3::2])
    ratios = np.exp(between(np.log(op.ratio), draws[:, 4::2]))
    tries = np.rint(np.sqrt(np.stack([areas * ratios, areas / ratios], axis=2))).astype(np.int64)
    fits = (tries < sizes[:, None]).all(axis=2) & (draws[:, :1] < op.p)
    first_fit = np.arange(len(keys)), fits.argmax(axis=1)
    boxes = tries[first_fit] * fits[first_fit][:, None]
    return random_corner(draws[:, 1:3], sizes - boxes), boxes


def random_erasing(op: ops.RandomErasing, images: Images, keys: np.ndarray) -> None:
    corners, boxes = erased_boxes(op, images.sizes, keys)
    images.erase(Patch(corners, boxes, op.value, derive(keys, 3 + 2 * _TRIES)))


def cutout(op: ops.Cutout, images: Images, keys: np.ndarray) -> None:
    """Draw 0 decides; each hole then takes two for its centre and one for its noise."""
    draws, size = fractions(keys, 1 + 3 * op.holes), np.asarray(op.size)
    with images.only(draws[:, 0] < op.p):
        for first in range(1, draws.shape[1], 3):
            start = random_corner(draws[:, first : first + 2], images.sizes - 1) - size // 2
            corners, ends = np.maximum(start, 0), np.minimum(start + size, images.sizes)
            images.erase(Patch(corners, ends - corners, op.value, derive(keys, first + 2)))
