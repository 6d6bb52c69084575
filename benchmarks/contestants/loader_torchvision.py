"""The DataLoader, decoding with torchvision.io and transforming tensors with v2."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial

import numpy as np
import torch
from torchvision.io import ImageReadMode, decode_image
from torchvision.transforms import v2

from ..corpus import Corpus
from ..workloads import CenterCrop, ColorJitter, DenseWorkload, Normalize, Resize, Step, Workload
from . import Batches, Settings, draws
from .dense_v2 import v2_batches
from .loader import loader_batches
from .recipe_loader import recipe_batches

_Change = Callable[[torch.Tensor], torch.Tensor]


def _resize_center(resized: int, size: int, image: torch.Tensor) -> torch.Tensor:
    left, top, right, bottom = map(round, draws.center_box(resized, size, image.shape[2], image.shape[1]))
    return v2.functional.resized_crop(image, top, left, bottom - top, right - left, [size, size])


def _changes(steps: tuple[Step, ...]) -> list[_Change]:
    match steps:
        case (Resize(resized), CenterCrop(size)):
            return [partial(_resize_center, resized, size)]
    changes: list[_Change] = []
    for step in steps:
        if isinstance(step, ColorJitter):
            changes.append(torch.Tensor.contiguous)  # colour arithmetic is faster on planes
        if not isinstance(step, Normalize):
            changes.append(getattr(v2, type(step).__name__)(**asdict(step)))
    return changes


def _decode(encoded: bytes) -> torch.Tensor:
    return decode_image(torch.frombuffer(encoded, dtype=torch.uint8), ImageReadMode.RGB)


def _view(pixels: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(pixels).permute(2, 0, 1)


def batches(workload: Workload, corpus: Corpus, settings: Settings) -> Batches:
    if isinstance(workload, DenseWorkload):
        return v2_batches(_decode, workload, corpus, settings)
    if workload.recipe:
        return recipe_batches(_decode, v2, workload, corpus, settings)
    read, changes = _view if workload.data == "pixels" else _decode, _changes(workload.steps)

    def load(record: bytes | np.ndarray) -> np.ndarray:
        image = read(record)
        for change in changes:
            image = change(image)
        # Cropping, resizing and flipping keep the pixels channels-last in memory, so then this moves nothing.
        return image.permute(1, 2, 0).contiguous().numpy()

    return loader_batches(load, workload, corpus, settings)
