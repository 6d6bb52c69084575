"""The DataLoader, decoding and transforming with OpenCV."""

import cv2
import numpy as np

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
from .loader import loader_batches

_DECODE_FLAGS = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION


def _resized(image: np.ndarray, box: tuple[float, ...], size: int) -> np.ndarray:
    left, top, right, bottom = map(round, box)
    return cv2.resize(image[top:bottom, left:right], (size, size), interpolation=cv2.INTER_LINEAR)


def batches(workload: Workload, corpus: Corpus, settings: Settings) -> Batches:
    cv2.setNumThreads(1)

    def load(jpeg: bytes) -> np.ndarray:
        image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), _DECODE_FLAGS)
        height, width = image.shape[:2]
        match workload.steps:
            case (Resize(resized), CenterCrop(size)):
                return _resized(image, draws.center_box(resized, size, width, height), size)
        for step in workload.steps:
            match step:
                case RandomResizedCrop(size):
                    image = _resized(image, draws.crop_box(step, width, height), size)
                case RandomHorizontalFlip() if draws.flips(step):
                    image = cv2.flip(image, 1)
                case ColorJitter():
                    image = opencv_augment.color_jitter(step, image)
                case RandAugment():
                    image = opencv_augment.rand_augment(step, image)
        return image

    return loader_batches(load, workload, corpus, settings)
