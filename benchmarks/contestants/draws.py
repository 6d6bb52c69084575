"""Crop boxes and random draws for the variants that call an image library directly."""

import math
import random

from ..workloads import RandomHorizontalFlip, RandomResizedCrop

_ATTEMPTS = 10


def crop_box(step: RandomResizedCrop, width: int, height: int) -> tuple[int, int, int, int]:
    """(left, top, right, bottom), distributed as torchvision's. The DataLoader seeds `random` by worker."""
    narrowest, widest = step.ratio
    for _ in range(_ATTEMPTS):
        area = width * height * random.uniform(*step.scale)
        aspect = narrowest * (widest / narrowest) ** random.random()
        across, down = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if 0 < across <= width and 0 < down <= height:
            left, top = random.randint(0, width - across), random.randint(0, height - down)
            break
    else:
        across, down = min(width, round(height * widest)), min(height, round(width / narrowest))
        left, top = (width - across) // 2, (height - down) // 2
    return left, top, left + across, top + down


def reduced_crop(step: RandomResizedCrop, width: int, height: int) -> tuple[int, tuple[float, ...]]:
    """The strongest reduction that leaves a random crop as large as the output, and the crop after it."""
    left, top, right, bottom = box = crop_box(step, width, height)
    shorter = min(right - left, bottom - top)
    reduction = next((each for each in (8, 4, 2) if shorter >= each * step.size), 1)
    return reduction, tuple(edge / reduction for edge in box)


def center_box(resized: int, cropped: int, width: int, height: int) -> tuple[float, float, float, float]:
    """The part of an image that is left after Resize(resized) and CenterCrop(cropped)."""
    side = min(width, height) * cropped / resized
    return (width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2


def flips(step: RandomHorizontalFlip) -> bool:
    return random.random() < step.p
