"""Crops, padding, resizing and flips. The draws are frozen: a seed always gives these crops."""

import math
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from feedline import ops
from feedline.ops.fills import Fill

from ..draws import between, fractions, random_corner
from ..render.recording import Recording, format_size
from .registry import implements

_CROP_TRIES = 10
_BOX_DRAWS = 2 + 2 * _CROP_TRIES
_WITHOUT_ANTIALIASING = {
    "bilinear": "linear",
    "bicubic": "cubic",
    "lanczos": "lanczos4",
    "box": "nearest",
    "hamming": "plain_hamming",
}


@implements(ops.RandomResizedCrop)
def _random_resized_crop(op: ops.RandomResizedCrop, images: Recording, keys: np.ndarray) -> None:
    images.crop(*random_boxes(op, images.sizes, keys))
    if isinstance(op.interpolation, str):
        resize_with(op.interpolation, op.antialias, images, op.size)
        return
    drawn = (fractions(keys, _BOX_DRAWS + 1)[:, -1] * len(op.interpolation)).astype(np.int64)
    for number, name in enumerate(op.interpolation):
        with images.only(drawn == number):
            resize_with(name, op.antialias, images, op.size)


def random_boxes(
    op: ops.RandomResizedCrop, sizes: np.ndarray, keys: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Corners and sizes. Draws 0 and 1 place the box; each try then takes one for area and one for shape."""
    draws = fractions(keys, _BOX_DRAWS)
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


@implements(ops.Resize)
def _resize(op: ops.Resize, images: Recording, keys: np.ndarray) -> None:
    resize_with(op.interpolation, op.antialias, images, op.fitted_sizes(images.sizes))


@implements(ops.RandomScale)
def _random_scale(op: ops.RandomScale, images: Recording, keys: np.ndarray) -> None:
    sizes = np.rint(images.sizes * between(op.scale, fractions(keys, 1))).astype(np.int64)
    resize_with(op.interpolation, op.antialias, images, np.maximum(sizes, 1))


def resize_with(name: str, antialias: bool, images: Recording, size: ArrayLike) -> None:
    images.resize(size, name if antialias else _WITHOUT_ANTIALIASING.get(name, name))


@implements(ops.CenterCrop)
def _center_crop(op: ops.CenterCrop, images: Recording, keys: np.ndarray) -> None:
    room = images.sizes - op.size
    # torchvision rounds a margin half to even, and puts the odd pixel of any padding last.
    images.crop(np.where(room < 0, -(-room // 2), np.rint(room / 2).astype(np.int64)), op.size)


@implements(ops.RandomCrop)
def _random_crop(op: ops.RandomCrop, images: Recording, keys: np.ndarray) -> None:
    _pad_borders(op, images, keys)
    if op.pad_if_needed:
        missing = np.maximum(op.size - images.sizes, 0)
        with images.only(missing.any(axis=1)):
            pad_with(op, images, missing, missing)  # torchvision adds all that is missing to each side
    room = images.sizes - op.size
    images.refuse(
        (room < 0).any(axis=1),
        lambda row: (
            f"RandomCrop of {format_size(op.size)} does not fit in {format_size(images.sizes[row])} pixels "
            "(height x width, with any padding); pass pad_if_needed=True, or put a Resize first"
        ),
    )
    images.crop(random_corner(fractions(keys, 2), np.maximum(room, 0)), op.size)


@implements(ops.Pad)
def _pad_borders(op: ops.Pad | ops.RandomCrop, images: Recording, keys: np.ndarray) -> None:
    left, top, right, bottom = np.asarray(op.padding).tolist()
    pad_with(op, images, np.array([top, left]), np.array([bottom, right]))


def pad_with(op: ops.Pad | ops.RandomCrop, images: Recording, before: np.ndarray, after: np.ndarray) -> None:
    if not before.any() and not after.any():
        return
    sizes = images.sizes + before + after
    if op.padding_mode == "constant":
        images.crop(-before, sizes, cast(Fill, op.fill))
    else:
        images.border(before, sizes, op.padding_mode)


@implements(ops.RandomHorizontalFlip)
def _horizontal_flip(op: ops.RandomHorizontalFlip, images: Recording, keys: np.ndarray) -> None:
    images.flip(_flips(keys, op.p, axis=1))


@implements(ops.RandomVerticalFlip)
def _vertical_flip(op: ops.RandomVerticalFlip, images: Recording, keys: np.ndarray) -> None:
    images.flip(_flips(keys, op.p, axis=0))


def _flips(keys: np.ndarray, probability: float, axis: int) -> np.ndarray:
    flips = np.zeros((len(keys), 2), bool, order="F")  # by column, as sizes are
    flips[:, axis] = fractions(keys, 1)[:, 0] < probability
    return flips


@implements(ops.RandomTranspose)
def _transpose(op: ops.RandomTranspose, images: Recording, keys: np.ndarray) -> None:
    with images.only(fractions(keys, 1)[:, 0] < op.p):
        images.transpose()
