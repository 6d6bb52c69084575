"""timm's own resizing and cropping."""

import numpy as np

from feedline.ops.timm_crops import CropOrPad, ResizeKeepRatio, TrimBorder

from ..draws import between, fractions, random_corner
from ..render.recording import Recording, format_size
from .crops import pad_with, resize_with
from .registry import implements


@implements(ResizeKeepRatio)
def resize_keep_ratio(op: ResizeKeepRatio, images: Recording, keys: np.ndarray) -> None:
    is_scaled, scale, is_stretched, ratio, filter_draw = fractions(keys, 5).T
    excess = images.sizes / op.size
    shrink = excess.max(axis=1) * op.longest + excess.min(axis=1) * (1 - op.longest)
    zoom = np.where(is_scaled < op.scale_p, between(op.scale, scale) ** (-0.5 if op.scale_is_area else 1), 1)
    stretch = np.where(is_stretched < op.ratio_p, np.exp(between(np.log(op.ratio), ratio) / 2), 1)
    factors = np.stack([zoom / stretch, zoom * stretch], axis=1)
    sizes = np.maximum(np.rint(images.sizes * factors / shrink[:, None]), 1).astype(np.int64)
    names = [op.interpolation] if isinstance(op.interpolation, str) else op.interpolation
    for number, name in enumerate(names):
        with images.only((filter_draw * len(names)).astype(np.int64) == number):
            resize_with(name, True, images, sizes)


@implements(CropOrPad)
def crop_or_pad(op: CropOrPad, images: Recording, keys: np.ndarray) -> None:
    room = images.sizes - op.size
    missing, spare = np.maximum(-room, 0), np.maximum(room, 0)
    if op.is_random:
        draws = fractions(keys, 2)
        before, corner = random_corner(draws, missing), random_corner(draws, spare)
    else:
        before, corner = missing // 2, np.rint(spare / 2).astype(np.int64)
    with images.only(missing.any(axis=1)):
        pad_with(op, images, before, missing - before)  # type: ignore[arg-type]
    images.crop(corner, op.size)


@implements(TrimBorder)
def trim_border(op: TrimBorder, images: Recording, keys: np.ndarray) -> None:
    sizes = images.sizes - 2 * op.border
    images.refuse(
        (sizes < 1).any(axis=1),
        lambda row: f"TrimBorder({op.border}) leaves nothing of {format_size(images.sizes[row])} pixels",
    )
    images.crop((op.border, op.border), np.maximum(sizes, 1))
