"""The DataLoader, running a published recipe's own objects.

Each Compose is cut where it turns to floats. The rest runs in the workers or, so that a quarter of the bytes
cross between processes, in the trainer.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Self

import numpy as np
import torch
from torchvision import transforms
from torchvision.transforms import v2

from .. import recipes
from ..corpus import CLASSES, Corpus
from ..workloads import Workload
from . import Batches, Settings
from .loader import Records, new_batch


@dataclass(frozen=True)
class _View:
    to_bytes: Callable[[Any], Any]
    to_floats: Callable[[Any], torch.Tensor]

    @classmethod
    def of(cls, steps: list[Any], *, on_tensors: bool) -> Self:
        cut = next(n for n, step in enumerate(steps) if isinstance(step, transforms.ToTensor | v2.ToDtype))
        if on_tensors:
            head, tail = [*steps[:cut], torch.Tensor.numpy], [torch.from_numpy, *steps[cut:]]
        else:
            head, tail = [*steps[:cut], np.array], steps[cut:]
        return cls(transforms.Compose(head), transforms.Compose(tail))


class _Batches(Records):
    def __init__(
        self,
        decode: Callable[[bytes], Any],
        library: ModuleType,
        workload: Workload,
        corpus: Corpus,
        settings: Settings,
    ) -> None:
        super().__init__(corpus, settings)
        recipe, on_tensors = recipes.of(workload, library), library is v2
        self._decode, self._mixing = decode, recipe.mixing
        self._makes_floats = settings.normalize_in == "workers"
        self.views = [
            _View.of(each.transforms, on_tensors=on_tensors)
            for named in recipe.views.values()
            for each in named
        ]
        self._shapes = self.float_shapes = workload.shapes("nchw")[: len(recipe.views)]
        if not (self._makes_floats or on_tensors):
            self._shapes = [(*shape[:-3], *shape[-2:], 3) for shape in self._shapes]

    def __getitem__(self, records: np.ndarray) -> tuple[Any, ...]:
        dtype = torch.float32 if self._makes_floats else torch.uint8
        arrays = [new_batch(shape, dtype) for shape in self._shapes]
        for record, places in zip(records.tolist(), _rows(arrays), strict=True):
            image = self._decode(self._read(record))
            for view, place in zip(self.views, places, strict=True):
                pixels = view.to_bytes(image)
                np.copyto(place, view.to_floats(pixels).numpy() if self._makes_floats else pixels)
        return *(self.mixed(arrays, records) if self._makes_floats else arrays), records

    def mixed(self, arrays: Sequence[torch.Tensor], records: np.ndarray) -> Sequence[torch.Tensor]:
        return self._mixing(*arrays, torch.from_numpy(records % CLASSES)) if self._mixing else arrays


def _rows(arrays: Sequence[torch.Tensor]) -> Iterator[list[np.ndarray]]:
    """For each sample, the images of all its views."""
    for row in zip(
        *(array.numpy().reshape(len(array), -1, *array.shape[-3:]) for array in arrays), strict=True
    ):
        yield [image for views in row for image in views]


def recipe_batches(
    decode: Callable[[bytes], Any],
    library: ModuleType,
    workload: Workload,
    corpus: Corpus,
    settings: Settings,
) -> Batches:
    dataset = _Batches(decode, library, workload, corpus, settings)
    floats = [torch.empty(shape) for shape in dataset.float_shapes]  # the trainer's, used again and again
    for *arrays, records in dataset.loader(workload.batch_size, settings.workers):
        if settings.normalize_in == "trainer":
            for images, places in zip(_rows(arrays), _rows(floats), strict=True):
                for view, image, place in zip(dataset.views, images, places, strict=True):
                    np.copyto(place, view.to_floats(image).numpy())
            arrays = dataset.mixed(floats, records)
        yield *(array.numpy() for array in arrays), records
