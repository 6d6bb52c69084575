"""The DataLoader, decoding and transforming with OpenCV."""

import io

import cv2
import numpy as np
from PIL import Image

from ..corpus import Corpus
from ..workloads import (
    CenterCrop,
    ColorJitter,
    RandAugment,
    RandomHorizontalFlip,
    RandomResizedCrop,
    Resize,
    Workload,
)
from . import Batches, Settings, draws, opencv_augment
from .loader import Load, loader_batches

_DECODE_FLAGS = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
# These flags hold only the reduction. Those named COLOR would add the one for BGR.
_REDUCED = {1: 0, **{each: getattr(cv2, f"IMREAD_REDUCED_GRAYSCALE_{each}") for each in (2, 4, 8)}}
_HEADER_BYTES = 1 << 12  # enough for the mosaics, which have no metadata


def decode(jpeg: bytes, reduction: int = 1) -> np.ndarray:
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), _DECODE_FLAGS | _REDUCED[reduction])


def _resized(image: np.ndarray, box: tuple[float, ...], size: int) -> np.ndarray:
    left, top, right, bottom = map(round, box)
    return cv2.resize(image[top:bottom, left:right], (size, size), interpolation=cv2.INTER_LINEAR)


def _draft_crop(step: RandomResizedCrop, jpeg: bytes) -> np.ndarray:
    """OpenCV tells an image's size only by decoding it, so Pillow reads the header."""
    reduction, box = draws.reduced_crop(step, *Image.open(io.BytesIO(jpeg[:_HEADER_BYTES])).size)
    return _resized(decode(jpeg, reduction), box, step.size)


def load_for(workload: Workload) -> Load:
    cv2.setNumThreads(1)

    def load(jpeg: bytes) -> np.ndarray:
        image = _draft_crop(workload.steps[0], jpeg) if workload.draft else decode(jpeg)
        height, width = image.shape[:2]
        match workload.steps:
            case (Resize(resized), CenterCrop(size)):
                return _resized(image, draws.center_box(resized, size, width, height), size)
        for step in workload.steps:
            match step:
                case RandomResizedCrop(size) if not workload.draft:
                    image = _resized(image, draws.crop_box(step, width, height), size)
                case RandomHorizontalFlip() if draws.flips(step):
                    image = cv2.flip(image, 1)
                case ColorJitter():
                    image = opencv_augment.color_jitter(step, image)
                case RandAugment():
                    image = opencv_augment.rand_augment(step, image)
        return image

    return load


def batches(workload: Workload, corpus: Corpus, settings: Settings) -> Batches:
    return loader_batches(load_for(workload), workload, corpus, settings)
