"""What each declared op does to a batch of images. The draws are frozen: a seed always gives these crops."""

import math
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from feedline import ops
from feedline._op_wire import Op, fitted_sizes

from ..hashing import derive
from . import erasing, photometric, policies, warps
from .draws import between, fractions, random_corner
from .images import Images, format_size

_CROP_TRIES = 10
_OPENCV_FILTERS = {
    "nearest": cv2.INTER_NEAREST_EXACT,  # Pillow's NEAREST; INTER_NEAREST is half a pixel off
    "nearest-exact": cv2.INTER_NEAREST_EXACT,
    "linear": cv2.INTER_LINEAR,
    "bicubic": cv2.INTER_CUBIC,
    "lanczos": cv2.INTER_LANCZOS4,
    "area": cv2.INTER_AREA,
    "box": cv2.INTER_AREA,
}
_OPENCV_BORDERS = {
    "edge": cv2.BORDER_REPLICATE,
    "reflect": cv2.BORDER_REFLECT_101,
    "symmetric": cv2.BORDER_REFLECT,
}


def apply(op: Op, images: Images, keys: np.ndarray) -> None:
    """Record one op. `keys` holds this op's own key for each image."""
    _TRANSFORMS[type(op)](op, images, keys)


def _random_apply(op: ops.RandomApply, images: Images, keys: np.ndarray) -> None:
    with images.only(fractions(keys, 1)[:, 0] < op.p):
        for number, inner in enumerate(op.transforms, start=1):
            apply(inner, images, derive(keys, number))


def _random_resized_crop(op: ops.RandomResizedCrop, images: Images, keys: np.ndarray) -> None:
    images.crop(*random_boxes(op, images.sizes, keys))
    _resize_with(op.interpolation, images, op.size)


def random_boxes(
    op: ops.RandomResizedCrop, sizes: np.ndarray, keys: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Corners and sizes. Draws 0 and 1 place the box; each try then takes one for area and one for shape."""
    draws = fractions(keys, 2 + 2 * _CROP_TRIES)
    (least, most), (narrowest, widest) = op.scale, op.ratio
    height, width = sizes[:, :1], sizes[:, 1:]
    areas = height * width * (least + (most - least) * draws[:, 2::2])
    ratios = narrowest * np.exp(math.log(widest / narrowest) * draws[:, 3::2])
    heights, widths = np.rint(np.sqrt(areas / ratios)), np.rint(np.sqrt(areas * ratios))
    fits = (heights > 0) & (heights <= height) & (widths > 0) & (widths <= width)

    first_fit = np.arange(len(keys)), fits.argmax(axis=1)
    boxes = np.stack([heights[first_fit], widths[first_fit]], axis=1).astype(np.int64)
    corners = random_corner(draws[:, :2], sizes - boxes)
    unlucky = ~fits[first_fit]
    if unlucky.any():
        central = np.rint(np.hstack([width / narrowest, height * widest])).clip(1, sizes).astype(np.int64)
        boxes[unlucky], corners[unlucky] = central[unlucky], ((sizes - central) // 2)[unlucky]
    return corners, boxes


def _resize(op: ops.Resize, images: Images, keys: np.ndarray) -> None:
    _resize_with(op.interpolation, images, fitted_sizes(op, images.sizes))


def _random_scale(op: ops.RandomScale, images: Images, keys: np.ndarray) -> None:
    sizes = np.rint(images.sizes * between(op.scale, fractions(keys, 1))).astype(np.int64)
    _resize_with(op.interpolation, images, np.maximum(sizes, 1))


def _resize_with(interpolation: str, images: Images, size: ArrayLike) -> None:
    if interpolation == "bilinear":
        images.resize(size)
        return
    sizes, flag = np.broadcast_to(size, images.sizes.shape).tolist(), _OPENCV_FILTERS[interpolation]
    images.edit(lambda row, pixels: cv2.resize(pixels, sizes[row][::-1], interpolation=flag), size)


def _center_crop(op: ops.CenterCrop, images: Images, keys: np.ndarray) -> None:
    room = images.sizes - op.size
    # torchvision rounds a margin half to even, and puts the odd pixel of any padding last.
    images.crop(np.where(room < 0, -(-room // 2), np.rint(room / 2).astype(np.int64)), op.size)


def _random_crop(op: ops.RandomCrop, images: Images, keys: np.ndarray) -> None:
    _pad_borders(op, images, keys)
    if op.pad_if_needed:
        missing = np.maximum(op.size - images.sizes, 0)
        _pad(op, images, missing, missing)  # torchvision adds all that is missing to each side
    room = images.sizes - op.size
    images.refuse(
        (room < 0).any(axis=1),
        lambda row: (
            f"RandomCrop of {format_size(op.size)} does not fit in {format_size(images.sizes[row])} pixels "
            "(height x width, with any padding); pass pad_if_needed=True, or put a Resize first"
        ),
    )
    images.crop(random_corner(fractions(keys, 2), np.maximum(room, 0)), op.size)


def _pad_borders(op: ops.Pad | ops.RandomCrop, images: Images, keys: np.ndarray) -> None:
    left, top, right, bottom = np.asarray(op.padding).tolist()
    _pad(op, images, np.array([top, left]), np.array([bottom, right]))


def _pad(op: ops.Pad | ops.RandomCrop, images: Images, before: np.ndarray, after: np.ndarray) -> None:
    if not before.any() and not after.any():
        return
    sizes = images.sizes + before + after
    if op.padding_mode == "constant":
        images.crop(-before, sizes, tuple(np.asarray(op.fill).tolist()))
        return
    borders = np.broadcast_to(np.stack([before, after], axis=-1), (len(sizes), 2, 2)).reshape(-1, 4).tolist()
    border_type = _OPENCV_BORDERS[op.padding_mode]

    def pad(row: int, pixels: np.ndarray) -> np.ndarray:
        top, bottom, left, right = borders[row]
        return cv2.copyMakeBorder(pixels, top, bottom, left, right, border_type)

    images.edit(pad, sizes)


def _horizontal_flip(op: ops.RandomHorizontalFlip, images: Images, keys: np.ndarray) -> None:
    images.flip((fractions(keys, 1) < op.p) & [False, True])


def _vertical_flip(op: ops.RandomVerticalFlip, images: Images, keys: np.ndarray) -> None:
    images.flip((fractions(keys, 1) < op.p) & [True, False])


_TRANSFORMS: dict[type[Op], Callable[[Any, Images, np.ndarray], None]] = {
    ops.CenterCrop: _center_crop,
    ops.ColorJitter: photometric.color_jitter,
    ops.Cutout: erasing.cutout,
    ops.GaussianBlur: photometric.gaussian_blur,
    ops.GaussianNoise: photometric.gaussian_noise,
    ops.Pad: _pad_borders,
    ops.RandAugment: policies.rand_augment,
    ops.RandomAffine: warps.random_affine,
    ops.RandomApply: _random_apply,
    ops.RandomCrop: _random_crop,
    ops.RandomErasing: erasing.random_erasing,
    ops.RandomGrayscale: photometric.random_grayscale,
    ops.RandomHorizontalFlip: _horizontal_flip,
    ops.RandomResizedCrop: _random_resized_crop,
    ops.RandomRotation: warps.random_rotation,
    ops.RandomScale: _random_scale,
    ops.RandomVerticalFlip: _vertical_flip,
    ops.Resize: _resize,
    ops.TrivialAugmentWide: policies.trivial_augment_wide,
}
