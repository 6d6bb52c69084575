"""The DataLoader for the dense workloads, as its variants share it."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image
from pycocotools import mask as run_lengths

from ..corpus import Corpus
from ..workloads import DenseWorkload
from . import Batches, Settings
from .loader import Records, new_batch, normalizer

# Arrays by field. Images go in as JPEG bytes, and come out as uint8 HWC, with any strides.
Sample = dict[str, Any]
Change = Callable[[Sample], Sample]

_LEVEL = np.float32(1 / 255)


def _objects(corpus: Corpus) -> dict[int, Sample]:
    """By record. Polygons become run lengths here, once, which is quicker than doing so in each epoch."""
    document, listed = json.loads(corpus.annotations.read_text()), defaultdict(list)
    for each in document["annotations"]:
        listed[each["image_id"]].append(each)
    objects = {}
    for image in document["images"]:
        own = listed[image["id"]]
        boxes = np.array([each["bbox"] for each in own], np.float32)
        boxes[:, 2:] += boxes[:, :2]
        polygons = [each["segmentation"][0] for each in own]
        objects[image["id"]] = {
            "boxes": boxes,
            "labels": np.array([each["category_id"] for each in own]),
            "masks": run_lengths.frPyObjects(polygons, image["height"], image["width"]),
        }
    return objects


def _decode_masks(encoded: list[Any]) -> np.ndarray:
    by_columns = run_lengths.decode(encoded).T
    masks = np.empty(by_columns.swapaxes(1, 2).shape, np.uint8)
    for columns, mask in zip(by_columns, masks, strict=True):
        cv2.transpose(columns, mask)  # several times faster than numpy's or torch's copy
    return masks


def _laid_out_like(array: np.ndarray, make: Callable[[tuple[int, ...]], Any]) -> Any:
    """Room for an array, in which an image that lies in planes stays so."""
    if array.ndim == 3 and array.shape[2] == 3 and array.strides[2] > 1:
        return make((3, *array.shape[:2])).swapaxes(0, 1).swapaxes(1, 2)
    return make(array.shape)


class _Batches(Records):
    def __init__(self, change: Change, workload: DenseWorkload, corpus: Corpus, settings: Settings) -> None:
        super().__init__(corpus, settings)
        self._change, self._workload = change, workload
        self._widens = settings.normalize_in == "workers"
        self._objects = _objects(corpus) if workload.data == "objects" else {}
        self._normalize = workload.normalize and normalizer(workload.normalize, workload.side)

    def _sample(self, record: int) -> Sample:
        sample, wanted = {"image": self._read(record)}, self._workload.forms
        if "boxes" in wanted:
            sample |= {name: self._objects[record][name].copy() for name in ("boxes", "labels")}
        if "masks" in wanted:
            sample["masks"] = _decode_masks(self._objects[record]["masks"])
        if "mask" in wanted:
            sample["mask"] = np.array(Image.open(self._corpus.companion(record, "png")))
        if "target" in wanted:
            with open(self._corpus.companion(record, "jpg"), "rb", buffering=0) as file:
                sample["target"] = file.read()
        return self._change(sample)

    def put(self, place: np.ndarray, array: np.ndarray) -> None:
        if place.dtype != np.float32:
            np.copyto(place, array)
        elif self._normalize:
            self._normalize(place, array)
        else:
            np.multiply(array, _LEVEL, out=place)

    def _shared(self, name: str, arrays: Sequence[np.ndarray]) -> Any:
        form = self._workload.forms[name]
        if name in ("boxes", "labels"):  # so small that pickling is quicker than shared memory
            return [array.astype(form.dtype) for array in arrays]
        dtype = getattr(torch, form.dtype) if self._widens else torch.uint8
        if form.is_list:
            places = [_laid_out_like(array, lambda shape: new_batch(shape, dtype)) for array in arrays]
        else:
            places = new_batch((len(arrays), *arrays[0].shape), dtype)
        for place, array in zip(places, arrays, strict=True):
            self.put(place.numpy(), array)
        return places

    def __getitem__(self, records: np.ndarray) -> tuple[Any, ...]:
        samples = [self._sample(record) for record in records.tolist()]
        fields = (self._shared(name, [each[name] for each in samples]) for name in self._workload.forms)
        return *fields, records


class _Room:
    """The trainer's memory, which is used again and again because fresh pages are slow to fill."""

    def __init__(self, dtype: str) -> None:
        self._values = np.empty(0, dtype)

    def __call__(self, shape: tuple[int, ...]) -> np.ndarray:
        if (size := math.prod(shape)) > len(self._values):
            self._values = np.empty(size, self._values.dtype)
        return self._values[:size].reshape(shape)


def dense_batches(change: Change, workload: DenseWorkload, corpus: Corpus, settings: Settings) -> Batches:
    cv2.setNumThreads(1)
    dataset = _Batches(change, workload, corpus, settings)
    rooms = {
        name: [_Room(form.dtype) for _ in range(workload.batch_size)] for name, form in workload.forms.items()
    }

    def widened(name: str, values: Any) -> Any:
        form = workload.forms[name]
        arrays = list(map(np.asarray, values)) if form.is_list else values.numpy()
        if arrays[0].dtype == form.dtype:
            return arrays
        if form.is_list:
            places = list(map(_laid_out_like, arrays, rooms[name]))
        else:
            places = rooms[name][0](arrays.shape)
        for place, array in zip(places, arrays, strict=True):
            dataset.put(place, array)
        return places

    for *fields, records in dataset.loader(workload.batch_size, settings.workers):
        yield *map(widened, workload.forms, fields), records
