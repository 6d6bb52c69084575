"""The DataLoader, decoding and transforming with Pillow."""

import io
from typing import assert_never

import numpy as np
import torch
from PIL import Image

from ..corpus import Corpus
from ..workloads import RandomHorizontalFlip, RandomResizedCrop, Step, Workload
from . import Batches, Settings, draws
from .loader import loader_batches


def _apply(step: Step, image: Image.Image) -> Image.Image:
    match step:
        case RandomResizedCrop(size):
            return image.resize((size, size), Image.Resampling.BILINEAR, draws.crop_box(step, *image.size))
        case RandomHorizontalFlip():
            return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if draws.flips(step) else image
    assert_never(step)


def batches(workload: Workload, corpus: Corpus, settings: Settings) -> Batches:
    def load(jpeg: bytes) -> torch.Tensor:
        image = Image.open(io.BytesIO(jpeg))
        if image.mode != "RGB":  # converting copies, even to the same mode
            image = image.convert("RGB")
        for step in workload.steps:
            image = _apply(step, image)
        return torch.from_numpy(np.asarray(image))

    return loader_batches(load, workload, corpus, settings)
