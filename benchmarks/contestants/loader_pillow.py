"""The DataLoader, decoding and transforming with Pillow."""

import io
from collections.abc import Callable
from dataclasses import asdict
from functools import partial

import numpy as np
from PIL import Image
from torchvision import transforms

from ..corpus import Corpus
from ..workloads import (
    CenterCrop,
    DenseWorkload,
    Normalize,
    RandomHorizontalFlip,
    RandomResizedCrop,
    Resize,
    Step,
    Workload,
)
from . import Batches, Settings, draws
from .dense_v2 import v2_batches
from .loader import loader_batches
from .recipe_loader import recipe_batches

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


def _draft_crop(step: RandomResizedCrop, jpeg: bytes) -> Image.Image:
    image = Image.open(io.BytesIO(jpeg))
    image.decodermaxblock = len(jpeg)  # in one call, and not 64 KiB at a time
    reduction, box = draws.reduced_crop(step, *image.size)
    image.draft("RGB", (image.width // reduction, image.height // reduction))
    return image.resize((step.size, step.size), _BILINEAR, box)


def batches(workload: Workload, corpus: Corpus, settings: Settings) -> Batches:
    if isinstance(workload, DenseWorkload):
        return v2_batches(_decode, workload, corpus, settings)
    if workload.recipe:
        return recipe_batches(_decode, transforms, workload, corpus, settings)
    read, changes = Image.fromarray if workload.data == "pixels" else _decode, _changes(workload.steps)
    if workload.draft:
        read, changes = partial(_draft_crop, workload.steps[0]), changes[1:]

    def load(record: bytes | np.ndarray) -> np.ndarray:
        image = read(record)
        for change in changes:
            image = change(image)
        return np.asarray(image)

    return loader_batches(load, workload, corpus, settings)
