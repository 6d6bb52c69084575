"""The DataLoader, decoding and transforming with Pillow."""

import io
from collections.abc import Callable
from dataclasses import asdict

import numpy as np
from PIL import Image
from torchvision import transforms

from ..corpus import Corpus
from ..workloads import CenterCrop, Normalize, RandomHorizontalFlip, RandomResizedCrop, Resize, Step, Workload
from . import Batches, Settings, draws
from .loader import loader_batches

_Change = Callable[[Image.Image], Image.Image]
_BILINEAR = Image.Resampling.BILINEAR


def _change(step: Step) -> _Change:
    match step:
        case RandomResizedCrop(size):
            return lambda image: image.resize((size, size), _BILINEAR, draws.crop_box(step, *image.size))
        case RandomHorizontalFlip():
            return lambda image: (
                image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if draws.flips(step) else image
            )
    # On Pillow images the first transforms make the same calls as v2, with less dispatching.
    return getattr(transforms, type(step).__name__)(**asdict(step))


def _changes(steps: tuple[Step, ...]) -> list[_Change]:
    match steps:
        case (Resize(resized), CenterCrop(size)):
            return [
                lambda image: image.resize(
                    (size, size), _BILINEAR, draws.center_box(resized, size, *image.size)
                )
            ]
    return [_change(step) for step in steps if not isinstance(step, Normalize)]


def _decode(jpeg: bytes) -> Image.Image:
    image = Image.open(io.BytesIO(jpeg))
    return image if image.mode == "RGB" else image.convert("RGB")  # converting copies, even to the same mode


def batches(workload: Workload, corpus: Corpus, settings: Settings) -> Batches:
    read, changes = Image.fromarray if workload.data == "pixels" else _decode, _changes(workload.steps)

    def load(record: bytes | np.ndarray) -> np.ndarray:
        image = read(record)
        for change in changes:
            image = change(image)
        return np.asarray(image)

    return loader_batches(load, workload, corpus, settings)
