"""The published recipes in DALI's operators, as nearly as it has them on the CPU."""

from collections.abc import Callable

import numpy as np
from nvidia.dali import fn, math, types
from nvidia.dali.auto_aug import augmentations
from nvidia.dali.auto_aug.rand_augment import apply_rand_augment, get_rand_augment_suite
from nvidia.dali.data_node import DataNode

from ..corpus import CLASSES
from ..workloads import LOCAL_VIEWS, Normalize, RandomResizedCrop, Workload

_MEAN, _STD = ([255 * value for value in values] for values in (Normalize.mean, Normalize.std))
_CUBIC = {"interp_type": types.INTERP_CUBIC, "antialias": True}


def _chance(probability: float) -> DataNode:
    return fn.random.coin_flip(probability=probability, dtype=types.BOOL)


def _around_one(spread: float) -> DataNode:
    return fn.random.uniform(range=[1 - spread, 1 + spread])


def _crop(jpegs: DataNode, side: int, area: tuple[float, float]) -> DataNode:
    crops = fn.decoders.image_random_crop(
        jpegs, random_area=area, random_aspect_ratio=RandomResizedCrop.ratio, adjust_orientation=False
    )
    # A negative width makes the resize mirror the image too.
    return fn.resize(crops, resize_x=fn.random.choice([-float(side), float(side)]), resize_y=side, **_CUBIC)


def _mae(jpegs: DataNode, workload: Workload) -> list[DataNode]:
    return [fn.crop_mirror_normalize(_crop(jpegs, workload.side, (0.2, 1.0)), mean=_MEAN, std=_STD)]


def _erased(images: DataNode) -> DataNode:
    area, log_ratio = (
        fn.random.uniform(range=[0.02, 1 / 3]),
        fn.random.uniform(range=np.log([0.3, 1 / 0.3]).tolist()),
    )
    shape = math.min(math.sqrt(area * math.exp(fn.stack(log_ratio, -log_ratio))), 1.0)
    anchor = (1 - shape) * fn.random.uniform(range=[0, 1], shape=[2])
    return fn.erase(images, anchor=anchor, shape=shape, axis_names="HW", normalized=True, fill_value=_MEAN)


def _deit(jpegs: DataNode, workload: Workload) -> list[DataNode]:
    replaced = ("identity", "posterize")
    changes = [each for each in get_rand_augment_suite(True, None, 0.45) if each.name not in replaced] + [
        augmentations.invert,
        augmentations.posterize.augmentation((4, 0), False, augmentations.poster_mask_uint8),
        augmentations.solarize_add.augmentation((0, 110)),
    ]
    images = apply_rand_augment(
        changes + [augmentations.identity] * len(changes),  # each of timm's picks fires half the time
        _crop(jpegs, workload.side, (0.08, 1.0)),
        n=2,
        m=9,
        num_magnitude_bins=11,
        shape=[workload.side] * 2,
        fill_value=120,
        interp_type=types.INTERP_LINEAR,
    )
    if _chance(0.25):
        images = _erased(images)
    return [fn.crop_mirror_normalize(images, mean=_MEAN, std=_STD)]


def mixer() -> Callable[[np.ndarray, np.ndarray], list[np.ndarray]]:
    """DALI has no operator for it, so timm's own object mixes each batch in place."""
    import torch

    from ..recipes import deit_mixing

    mixing = deit_mixing()
    return lambda images, records: [
        each.numpy() for each in mixing(torch.from_numpy(images), torch.from_numpy(records % CLASSES))
    ]


def _view(images: DataNode, side: int, area: tuple[float, float], blurred: float) -> DataNode:
    images = fn.random_resized_crop(images, size=[side, side], random_area=area, **_CUBIC)
    if _chance(0.5):
        images = fn.flip(images)
    if _chance(0.8):
        images = fn.color_twist(
            images,
            brightness=_around_one(0.4),
            contrast=_around_one(0.4),
            saturation=_around_one(0.2),
            hue=fn.random.uniform(range=[-36, 36]),
        )
    if _chance(0.2):
        images = fn.color_twist(images, saturation=0)
    if _chance(blurred):
        images = fn.gaussian_blur(images, window_size=9, sigma=fn.random.uniform(range=[0.1, 2]))
    return images


def _dinov2(jpegs: DataNode, workload: Workload) -> list[DataNode]:
    images = fn.decoders.image(jpegs, adjust_orientation=False)
    first, second = (
        _view(images, workload.side, (0.32, 1.0), 0.0),
        _view(images, workload.side, (0.32, 1.0), 0.9),
    )
    if _chance(0.2):
        solarized = [float(min(level, 255 - level)) for level in range(256)]
        second = fn.lookup_table(second, keys=list(range(256)), values=solarized, dtype=types.UINT8)
    local = [_view(images, workload.local_side, (0.05, 0.32), 0.5) for _ in range(LOCAL_VIEWS)]
    return [
        fn.crop_mirror_normalize(fn.stack(*views, axis_name="F"), mean=_MEAN, std=_STD, output_layout="FCHW")
        for views in ([first, second], local)
    ]


GRAPHS = {"mae": _mae, "deit": _deit, "dinov2": _dinov2}
