"""The ops that overwrite boxes."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from feedline import ops
from feedline_daemon.common.hashing import derive

from ..draws import between, fractions, random_corner
from ..render.patches import Patch
from ..render.recording import Recording
from .color import has_one_channel
from .registry import implements

_TRIES = 10
_NOISE = 3 + 2 * _TRIES  # the draw after those of a box
_TIMM_VALUES: dict[str, Sequence[float] | str] = {"const": (0, 0, 0), "rand": "color", "pixel": "random"}


def erased_boxes(op: ops.RandomErasing, sizes: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Corners and sizes, with a size of zero where nothing is erased."""
    return _boxes(op.p, op.scale, op.ratio, sizes.prod(axis=1), sizes, keys)


def _boxes(
    p: ArrayLike, scale: ArrayLike, ratio: ArrayLike, areas: np.ndarray, sizes: np.ndarray, keys: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Draw 0 decides, 1 and 2 place the box; each try then takes one for area and one for shape."""
    draws = fractions(keys, _NOISE)
    areas = areas[:, None] * between(scale, draws[:, 3::2])
    ratios = np.exp(between(np.log(ratio), draws[:, 4::2]))
    tries = np.rint(np.sqrt(np.stack([areas * ratios, areas / ratios], axis=2))).astype(np.int64)
    fits = (tries < sizes[:, None]).all(axis=2) & (draws[:, 0] < np.asarray(p))[:, None]
    first_fit = np.arange(len(keys)), fits.argmax(axis=1)
    boxes = tries[first_fit] * fits[first_fit][:, None]
    return random_corner(draws[:, 1:3], sizes - boxes), boxes


@implements(ops.RandomErasing)
def random_erasing(op: ops.RandomErasing, images: Recording, keys: np.ndarray) -> None:
    corners, boxes = erased_boxes(op, images.sizes, keys)
    images.erase(Patch(corners, boxes, op.value, derive(keys, _NOISE), has_one_channel(images)))


@implements(ops.Cutout)
def cutout(op: ops.Cutout, images: Recording, keys: np.ndarray) -> None:
    """Draw 0 decides; each hole then takes two for its centre and one for its noise."""
    draws, size = fractions(keys, 1 + 3 * op.holes), np.asarray(op.size)
    with images.only(draws[:, 0] < op.p):
        for first in range(1, draws.shape[1], 3):
            start = random_corner(draws[:, first : first + 2], images.sizes - 1) - size // 2
            corners, ends = np.maximum(start, 0), np.minimum(start + size, images.sizes)
            images.erase(
                Patch(corners, ends - corners, op.value, derive(keys, first + 2), has_one_channel(images))
            )


def timm_patches(op: ops.TimmErasing, sizes: np.ndarray, keys: np.ndarray) -> Iterator[Patch]:
    """Draw 0 decides and draw 1 counts the boxes, each of which then has a key of its own."""
    assert op.max_count is not None
    assert op.max_aspect is not None
    decision, number = fractions(keys, 2).T
    counts = (decision < op.probability) * (
        op.min_count + np.floor(number * (op.max_count - op.min_count + 1))
    )
    areas = sizes.prod(axis=1) / np.maximum(counts, 1)
    scale, ratio = (op.min_area, op.max_area), (op.min_aspect, op.max_aspect)
    for box in range(int(counts.max(initial=0))):
        box_keys = derive(keys, 2 + box)
        corners, boxes = _boxes(box < counts, scale, ratio, areas, sizes, box_keys)
        yield Patch(corners, boxes, _TIMM_VALUES[op.mode], derive(box_keys, _NOISE))


@implements(ops.TimmErasing)
def timm_erasing(op: ops.TimmErasing, images: Recording, keys: np.ndarray) -> None:
    for patch in timm_patches(op, images.sizes, keys):
        images.erase(patch)
