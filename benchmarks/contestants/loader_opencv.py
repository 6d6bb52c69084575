"""The DataLoader, decoding and transforming with OpenCV."""

from typing import assert_never

import cv2
import numpy as np
import torch

from ..corpus import Corpus
from ..workloads import RandomHorizontalFlip, RandomResizedCrop, Step, Workload
from . import Batches, Settings, draws
from .loader import loader_batches

_DECODE_FLAGS = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION


def _apply(step: Step, image: np.ndarray) -> np.ndarray:
    match step:
        case RandomResizedCrop(size):
            left, top, right, bottom = draws.crop_box(step, image.shape[1], image.shape[0])
            return cv2.resize(image[top:bottom, left:right], (size, size), interpolation=cv2.INTER_LINEAR)
        case RandomHorizontalFlip():
            return cv2.flip(image, 1) if draws.flips(step) else image
    assert_never(step)


def batches(workload: Workload, corpus: Corpus, settings: Settings) -> Batches:
    cv2.setNumThreads(1)

    def load(jpeg: bytes) -> torch.Tensor:
        image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), _DECODE_FLAGS)
        for step in workload.steps:
            image = _apply(step, image)
        return torch.from_numpy(image)

    return loader_batches(load, workload, corpus, settings)
