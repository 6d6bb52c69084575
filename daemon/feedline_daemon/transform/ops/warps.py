"""Rotations and other affine maps."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from feedline import ops
from feedline.ops.fills import Fill

from ..draws import between, fractions
from ..render.recording import Recording
from .registry import implements


def source_maps(
    center: np.ndarray,
    degrees: np.ndarray,
    shift: ArrayLike = 0,
    scale: ArrayLike = 1,
    shear: ArrayLike = (0, 0),
) -> np.ndarray:
    """[n, 2, 3] matrices from a result's pixel to its source, for a clockwise turn.

    Pairs are (x, y). `center` counts from the image's corner, and `shear` holds angles in degrees.
    """
    angle, (shear_x, shear_y) = np.radians(degrees), np.radians(shear).T
    cos, sin = np.cos(angle - shear_y) / np.cos(shear_y), np.sin(angle - shear_y) / np.cos(shear_y)
    slant = np.tan(shear_x)
    entries = [np.cos(angle) - sin * slant, np.sin(angle) + cos * slant, -sin, cos]
    linear = (np.array(entries) / np.asarray(scale)).T.reshape(-1, 2, 2)
    pivot = center - 0.5  # OpenCV counts from the middle of the first pixel
    offset = pivot - (linear * (pivot + np.asarray(shift))[:, None, :]).sum(axis=2)
    return np.concatenate([linear, offset[:, :, None]], axis=2)


@implements(ops.RandomRotation)
def random_rotation(op: ops.RandomRotation, images: Recording, keys: np.ndarray) -> None:
    degrees = between(op.degrees, fractions(keys, 1)[:, 0])
    sizes = _turned_sizes(images.sizes, degrees) if op.expand else images.sizes
    center = _centers(None if op.expand else op.center, images.sizes)
    maps = source_maps(center, -degrees, shift=(sizes - images.sizes)[:, ::-1] / 2)
    with images.only(degrees != 0):
        images.warp(maps, op.interpolation, cast(Fill, op.fill), sizes if op.expand else None)


def affine_draws(op: ops.RandomAffine, sizes: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each image's degrees, shift, scale and shear."""
    draws = fractions(keys, 6)
    shift = np.rint((2 * draws[:, 1:3] - 1) * np.asarray(op.translate) * sizes[:, ::-1])
    shear = between(np.asarray(op.shear).reshape(2, 2), draws[:, 4:])
    return between(op.degrees, draws[:, 0]), shift, between(op.scale, draws[:, 3]), shear


@implements(ops.RandomAffine)
def random_affine(op: ops.RandomAffine, images: Recording, keys: np.ndarray) -> None:
    maps = source_maps(_centers(op.center, images.sizes), *affine_draws(op, images.sizes, keys))
    images.warp(maps, op.interpolation, cast(Fill, op.fill))


def _centers(center: Sequence[float] | None, sizes: np.ndarray) -> np.ndarray:
    return sizes[:, ::-1] / 2 if center is None else np.broadcast_to(center, sizes.shape)


def _turned_sizes(sizes: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Each margin is rounded up to whole pixels, except after quarter turns, which are exact."""
    angle = np.radians(degrees)[:, None]
    extent = np.round(np.abs(np.cos(angle)) * sizes + np.abs(np.sin(angle)) * sizes[:, ::-1], 6)
    rounded = sizes + 2 * np.ceil((extent - sizes) / 2)
    return np.where(degrees[:, None] % 90 == 0, extent, rounded).astype(np.int64)
